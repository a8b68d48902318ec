"""From estimates to the arrays of a store of tests."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from echolake.stats.estimates import Estimates
from echolake.stats.families import correct_family

ABSENT_FEATURE = "the feature is absent from this condition"
GATE_UNTESTED = "a test that it depends on is missing"
_STORED_COLUMNS = ("ci_low", "ci_high", "p_uncorrected", "scope", "participants", "participants_with_effect", "note")


def mean(array: xr.DataArray, *dims: str) -> xr.DataArray:
    """The mean of what is not NaN along each dimension in turn, in double precision."""
    values = array.values.astype(float)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        for axis in array.get_axis_num(dims):
            values = np.nanmean(values, axis=axis, keepdims=True)
    rest = [dim for dim in array.dims if dim not in dims]
    return xr.DataArray(values.squeeze(array.get_axis_num(dims)), {dim: array[dim].values for dim in rest}, rest)


def run_family_test(estimates: Estimates, directional: bool, families: NDArray | None = None) -> dict[str, Any]:
    """Return the columns of a corrected and gated test of each cell.

    Args:
        estimates: The cells.
        directional: Whether only an estimate above its floor counts.
        families: A label for each cell. Cells with the same label are corrected together; by default, all are.
    """
    test = estimates.run_test(directional)
    uncorrected, families = test["p_uncorrected"], np.zeros(len(test["df"])) if families is None else families
    corrected = np.full(len(uncorrected), np.nan)
    for family in np.unique(families):
        cells = families == family
        corrected[cells] = correct_family(uncorrected[cells], estimates.draws[cells], test["df"][cells], directional)
    return {name: test[name] for name in _STORED_COLUMNS} | {
        "p": np.maximum(corrected, estimates.gate[:, 0]),
        "p_uncorrected": np.maximum(uncorrected, estimates.gate[:, 1]),
    }


def to_dataset(estimate: xr.DataArray, columns: Mapping[str, Any], absent_reason: ArrayLike) -> xr.Dataset:
    """Label `columns` like `estimate`, and say in `note` why a cell has no p.

    Args:
        estimate: The values that were tested.
        columns: DataArrays, or plain arrays with one value for each cell of `estimate`.
        absent_reason: The note of a cell without an estimate; broadcast to the cells.
    """
    arrays = {
        name: (estimate.dims, values.reshape(estimate.shape)) if isinstance(values, np.ndarray) else values
        for name, values in columns.items()
    }
    result = xr.Dataset(arrays, estimate.coords)
    reason = np.where(result["note"].values != "", result["note"].values, GATE_UNTESTED)
    reason = np.where(estimate.isnull(), np.asarray(absent_reason, object), reason)
    is_tested = result["p"].notnull().values
    # With few degrees of freedom, t reaches past what a correlation can be. Only an explained variance is below -1.
    return result.assign(
        note=(estimate.dims, np.where(is_tested, "", reason).astype(object)),
        scope=(estimate.dims, np.where(is_tested, result["scope"].values, "").astype(object)),
        ci_low=result["ci_low"].clip(min=xr.where(estimate < -1, -np.inf, -1)),
        ci_high=result["ci_high"].clip(max=1),
    )
