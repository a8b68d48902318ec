"""What a benchmark is, and the papers' size."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

RATE, CLIPS, SECONDS, CHANNELS, PARTICIPANTS, MODELS, LAYERS = 25, 16, 58, 64, 20, 3, 12  # clips of one condition
MINUTES = 45  # of a recording
RESPONSES = ("speech_envelope", "noise_envelope", "word_onset", "word_surprisal", "eeg", "residual")


class Size(NamedTuple):
    participants: int = PARTICIPANTS
    models: int = MODELS
    clips: int = CLIPS  # in each of two conditions
    seconds: int = SECONDS


@dataclass(frozen=True)
class Venue:
    """What both sides are given to make the same inputs."""

    folder: Path  # for files, which the first to need them writes
    quick: bool

    @property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(0)


@dataclass(frozen=True)
class Race:
    """Several ways to one answer. The first of `peers` is the fastest known, and the only one in a quick run."""

    ours: Callable[[], NDArray]
    peers: Mapping[str, Callable[[], NDArray]]
    tolerance: float = 1e-6
    turns: int = 3  # one fewer in a quick run
    repeats: float = 1  # how often a peer would have to do its work
    scale: float = 1  # the papers' size over this one, by which both times are multiplied
    note: str = ""  # what is extrapolated
