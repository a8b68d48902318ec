"""AV-HuBERT's embeddings of a clip."""

import hashlib
from abc import abstractmethod
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray

from echolake.media import SLACK
from echolake.networks.avhubert import front_ends
from echolake.networks.avhubert.checkpoint import Checkpoint
from echolake.networks.avhubert.encoder import Encoder
from echolake.networks.avhubert.front_ends import FPS
from echolake.networks.context import spans
from echolake.networks.network import Layers, Network
from echolake.schemas.problems import InputError

_PIECE = 100  # frames that go through the ResNet at once
_REMEMBERED = 375  # pieces: 25 minutes of video, in 77 MB
_CONTEXT = 64 * FPS  # frames that go through the transformer at once


class Seeing(Network):
    """AV-HuBERT's front ends and windows, whatever runs the model."""

    sfreq = front_ends.SFREQ

    @abstractmethod
    def look(self, piece: NDArray) -> NDArray:
        """What is kept of each frame of a piece, which has `REACH` more either side."""

    @abstractmethod
    def blocks(self, heard: NDArray | None, seen: NDArray | None) -> Iterable[NDArray]:
        """Each block's output (frame, dim)."""

    def layers(self, audio: NDArray, video: Iterable[NDArray] | None) -> Layers:
        if video is None and "audio" not in self.modalities:
            raise InputError("this model only sees. Give it a video, or 'audio' among its modalities.")
        seen = None
        if video is not None and "video" in self.modalities:
            pieces = [self.look(piece) for piece in front_ends.see(video, _PIECE)]
            frames, seconds = sum(map(len, pieces)), len(audio) / self.sfreq
            if not frames or abs(frames / FPS - seconds) > SLACK:
                raise InputError(
                    f"the video has {frames} frames, but the audio lasts {seconds:.2f} s. Give {FPS} a second."
                )
            seen = np.concatenate(pieces)
        heard, layers = front_ends.hear(audio, None if seen is None else len(seen)), np.empty((0, 0, 0), np.float32)
        for start, begin, end in spans(len(heard), _CONTEXT):
            window = slice(start, start + _CONTEXT)
            outputs = list(
                self.blocks(
                    heard[window] if "audio" in self.modalities else None, None if seen is None else seen[window]
                )
            )
            if not begin:
                layers = np.empty((len(outputs), len(heard), outputs[0].shape[1]), np.float32)
            for layer, output in zip(layers, outputs, strict=True):
                layer[begin:end] = output[begin - start : end - start]
        return ((own, np.arange(len(heard)) / FPS) for own in layers)


class AvHubert(Seeing):
    """`modalities` are by default those that the checkpoint was last trained on."""

    def __init__(self, path: Path, modalities: Sequence[str] | None = None) -> None:
        checkpoint = Checkpoint.read(path)
        self.modalities = tuple(modalities or checkpoint.modalities)
        self.model = checkpoint.encoder().for_inference().to("cuda" if torch.cuda.is_available() else "cpu")
        self._shape, self._seen = checkpoint.shape, OrderedDict[bytes, NDArray]()

    def fresh(self) -> Encoder:
        return Encoder(self._shape).for_inference()

    def untrained(self, seed: int = 0) -> Self:
        network = super().untrained(seed)
        network._seen = OrderedDict()
        return network

    def _tensor(self, values: NDArray | None) -> torch.Tensor | None:
        return None if values is None else torch.from_numpy(values).to(self.device)[None]

    def look(self, piece: NDArray) -> NDArray:
        """Pieces are remembered by their content, so a video that several stimuli share is looked at once."""
        key = hashlib.sha256(piece.data).digest()
        if (seen := self._seen.pop(key, None)) is None:
            with self.running():
                seen = self.model.look(self._tensor(piece))[0].float().cpu().numpy()
        self._seen[key] = seen
        if len(self._seen) > _REMEMBERED:
            self._seen.popitem(last=False)
        return seen

    def blocks(self, heard: NDArray | None, seen: NDArray | None) -> Iterable[NDArray]:
        with self.running():
            return [output[0].cpu().numpy() for output in self.model(self._tensor(heard), self._tensor(seen))]
