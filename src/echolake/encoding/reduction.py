"""A layer's frames in the EEG's band, and on principal axes that know nothing of the held-out fold."""

from collections.abc import Sequence

import numpy as np
import scipy.linalg
import scipy.signal
from numpy.typing import NDArray

_MIN_DEVIATION = 1e-5  # of a filtered dimension that was z-scored; anything smaller is rounding


def filtered(clip: NDArray, taps: NDArray) -> NDArray:
    """Frames (time, dim) through a symmetric filter, mirrored at their ends."""
    padded = np.pad(clip - clip.mean(axis=0), ((len(taps) // 2,) * 2, (0, 0)), "symmetric")
    return scipy.signal.fftconvolve(padded, taps[:, None].astype(clip.dtype), "valid", axes=0)


def reduced(frames: NDArray, folds: Sequence[Sequence[slice]], components: int) -> list[NDArray]:
    """For each fold, all `frames` (time, dim) on the first principal axes of the other folds' correlation matrix.

    The components have a mean variance of 1 in those folds, and are ordered by rising variance.
    """
    width = frames.shape[1]
    counts, sums, squares, scaled = [], [], [], []
    for places in folds:
        rows = np.concatenate([frames[own] for own in places])
        counts.append(len(rows))
        sums.append(rows.sum(axis=0, dtype=np.float64))
        squares.append((rows.T @ rows).astype(np.float64))
    for held in range(len(folds)):
        count, total, products = (sum(own[:held] + own[held + 1 :]) for own in (counts, sums, squares))
        covariance = products / count - np.outer(total, total) / count**2
        deviations = np.sqrt(covariance.diagonal().clip(0))
        factors = 1 / np.where(deviations > _MIN_DEVIATION, deviations, np.inf)
        correlation = (covariance * np.outer(factors, factors)).astype(frames.dtype)
        variances, axes = scipy.linalg.eigh(correlation, subset_by_index=(max(0, width - components), width - 1))
        scale = np.sqrt(variances.clip(0).mean()) or np.inf
        scaled.append(factors[:, None] * axes / scale)
    return [own.copy() for own in np.hsplit(frames @ np.hstack(scaled, dtype=frames.dtype), len(folds))]
