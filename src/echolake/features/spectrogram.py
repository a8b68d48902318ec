"""The acoustic baseline of encoding, and the acoustic covariates of the tests of linguistic features."""

import numpy as np
import scipy.fft
import scipy.ndimage
import scipy.signal
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from echolake import clock as timing
from echolake import media
from echolake.schemas.controls import ENVELOPE_TRANSFORMS
from echolake.schemas.settings import WORKING_RATE, Clock
from echolake.schemas.study import count_samples

SFREQ = 16_000
HERTZ = (50.0, 8000.0)
COMPRESSION = 0.3  # the exponent of power, as in loudness. Unlike a logarithm, it is at ease with digital silence.
_WINDOW, _FFT, _HOP = 400, 512, round(SFREQ / WORKING_RATE)
_AT_ONCE = 4096  # frames


def acoustics(audio: NDArray, sfreq: float, clock: Clock = Clock(), bands: int = 16) -> xr.Dataset:
    """A compressed `mel` spectrogram (time, band), and its rises summed over bands as `onset` (time).

    Both go through the same band-pass as the EEG.
    """
    corners = np.geomspace(700 + HERTZ[0], 700 + HERTZ[1], bands + 2) - 700
    hertz = scipy.fft.rfftfreq(_FFT, 1 / SFREQ)
    triangles = np.array([np.interp(hertz, corners[band : band + 3], [0, 1, 0]) for band in range(bands)], np.float32)
    padded = np.pad(media.convert(audio, sfreq, SFREQ), _WINDOW // 2, "reflect")
    frames, taper = sliding_window_view(padded, _WINDOW)[::_HOP], scipy.signal.windows.hann(_WINDOW).astype(np.float32)
    power = [
        np.square(np.abs(scipy.fft.rfft(frames[start : start + _AT_ONCE] * taper, _FFT))) @ triangles.T
        for start in range(0, len(frames), _AT_ONCE)
    ]
    mel = np.concatenate(power, dtype=np.float64).T ** COMPRESSION
    onset = np.gradient(mel, axis=1).clip(0).sum(axis=0)
    time, values = _sample_band(np.vstack([mel, onset]), len(audio) / sfreq, clock)
    arrays = {"mel": (("time", "band"), values[:-1].T), "onset": ("time", values[-1])}
    return xr.Dataset(arrays, {"time": time, "band": np.arange(bands)})


def transform_envelope(audio: NDArray, sfreq: float, clock: Clock = Clock()) -> xr.DataArray:
    """Return nonlinear functions (time, transform) of the broadband envelope, through the EEG's band-pass.

    They are those of `ENVELOPE_TRANSFORMS`: the envelope compressed like loudness, and its half-wave rectified
    derivative at several time scales and compressions.
    """
    rectified = np.abs(media.convert(audio, sfreq, sfreq))[:, None]
    envelope, signals = timing.resample([rectified], sfreq, WORKING_RATE)[:, 0], []
    for transform in ENVELOPE_TRANSFORMS.values():
        smoothed = scipy.ndimage.gaussian_filter1d(envelope, transform.smoothing_seconds * WORKING_RATE)
        signal = smoothed.clip(0) ** transform.exponent
        signals.append(np.diff(signal, prepend=signal[0]).clip(0) if transform.rises else signal)
    time, values = _sample_band(np.array(signals), len(audio) / sfreq, clock)
    return xr.DataArray(values.T, {"time": time, "transform": list(ENVELOPE_TRANSFORMS)})


def _sample_band(signals: NDArray, duration: float, clock: Clock) -> tuple[NDArray, NDArray]:
    """Return the clock's times within `duration` seconds, and the band-passed `signals` (row, time) at those."""
    # The filter continues a signal from its end values, which here are accidents: mirror it instead.
    margin = round(2 * WORKING_RATE)
    filtered = timing.band_pass(np.pad(signals, ((0, 0), (margin, margin)), "symmetric"), clock)
    time = timing.times(count_samples(duration, clock.rate), clock.rate)
    return time, timing.sample(filtered, margin / WORKING_RATE + time)
