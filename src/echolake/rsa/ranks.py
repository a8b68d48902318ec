"""Ranks with mean 0 and length 1, ties averaged, so that the product of two is Spearman's rho."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

LEVELS = 2**15
_WORST = 1e-3  # the most by which rounding to levels may move a rho


@lru_cache(maxsize=1)
def _ladder(count: int) -> tuple[NDArray, NDArray]:
    """The indices, and their unit ranks if none is tied."""
    centred = np.arange((1 - count) / 2, count / 2)
    return np.arange(count), centred / (np.linalg.norm(centred) or np.nan)


def unit_ranks(values: NDArray) -> NDArray:
    """Along the last axis, by sorting.

    >>> unit_ranks(np.array([5.0, 1.0, 5.0, 1.0]))
    array([ 0.5, -0.5,  0.5, -0.5])
    """
    # Sorting is four times as fast as an argsort, so each value carries its index in its last bits. The bits of
    # floats that are not negative are in the order of their values. Values that differ only in those bits are tied.
    count = values.shape[-1]
    (indices, untied), bits = _ladder(count), count.bit_length()
    keys = np.subtract(values, values.min(axis=-1, keepdims=True), dtype=np.float64, order="C").view(np.int64)
    keys &= -1 << bits
    keys |= indices
    keys.sort()
    order = keys & ~(-1 << bits)
    order += np.arange(0, values.size, count).reshape(*values.shape[:-1], 1)
    keys >>= bits
    ranks = np.empty(values.shape)
    flat = ranks.ravel()
    flat[order] = untied
    tied = np.flatnonzero(keys.ravel()[1:] == keys.ravel()[:-1])
    if len(tied := tied[tied % count < count - 1]):
        ends = np.append(np.diff(tied) > 1, True)
        firsts, lasts = tied[np.roll(ends, 1)] % count, tied[ends] % count + 1
        flat[order.take(tied)] = flat[order.take(tied + 1)] = np.repeat(
            (untied[firsts] + untied[lasts]) / 2, lasts - firsts
        )
        norms = np.sqrt(np.vecdot(ranks, ranks))[..., None]
        ranks *= 1 / np.where(norms, norms, np.nan)
    return ranks


def counted_ranks(levels: NDArray, out: NDArray) -> bool:
    """By counting values that were rounded to whole `levels`. Returns whether they were spread widely enough for that.

    If the levels hold the shares p of the values, no rho moves by more than the root of the sum of p cubed.
    """
    shares = np.bincount(levels) / len(levels)
    if (lost := np.square(shares) @ shares) > _WORST**2:
        return False
    ranks = (shares.cumsum() - shares / 2 - 0.5) * np.sqrt(12 / (len(levels) * (1 - lost)))
    ranks.astype(out.dtype).take(levels, out=out, mode="wrap")
    return True
