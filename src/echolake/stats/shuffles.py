"""The papers' significance of rho, for each cell, each channel and each condition, from shuffled RDMs."""

import warnings
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from echolake.labels import values_of
from echolake.schemas.settings import ALPHA
from echolake.stats.p_values import fdr, paper_p


def levels(store: xr.Dataset) -> tuple[NDArray, NDArray, NDArray]:
    """Uncorrected p of `rho` against `null`: (participant, ..., channel), (..., channel) and (...).

    One participant's shuffles are read at a time.
    """
    rho = store["rho"].variable.transpose("participant", ..., "channel").values.astype(float)
    cells, total = np.full(rho.shape, np.nan), np.zeros((*rho.shape[1:], store.sizes["permutation"]))
    for index, own in enumerate(rho):
        null = values_of(store["null"].variable.isel(participant=index), ..., "channel", "permutation")
        cells[index] = paper_p(own, null)
        total += np.nan_to_num(null)
    tested = np.isfinite(cells)
    sums, counts = np.where(tested, rho, 0).sum(axis=0), tested.sum(axis=0)

    def of_mean(sums: NDArray, total: NDArray, counts: NDArray) -> NDArray:
        counts = np.where(counts, counts, np.nan)
        return paper_p(sums / counts, total / counts[..., None])

    return cells, of_mean(sums, total, counts), of_mean(sums.sum(axis=-1), total.sum(axis=-2), counts.sum(axis=-1))


def _of_conditions(p: NDArray) -> dict[str, Any]:
    return {"p": fdr(p.ravel()).reshape(p.shape), "p_uncorrected": p}


def _zeroed_floor(similarity: xr.Dataset) -> xr.Variable:
    """The floor as the mixed model would see it. A surrogate is judged by the shuffles of the real response."""
    rho, null, means = similarity["surrogate_rho"].variable, similarity["null"].variable, []
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        for index in range(rho.sizes["participant"]):
            own, shuffled = rho.isel(participant=index).values.astype(float), null.isel(participant=index).values
            means.append(np.nanmean(zeroed(own, paper_p(own, shuffled[..., None, :])), axis=(-2, -1)))
        return xr.Variable([dim for dim in rho.dims[:-2] if dim != "participant"], np.nanmean(means, axis=0))


def zeroed(rho: NDArray, p: NDArray) -> NDArray:
    """The first paper sets insignificant values to zero. One without a test has no value."""
    return np.where(p < ALPHA, rho, 0 * (rho + p))


def alignment(similarity: xr.Dataset, group: xr.Dataset) -> dict[str, Any]:
    """The arrays that the papers' tests add to the lake's `alignment` store."""
    cells, channels, conditions = levels(similarity)
    averaged = group["averaged_rho"].load()
    return _of_conditions(conditions) | {
        "cell_p": similarity["rho"].transpose("participant", ...).copy(data=cells),
        "zeroed_floor": _zeroed_floor(similarity),
        "channel_p": averaged.copy(data=fdr(channels)),
        "averaged_rho": averaged,
        "averaged_floor": group["averaged_floor"],
        "averaged_p": averaged.copy(data=fdr(paper_p(averaged.values, group["averaged_null"].values))),
    }


def geometry(store: xr.Dataset) -> dict[str, Any]:
    """The same for `geometry_stats`: Table S4 counts and describes each participant's significant channels."""
    cells, _, conditions = levels(store)
    corrected = fdr(cells)
    rho = np.where(corrected < ALPHA, store["rho"].variable.transpose("participant", ...).values, np.nan)
    counts = np.where(np.isfinite(cells).any(axis=-1), (corrected < ALPHA).sum(axis=-1), np.nan)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return _of_conditions(conditions) | {
            "significant_channels": np.nanmean(counts, axis=0),
            "significant_rho": np.nanmean(rho, axis=(0, -1)),
            "significant_sd": np.nanstd(rho, axis=(0, -1), ddof=1),
            "significant_p": np.nanmax(corrected + 0 * rho, axis=(0, -1)),
        }
