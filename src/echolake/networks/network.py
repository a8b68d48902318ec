"""What all families of networks share: audio of any length in, frames at their true times out."""

import copy
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from echolake import clock, hub, media
from echolake.networks.avhubert.front_ends import FPS
from echolake.networks.context import sliding, spans, windows
from echolake.schemas.problems import InputError
from echolake.schemas.settings import Context, Precision
from echolake.schemas.study import count_samples

Layers = Iterable[tuple[NDArray, NDArray]]  # each one's frames (native frame, dim), and their times
CAUSAL_CONTEXT = 2.0  # seconds, by default


def on_clock(layers: Layers, length: int, rate: float) -> xr.DataArray:
    """(layer, frame, dim), frame k at k / `rate` seconds."""
    return _labelled(_pooled(layers, length, rate), rate, np.arange(length))


def _pooled(layers: Layers, length: int, rate: float) -> NDArray:
    pools: dict[int, Any] = {}
    pooled = []
    for frames, stamps in layers:
        if len(stamps) not in pools:
            pools[len(stamps)] = clock.pooling(stamps, length, rate)
        pooled.append(pools[len(stamps)] @ frames)
    return np.array(pooled, np.float32)


def _labelled(data: NDArray, rate: float, positions: NDArray) -> xr.DataArray:
    layers, length, width = data.shape
    coords = {"layer": np.arange(1, layers + 1), "frame": np.arange(length), "dim": np.arange(width)}
    embedding = xr.DataArray(data, coords, name="embedding")
    return embedding.assign_coords(time=("frame", clock.times(length, rate)), position=("frame", positions))


class Network(ABC):
    """A pretrained network that turns a clip into frames."""

    model: Any  # the torch module
    sfreq: int  # of the audio that it takes
    modalities: tuple[str, ...] = ("audio",)
    precision: Precision = "float32"

    @abstractmethod
    def layers(self, audio: NDArray, video: Iterable[NDArray] | None) -> Layers:
        """Every block's output for mono audio at `sfreq`."""

    def compute_positions(self, sample_count: int, frame_count: int, rate: float) -> NDArray:
        """Return the index of each frame at `rate` Hz within the window of audio from which the network computed it."""
        return np.arange(frame_count)

    def fresh(self) -> Any:
        """`model` as it is before any training. Those of transformers are made from their configuration."""
        return type(self.model)(self.model.config)

    def untrained(self, seed: int = 0) -> Self:
        """The same architecture with the random weights that its training starts from."""
        import torch

        network = copy.copy(self)
        with hub.TURN, torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            network.model = self.fresh().eval().to(self.device)
        return network

    @property
    def device(self) -> Any:
        return next((own.device for own in itertools.chain(self.model.parameters(), self.model.buffers())), "cpu")

    @contextmanager
    def running(self) -> Iterator[None]:
        import torch

        from echolake.networks.kernels import OneDnn

        precision = torch.autocast(torch.device(self.device).type, torch.bfloat16, self.precision == "bfloat16")
        # A GPU's convolutions would else round their inputs to 11 bits.
        exact = torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)
        with hub.TURN, torch.inference_mode(), precision, exact, OneDnn():
            yield

    def prepared(self, audio: NDArray, sfreq: float) -> NDArray:
        audio = np.asarray(audio)
        if audio.dtype.kind != "f" or audio.ndim not in (1, 2) or not audio.size or not np.isfinite(audio).all():
            raise InputError("audio must be finite floats in [-1, 1], as (time) or (time, channel).")
        if audio.ndim == 2 and audio.shape[1] > audio.shape[0]:
            raise InputError(f"audio has shape {audio.shape}, but time must be the first axis. Transpose it.")
        return media.convert(audio, sfreq, self.sfreq)

    def embed(
        self,
        audio: NDArray,
        sfreq: float,
        video: Iterable[NDArray] | None = None,
        rate: float = 25.0,
        context: float | None = None,
        causal: bool = False,
        lookahead: float = 0.0,
    ) -> xr.DataArray:
        """The output of every transformer block: (layer, frame, dim), frame k at k / `rate` seconds.

        `audio` is (time) or (time, channel), in [-1, 1]. `video` is an array or a stream of uint8 frames, grey or
        RGB, 25 a second. A network that only hears does not read it.

        The network is given at most `context` seconds at once. If `causal`, they end with the frame itself, or at
        most `lookahead` seconds after it. The coordinate `position` is each frame's index within those seconds.
        """
        try:
            Context(context=context, causal=causal, lookahead=lookahead)
        except ValueError as error:
            raise InputError("a context lasts 0.1 s or more; a lookahead is shorter, and needs `causal`.") from error
        sound, length = self.prepared(audio, sfreq), count_samples(len(audio) / sfreq, rate)
        if not (context or causal):
            frames = _pooled(self.layers(sound, video), length, rate)
            return _labelled(frames, rate, self.compute_positions(len(sound), length, rate))
        width = max(1, round((context or CAUSAL_CONTEXT + lookahead) * rate))
        parts = windows(length, width, int(lookahead * rate + 1e-6) if causal else None)

        def scaled(own: range, target: float) -> range:
            return range(round(own.start * target / rate), round(own.stop * target / rate))

        pictures = None
        if video is not None and "video" in self.modalities:
            pictures = sliding(video, (scaled(own.heard, FPS) for own in parts))
        pieces, positions = [], []
        for heard, kept in parts:
            samples = scaled(heard, self.sfreq)
            piece = sound[samples.start : samples.stop]
            layers = self.layers(np.pad(piece, (0, len(samples) - len(piece))), next(pictures) if pictures else None)
            selection = slice(kept.start - heard.start, kept.stop - heard.start)
            pieces.append(_pooled(layers, len(heard), rate)[:, selection].copy())
            positions.append(self.compute_positions(len(samples), len(heard), rate)[selection])
        return _labelled(np.concatenate(pieces, axis=1), rate, np.concatenate(positions))


