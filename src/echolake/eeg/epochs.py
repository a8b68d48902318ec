"""Cut trials out of a cleaned recording, on the common clock."""

from collections.abc import Mapping, Sequence

import mne
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from echolake import clock as timing
from echolake.eeg.samples import blocks
from echolake.eeg.trials import Trial
from echolake.schemas.problems import InputError
from echolake.schemas.settings import WORKING_RATE, Clock
from echolake.schemas.study import count_samples


def epoch(
    raw: mne.io.BaseRaw,
    trials: Sequence[tuple],
    durations: Mapping[str, float],
    clock: Clock = Clock(),
) -> xr.DataArray:
    """Band-pass a cleaned recording and cut its trials: (trial, channel, time) in microvolts, padded with NaN.

    A trial is its stimulus, its onset, and perhaps the drift to correct.
    """
    signal = timing.resample((own.T for own in blocks(raw, raw.ch_names)), raw.info["sfreq"], WORKING_RATE).T
    signal = timing.band_pass(signal, clock)
    end = raw.n_times / raw.info["sfreq"]
    found = [Trial(*own) for own in trials]
    lengths = [count_samples(min(durations[own.stimulus], end - own.onset), clock.rate) for own in found]
    time = timing.times(max(lengths), clock.rate)
    data = np.full((len(trials), len(signal), len(time)), np.nan, np.float32)
    for values, trial, length in zip(data, found, lengths, strict=True):
        values[:, :length] = 1e6 * timing.sample(signal, trial.onset + time[:length] * (1 + trial.drift * 1e-6))
    coords = {"stimulus": ("trial", [own.stimulus for own in found]), "channel": raw.ch_names, "time": time}
    return xr.DataArray(data, dims=("trial", "channel", "time"), coords=coords, name="eeg")


def _isolate_noise(repeats: NDArray) -> NDArray:
    """Return the odd less the even `repeats` (trial, ...): without any response, and as noisy as their mean."""
    weights = (-1.0) ** np.arange(len(repeats))
    weights -= weights.mean()
    return np.tensordot(weights / np.sqrt(len(repeats) * (weights @ weights)), repeats, axes=1)


def average(epochs: Sequence[xr.DataArray]) -> xr.Dataset:
    """Average the repeats of each stimulus over one participant's recordings, in the channels that all have."""
    shared = [name for name in epochs[0]["channel"].values if all(name in part["channel"] for part in epochs)]
    if not shared:
        raise InputError("the participant's recordings have no good channel in common. Check their names.")
    trials = xr.concat([part.sel(channel=shared) for part in epochs], "trial", join="outer", coords="minimal")
    eeg = trials.groupby("stimulus").mean("trial")
    noise = eeg * np.nan
    for stimulus, repeats in trials.groupby("stimulus"):
        if len(repeats) > 1:
            noise.loc[stimulus] = _isolate_noise(repeats.values)
    return xr.Dataset(
        {
            "eeg": eeg,
            "repeat_noise": noise,
            "repeats": xr.ones_like(trials["stimulus"], dtype=int).groupby("stimulus").sum(),
            "length": eeg.isel(channel=0, drop=True).count("time"),
        }
    )
