"""Simulated recordings, as a BioSemi amplifier would make them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import mne
import numpy as np
import scipy.signal
import xarray as xr
from numpy.typing import NDArray

from echolake.clock import resample
from echolake.eeg.channels import standard_positions
from echolake.schemas.settings import WORKING_RATE
from echolake.simulate.responses import Drivers, respond, topography
from echolake.simulate.scenes import coloured

# Each external electrode's place in head coordinates (m), and the share of a blink that it sees.
_EXTERNALS = {
    "M1": ((-0.075, -0.035, -0.04), 0.0),
    "M2": ((0.075, -0.035, -0.04), 0.0),
    "LEOG": ((-0.06, 0.085, -0.01), 0.1),
    "REOG": ((0.06, 0.085, -0.01), 0.1),
    "UEOG": ((0.03, 0.1, 0.02), 1.0),
    "DEOG": ((0.03, 0.1, -0.04), -0.5),
}
_EYES = np.array([0.0, 0.1, 0.0])
_SOURCES = 40
_GAP = (2.0, 3.0)  # seconds between trials
_STATUS_FLAGS = 0x100000  # BioSemi keeps "common mode in range" in a high bit of the status channel


def record(
    trials: Sequence[tuple[int, Drivers]],
    kernels: xr.DataArray,
    rng: np.random.Generator,
    sfreq: int = 256,
    background: float = 12.0,
    blinks: float = 200.0,
) -> mne.io.BaseRaw:
    """One listener's session: each trial's trigger and drivers, in order, through the planted `kernels`.

    Around the responses are `background` microvolts of 1/f activity and alpha, correlated over the scalp;
    blinks of about `blinks` microvolts; mains hum; drift; and the electrodes' offsets.
    """
    scalp = standard_positions(f"biosemi{kernels.sizes['channel']}")
    places = np.array([*scalp.values(), *(place for place, _ in _EXTERNALS.values())])
    responses = [respond(own, kernels) for _, own in trials]
    steps = [round(rng.uniform(*_GAP) * WORKING_RATE) + response.shape[1] for response in responses]
    starts = round(_GAP[1] * WORKING_RATE) + np.cumsum([0, *steps])
    length = int(np.ceil(starts[-1] / WORKING_RATE) * WORKING_RATE)

    signal = background * _background(places, length, rng)
    strength = rng.uniform(0.7, 1.3)
    for start, response in zip(starts, responses, strict=False):
        signal[: len(scalp), start : start + response.shape[1]] += strength * response
    shares = np.append(0.8 * topography(places[: len(scalp)], _EYES, 0.05), [share for _, share in _EXTERNALS.values()])
    signal += np.outer(shares, blinks * _blinks(length, rng))
    signal += 40 * coloured(rng, signal.shape, WORKING_RATE, 0.01, 3) + rng.normal(0, 10_000, (len(signal), 1))

    signal = np.ascontiguousarray(resample([signal.T], WORKING_RATE, sfreq).T)
    hum = np.sin(2 * np.pi * 50 * np.arange(signal.shape[1]) / sfreq)
    status = np.full(signal.shape[1], float(_STATUS_FLAGS))
    for row in signal:
        row += rng.uniform(0, 8) * hum + rng.standard_normal(len(row), np.float32)
    for start, (code, _) in zip(starts, trials, strict=False):
        first = round(start / WORKING_RATE * sfreq)
        status[first : first + sfreq // 32] += code
    info = mne.create_info([*scalp, *_EXTERNALS, "Status"], sfreq, ["eeg"] * len(places) + ["stim"])
    return mne.io.RawArray(np.vstack([signal * 1e-6, status]), info, verbose="error")


def _background(places: NDArray, length: int, rng: np.random.Generator) -> NDArray:
    """Ongoing activity of unit variance: patches of cortex, each electrode's own share, and alpha at the back."""
    centres = places[rng.integers(len(places), size=_SOURCES)] + rng.normal(0, 0.015, (_SOURCES, 3))
    mixing = np.column_stack([topography(places, centre, rng.uniform(0.025, 0.06)) for centre in centres])
    mixing = np.hstack([mixing, 0.4 * np.eye(len(places))])
    activity = mixing @ coloured(rng, (mixing.shape[1], length), WORKING_RATE, 0.7, 1.3)
    rhythm = scipy.signal.lfilter(
        *scipy.signal.iirpeak(rng.uniform(9, 11), 8, WORKING_RATE), rng.standard_normal(length)
    )
    activity += np.outer(topography(places, np.array([0.0, -0.08, 0.06]), 0.05), rhythm / rhythm.std())
    return activity / activity.std()


def _blinks(length: int, rng: np.random.Generator) -> NDArray:
    """A blink every four seconds or so, of about unit height."""
    times = rng.random(length) < 1 / (4 * WORKING_RATE)
    shape = scipy.signal.windows.hann(round(0.3 * WORKING_RATE))
    return np.convolve(times * rng.uniform(0.7, 1.3, length), shape, "same")


def write_bdf(raw: mne.io.BaseRaw, path: Path, names: Mapping[str, str] | None = None) -> None:
    """Save whole seconds of a recording in BioSemi's format and range. `names` relabels channels."""
    import edfio

    signals = []
    for name, kind in zip(raw.ch_names, raw.get_channel_types(), strict=True):
        factor, unit, limit = (1, "", 2**23) if kind == "stim" else (1e6, "uV", 2**18)
        signals.append(
            edfio.BdfSignal(
                raw.get_data([name])[0] * factor,
                raw.info["sfreq"],
                label=(names or {}).get(name, name),
                physical_dimension=unit,
                physical_range=(-limit, limit - 1),
            )
        )
    edfio.Bdf(signals, recording=edfio.Recording(equipment_code="simulated")).write(path)
