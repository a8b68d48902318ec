"""Embeddings, surprisal and optical flow, each beside the plain use of its library."""

from collections.abc import Callable
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from benchmarks.race import RATE, SECONDS, Race, Venue
from echolake import features, hub, networks, simulate
from echolake.networks.avhubert import front_ends
from echolake.networks.avhubert.encoder import Encoder

SFREQ = 16_000
PICTURE = (360, 640)


def write_base(path: Path, seed: int) -> None:
    """AV-HuBERT BASE with random weights."""
    torch.manual_seed(seed)
    config = {"model": {"_name": "av_hubert", "layer_norm_first": True}, "task": {"normalize": True}}
    torch.save({"cfg": config, "model": Encoder().state_dict()}, path)


def plain_base(path: Path) -> Encoder:
    with torch.device("meta"):
        model = Encoder()
    model.load_state_dict(torch.load(path, weights_only=True, mmap=True)["model"], assign=True)
    return model.eval()


@torch.inference_mode()
def plain_pass(model: Encoder, audio: NDArray, video: NDArray) -> NDArray:
    """(layer, frame, dim) by the same front ends, with the stem as one convolution in three dimensions."""
    resnet, (pictures,) = model.feature_extractor_video["resnet"], front_ends.see(video, len(video))
    stem, *rest = resnet.frontend3D
    x = torch.conv3d(torch.from_numpy(pictures)[None, None], stem.weight, stride=(1, 2, 2), padding=(0, 3, 3))
    seen = torch.nn.Sequential(*rest, resnet.trunk)(x[0].transpose(0, 1).contiguous()).mean((2, 3))
    return torch.cat(model(torch.from_numpy(front_ends.hear(audio, len(video)))[None], seen[None])).numpy()


def race_avhubert(venue: Venue) -> Race:
    """Two stimuli that share a video. The answer is the last layer of the second."""
    if not (path := venue.folder / "base.pt").exists():
        write_base(path, 0)
    rng, seconds = venue.rng, SECONDS // 3 if venue.quick else SECONDS
    sounds, video = rng.uniform(-1, 1, (2, seconds * SFREQ)), rng.integers(0, 256, (seconds * RATE, 96, 96), np.uint8)

    def ours() -> NDArray:
        network = networks.load(path)
        return [network.embed(audio, SFREQ, video).values[-1].copy() for audio in sounds][1]

    def theirs() -> NDArray:
        return plain_pass(plain_base(path), sounds[1], video)[-1]

    note = "the peer from one of the two stimuli" + f"; clips of {seconds} s, not scaled" * venue.quick
    return Race(ours, {"a plain pass": theirs}, 1e-3, turns=2, repeats=2, note=note)


def _hearing(source: str, seconds: int, plain: Callable[[Any, Any], Any]) -> Race:
    """The answer is the mean frame of each layer, over its largest value."""
    audio, folder = simulate.scene_noise(seconds, SFREQ, 0).astype(np.float32), hub.resolve(source).folder()
    network, extractor = networks.load(source), transformers.AutoFeatureExtractor.from_pretrained(folder)
    model = transformers.AutoModel.from_pretrained(folder).eval()

    @torch.inference_mode()
    def theirs() -> NDArray:
        return torch.cat(
            plain(model, extractor(audio, sampling_rate=SFREQ, return_tensors="pt")).hidden_states[1:]
        ).numpy()

    def summary(layers: NDArray) -> NDArray:
        return layers.mean(axis=1) / np.abs(layers.mean(axis=1)).max(axis=1, keepdims=True)

    return Race(
        lambda: summary(network.embed(audio, SFREQ).values), {"transformers": lambda: summary(theirs())}, 0.02, 2
    )


def race_whisper(venue: Venue) -> Race:
    options = {"output_hidden_states": True, "tie_last_hidden_states": False}
    return _hearing("openai/whisper-base", 30, lambda model, given: model.encoder(**given, **options))


def race_wav2vec2(venue: Venue) -> Race:
    return _hearing(
        "facebook/wav2vec2-base-960h", SECONDS, lambda model, given: model(**given, output_hidden_states=True)
    )


def race_surprisal(venue: Venue) -> Race:
    """The answer is the sum over a text of about 600 words."""
    text = " ".join(files("echolake.demo").joinpath("passages.txt").read_text(encoding="utf-8").split())
    folder = hub.resolve("openai-community/gpt2").folder()
    tokenizer, model = (
        kind.from_pretrained(folder) for kind in (transformers.AutoTokenizer, transformers.AutoModelForCausalLM)
    )

    @torch.inference_mode()
    def theirs() -> NDArray:
        tokens = torch.tensor([[tokenizer.bos_token_id, *tokenizer(text)["input_ids"]]])
        return (model(tokens, labels=tokens).loss * (tokens.shape[1] - 1)).numpy()

    return Race(lambda: features.surprisal(text.split(), text).sum(), {"transformers": theirs}, 0.1)


def plain_flow(path: Path | str) -> NDArray:
    """The mean speed into each frame in frame widths a second, at the same width of 128 pixels."""
    capture, speeds, before = cv2.VideoCapture(str(path)), [], None
    while (frame := capture.read()[1]) is not None:
        size = 128, round(128 * frame.shape[0] / frame.shape[1])
        grey = cv2.resize(cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY), size, interpolation=cv2.INTER_AREA)
        if before is not None:
            flow = cv2.calcOpticalFlowFarneback(before, grey, None, 0.5, 3, 15, 3, 5, 1.2, 0)
            speeds.append(np.hypot(flow[..., 0], flow[..., 1]).mean())
        before = grey
    return np.array([speeds[0], *speeds]) / 128 * capture.get(cv2.CAP_PROP_FPS)


def race_optical_flow(venue: Venue) -> Race:
    if not (path := venue.folder / "scene.mp4").exists():
        simulate.write_scene_video(SECONDS, 0, path, PICTURE)
    ours = partial(features.optical_flow, path, SECONDS * RATE)
    return Race(lambda: ours().values, {"OpenCV": partial(plain_flow, path)}, 0.005, turns=1)
