"""The optional back end. All but consent need fairseq's interpreter, as FAIRSEQ_PYTHON."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import echolake as package
from echolake import InputError, features, networks
from echolake.flows.plan import read_plan
from echolake.networks.avhubert import front_ends, writing
from echolake.networks.avhubert.checkpoint import Checkpoint
from echolake.networks.avhubert.recogniser import Recogniser
from echolake.networks.consent import VARIABLE
from echolake.schemas.problems import Problems
from echolake.study.checking import inspect
from tests.corpora import NARROW
from tests.studies import dvc, echolake, edit_settings, status_of

SIDE = Path(__file__).with_name("fairseq_side")


def test_nothing_that_a_study_names_is_started_without_consent_for_that_study(copy, tmp_path, monkeypatch):
    (copy / "python").write_text(f"#!/bin/sh\ntouch '{tmp_path}/started'\necho 'No module named fairseq' >&2\nexit 1\n")
    (copy / "python").chmod(0o755)
    (copy / "model.pt").touch()
    edit_settings(copy, models={"other": {"source": "model.pt", "fairseq": "python"}})
    monkeypatch.chdir(copy)
    for consent in ("", "1", ".", str(tmp_path)):
        monkeypatch.setenv(VARIABLE, consent)
        inspect(read_plan(copy).study, problems := Problems())
        assert ["--allow-code" in message for message in problems.messages] == [True]
    assert not (tmp_path / "started").exists()
    assert "(No module named fairseq)" in echolake("check", "--allow-code", status=2).stderr
    assert (tmp_path / "started").exists()


@pytest.fixture(scope="module")
def python():
    return Path(os.environ["FAIRSEQ_PYTHON"])


@pytest.fixture(scope="module")
def hubert(python, tmp_path_factory):
    echolake(SIDE / "make_hubert.py", folder := tmp_path_factory.mktemp("hubert"), command=[python])
    return folder / "hubert.pt"


@pytest.mark.fairseq
def test_hubert_gives_fairseqs_own_layers_at_their_times(python, hubert):
    expected, network = np.load(hubert.with_name("expected.npz")), networks.load(hubert, fairseq=python)
    layers, (times, *_) = zip(*network.layers(expected["audio"], None), strict=True)
    np.testing.assert_allclose(layers, expected["layers"], atol=1e-5)
    np.testing.assert_allclose(times, (199.5 + 320 * np.arange(49)) / 16000)
    assert network.embed(np.resize(expected["audio"], 70 * 16000), 16000).shape == (3, 70 * 25, 16)
    untrained = [network.untrained(seed).embed(expected["audio"], 16000) for seed in (1, 1, 2)]
    assert untrained[0].equals(untrained[1]) and not untrained[0].equals(untrained[2])
    assert network.embed(expected["audio"][:100], 16000).shape == (3, 1, 16)
    with pytest.raises(InputError, match="run it through fairseq"):
        networks.load(hubert)
    with pytest.raises(InputError, match="only hears"):
        networks.load(hubert, modalities=["audio", "video"], fairseq=python)


@pytest.mark.fairseq
def test_our_transformer_agrees_with_fairseqs_through_a_user_directory(python, tmp_path, rng):
    writing.write_untrained(NARROW, 0, tmp_path / "ours.pt")
    ours, contents = networks.load(tmp_path / "ours.pt"), Checkpoint.read(tmp_path / "ours.pt").contents
    model = {key: own for key, own in contents["cfg"]["model"].items() if key.startswith(("encoder", "conv", "layer"))}
    theirs = {
        "cfg": {"model": model | {"_name": "lookalike"}, "task": {"_name": "lookalike"}},
        "model": {key: own for key, own in contents["model"].items() if "resnet" not in key},
        "optimizer_history": [{"criterion_name": "", "optimizer_name": "", "lr_scheduler_state": {}, "num_updates": 0}],
        "extra_state": {"train_iterator": {"epoch": 1}},
    }
    torch.save(theirs, tmp_path / "theirs.pt")
    with pytest.raises(InputError, match="needs a user directory"):
        networks.load(tmp_path / "theirs.pt", fairseq=python)
    network = networks.load(tmp_path / "theirs.pt", fairseq=python, user_dir=SIDE / "lookalike")
    audio, video = rng.uniform(-1, 1, 31 * 640), rng.integers(0, 256, (31, 96, 96), np.uint8)
    np.testing.assert_allclose(network.embed(audio, 16000), ours.embed(audio, 16000), atol=1e-5)
    expected = ours.blocks(front_ends.hear(audio, 31), front_ends.crop(video)[:, 0, :16])
    np.testing.assert_allclose(network.embed(audio, 16000, video), expected, atol=1e-5)


@pytest.mark.fairseq
def test_fairseq_opens_what_fine_tuning_writes(python, files, tmp_path):
    start = Checkpoint.read(files / "s2s.pt")
    model, vocabulary = Recogniser(start.encoder(), start.decoder()), start.vocabulary()
    writing.write_fine_tuned(start, model, vocabulary, ["audio"], 7, {}, tmp_path / "tuned.pt")
    script = (
        "import sys; from fairseq import checkpoint_utils\n"
        "state = checkpoint_utils.load_checkpoint_to_cpu(sys.argv[1])\n"
        "words, pieces = (state['task_state'][name] for name in ('target_dictionary', 's2s_tokenizer'))\n"
        "print(words.encode_line(pieces.encode('the cars pass'), add_if_not_exist=False).tolist())"
    )
    environment = os.environ | {"TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"}
    said = echolake("-c", script, tmp_path / "tuned.pt", command=[python], env=environment).stdout
    assert said.splitlines()[-1] == str(vocabulary.target("the cars pass"))


@pytest.mark.fairseq
def test_a_study_runs_it_with_the_flag_and_dvc_with_the_variable(python, hubert, copy, monkeypatch):
    shutil.copy(hubert, copy)
    user = shutil.copytree(SIDE / "lookalike", copy / "lookalike")
    edit_settings(copy, models={"hubert": {"source": "hubert.pt", "fairseq": str(python), "user_dir": "lookalike"}})
    assert "--allow-code" in echolake("run", copy, status=2).stderr
    echolake("run", copy, "--allow-code")
    stored = package.open(copy)["embeddings/hubert"].embedding.sel(stimulus="s2").dropna("frame")
    expected = networks.load(hubert, fairseq=python).embed(*features.read_audio(copy / "s2.wav"))
    np.testing.assert_allclose(stored, expected, atol=1e-5)
    assert [path.name for path in user.iterdir()] == ["__init__.py"]

    with (user / "__init__.py").open("a") as file:
        file.write("# edited\n")
    assert "lookalike/__init__.py changed" in status_of(copy)["embeddings/hubert"]
    echolake("init", copy)
    monkeypatch.setenv(VARIABLE, str(copy))
    dvc(copy, "repro", "embeddings")
    monkeypatch.delenv(VARIABLE)
    shutil.rmtree(user)
    echolake("run", copy, "--from", "trf")
