"""AV-HuBERT's front ends, encoder and checkpoints, against the original's outputs and with weights made here."""

import argparse
import json
from unittest import mock

import av
import numpy as np
import pytest
import torch

import echolake as package
from echolake import InputError, features, media, networks, simulate
from echolake.networks.avhubert import front_ends, network
from echolake.networks.avhubert.checkpoint import Checkpoint
from echolake.networks.avhubert.encoder import Encoder, Shape
from tests.corpora import NARROW
from tests.studies import echolake, edit_settings, read_rows, write_rows


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-4, rtol=0)


def save(path, model=(), task=(), **extra):
    """A narrow pre-trained model with random weights, in fairseq's layout."""
    torch.manual_seed(0)
    model = {"_name": "av_hubert", "layer_norm_first": True, "encoder_attention_heads": 2, **dict(model)}
    config = {"model": model, "task": {"normalize": True, **dict(task)}}
    torch.save({"cfg": config, "model": Encoder(NARROW).state_dict(), **extra}, path)
    return path


@pytest.fixture(scope="module")
def narrow(tmp_path_factory):
    return save(tmp_path_factory.mktemp("narrow") / "narrow.pt")


def test_front_ends_match_the_original(golden):
    for clip in "ab":
        audio = golden[f"wav_{clip}"] / 32768
        close(front_ends.log_filterbank(audio), golden[f"logfbank_{clip}"])
        close(front_ends.hear(audio, len(golden[f"video_{clip}"])), golden[f"audio_feat_{clip}"])
    close(front_ends.hear(golden["wav_b"] / 32768), golden["audio_feat_b_novideo"])
    (pictures,) = front_ends.see(golden["video_a"], 50)
    close(pictures[2:-2][golden["video_feat_a_frames"]], golden["video_feat_a"])


@pytest.mark.parametrize("case", ["pre_av", "pre_audio", "pre_video", "s2s_av", "s2s_audio"])
def test_every_layer_matches_the_original(golden, files, case):
    kind, senses = case.split("_")
    model = networks.load(files / f"{kind}.pt", modalities=None if senses == "av" else [senses])
    embedding = model.embed(golden["wav_a"] / 32768, 16000, golden["video_a"])
    close(embedding, golden[f"{case}_layers"])
    close(model.model.encoder.layer_norm.cpu()(torch.tensor(embedding.values[-1])).detach(), golden[f"{case}_final"])


@pytest.mark.parametrize("kind", ["pre", "s2s"])
def test_a_padded_batch_matches_the_original(golden, files, kind):
    encoder, padding = Checkpoint.read(files / f"{kind}.pt").encoder(), golden["batch_padding_mask"]
    heard, video = torch.zeros(2, 50, 104), torch.zeros(2, 54, 88, 88)
    for index, clip in enumerate("ab"):
        (pictures,) = front_ends.see(golden[f"video_{clip}"], 50)
        video[index, : len(pictures)] = torch.tensor(pictures)
        heard[index, : len(pictures) - 4] = torch.tensor(golden[f"audio_feat_{clip}"])
    with torch.no_grad():
        seen = encoder.look(video)
        layers = torch.stack(encoder(heard, seen, torch.tensor(padding)))
    close(seen[0], golden[f"{kind}_resnet"])
    close(layers[:, ~padding], golden[f"{kind}_batch_layers"][:, ~padding])


@pytest.mark.parametrize("kind", ["pretrained", "seq2seq"])
def test_base_has_the_originals_keys_and_shapes(reference, tmp_path, kind):
    """Its stored settings are the original's too. A fine-tuned file without `w2v_args` is known by its size."""
    base = json.loads((reference / "base_state_dict_shapes.json").read_text())[kind]
    weights = {key: torch.zeros(()).expand(shape) for key, shape in base["state_dict"].items()}
    torch.save({"cfg": {"model": base["cfg_model"], "task": base["cfg_task"]}, "model": weights}, tmp_path / "base.pt")
    checkpoint = Checkpoint.read(tmp_path / "base.pt")
    assert (checkpoint.shape, checkpoint.modalities) == (Shape(), ("audio", "video"))
    with torch.device("meta"):
        ours = Encoder().state_dict()
    assert {key: own.shape for key, own in ours.items()} == {key: own.shape for key, own in checkpoint.weights.items()}


def test_a_shared_video_is_looked_at_once_and_its_end_anew(narrow, rng):
    audio, video = rng.uniform(-1, 1, (2, 192000)), rng.integers(0, 256, (300, 40, 60, 3), np.uint8)
    model = networks.load(narrow)
    with mock.patch.object(model.model, "look", side_effect=model.model.look) as look:
        model.embed(audio[0], 16000, video)
        shorter = model.embed(audio[1, :166400], 16000, iter(video[:260]))
    assert look.call_count == 3 + 1
    np.testing.assert_array_equal(shorter, networks.load(narrow).embed(audio[1, :166400], 16000, video[:260]))


