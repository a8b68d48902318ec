"""The lagged design, cut into the segments that cross-validation holds out."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from echolake.schemas.ordering import in_order
from echolake.schemas.problems import InputError

MIN_FOLDS = 3  # one to test, one to choose the penalty, one to train


def lag_range(tmin: float, tmax: float, rate: float) -> NDArray:
    """Lags in samples, rounded outward.

    >>> lag_range(-0.05, 0.08, 25)
    array([-2, -1,  0,  1,  2])
    """
    return np.arange(math.floor(tmin * rate + 1e-9), math.ceil(tmax * rate - 1e-9) + 1)


def lagged(series: NDArray, lags: NDArray) -> NDArray:
    """A view (time, ..., lag) of a zero-padded series (time, ...), holding series[t - lag].

    >>> lagged(np.array([1, 2, 3]), np.array([0, 1])).tolist()
    [[1, 0], [2, 1], [3, 2]]
    """
    before, after = max(lags[-1], 0), max(-lags[0], 0)
    padded = np.zeros((before + len(series) + after, *series.shape[1:]), series.dtype)
    padded[before : before + len(series)] = series
    return sliding_window_view(padded, len(lags), axis=0)[before - lags[-1] :][: len(series), ..., ::-1]


@dataclass
class Span:
    """Consecutive rows of one clip."""

    stimulus: str
    rows: range

    def within(self, start: int, stop: int) -> Self:
        return replace(self, rows=range(max(start, self.rows.start), min(stop, self.rows.stop)))


@dataclass
class Segment(Span):
    """The lags of its rows reach into the rest of the clip."""

    series: NDArray  # (time, column): the features of the whole clip
    eeg: NDArray  # (time, target): the whole clip
    lags: NDArray

    @cached_property
    def x(self) -> NDArray:
        """(row, 1 + column * lag): a constant, then each column at each lag."""
        design = np.ones((len(self.rows), 1 + self.series.shape[1] * len(self.lags)))
        design[:, 1:] = lagged(self.series, self.lags)[self.rows.start : self.rows.stop].reshape(len(self.rows), -1)
        return design

    @property
    def y(self) -> NDArray:
        return self.eeg[self.rows.start : self.rows.stop]


def split[S: Span](clips: list[S], items: Mapping[str, str], count: int, gap: int) -> list[list[S]]:
    """Deal clips into at most `count` folds of similar length, so that no speech is in two of them.

    Folds hold whole items. With too few items they are blocks of time, the same in all clips of an item,
    with `gap` rows between them.
    """
    by_item = {
        item: [clip for clip in clips if items[clip.stimulus] == item]
        for item in in_order(items[clip.stimulus] for clip in clips)
    }
    if len(by_item) >= MIN_FOLDS:
        folds: list[list[S]] = [[] for _ in range(min(count, len(by_item)))]
        for group in sorted(by_item.values(), key=lambda group: -_size(group)):
            min(folds, key=_size).extend(group)
        return folds

    longest = max(len(clip.rows) for clip in clips)
    count = min(count, (longest + gap) // (3 * gap))
    if count < MIN_FOLDS:
        raise InputError(
            f"too little EEG to cross-validate a TRF. Give it {MIN_FOLDS} items, or one that is 8 times as long "
            "as the range of lags."
        )
    folds = [[] for _ in range(count)]
    for group in by_item.values():
        first, last = min(clip.rows.start for clip in group), max(clip.rows.stop for clip in group)
        edges = np.linspace(first, last + gap, count + 1).round().astype(int)
        for fold, start, stop in zip(folds, edges, edges[1:] - gap, strict=False):
            fold.extend(block for clip in group if (block := clip.within(start, stop)).rows)
    return folds


def _size(segments: Sequence[Span]) -> int:
    return sum(len(segment.rows) for segment in segments)
