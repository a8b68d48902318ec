"""Fine-tuning: the loop in this process, and the command with its server, its processes and DVC."""

import json
import shutil
import signal
import sys

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch
from accelerate.state import AcceleratorState

from echolake import InputError, networks
from echolake.finetuning import scoring, team
from echolake.finetuning.job import RECORD, read_job
from echolake.finetuning.training import Training, batches_of
from echolake.networks.avhubert.checkpoint import Checkpoint
from echolake.schemas.problems import RunError
from tests.corpora import edit, small_corpus
from tests.processes import background, free_port, survivors, watch
from tests.studies import dvc, echolake, git


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    """The threads decide how sums are rounded."""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def train(config, stop=None, loaders=0):
    """In this process, up to update `stop`. Returns the checkpoint's contents and scores if it got to the end."""
    job = read_job(config)
    job.fill_cache()
    AcceleratorState._reset_state(True)
    with team.joined(job.settings.training, 1, loaders, []) as alone:
        training = Training(job, alone)
        if stop in (training.done for _ in training.run()):
            return None
        return Checkpoint.read(job.output).contents | {"scores": scoring.score(job, alone)}


def weights(contents, means=True):
    """`means`: also those that the batch norms keep, of the batches that the first process saw."""
    kept = ("running_mean", "running_var", "num_batches_tracked")
    return {key: own for key, own in contents["model"].items() if means or not key.endswith(kept)}


def assert_same(left, right):
    torch.testing.assert_close(left, right, rtol=0, atol=0)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return small_corpus(tmp_path_factory.mktemp("corpus"))


@pytest.fixture
def config(corpus, tmp_path):
    return shutil.copytree(corpus.parent, tmp_path / "a corpus") / corpus.name


def test_it_learns_to_hear_and_a_study_can_use_the_result(config, rng):
    edit(
        config,
        modalities="audio",
        training={"updates": 300, "frozen": 0, "frames": 100, "batches": 1, "validate_every": 50},
    )
    done = train(config)
    history = done["extra_state"][RECORD]["history"]
    assert history[0]["validation_token_accuracy"] < 0.5 and history[-1]["validation_token_accuracy"] > 0.9
    assert done["scores"]["noisy"]["word_error_rate"] < 0.2
    tuned, start = (networks.load(config.parent / name) for name in ("checkpoints/tuned.pt", "start.pt"))
    audio = rng.uniform(-1, 1, 8000)
    assert tuned.modalities == ("audio",)
    assert abs(tuned.embed(audio, 16000) - start.embed(audio, 16000)).mean() > 0.01

    # A fine-tuned start keeps its decoder.
    edit(config, start="checkpoints/tuned.pt", output="again.pt", training={"updates": 2, "precision": "bfloat16"})
    with pytest.raises(InputError, match="keeps its decoder"):
        read_job(config)
    assert train(edit(config, decoder=None))["extra_state"][RECORD]["history"][0]["validation_token_accuracy"] > 0.9


def test_an_interrupted_training_resumes_to_the_same_weights_whatever_ran_between(config):
    whole = train(edit(config, output="whole.pt"))
    assert whole["extra_state"][RECORD]["kept"] > 3
    assert train(edit(config, output="parts.pt"), stop=4) is None
    assert train(edit(config, seed=1), stop=3) is None
    assert train(edit(config, seed=1337), stop=10) is None
    parts = train(config)
    assert_same(weights(parts), weights(whole))
    assert parts["scores"] == whole["scores"]
    pd.testing.assert_frame_equal(*(pd.DataFrame(own["extra_state"][RECORD]["history"]) for own in (parts, whole)))
    assert len(list(config.parent.glob(".echolake/*.pt"))) == 1


def test_a_frozen_encoder_stays_as_it_was(config):
    done, start = train(edit(config, training={"updates": 3})), Checkpoint.read(config.parent / "start.pt").contents
    assert_same(
        {key: done["model"][f"encoder.w2v_model.{key}"] for key in weights(start, False)}, weights(start, False)
    )


def test_each_pass_has_every_clip_once_in_new_noise(config):
    job = read_job(edit(config, modalities="audio"))
    job.fill_cache()
    with team.joined(job.settings.training, 1, 0, []) as alone:
        batches = batches_of(job, "train", Training(job, alone).vocabulary)
    passes = [
        {
            index: own
            for number in numbers
            for index, own in zip(batches.members(number), batches[number].heard, strict=True)
        }
        for numbers in np.arange(2 * len(batches)).reshape(2, -1).tolist()
    ]
    assert sorted(passes[0]) == sorted(passes[1]) == list(range(len(batches.utterances)))
    assert list(passes[0]) != list(passes[1])
    assert not any(torch.equal(own[:3], passes[1][index][:3]) for index, own in passes[0].items())
    assert max(batches[number].padding.numel() for number in range(len(batches))) == 32


