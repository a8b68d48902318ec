"""The batches of a split. Each depends only on its number, so any process can make it, at any time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Dataset

from echolake.corpus.mixing import Clip, Mixer
from echolake.corpus.splits import frames_of
from echolake.networks.avhubert import front_ends
from echolake.networks.avhubert.front_ends import CROP, FPS, MARGIN, REACH, SFREQ
from echolake.networks.avhubert.recogniser import Batch
from echolake.networks.avhubert.vocabulary import PAD, Vocabulary
from echolake.schemas.finetuning import Utterance
from echolake.schemas.problems import InputError
from echolake.schemas.study import count_samples
from echolake.seeds import generator


def pack(lengths: Sequence[int], frames: int) -> list[slice]:
    """Runs of rising `lengths` that fill at most `frames`, padding included.

    >>> [(own.start, own.stop) for own in pack([2, 3, 3, 4, 9], 10)]
    [(0, 3), (3, 4), (4, 5)]
    """
    runs, first = [], 0
    for index, length in enumerate(lengths):
        if (index - first + 1) * length > frames and index > first:
            runs.append(slice(first, index))
            first = index
    return [*runs, slice(first, len(lengths))]


def collate(clips: Sequence[Clip], targets: Sequence[list[int]], rng: np.random.Generator | None = None) -> Batch:
    """With `rng`, each clip's pictures get a random window, and are mirrored half of the time."""
    lengths = [
        count_samples(len(own.audio) / SFREQ, FPS) if own.pictures is None else len(own.pictures) for own in clips
    ]
    heard = [torch.from_numpy(front_ends.hear(own.audio, frames)) for own, frames in zip(clips, lengths, strict=True)]
    pictures = None
    if shown := [own.pictures for own in clips if own.pictures is not None]:
        pictures = torch.zeros(len(clips), max(lengths) + 2 * REACH, CROP, CROP)
        for padded, own in zip(pictures.numpy(), shown, strict=True):
            window = front_ends.crop(own, *(rng.integers(MARGIN + 1, size=2) if rng else ()))
            padded[REACH : REACH + len(own)] = window[..., ::-1] if rng and rng.random() < 0.5 else window
    padding = torch.arange(max(lengths)) >= torch.tensor(lengths)[:, None]
    target = pad_sequence([torch.tensor(own) for own in targets], True, PAD)
    return Batch(pad_sequence(heard, True), pictures, padding, target)


@dataclass
class Batches(Dataset):
    """Clips of like length go together. In `training`, each pass over them has its own order, noise and windows."""

    utterances: Sequence[Utterance]
    mixer: Mixer
    vocabulary: Vocabulary
    frames: int
    noisy: float
    seed: int
    training: bool = False
    _order: tuple[int, NDArray, NDArray] | None = None

    @cached_property
    def _lengths(self) -> NDArray:
        return np.array([frames_of(own) for own in self.utterances])

    @cached_property
    def _runs(self) -> list[slice]:
        return pack(sorted(self._lengths.tolist()), self.frames)

    def __len__(self) -> int:
        """The batches of one pass. Training counts on past them."""
        return len(self._runs)

    def members(self, number: int) -> NDArray:
        """The indices of a batch's utterances."""
        epoch, place = divmod(number, len(self))
        if self._order is None or self._order[0] != epoch:
            rng = generator(self.seed, "order", epoch)
            self._order = epoch, np.lexsort((rng.random(len(self._lengths)), self._lengths)), rng.permutation(len(self))
        return self._order[1][self._runs[self._order[2][place]]]

    def __getitem__(self, number: int) -> Batch | InputError:
        """A fault is returned, since torch would bury its message in a loader's traceback."""
        members, epoch = self.members(number), number // len(self)
        try:
            clips = [
                self.mixer.clip(self.utterances[index], generator(self.seed, "clip", epoch, index), self.noisy)
                for index in members
            ]
        except InputError as error:
            return error
        targets = [self.vocabulary.target(self.utterances[index].transcript) for index in members]
        return collate(clips, targets, generator(self.seed, "windows", number) if self.training else None)

    def load(self, numbers: Iterable[int], device: torch.device, loaders: int) -> Iterator[Batch]:
        """These batches, made ahead by as many other processes as `loaders`."""
        loader = DataLoader(
            self,
            batch_size=None,
            sampler=numbers,
            num_workers=loaders,
            multiprocessing_context="spawn" if loaders else None,
            pin_memory=device.type == "cuda",
        )
        for batch in loader:
            if isinstance(batch, InputError):
                raise batch
            yield Batch._make(None if own is None else own.to(device, non_blocking=True) for own in batch)
