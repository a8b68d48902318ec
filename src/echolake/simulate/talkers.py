"""Simulated talkers, who say sentences like those of a matrix test: a word from each of five lists."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from echolake import media
from echolake.simulate.speech import VOICES, speak

SFREQ = 16_000
LISTS = (
    "farmers sailors pilots doctors children artists teachers bakers dancers writers",
    "bought found keep moved need painted sold take want lost",
    "two three four five six seven eight nine twelve twenty",
    "cheap dark green heavy large old pretty red small white",
    "baskets chairs desks flowers houses rings sofas spoons tables windows",
)
_ROOM = 3e-4  # the deviation of a quiet room's noise
_CHANCES = (1, 1, 0.7, 0.7, 1)  # that a list has a word in a sentence


def sentences(count: int, rng: np.random.Generator) -> list[str]:
    """All different, and of three to five words."""
    drawn: dict[str, None] = {}
    while len(drawn) < count:
        words = [rng.choice(own.split()) for own, chance in zip(LISTS, _CHANCES, strict=True) if rng.random() < chance]
        drawn[" ".join(words)] = None
    return rng.permutation(list(drawn)).tolist()


@cache
def _word(word: str, voice: str) -> NDArray:
    audio = media.convert(*speak(f"{word}.", voice), SFREQ)
    loud = np.flatnonzero(np.abs(audio) > 0.02 * np.abs(audio).max())
    return audio[loud[0] : loud[-1]]


@dataclass(frozen=True)
class Talker:
    """A synthetic voice, played faster and higher or slower and deeper."""

    voice: str
    speed: float

    @classmethod
    def numbered(cls, number: int) -> Talker:
        return cls(list(VOICES)[number % len(VOICES)], np.random.default_rng(number).uniform(0.92, 1.12))

    def say(self, text: str, rng: np.random.Generator) -> tuple[NDArray, pd.DataFrame]:
        """The audio, and each `word` with its `onset` and `offset`. Words vary in speed, level and the pause before."""
        parts, rows, now = [], [], 0.0
        for word in text.split():
            pause = np.zeros(round(rng.uniform(0.02, 0.15) * SFREQ), np.float32)
            rate = round(SFREQ * self.speed * rng.uniform(0.97, 1.03), -1)
            parts += [
                pause,
                rng.uniform(0.7, 1) * media.convert(_word(word.strip(".").lower(), self.voice), rate, SFREQ),
            ]
            rows.append((word.strip("."), now + len(pause) / SFREQ, now := now + (len(pause) + len(parts[-1])) / SFREQ))
        audio = np.concatenate([*parts, np.zeros(SFREQ // 10, np.float32)])
        audio += _ROOM * rng.standard_normal(len(audio), np.float32)
        return audio, pd.DataFrame(rows, columns=["word", "onset", "offset"])
