"""Noise ceilings from repeats, or else between participants (Nili et al. 2014, PLoS Comput Biol 10:e1003553)."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from echolake import rsa
from echolake.labels import values_of
from echolake.schemas.controls import BOUNDS

_RDM = ("layer", "window", "other_window")


def _places(mask: NDArray) -> NDArray | slice:
    """An index that copies nothing where nothing is missing."""
    return slice(None) if mask.all() else mask


def _standardized(values: NDArray) -> Iterator[tuple[int, NDArray | slice, NDArray]]:
    """Each channel that varies: its index, where it is known, and its z-scores there."""
    for channel, row in enumerate(values):
        known = _places(np.isfinite(row))
        if len(own := row[known].astype(np.float64)) > 2 and np.ptp(own):
            own -= own.mean()
            own *= np.sqrt(len(own) / (own @ own))
            yield channel, known, own


def _signed_root(values: NDArray) -> NDArray:
    return np.sign(values) * np.sqrt(np.abs(values))


def _correlation(a: NDArray, b: NDArray) -> float:
    a, b = a - a.mean(), b - b.mean()
    return float(a @ b / (np.sqrt((a @ a) * (b @ b)) or np.inf))


def bounds(everyone: Callable[[], Iterable[NDArray]]) -> NDArray:
    """(bound, channel) from each listener's values (channel, value), with NaN for what they lack. They are read twice.

    The lower bound is a listener's correlation with the mean of the others, and the upper with the mean of all. Between
    them lies the root of the mean correlation of two listeners, which the true model of a shared response reaches.
    The root keeps the correlation's sign, so that its mean over channels is zero without a shared response.
    """
    total: NDArray = np.zeros(0)
    count: NDArray = np.zeros(0)
    for values in everyone():
        if not total.size:
            total, count = np.zeros(values.shape, np.float32), np.zeros(values.shape, np.int16)
        for channel, known, own in _standardized(values):
            total[channel, known] += own
            count[channel, known] += 1
    sums, listeners = np.zeros((len(BOUNDS), len(total))), np.zeros(len(total))
    for values in everyone():
        for channel, known, own in _standardized(values):
            others = count[channel, known] - 1
            if np.count_nonzero(others) > 2:
                shared = _places(others > 0)
                own, others, whole = own[shared], others[shared], total[channel, known][shared]
                rest = whole - own
                sums[:, channel] += (
                    _correlation(own, rest / others),
                    own @ rest / others.sum(),
                    _correlation(own, whole / (others + 1.0)),
                )
                listeners[channel] += 1
    low, pairs, high = sums / np.where(listeners, listeners, np.nan)
    return np.array([low, _signed_root(pairs), high])


def _rank_distances(eeg: xr.DataArray, windows: rsa.Windows) -> NDArray:
    """Return the unit ranks (channel, pair) of the RDMs of `eeg`: NaN for the pairs it lacks, 0 for the channels."""
    no_layers = rsa.Layers(xr.DataArray(np.empty((0, len(windows), len(windows))), {"layer": []}, _RDM))
    comparison = rsa.compare(eeg, no_layers, windows)
    if len(comparison.kept) == len(windows) and len(comparison.response_ranks):
        return comparison.channel_ranks
    values = np.full((eeg.sizes["channel"], len(windows.pairs[0])), np.nan, np.float32)
    if len(comparison.response_ranks):
        values[:, np.isin(windows.pairs, comparison.kept).all(axis=0)] = comparison.channel_ranks
    return values


def _read_samples(eeg: xr.DataArray, skip: int) -> NDArray:
    return values_of(eeg.variable, "channel", "stimulus", "time")[..., skip:].reshape(eeg.sizes["channel"], -1)


def _average_finite(rows: Sequence[NDArray] | NDArray) -> NDArray:
    """Return the mean of `rows` that ignores NaN, and is NaN where all are."""
    counts = np.isfinite(np.asarray(rows)).sum(axis=0)
    return np.nansum(rows, axis=0) / np.where(counts > 0, counts, np.nan)


def _measure_reliability(
    eeg: xr.DataArray, noise: xr.DataArray, sets: Sequence[rsa.Windows], skip: int
) -> tuple[NDArray, NDArray]:
    """Return one participant's reliability (channel) of the samples of `eeg`, and of the RDMs of half their repeats.

    `eeg + noise` and `eeg - noise` are two measurements with independent noise, each as noisy as half the repeats.
    Stimuli without repeats are taken to have the same signal variance as those with.
    """
    samples, noise_samples = (_read_samples(array, skip).astype(float) for array in (eeg, noise))
    total_power, noise_power = _average_finite(np.square(samples).T), _average_finite(np.square(noise_samples).T)
    repeated_power = _average_finite(np.square(samples + 0 * noise_samples).T)
    total_power[total_power == 0] = np.nan
    correlations = []
    for windows in sets:
        products = _rank_distances(eeg + noise, windows) * _rank_distances(eeg - noise, windows)
        correlations.append(np.where(np.isfinite(products).any(axis=1), np.nansum(products, axis=1), np.nan))
    rdm_reliability = _average_finite(correlations) * np.square(repeated_power / total_power)
    return (repeated_power - noise_power) / total_power, rdm_reliability


def _bound_by_repeats(reliabilities: Sequence[tuple[NDArray, NDArray]]) -> dict[str, NDArray]:
    """Return the bounds (bound, channel) of r and rho, as `bounds` would for two repetitions of the experiment."""
    of_samples, of_half_rdms = (_signed_root(_average_finite(values)) for values in zip(*reliabilities, strict=True))
    # An RDM holds products of two patterns, so its ceiling is their reliability, which follows Spearman and Brown.
    middles = {"r": of_samples, "rho": 2 * of_half_rdms / (1 + np.abs(of_half_rdms))}
    return {
        name: np.array([middle * np.abs(middle), middle, np.sqrt((1 + np.square(middle)) / 2)])
        for name, middle in middles.items()
    }


def ceilings(
    everyone: Callable[[], Iterable[xr.DataArray]],
    sets: Sequence[rsa.Windows],
    skip: int = 0,
    repeat_noise: Iterable[xr.DataArray] = (),
) -> xr.Dataset:
    """Return the lake's `ceilings` store in one condition.

    Args:
        everyone: Returns each participant's EEG (stimulus, channel, time), all with the same labels.
        sets: The sets of windows of RSA.
        skip: The samples at the start of each clip that encoding leaves out.
        repeat_noise: The array of that name of each participant, in the same order. If at least half of those with
            EEG have repeats, the ceilings come from these.
    """
    reliabilities, participant_count = [], 0
    for noise, eeg in zip(repeat_noise, everyone(), strict=False):
        participant_count += bool(eeg.notnull().any())
        if noise.notnull().any():
            reliabilities.append(_measure_reliability(eeg, noise, sets, skip))
    if reliabilities and 2 * len(reliabilities) >= participant_count:
        source, arrays = "repeats", _bound_by_repeats(reliabilities)
    else:
        of_sets = [bounds(partial(_map_ranks, everyone, windows)) for windows in sets]
        of_samples = bounds(lambda: (_read_samples(eeg, skip) for eeg in everyone()))
        source, arrays = "participants", {"r": of_samples, "rho": _average_finite(of_sets)}
    coords = {"bound": list(BOUNDS), "channel": next(iter(everyone()))["channel"].values}
    return xr.Dataset({name: (tuple(coords), values) for name, values in arrays.items()}, coords).assign(source=source)


def _map_ranks(everyone: Callable[[], Iterable[xr.DataArray]], windows: rsa.Windows) -> Iterator[NDArray]:
    return (_rank_distances(eeg, windows) for eeg in everyone())
