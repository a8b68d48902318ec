"""Fit, cross-validate and test a TRF on labelled arrays."""

from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from echolake.clock import rate_of
from echolake.schemas.blocks import Blocks
from echolake.schemas.features import BUILT_IN, Role, list_tests
from echolake.schemas.ordering import in_order
from echolake.schemas.problems import InputError, listing
from echolake.schemas.settings import TrfSettings
from echolake.seeds import generator
from echolake.trf import ridge
from echolake.trf.columns import Columns, unpadded
from echolake.trf.covariates import append_covariates, derive_covariates
from echolake.trf.design import Segment, lag_range
from echolake.trf.gains import CrossValidation, Gain

_MAX_IMPULSE_ADJACENCY = 0.25  # the proportion of a series' impulses that may directly follow another


def fit(
    features: xr.Dataset,
    eeg: xr.DataArray,
    settings: TrfSettings = TrfSettings(),
    items: Mapping[str, str] | None = None,
    seed: int = 0,
    evaluate: bool = True,
    *,
    roles: Mapping[str, Role] | None = None,
    covariates: xr.Dataset | None = None,
    blocks: Blocks | None = None,
) -> xr.Dataset:
    """Fit eeg(t) = intercept + the sum over features and lags of weight * (feature(t - lag) - centre).

    The penalty follows the MATLAB mTRF-Toolbox: covariances are summed over trials, and alpha is the penalty
    times the rate.

    Args:
        features: A variable (stimulus, time) or (stimulus, time, band) for each feature.
        eeg: (stimulus, time, ...). Its other dimensions are targets, which share the covariances and one penalty.
            A target that is NaN throughout stays NaN.
        settings: The section `trf`.
        items: Which stimuli share their speech; by default none do.
        seed: Of the surrogates.
        evaluate: Whether to cross-validate and to fit the surrogates. Otherwise only the model is returned.
        roles: Each feature's kind and surrogate method. By default, those of the built-in feature of its name.
        covariates: Nonlinear functions of the sound, shaped like `features`, over and above which the linguistic
            features are tested. Those that the acoustic features give are always added. None enters `weight`.
        blocks: The units of the test over stimuli; by default, those of `items`.

    Returns:
        The arrays of the lake's `trf` store, for one participant and condition.
    """
    stimuli = in_order(eeg["stimulus"].values)
    rate = rate_of(features)
    if rate_of(eeg) != rate:
        raise InputError(f"the EEG is at {rate_of(eeg):g} Hz and the features at {rate:g} Hz. Resample one of them.")
    columns = Columns.of(features.sel(stimulus=stimuli))
    items, roles = items or {name: name for name in stimuli}, roles or _infer_roles(columns)
    if stimuli != list(eeg["stimulus"].values):
        eeg = eeg.sel(stimulus=stimuli)
    eeg = eeg.transpose("stimulus", "time", ...)
    targets = eeg.values.reshape(*eeg.shape[:2], -1)
    present = np.isfinite(targets).any(axis=(0, 1))
    lags = lag_range(settings.tmin, settings.tmax, rate)
    lengths = {name: len(columns.clip(index)) for index, name in enumerate(stimuli)}
    clips = _cut_clips(lengths, columns, targets if present.all() else targets[..., present], lags, rate, settings)
    centre, scale = _standardize(clips, columns, roles, settings.standardize)

    alphas, is_tested = np.array(settings.penalty) * rate, evaluate and settings.surrogates > 0
    blocks = blocks or Blocks.assign({"": {name: items[name] for name in stimuli}}, lengths, rate)
    if evaluate or len(alphas) > 1:
        validation = CrossValidation(clips, items, settings.folds, alphas, blocks if is_tested else None, evaluate)
        whole, alpha = validation.whole, validation.alpha
    else:
        whole, alpha = ridge.Moments.of(clips), float(alphas[0])
    solution = ridge.solve(whole, alpha)

    def by_target(values: NDArray, *dims: str) -> tuple[tuple[Hashable, ...], NDArray]:
        full = np.full((len(present), *values.shape[:-1]), np.nan)
        full[present] = np.moveaxis(values, -1, 0)
        return (*eeg.dims[2:], *dims), full.reshape((*eeg.shape[2:], *values.shape[:-1]))

    def kernels(flat: NDArray) -> NDArray:
        return flat.reshape(*flat.shape[:-2], len(scale), len(lags), -1) / scale[:, None, None]

    arrays: dict[str, tuple[tuple[Hashable, ...], ArrayLike]] = {
        "weight": by_target(kernels(solution[1:]), "feature", "lag"),
        "intercept": by_target(solution[0]),
        "centre": (("feature",), centre),
        "penalty": ((), alpha / rate),
    }
    coords = {dim: eeg[dim].values for dim in eeg.dims[2:]} | {"feature": columns.labels, "lag": lags / rate}
    if evaluate:
        arrays["r"] = by_target(validation.r)
    if not is_tested:
        return xr.Dataset(arrays, coords)

    tests = {label: names for label, names in list_tests(roles).items() if np.isin(names, columns.owners).any()}
    gains = {label: _test_features(validation, columns, names, roles, settings, seed) for label, names in tests.items()}
    chance_weights = [gains[name].chance_weight for name in dict.fromkeys(columns.owners.tolist())]
    linguistic = [label for label, names in tests.items() if all(roles[name].kind == "linguistic" for name in names)]
    if linguistic and settings.scrambling == "conditional":
        covariate_sets = derive_covariates(features, roles), covariates or xr.Dataset()
        if adjusted_clips := append_covariates(clips, covariate_sets, round(settings.trim * rate)):
            adjusted = CrossValidation(adjusted_clips, items, settings.folds, alphas, blocks, nested=True)
            gains |= {
                label: _test_features(adjusted, columns, tests[label], roles, settings, seed) for label in linguistic
            }

    turned = turn(eeg, seed, settings.floor_surrogates)
    floor_settings = settings.model_copy(update={"penalty": (alpha / rate,)})
    floors = fit(features, turned, floor_settings, evaluate=False, roles=roles)
    clip_names, clip_gain = validation.average_by_stimulus(np.array([gain.by_segment for gain in gains.values()]))
    segments = pd.Series(blocks.label_segments())
    arrays |= {
        "gain": by_target(np.array([gain.by_target for gain in gains.values()]), "tested"),
        "clip_gain": (("tested", "stimulus"), clip_gain),
        "share": (("tested", "segment"), [validation.compute_shares(gain, segments.index) for gain in gains.values()]),
        "segment_weight": (("segment",), validation.sum_by_label(validation.segment_weights, segments.index)),
        "surrogate_r": (("tested", "surrogate"), [validation.r.mean() - gain.by_surrogate for gain in gains.values()]),
        "chance_weight": by_target(kernels(np.concatenate(chance_weights)), "feature", "lag"),
        "surrogate_weight": (floors["weight"].dims, floors["weight"].values),
    }
    coords |= {
        "tested": list(tests),
        "stimulus": clip_names,
        "segment": segments.index.tolist(),
        "block": ("segment", segments.to_numpy()),
        "surrogate": range(settings.surrogates),
        "draw": turned["draw"].values,
    }
    return xr.Dataset(arrays, coords)


