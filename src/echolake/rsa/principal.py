"""The papers' PCA of each clip."""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh_tridiagonal, lapack

_BLOCK = 64  # columns that LAPACK may work on at once


def _first_axes(covariance: NDArray, count: int) -> NDArray:
    """(dim, axis), by the steps of `numpy.linalg.eigh`. Only the wanted axes take the last, which saves a third."""
    room = _BLOCK * (len(covariance) + _BLOCK + 1)
    reflections, diagonal, beside, scales, _ = lapack.dsytrd(covariance, lower=True, lwork=room)
    axes = eigh_tridiagonal(diagonal, beside, lapack_driver="stevd")[1][:, ::-1][:, :count].copy()
    if len(axes) > 1:
        axes[1:] = lapack.dormqr("L", "N", reflections[1:, :-1], scales, axes[1:], room)[0]
    return axes


def principal_scores(clip: NDArray, count: int) -> NDArray:
    """A clip (frame, dim) on its own first principal axes, each signed as MATLAB does: its largest loading is positive.

    >>> principal_scores(np.array([[0.0, 4], [3, 0], [np.nan, np.nan]]), 1).round(1).tolist()
    [[2.5], [-2.5], [nan]]
    """
    known = np.isfinite(clip[:, 0])
    centred = clip - clip[known].mean(axis=0, dtype=np.float64)
    frames = centred if known.all() else centred[known]
    axes = _first_axes(frames.T @ frames, count)
    return centred @ (axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])]))
