"""Stretches of a recording that are not numbers."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from echolake.schemas.problems import listing

MOST_MISSING = 0.1  # of a channel, or of a trial in most channels
_JOINED = 0.1  # seconds, under which the data between two gaps count as missing too


class Gap(NamedTuple):
    channel: str
    start: float
    end: float


def bridged(blocks: Iterable[NDArray], names: Sequence[str], sfreq: float, found: list[Gap]) -> Iterator[NDArray]:
    """Blocks (time, channel) that hold their level over each gap, which goes into `found`.

    What follows a gap is moved to that level, so the filters meet no step. They remove levels anyway.
    """
    seen, latest = 0, dict[int, int]()
    last, level = np.full(len(names), np.nan), np.zeros(len(names))
    for block in blocks:
        # A sum is finite only if all its terms are.
        if latest or not np.isfinite(block.sum()):
            missing = ~np.isfinite(block)
            for channel in np.flatnonzero(missing.any(axis=0)).tolist():
                edges = np.flatnonzero(np.diff(missing[:, channel], prepend=False, append=False))
                for start, end in ((seen + edges) / sfreq).reshape(-1, 2).tolist():
                    if channel in latest and start - found[latest[channel]].end < _JOINED:
                        found[latest[channel]] = found[latest[channel]]._replace(end=end)
                    else:
                        latest[channel] = len(found)
                        found.append(Gap(names[channel], start, end))
            steps = np.diff(np.where(missing, np.nan, block), axis=0, prepend=last[None])
            filled = level + np.nan_to_num(steps).cumsum(axis=0)
        else:
            filled = block
        seen, last, level = seen + len(block), np.where(np.isfinite(block[-1]), block[-1], np.nan), filled[-1]
        yield filled


def missing(gaps: Iterable[Gap], names: Sequence[str], start: float, end: float) -> NDArray:
    """The share of a stretch that each of these channels lacks."""
    seconds = dict.fromkeys(names, 0.0)
    for gap in gaps:
        if gap.channel in seconds:
            seconds[gap.channel] += max(0, min(end, gap.end) - max(start, gap.start))
    return np.array(list(seconds.values())) / (end - start)


def describe(gaps: Iterable[Gap]) -> str:
    """Each stretch with its channels.

    >>> describe([Gap("Cz", 2, 3), Gap("Pz", 2, 3), Gap("Cz", 7.5, 7.52)])
    '2 to 3 s in Cz, Pz; 7.5 to 7.52 s in Cz'
    """
    stretches: dict[str, list[str]] = {}
    for gap in sorted(gaps, key=lambda gap: gap.start):
        stretches.setdefault(f"{round(gap.start, 2):g} to {round(gap.end, 2):g} s", []).append(gap.channel)
    texts = [f"{stretch} in {listing(names, most=4)}" for stretch, names in stretches.items()]
    return "; ".join(texts[:20]) + f"; and {len(texts) - 20} more" * (len(texts) > 20)
