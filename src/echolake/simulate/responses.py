"""The planted truth: what drives a simulated brain, and through which kernels."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.signal
import xarray as xr
from numpy.typing import NDArray

from echolake import clock as timing
from echolake import features
from echolake.eeg.channels import standard_positions
from echolake.media import Mixture
from echolake.schemas.settings import WORKING_RATE, Clock
from echolake.schemas.study import count_samples

Drivers = dict[str, NDArray]  # by feature, at the working rate and unfiltered

KERNEL_SECONDS = 0.8
# For each feature, the electrode over its source, and its peaks: latency (s), width (s), height.
_PEAKS = {
    "speech_envelope": ("FCz", [(0.05, 0.025, 0.4), (0.11, 0.03, -1.0), (0.2, 0.04, 0.9)]),
    "noise_envelope": ("Fz", [(0.12, 0.035, 0.5), (0.4, 0.06, -1.0)]),
    "word_onset": ("Cz", [(0.1, 0.03, -0.6), (0.2, 0.045, 1.0)]),
    "word_surprisal": ("CPz", [(0.28, 0.045, 0.6), (0.45, 0.06, -1.0)]),
    "optical_flow": ("POz", [(0.1, 0.03, 1.0), (0.19, 0.04, -0.8)]),
}


def drivers(
    mixture: Mixture, words: pd.DataFrame | None = None, video: Path | None = None, loop: bool = False
) -> Drivers:
    """What a brain would follow in a stimulus. `words` has `onset`, and perhaps `surprisal`."""
    length = count_samples(len(mixture.audio) / mixture.sfreq, WORKING_RATE)
    result = {
        name: timing.resample([np.abs(part)[:, None]], mixture.sfreq, WORKING_RATE)[:, 0]
        for name, part in (("speech_envelope", mixture.speech), ("noise_envelope", mixture.noise))
        if part.any()
    }
    if words is not None:
        heights = {"word_onset": 1.0} | ({"word_surprisal": words["surprisal"]} if "surprisal" in words else {})
        result |= {
            name: features.impulses(words["onset"], length, WORKING_RATE, h).values for name, h in heights.items()
        }
    if video is not None:
        result["optical_flow"] = features.optical_flow(video, length, WORKING_RATE, loop).values
    return result


def topography(places: NDArray, centre: NDArray, width: float) -> NDArray:
    """A Gaussian patch over electrodes (channel, xyz); `width` is in metres."""
    return np.exp(-np.square(places - centre).sum(axis=-1) / (2 * width**2))


def time_course(feature: str, lag: NDArray) -> NDArray:
    """The shape of the response to a built-in feature, at lags in seconds."""
    return np.sum(
        [height * np.exp(-0.5 * ((lag - at) / width) ** 2) for at, width, height in _PEAKS[feature][1]], axis=0
    )


def plant(stimuli: Mapping[str, Drivers], microvolts: float, cap: str = "biosemi32") -> xr.DataArray:
    """Kernels (feature, channel, lag) at the working rate for these stimuli.

    Each feature's response, band-passed to 1-10 Hz, has a root mean square of `microvolts` over the channels.
    """
    places, sources = standard_positions(cap), standard_positions("biosemi64")
    lag = timing.times(round(KERNEL_SECONDS * WORKING_RATE), WORKING_RATE)
    kernels = {}
    for name, (electrode, _) in _PEAKS.items():
        if series := [own[name] for own in stimuli.values() if name in own]:
            course = time_course(name, lag)
            scalp = topography(np.array(list(places.values())), sources[electrode], 0.06)
            response = timing.band_pass(np.convolve(np.concatenate(series), course), Clock())
            kernels[name] = np.outer(scalp, course) * microvolts / (response.std() * np.sqrt(np.mean(scalp**2)))
    coords = {"feature": list(kernels), "channel": list(places), "lag": lag}
    return xr.DataArray(np.array(list(kernels.values())), coords, name="kernel")


def respond(own: Drivers, kernels: xr.DataArray) -> NDArray:
    """The response (channel, time) to one stimulus, which outlasts it by the kernels' length."""
    return np.sum(
        [
            scipy.signal.oaconvolve(own[name][None], kernels.sel(feature=name).values, axes=1)
            for name in kernels["feature"].values
            if name in own
        ],
        axis=0,
    )


def on_clock(kernels: xr.DataArray, lags: NDArray, clock: Clock = Clock()) -> xr.DataArray:
    """Planted kernels as the analysis can see them: through the EEG's band-pass, at `lags` in seconds."""
    margin = 6  # seconds of silence either side, for the filter's tails
    padded = np.pad(kernels.values, [(0, 0), (0, 0), (round(margin * WORKING_RATE),) * 2])
    seen = timing.sample(timing.band_pass(padded, clock), margin + lags)
    return xr.DataArray(seen, {"feature": kernels["feature"], "channel": kernels["channel"], "lag": lags})


def recovery(weight: xr.DataArray, kernels: xr.DataArray, clock: Clock = Clock()) -> xr.DataArray:
    """For each feature, the correlation over channels and lags of the mean of `weight` with the planted kernel."""
    mean = weight.mean([dim for dim in weight.dims if dim not in kernels.dims])
    return xr.corr(mean, on_clock(kernels, mean["lag"].values, clock), dim=["channel", "lag"])
