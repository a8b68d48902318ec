"""Limit what a network hears at once, by giving it a clip in windows."""

import itertools
import math
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

OVERLAP = 1 / 6  # of a window, at least, so that a frame near a seam has context on both sides


class Window(NamedTuple):
    heard: range  # the frames that the network is given
    kept: range  # those of them that it is asked for


def spans(total: int, width: int, step: int = 1) -> Iterator[tuple[int, int, int]]:
    """Overlapping windows of `width` frames: where each starts, and the first and the end of the frames that it gives.

    Each frame is taken from the window in which it lies furthest from an edge. Starts are rounded up to multiples of
    `step`, so the last window may be shorter than `width`.

    >>> list(spans(150, 100))
    [(0, 0, 75), (50, 75, 150)]
    """
    count = 1 + max(0, math.ceil((total - width) / (width * (1 - OVERLAP))))
    exact_starts = np.linspace(0, max(0, total - width), count).round()
    starts = (np.ceil(exact_starts / step) * step).astype(int).tolist()
    seams = [0, *((left + width + right) // 2 for left, right in itertools.pairwise(starts)), total]
    return zip(starts, seams, seams[1:], strict=False)


def windows(total: int, width: int, ahead: int | None = None) -> list[Window]:
    """Windows of at most `width` frames. With `ahead`, no frame is followed in its window by more than so many.

    >>> [(own.heard.start, own.heard.stop, len(own.kept)) for own in windows(5, 3, ahead=1)]
    [(0, 2, 2), (1, 4, 2), (2, 5, 1)]
    """
    if ahead is None:
        return [
            Window(range(start, min(start + width, total)), range(begin, end))
            for start, begin, end in spans(total, width)
            if begin < end
        ]
    steps = [range(begin, min(begin + ahead + 1, total)) for begin in range(0, total, ahead + 1)]
    return [Window(range(max(0, min(step.start, step.stop - width)), step.stop), step) for step in steps]


def sliding(stream: Iterable[NDArray], ranges: Iterable[range]) -> Iterator[list[NDArray]]:
    """The parts of a stream in `ranges` that only move forward, with no more of it in memory."""
    numbered, held = enumerate(stream), deque[tuple[int, NDArray]]()
    read = 0
    for own in ranges:
        held.extend(itertools.islice(numbered, max(0, own.stop - read)))
        read = max(read, own.stop)
        while len(held) > 1 and held[0][0] < own.start:
            held.popleft()
        yield [frame for _, frame in held]