@pytest.mark.slow
def test_two_processes_are_killed_resume_and_reach_the_weights_of_one(config):
    root = config.parent
    edit(config, training={"updates": 60, "validate_every": 10})
    git(root, "init")
    dvc(root, "init")
    before = {path: path.read_bytes() for path in root.iterdir() if path.is_file()}

    def kill(run, family):
        return any(root.glob(".echolake/[!.]*.pt")) and len(family) > 1 and not run.kill()

    status, family, addresses = watch(config, "--processes", "2", interfere=kill, verb="finetune")
    assert (status, addresses, survivors(family)) == (-signal.SIGKILL, {"127.0.0.1"}, [])
    assert not (root / "checkpoints").exists()
    said = echolake("finetune", config, "--processes", 2)
    assert "Going on from update" in said.stderr and "Noisy speech" in said.stdout
    assert all(path.read_bytes() == content for path, content in before.items())

    together = Checkpoint.read(root / "checkpoints/tuned.pt").contents
    scores = json.loads((root / "checkpoints/tuned.results/scores.json").read_text())
    texts = pd.read_csv(root / "checkpoints/tuned.results/transcripts.csv")
    assert len(texts) == 12 and texts.simulated.all() and texts.speaker.str.startswith("'=").all()
    assert scores["noisy"]["word_error_rate"] == pytest.approx(texts.errors[6:].sum() / texts.words[6:].sum(), abs=1e-6)
    assert {"checkpoints/tuned.pt.dvc", "checkpoints/tuned.results.dvc"} == {
        name for name in git(root, "ls-files", "-o", "--exclude-standard").split() if "tuned" in name
    }
    assert scoring.saved_scores(read_job(config)) and not scoring.saved_scores(read_job(edit(config, beam=2)))
    with pytest.raises(InputError, match=r"was trained with another corpus\.snr"):
        read_job(edit(config, corpus={"snr": 0}))

    job = read_job(edit(config, corpus={"snr": [5, 15]}, output="alone.pt"))
    with team.joined(job.settings.training, 1, 0, []) as alone:
        training = Training(job, alone)
        assert together["extra_state"][RECORD]["kept"] in (training.done for _ in training.run())
    ours = {name: own.detach() for name, own in training.model.decoder.named_parameters("decoder")}
    ours |= {name: own.detach() for name, own in training.model.encoder.named_parameters("encoder.w2v_model")}
    assert_same({name: together["model"][name] for name in ours}, ours)


def test_faults_are_listed_and_no_file_is_replaced(config):
    root = config.parent
    (root / "typos.yaml").write_text("start: a.pt\nmodalities: video\ntraining: {update: 3}\ncorpus: {snr: [9, 1]}\n")
    message = echolake("finetune", root / "typos.yaml", status=2).stderr
    faults = [
        "Did you mean 'updates'",
        "'output' is missing",
        "'speech' is missing",
        "tells no words",
        "smaller number",
    ]
    assert [fault for fault in faults if fault not in message] == []

    with pytest.raises(InputError, match=r"start\.pt is another model"):
        read_job(edit(config, output="start.pt"))
    with pytest.raises(
        InputError, match=r"(?s)corpus\.scenes: the file 'gone' does not.*no multiple of decoder\.heads"
    ):
        read_job(edit(config, output="new.pt", corpus={"scenes": "gone"}, decoder={"heads": 3}))
    edit(config, modalities="audio", corpus={"scenes": "scenes.tsv"}, decoder={"heads": 2})
    with pytest.raises(InputError, match="3 processes cannot share 2 batches"):
        team.size(3, read_job(config).settings.training)
    broken = Checkpoint.read(root / "start.pt").contents
    broken["model"]["layer_norm.weight"] = torch.full((32,), torch.inf)
    torch.save(broken, root / "broken.pt")
    with pytest.raises(RunError, match="the loss is no number at update 1"):
        train(edit(config, start="broken.pt"))
    soundfile.write(root / "0.wav", np.zeros(4000), 16000)
    with pytest.raises(InputError, match=r"0\.wav is silent"):
        train(edit(config, start="start.pt"))


@pytest.mark.slow
def test_loaders_change_no_weight(config):
    assert_same(
        weights(train(edit(config, output="ahead.pt"), loaders=1)), weights(train(edit(config, output="own.pt")))
    )


@pytest.mark.slow
@pytest.mark.parametrize("victim", ["first", "second"])
def test_two_processes_resume_to_the_same_file_whichever_was_killed(config, victim):
    root = config.parent
    edit(config, training={"updates": 60, "validate_every": 10})

    def kill(run, family):
        others = [own for own in family if "finetune" in own.cmdline()]
        return any(root.glob(".echolake/[!.]*.pt")) and others and not (run if victim == "first" else others[0]).kill()

    status, family, _ = watch(config, "--processes", "2", interfere=kill, verb="finetune")
    assert (status, survivors(family)) == ({"first": -signal.SIGKILL, "second": 1}[victim], [])
    echolake("finetune", config, "--processes", 2)
    echolake("finetune", edit(config, output="whole.pt"), "--processes", 2)
    assert_same(*(weights(Checkpoint.read(root / name).contents) for name in ("checkpoints/tuned.pt", "whole.pt")))


@pytest.mark.slow
def test_torchrun_starts_it_as_on_two_machines(config, tmp_path):
    launch = ["torch.distributed.run", "--nnodes", 2, "--master-addr", "127.0.0.1", "--master-port", free_port()]
    command = ["-m", "echolake", "finetune", config]
    for _ in range(2):  # the second time, with nothing to do
        with background(*launch, "--node-rank", 1, *command, log=tmp_path / "log") as other:
            said = echolake(*launch, "--node-rank", 0, *command, command=[sys.executable, "-m"])
            assert other.wait(60) == 0
        assert "Noisy speech" in said.stdout
    echolake("finetune", edit(config, output="local.pt"), "--processes", 2)
    assert_same(
        *(weights(Checkpoint.read(config.parent / name).contents) for name in ("checkpoints/tuned.pt", "local.pt"))
    )