def _infer_roles(columns: Columns) -> dict[str, Role]:
    """Return the built-in roles by name. Shuffling is a valid null only for impulses, so other series are shifted."""
    roles = {}
    for name in dict.fromkeys(columns.owners.tolist()):
        role = BUILT_IN[name].role if name in BUILT_IN else Role()
        is_nonzero = np.nan_to_num(columns.values[..., columns.owners == name]) != 0
        adjacent_count = np.count_nonzero(is_nonzero[:, 1:] & is_nonzero[:, :-1])
        is_impulses = is_nonzero.shape[2] == 1 and adjacent_count <= _MAX_IMPULSE_ADJACENCY * is_nonzero.sum()
        roles[name] = role if is_impulses else Role(role.kind)
    return roles


def _test_features(
    validation: CrossValidation,
    columns: Columns,
    names: list[str],
    roles: Mapping[str, Role],
    settings: TrfSettings,
    seed: int,
) -> Gain:
    """Return the joint gain of the features `names`. Several features are always shifted together."""
    conditional = settings.scrambling == "conditional"
    indices = tuple(np.flatnonzero(np.isin(columns.owners, names)).tolist())
    surrogate = roles[names[0]].surrogate if conditional and len(names) == 1 else "shift"
    return validation.compute_gain(indices, surrogate, conditional, seed, settings.surrogates)


