"""Bring signals to the common clock, on which sample k lies k / rate seconds after the stimulus's onset."""

from collections.abc import Iterable
from functools import cache

import numpy as np
import scipy  # which loads its parts when they are used; `signal` alone would double a run with nothing to do
import soxr
import xarray as xr
from numpy.typing import NDArray

from echolake.schemas.settings import WORKING_RATE, Clock
from echolake.schemas.study import count_samples


def times(length: int, rate: float) -> NDArray:
    return np.arange(length) / rate


def rate_of(data: xr.DataArray | xr.Dataset) -> float:
    """The rate in Hz of anything with a `time` coordinate."""
    time = data["time"].values
    return round(float((len(time) - 1) / (time[-1] - time[0])), 6)


def resample(blocks: Iterable[NDArray], sfreq: float, target: float) -> NDArray:
    """Resample consecutive blocks (time, channel) of one signal, with no delay and in bounded memory.

    The signal is taken to hold its first and last values beyond its ends, so an offset makes no transient.
    """
    if sfreq == target:
        return np.concatenate([block.T for block in blocks], axis=1, dtype=np.float64).T
    pieces: list[list[NDArray]] = []
    seen = 0
    for block in blocks:
        if not seen:
            first = block[0].astype(np.float64)
            # A stream for each channel, since a recording's samples lie by channel.
            streams = [soxr.ResampleStream(sfreq, target, 1, dtype="float32") for _ in first]
        rows = zip(streams, block.T, first, strict=True)
        pieces.append([stream.resample_chunk((row - start).astype(np.float32)) for stream, row, start in rows])
        seen += len(block)
    result = np.empty((len(first), count_samples(seen / sfreq, target)))
    for row, own, stream, start, end in zip(result, zip(*pieces, strict=True), streams, first, block[-1], strict=True):
        hold = stream.resample_chunk(np.full(int(100 * max(1, sfreq / target)), end - start, np.float32), last=True)
        np.add(np.concatenate([*own, hold])[: len(row)], start, out=row, dtype=np.float64)
    return result.T


@cache
def band_taps(clock: Clock, sfreq: float) -> NDArray:
    """MNE's filter to the clock's band.

    The stop band begins by half the clock's rate, so the result can be sampled without aliasing.
    """
    from mne.filter import create_filter

    low, high = clock.band
    transition = min(max(high / 4, 2.0), clock.rate / 2 - high)
    return create_filter(None, sfreq, low, high, h_trans_bandwidth=transition, verbose="error")


def band_pass(signal: NDArray, clock: Clock) -> NDArray:
    """Filter (..., time) at the working rate to the clock's band, with zero phase."""
    taps, result = band_taps(clock, WORKING_RATE), np.empty(signal.shape)
    for index in np.ndindex(signal.shape[:-1]):
        padded = np.pad(signal[index], len(taps) // 2, "reflect", reflect_type="odd")
        result[index] = scipy.signal.oaconvolve(padded, taps, "valid")
    return result


def sample(signal: NDArray, at: NDArray) -> NDArray:
    """Read a band-passed signal (..., time) of the working rate at rising times in seconds.

    Interpolating keeps an onset that falls between samples exact.
    """
    index = at * WORKING_RATE
    start, stop = max(0, int(index[0]) - 8), min(signal.shape[-1], int(index[-1]) + 9)
    spline = scipy.interpolate.make_interp_spline(
        np.arange(start, stop), signal[..., start:stop], k=min(5, stop - start - 1), axis=-1
    )
    return spline(np.minimum(index, stop - 1))


def pooling(stamps: NDArray, length: int, rate: float) -> scipy.sparse.csr_array:
    """The matrix (sample, frame) that puts frames with rising time `stamps` on the clock.

    A sample is the mean of the frames around it, under a triangle that reaches its neighbours. Frames
    sparser than the clock are interpolated linearly, and the first and last frames hold beyond the ends.
    """
    if len(stamps) == 1:
        return scipy.sparse.csr_array(np.ones((length, 1), np.float32))
    at = np.clip(times(length, rate), stamps[0], stamps[-1])
    after = np.clip(np.searchsorted(stamps, at), 1, len(stamps) - 1)
    reach = np.maximum(1 / rate, stamps[after] - stamps[after - 1])
    first, last = np.searchsorted(stamps, [at - reach, at + reach])
    columns = first[:, None] + np.arange((last - first).max())
    inside = columns < last[:, None]
    columns = np.minimum(columns, len(stamps) - 1)
    weights = inside * np.maximum(0, 1 - np.abs(stamps[columns] - at[:, None]) / reach[:, None])
    weights /= weights.sum(axis=1, keepdims=True)
    rows = np.repeat(np.arange(length), columns.shape[1])
    return scipy.sparse.csr_array(
        (weights.ravel().astype(np.float32), (rows, columns.ravel())), shape=(length, len(stamps))
    )
