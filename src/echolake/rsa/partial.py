"""Partial rank correlations, which are weighted sums of plain ones."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from echolake.rsa.similarity import Comparison


def adjustment(comparison: Comparison, controls: NDArray) -> tuple[NDArray, NDArray]:
    """For the layers at the indices `controls`: `weights` (layer, layer) and `scale` (channel).

    Each partial rho is `weights @ rho * scale`. It is NaN for a layer of which the controls leave nothing.
    """
    ranks, rho = comparison.layer_ranks, comparison.rho.values
    controls = controls[np.isfinite(ranks[controls]).all(axis=1)]
    others = ranks[controls].astype(np.float64)
    overlap = np.array([others @ row for row in ranks]).reshape(len(ranks), len(controls))
    inverse = np.linalg.pinv(overlap[controls], hermitian=True, rtol=1e-9)
    weights = np.eye(len(ranks))
    weights[:, controls] -= overlap @ inverse
    layers_left = 1 - np.einsum("lc,cd,ld->l", overlap, inverse, overlap)
    channels_left = 1 - np.einsum("ct,cd,dt->t", rho[controls], inverse, rho[controls])
    layers, channels = (np.sqrt(np.where(left > 1e-6, left, np.nan)) for left in (layers_left, channels_left))
    return weights / layers[:, None], 1 / channels


def partial(comparison: Comparison, controls: Sequence[object]) -> xr.DataArray:
    """rho (layer, channel) after the ranks of the layers with the labels `controls` are regressed out of both sides."""
    weights, scale = adjustment(comparison, np.flatnonzero(comparison.rho["layer"].isin(list(controls)).values))
    values = weights @ np.nan_to_num(comparison.rho.values) * scale + 0 * comparison.rho.values
    return comparison.rho.copy(data=values).drop_sel(layer=list(controls))