class Hearing(Network):
    """A network that turns audio into a frame every `hop` samples."""

    hop: int
    first: float  # the sample at the centre of the first frame
    context: int  # the most samples that go through it at once
    window_step: int = 1  # windows start at multiples of this many native frames

    @abstractmethod
    def blocks(self, audio: NDArray) -> NDArray:
        """Every block's output (layer, native frame, dim) for at most `context` samples."""

    def layers(self, audio: NDArray, video: Iterable[NDArray] | None) -> Layers:
        frames, stamps = self.run(audio, self.blocks)
        return ((own, stamps) for own in frames)

    def _split_windows(self, sample_count: int) -> Iterator[tuple[int, int, int]]:
        return spans(math.ceil(sample_count / self.hop), self.context // self.hop, self.window_step)

    def compute_positions(self, sample_count: int, frame_count: int, rate: float) -> NDArray:
        starts, first_frames, _ = np.array(list(self._split_windows(sample_count))).T * (self.hop * rate / self.sfreq)
        frames = np.arange(frame_count)
        return frames - np.rint(starts).astype(int)[np.searchsorted(first_frames, frames, side="right") - 1]

    def run(self, audio: NDArray, compute: Callable[[NDArray], NDArray]) -> tuple[NDArray, NDArray]:
        """What `compute` makes of each window, joined along the frames, and the frames' times."""
        pieces = [
            compute(audio[start * self.hop :][: self.context])[:, begin - start : end - start]
            for start, begin, end in self._split_windows(len(audio))
        ]
        frames = np.concatenate(pieces, axis=1)
        return frames, (self.first + self.hop * np.arange(frames.shape[1])) / self.sfreq


class Convolving(Hearing):
    """wav2vec 2.0 and its descendants, which convolve the waveform without padding."""

    def __init__(self, kernels: Sequence[int], strides: Sequence[int], sfreq: int) -> None:
        self.field = 1 + sum((kernel - 1) * math.prod(strides[:depth]) for depth, kernel in enumerate(kernels))
        self.sfreq = sfreq
        self.hop = math.prod(strides)
        self.first = (self.field - 1) / 2
        # A clip of about a minute goes through whole; attention's cost grows with the square of this.
        self.context = 64 * sfreq

    def filled(self, audio: NDArray) -> NDArray:
        """Long enough for one frame."""
        return np.pad(audio, (0, max(0, self.field - len(audio))))
