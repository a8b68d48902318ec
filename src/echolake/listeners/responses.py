"""A listener's responses, and the same from EEG that is out of step with the stimuli."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from echolake import rsa, trf
from echolake.schemas.features import MEASURED, band_labels
from echolake.schemas.settings import ResponseSettings, TrfSettings

Responses = dict[str, xr.DataArray]  # each (stimulus, channel, time); `eeg` comes first


@dataclass(frozen=True)
class Condition:
    """What all listeners of one condition share."""

    features: xr.Dataset
    windows: rsa.Windows
    layers: rsa.Layers
    responses: Sequence[str]
    removed: Sequence[str]  # the features whose responses the residual lacks
    trf: TrfSettings
    simulation: ResponseSettings
    seed: int


def present(features: xr.Dataset) -> xr.Dataset:
    """Those of `features` that occur in their stimuli."""
    return features[[name for name, values in features.items() if np.nan_to_num(values.values).any()]]


def fitted(features: xr.Dataset, model: xr.Dataset) -> xr.Dataset:
    """Those of `features` that a TRF has weights for: one that is absent from a condition has none."""
    known = set(model["feature"].values[np.isfinite(model["centre"].values)])
    return features[[name for name in features.data_vars if {name, *band_labels(str(name), 1)} & known]]


def residual(
    features: xr.Dataset, eeg: xr.DataArray, settings: TrfSettings, items: Mapping[str, str] | None = None
) -> xr.Dataset:
    """The EEG less a fit of `features` alone, in which they take all that they can explain."""
    model = trf.fit(features, eeg, settings, items, evaluate=False)
    penalty = ("stimulus", np.full(eeg.sizes["stimulus"], model["penalty"].item()))
    return trf.residual(features, eeg, model).to_dataset().assign(residual_penalty=penalty)


def measured(listener: xr.Dataset) -> Responses:
    return {name: listener[name] for name in MEASURED if name in listener}


def turned(listener: xr.Dataset, condition: Condition) -> Iterator[Responses]:
    """For each draw of `surrogate_weight`, the EEG that it was fitted to, and that EEG's residual.

    The residual comes from a new fit with the real one's penalty, so it has the same bias.
    """
    draws = listener.sizes["draw"]
    arrays = {"eeg": trf.turn(listener["eeg"], condition.seed, draws)}
    if "residual" in listener:
        arrays["residual"] = arrays["eeg"] * np.nan
        penalties = listener["residual_penalty"].values
        if (known := np.isfinite(penalties)).any():
            heard = listener["stimulus"].values[known]
            features = present(condition.features[list(condition.removed)].sel(stimulus=heard))
            settings = condition.trf.model_copy(update={"penalty": (penalties[known][0],)})
            refitted = residual(features, arrays["eeg"].sel(stimulus=heard), settings)["residual"]
            arrays["residual"] = refitted.reindex_like(arrays["eeg"], copy=False)
    for draw in range(draws):
        yield {name: array.isel(draw=draw, drop=True) for name, array in arrays.items()}


def simulated(listener: xr.Dataset, condition: Condition, draw: int | None = None) -> Responses:
    """Each feature through the listener's TRF, or through a `draw` of the surrogates, wherever there is EEG."""
    names = [name for name in condition.responses if name not in MEASURED]
    if not names or not (features := fitted(condition.features[names], listener)).data_vars:
        return {}
    model = listener if draw is None else listener.assign(weight=listener.variables["surrogate_weight"].isel(draw=draw))
    responses = trf.simulate(features, model, condition.simulation.min_lag, condition.simulation.zscore_envelopes)
    responses, eeg = xr.align(responses, listener["eeg"], join="right", copy=False)
    responses = responses.copy(data=responses.values + 0 * eeg.variable.transpose(*responses.dims[1:]).values)
    return {name: responses.isel(feature=index, drop=True) for index, name in enumerate(responses["feature"].values)}