def turn(eeg: xr.DataArray, seed: int, draws: int) -> xr.DataArray:
    """EEG (stimulus, time, ..., draw) that is out of step with the stimuli, and in all else the same.

    Each clip is turned circularly by a quarter to three quarters of its length, alike for all listeners.
    """
    eeg = eeg.transpose("stimulus", "time", ...)
    turned = np.full((*eeg.shape, draws), np.nan)
    for name, clip, target in zip(eeg["stimulus"].values, eeg.values, turned, strict=True):
        length = int(np.isfinite(clip).reshape(len(clip), -1).any(axis=1).sum())
        for draw, share in enumerate(generator(seed, "turn", name).uniform(0.25, 0.75, draws)):
            target[:length, ..., draw] = np.roll(clip[:length], round(share * length), axis=0)
    return xr.DataArray(turned, {dim: eeg.get_index(dim) for dim in eeg.dims} | {"draw": range(draws)})


def _cut_clips(
    lengths: Mapping[str, int], columns: Columns, targets: NDArray, lags: NDArray, rate: float, settings: TrfSettings
) -> list[Segment]:
    trim = round(settings.trim * rate)
    skip = round(settings.resolve_skip_onset([length / rate for length in lengths.values()]) * rate)
    clips = []
    for index, name in enumerate(lengths):
        series, eeg = columns.clip(index), targets[index]
        series = series[trim : max(trim, len(series) - trim)]
        eeg = eeg[trim : unpadded(eeg, "EEG")][: len(series)].astype(np.float64, copy=False)
        if len(eeg) > skip + 1:
            clips.append(Segment(name, range(skip, len(eeg)), series, eeg, lags))
    if not clips:
        raise InputError("no EEG is left to fit after trf.trim and trf.skip_onset. Lower them.")
    return clips


def _standardize(
    clips: list[Segment], columns: Columns, roles: Mapping[str, Role], enabled: bool
) -> tuple[NDArray, NDArray]:
    """Refuse features that no regression can tell apart, z-score the clips if `enabled`, and return by how much."""
    values = np.concatenate([clip.series for clip in clips])
    if (constant := np.ptp(values, axis=0) == 0).any():
        names = listing(np.array(columns.labels)[constant])
        raise InputError(f"{names} never changes in these stimuli. Leave it out of trf.features.")
    variances, directions = np.linalg.eigh(np.atleast_2d(np.corrcoef(values.T)))
    if variances[0] < 1e-10:
        names = listing(np.array(columns.labels)[np.abs(directions[:, 0]) > 1e-3])
        raise InputError(f"{names} are collinear in these stimuli. Leave one out of trf.features.")
    if not enabled:
        return np.zeros(values.shape[1]), np.ones(values.shape[1])
    # Impulses whose heights are shuffled must keep their zeros, which tell them from the samples between.
    centre = np.where([roles[name].surrogate == "shuffle" for name in columns.owners], 0, values.mean(axis=0))
    scale = values.std(axis=0)
    for clip in clips:
        clip.series = (clip.series - centre) / scale
    return centre, scale
