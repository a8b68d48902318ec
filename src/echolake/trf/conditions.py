"""One participant's TRFs in all conditions."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from echolake.clock import rate_of
from echolake.schemas.blocks import Blocks
from echolake.schemas.features import Role
from echolake.schemas.settings import TrfSettings
from echolake.trf.fitting import fit
from echolake.trf.matching import match_lengths


def fit_conditions(
    trials: Mapping[str, tuple[xr.Dataset, xr.DataArray]],
    conditions: Mapping[str, Mapping[str, str]],
    settings: TrfSettings,
    seed: int,
    *,
    roles: Mapping[str, Role],
    covariates: xr.Dataset | None,
    blocks: Blocks,
) -> dict[str, xr.Dataset]:
    """Return `fit` of each condition, with the gains' shares from equal amounts of training data as `matched_*`.

    Args:
        trials: For each condition, its features and its EEG (stimulus, channel, time).
        conditions: For each condition, the item of each of its stimuli.
        settings, seed, roles, covariates, blocks: As in `fit`.
    """
    if not trials:
        return {}
    rate = rate_of(next(iter(trials.values()))[0])
    skip_onset = settings.resolve_skip_onset([length / rate for length in blocks.lengths.values()])
    settings = settings.model_copy(update={"skip_onset": skip_onset})
    unused_count = round((skip_onset + settings.trim) * rate)
    matched_eeg = match_lengths({name: eeg for name, (_, eeg) in trials.items()}, conditions, unused_count, rate)

    def fit_condition(name: str, features: xr.Dataset, eeg: xr.DataArray) -> xr.Dataset:
        return fit(features, eeg, settings, conditions[name], seed, roles=roles, covariates=covariates, blocks=blocks)

    results = {}
    for name, (features, eeg) in trials.items():
        results[name] = matched = fit_condition(name, features, eeg)
        if not settings.surrogates:
            continue
        if name in matched_eeg:
            kept_features = features.where(matched_eeg[name].notnull().any("channel"))
            varying = [feature for feature, values in kept_features.items() if values.max() > values.min()]
            matched = fit_condition(name, features[varying], matched_eeg[name]) if varying else matched * np.nan
        results[name].update({f"matched_{array}": matched[array] for array in ("share", "segment_weight")})
    return results
