"""Permutation p-values, and corrections that pass over cells without a test."""

import numpy as np
import scipy.stats
import xarray as xr
from numpy.typing import NDArray


def permutation_p(observed: xr.DataArray, null: xr.DataArray, dim: str) -> xr.Dataset:
    """One-sided p = (N + 1) / (B + 1) of each cell: `p_uncorrected`, and `p` corrected for all cells.

    The correction compares a cell with the largest of all cells in each draw along `dim` (Westfall and
    Young's max-T), each cell standardised by the mean and spread of its draws and itself.

    >>> null = xr.DataArray([[0, 1, 2, 3]], dims=("cell", "draw"))
    >>> permutation_p(xr.DataArray([2.5], dims="cell"), null, "draw").p.item()
    0.4
    """
    draws = null.transpose(*observed.dims, dim).values
    values = np.column_stack([observed.values.ravel(), draws.reshape(observed.size, null.sizes[dim])])
    tested = np.isfinite(values).all(axis=1) & (null.sizes[dim] > 0)
    corrected, uncorrected = np.full((2, observed.size), np.nan)
    if tested.any():
        spread = values[tested].std(axis=1, keepdims=True)
        z = (values[tested] - values[tested].mean(axis=1, keepdims=True)) / np.where(spread > 1e-12, spread, np.inf)
        # A draw that repeats the true labelling must count, whichever way it was rounded.
        threshold = z[:, :1] - 1e-7
        uncorrected[tested] = (z >= threshold).mean(axis=1)
        corrected[tested] = (z.max(axis=0) >= threshold).mean(axis=1)
    return xr.Dataset(
        {
            "p": observed.copy(data=corrected.reshape(observed.shape)),
            "p_uncorrected": observed.copy(data=uncorrected.reshape(observed.shape)),
        }
    )


def paper_p(observed: NDArray, null: NDArray) -> NDArray:
    """The papers' p = (N + 0.01) / (B + 0.01), where N of the B draws on the last axis exceed the observation.

    >>> paper_p(np.array([9.0, 1.5]), np.array([[0, 1, 2]] * 2)).round(4).tolist()
    [0.0033, 0.3355]
    """
    # Nulls are stored in single precision, and a tie must not count whichever way it was rounded.
    exceeding = (null > observed[..., None] + 1e-6).sum(axis=-1)
    return (exceeding + 0.01) / (null.shape[-1] + 0.01) + 0 * (observed + null[..., 0])


def fdr(p: NDArray) -> NDArray:
    """Benjamini and Hochberg's correction along the last axis.

    >>> fdr(np.array([0.01, np.nan, 0.5])).round(6).tolist()
    [0.02, nan, 0.5]
    """
    tested = np.isfinite(p)
    if not tested.any():
        return p
    # Cells without a test go in as 1, which ranks them last. The factor takes them out of the family's size.
    share = tested.mean(axis=-1, keepdims=True)
    return np.where(tested, scipy.stats.false_discovery_control(np.where(tested, p * share, 1), axis=-1), np.nan)
