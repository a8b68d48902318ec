"""Turn sound, events, video and the user's arrays into series on the clock."""

import itertools
import math
from functools import lru_cache
from pathlib import Path

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from echolake import clock as timing
from echolake import media
from echolake.schemas.problems import InputError, reading
from echolake.schemas.settings import WORKING_RATE, Clock
from echolake.schemas.study import count_samples

FLOW_WIDTH = 128  # pixels
_FLOW_STEP = 5  # seconds to which a stimulus is rounded up, so that those of like length share the flow


def _series(values: NDArray, rate: float) -> xr.DataArray:
    bands = {"band": np.arange(values.shape[1])} if values.ndim > 1 else {}
    return xr.DataArray(values, {"time": timing.times(len(values), rate), **bands})


def envelope(audio: NDArray, sfreq: float, clock: Clock = Clock()) -> xr.DataArray:
    """The broadband envelope: full-wave rectified, then through the same band-pass as the EEG."""
    rectified = np.abs(media.convert(audio, sfreq, sfreq))[:, None]
    # The filters continue a signal from its end values, which for a waveform are accidents: mirror it instead.
    margin = min(2, len(rectified) // math.ceil(sfreq))
    mirrored = np.pad(rectified, ((round(margin * sfreq),) * 2, (0, 0)), "symmetric")
    smooth = timing.band_pass(timing.resample([mirrored], sfreq, WORKING_RATE)[:, 0], clock)
    time = timing.times(count_samples(len(audio) / sfreq, clock.rate), clock.rate)
    return _series(timing.sample(smooth, margin + time), clock.rate)


def impulses(onsets: ArrayLike, length: int, rate: float = 25.0, heights: ArrayLike = 1.0) -> xr.DataArray:
    """An impulse at the sample nearest to each onset in seconds. Impulses in one sample add.

    >>> impulses([0.0, 0.11, 0.13], length=5, heights=[1, 2, 4]).values
    array([1., 0., 0., 6., 0.])
    """
    samples = np.floor(np.asarray(onsets, float) * rate + 0.5).astype(int)
    if ((samples < 0) | (samples > length)).any():
        raise InputError(f"an onset lies outside the stimulus's {length / rate:g} s. Check the times of the words.")
    values = np.zeros(length)
    np.add.at(values, np.minimum(samples, length - 1), np.asarray(heights, float))
    return _series(values, rate)


def optical_flow(video: Path | str, length: int, rate: float = 25.0, loop: bool = False) -> xr.DataArray:
    """The mean speed of the picture in frame widths a second, by Farnebäck's dense flow.

    Flow is taken between the video's own frames and dated by the later one, at which the change is seen.
    Repeating or dropping frames to reach the clock first would plant a rhythm in it.
    """
    with reading(video, "video"):
        status = Path(video).stat()
    reach = _FLOW_STEP * math.ceil(length / rate / _FLOW_STEP)
    stamps, speeds = _speeds(Path(video), (status.st_ino, status.st_size, status.st_ctime_ns), reach)
    if not stamps:
        raise InputError(f"{video} has only one frame. Name a moving picture, or leave the cell empty.")
    period = stamps[-1] + stamps[-1] / len(stamps)
    if not loop:
        require_video_length(video, period, length / rate)
    turns = math.ceil(length / rate / period)
    looped = np.add.outer(period * np.arange(turns), stamps).ravel()
    return _series(timing.pooling(looped, length, rate) @ np.tile(speeds, turns), rate)


@lru_cache(maxsize=1)
def _speeds(video: Path, version: object, seconds: float) -> tuple[list[float], list[float]]:
    """The frames' times and speeds. They are kept for the next stimulus, which may have the same video."""
    import cv2

    stamps, speeds = [], []
    for (before, old), (now, new) in itertools.pairwise(media.video_frames(video, FLOW_WIDTH)):
        if now > before:
            flow = cv2.calcOpticalFlowFarneback(old, new, None, 0.5, 3, 15, 3, 5, 1.2, 0)
            stamps.append(now)
            speeds.append(np.hypot(flow[..., 0], flow[..., 1]).mean() / new.shape[1] / (now - before))
        if now > seconds:
            break
    return stamps, speeds


def require_video_length(
    video: Path | str, seconds: float, needed: float, setting: str = "features.optical_flow"
) -> None:
    if seconds < needed - media.SLACK:
        raise InputError(
            f"{video} lasts {seconds:.2f} s, but its stimulus {needed:.2f} s. If it was played in a loop, "
            f"set {setting}.loop: true."
        )


def own_feature(values: NDArray, sfreq: float, length: int, rate: float = 25.0) -> xr.DataArray:
    """An array (time) or (time, band) that starts at the stimulus's onset, resampled and not filtered further."""
    seconds, needed = len(values) / sfreq, length / rate
    if not media.is_as_long(seconds, needed):
        raise InputError(
            f"it lasts {seconds:.2f} s at {sfreq:g} Hz, but its stimulus {needed:.2f} s. Check the feature's sfreq."
        )
    if not np.isfinite(values).all():
        raise InputError("it holds NaN or infinite values. Fill them in.")
    columns = timing.resample([values.reshape(len(values), -1)], sfreq, rate)[:length]
    columns = np.pad(columns, ((0, length - len(columns)), (0, 0)), "edge")
    return _series(columns[:, 0] if columns.shape[1] == 1 else columns, rate)
