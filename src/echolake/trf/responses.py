"""What a fitted TRF says the EEG is, and what it leaves unexplained."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

from echolake.clock import rate_of
from echolake.trf.columns import Columns
from echolake.trf.design import lagged

ENVELOPES = ("speech_envelope", "noise_envelope")


def simulate(
    features: xr.Dataset, model: xr.Dataset, min_lag: float | None = None, zscore_envelopes: bool = False
) -> xr.DataArray:
    """The response to each of `features` alone: (feature, stimulus, ..., time), NaN past a clip's end.

    `model` holds `weight` and `centre`, as `fit` returns them. Lags before `min_lag` seconds are left out.
    With `zscore_envelopes`, those of speech and noise are first z-scored within each clip.
    """
    columns = Columns.of(features)
    weight = model["weight"].sel(feature=columns.labels).transpose(..., "feature", "lag")
    if min_lag is not None:
        weight = weight.sel(lag=weight["lag"] >= min_lag - 1e-9)
    lags = np.rint(weight["lag"].values * rate_of(features)).astype(int)
    kernels = weight.values.reshape(-1, *weight.shape[-2:])
    centre = model["centre"].sel(feature=columns.labels).values
    scaled = np.flatnonzero(np.isin(columns.owners, ENVELOPES) & zscore_envelopes)

    names = [str(name) for name in features.data_vars]
    result = np.full((len(names), features.sizes["stimulus"], len(kernels), features.sizes["time"]), np.nan)
    for index in range(features.sizes["stimulus"]):
        series = columns.clip(index) - centre
        for column in scaled:
            series[:, column] = (series[:, column] - series[:, column].mean()) / (series[:, column].std() or 1)
        design = lagged(series, lags)
        for response, name in zip(result[:, index], names, strict=True):
            own = columns.owners == name
            response[:, : len(design)] = np.tensordot(kernels[:, own], design[:, own], axes=([1, 2], [1, 2]))
    targets = {dim: weight[dim].values for dim in weight.dims[:-2]}
    coords: dict[Hashable, Any] = {
        "feature": names,
        "stimulus": features["stimulus"].values,
        **targets,
        "time": features["time"].values,
    }
    return xr.DataArray(result.reshape([len(labels) for labels in coords.values()]), coords, name="simulated")


def predict(features: xr.Dataset, model: xr.Dataset) -> xr.DataArray:
    """The whole model's prediction: (stimulus, ..., time)."""
    return (simulate(features, model).sum("feature", skipna=False) + model["intercept"]).rename("predicted")


def residual(features: xr.Dataset, eeg: xr.DataArray, model: xr.Dataset) -> xr.DataArray:
    """The EEG less the model's prediction."""
    return (eeg - predict(features, model)).rename("residual")
