"""Real speech and real EEG noise for simulated studies, from a directory of public data."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.signal
import xarray as xr
from numpy.typing import NDArray

from echolake import clock, features
from echolake.schemas.settings import WORKING_RATE, Clock
from echolake.simulate.synthetic import Material

# Simulated brains that follow the envelope's rises: the cutoff in Hz of the envelope, and its exponent. They are
# computed with other filters than the analysis's covariates, and the second with another exponent.
RISES = {"rises": (10, 1.0), "compressed_rises": (20, 0.6)}
_DTU_RATE = 64


def _compute_rises(audio: NDArray, sfreq: float, cutoff: float, exponent: float) -> xr.DataArray:
    """Return the half-wave rectified derivative of the Hilbert envelope, on the analysis clock."""
    magnitude = np.abs(scipy.signal.hilbert(audio))
    envelope = scipy.signal.sosfiltfilt(scipy.signal.butter(4, cutoff, fs=sfreq, output="sos"), magnitude)
    envelope = scipy.signal.resample_poly(envelope, int(WORKING_RATE), int(sfreq)).clip(0) ** exponent
    time = features.envelope(audio, sfreq)["time"]
    rises = clock.band_pass(np.diff(envelope, prepend=envelope[0]).clip(0), Clock())
    return time.copy(data=clock.sample(rises, time.values))


@cache
def load_alice(data_directory: Path) -> tuple[Material, xr.Dataset]:
    """Return the 12 segments of Brennan and Hale's audiobook with the features in `RISES`, and their covariates."""
    table = pd.read_csv(data_directory / "words/alice/AliceChapterOne-EEG.csv")
    clips, covariates, names = [], [], pd.Index([f"segment{number}" for number in range(1, 13)], name="stimulus")
    for number, words in table.groupby("Segment"):
        audio, sfreq = features.read_audio(
            data_directory / f"speech/alice/DownTheRabbitHoleFinal_SoundFile{number}.ogg"
        )
        envelope = features.envelope(audio, sfreq)
        series = {
            "speech_envelope": envelope,
            "word_onset": features.impulses(words["onset"], len(envelope)),
            "word_surprisal": features.impulses(words["onset"], len(envelope), heights=words["RNN"]),
        }
        clips.append(xr.Dataset(series | {name: _compute_rises(audio, sfreq, *form) for name, form in RISES.items()}))
        transformed = features.transform_envelope(audio, sfreq)
        covariates.append(features.acoustics(audio, sfreq)[["onset"]].assign(transformed_envelope=transformed))
    lengths = {name: clip.sizes["time"] for name, clip in zip(names, clips, strict=True)}
    material = Material(xr.concat(clips, names, join="outer"), {"a": {name: name for name in names}}, lengths, True)
    return material, xr.concat(covariates, names, join="outer")


@cache
def load_dtu_noise(data_directory: Path) -> NDArray:
    """Return real EEG (participant, trial, channel, time) of 18 participants, band-passed and z-scored."""
    trials = []
    for path in sorted((data_directory / "eeg_dtu").glob("S*.npy")):
        samples = clock.resample([np.load(path).astype(float)], _DTU_RATE, WORKING_RATE).T
        eeg = clock.sample(clock.band_pass(samples, Clock()), clock.times(50 * 25, 25))
        trials.append(eeg / eeg.std(axis=1, keepdims=True))
    return np.reshape(trials, (18, 3, *trials[0].shape))