def test_a_clip_past_the_context_goes_through_in_windows(narrow, rng, monkeypatch):
    audio, model = rng.uniform(-1, 1, 150 * 640), networks.load(narrow)
    monkeypatch.setattr(network, "_CONTEXT", 100)
    close(model.embed(audio, 16000)[:, :75], model.embed(audio[: 100 * 640 + 240], 16000)[:, :75])
    assert model.embed(audio, 16000, rate=10).shape == (2, 60, 16)


def test_the_senses_are_by_default_those_of_training(tmp_path, narrow, rng):
    audio, video = rng.uniform(-1, 1, 6400), rng.integers(0, 256, (10, 96, 96), np.uint8)
    both = networks.load(narrow)
    hearing = networks.load(save(tmp_path / "a.pt", task={"modalities": ["audio"]})).embed(audio, 16000, video)
    np.testing.assert_array_equal(hearing, both.embed(audio, 16000))
    full = both.embed(audio, 16000, video)
    assert abs(hearing - full).max() > 0.01
    assert 0 < (networks.load(narrow, precision="bfloat16").embed(audio, 16000, video) - full).std() < 0.03 * full.std()
    with pytest.raises(InputError, match="only sees"):
        networks.load(narrow, modalities=["video"]).embed(audio, 16000)
    with pytest.raises(InputError, match=r"3 frames, but the audio lasts 0\.40 s"):
        both.embed(audio, 16000, video[:3])
    with pytest.raises(InputError, match="uint8"):
        both.embed(audio, 16000, video / 255)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"args": argparse.Namespace()}, r"pickled argparse\.Namespace"),
        ({"model": {"_name": "wav2vec2"}}, "type wav2vec2"),
        ({"model": {"layer_norm_first": False}}, "layer_norm_first"),
        ({"task": {"image_mean": 0.5}}, "image_mean"),
    ],
)
def test_a_checkpoint_that_is_unsafe_or_would_be_misread_is_refused(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        networks.load(save(tmp_path / "bad.pt", **options))


def test_a_small_file_that_describes_huge_weights_is_refused(tmp_path, narrow):
    contents = Checkpoint.read(narrow).contents
    contents["model"]["layer_norm.weight"] = torch.zeros(()).expand(10**10)
    torch.save(contents, tmp_path / "huge.pt")
    with pytest.raises(InputError, match="limit of 20 GB"):
        networks.load(tmp_path / "huge.pt")


def test_a_cut_or_missing_file_is_named(tmp_path, narrow):
    (tmp_path / "cut.pt").write_bytes(narrow.read_bytes()[:100_000])
    with pytest.raises(InputError, match="not a whole PyTorch checkpoint"):
        networks.load(tmp_path / "cut.pt")
    with pytest.raises(InputError, match="does not exist"):
        networks.load("mistyped.pt")


@pytest.mark.parametrize("fps", [10, 25, 60])
def test_video_comes_to_25_frames_a_second_by_its_time_stamps(tmp_path, fps):
    with av.open(tmp_path / "count.mkv", "w") as file:
        stream = file.add_stream("ffv1", fps, width=16, height=16, pix_fmt="gray")
        for index in range(2 * fps):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((16, 16), index, np.uint8), "gray")))
        file.mux(stream.encode())
    times = (np.arange(60) + 0.5) / 25
    for loop, shown in ((False, times.clip(max=1.999)), (True, times % 2)):
        frames = [frame[0, 0] for frame in media.video_at(tmp_path / "count.mkv", 96, 25, 60, loop)]
        assert (abs(frames - (fps * shown - 0.5)) <= 0.5 + fps / 1000).all()


def test_a_study_embeds_with_video(copy, stack, narrow):
    rows = read_rows(copy / "stimuli.tsv")
    simulate.write_scene_video(2, 0, copy / "scene.mp4")
    write_rows(copy / "stimuli.tsv", rows.assign(video=np.where(rows.stimulus.isin(["s1", "s2"]), "scene.mp4", "")))
    edit_settings(
        copy,
        models={"av": {"source": str(narrow)}, "lips": {"source": str(narrow), "modalities": "video", "loop": True}},
    )
    message = echolake("check", copy, status=2).stderr
    assert "set models.av.loop: true" in message
    assert "stimulus 's3': the model lips only sees" in message

    edit_settings(
        copy,
        models={"av": {"source": str(narrow), "loop": True}, "lips": {"source": str(narrow), "modalities": "audio"}},
    )
    assert {("embeddings/av", name) for name in rows.stimulus} <= stack.run(copy, until="embeddings")
    with pytest.warns(UserWarning, match="unfinished"):
        lake = package.open(copy)
    audio, sfreq = features.read_audio(copy / "s2.wav")
    seeing, hearing = (lake[f"embeddings/{name}"].embedding.load() for name in ("av", "lips"))
    expected = networks.load(narrow).embed(audio, sfreq, media.video_at(copy / "scene.mp4", 384, 25, 207, loop=True))
    close(seeing.sel(stimulus="s2").dropna("frame"), expected)
    np.testing.assert_array_equal(seeing.sel(stimulus="s3"), hearing.sel(stimulus="s3"))
    assert abs(seeing - hearing).sel(stimulus="s1").max() > 0.01
