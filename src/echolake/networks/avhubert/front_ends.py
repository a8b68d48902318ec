"""What AV-HuBERT is given of a sound and of a video, 25 times a second."""

import itertools
from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np
import scipy.fft
import scipy.sparse
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from echolake.schemas.problems import InputError

SFREQ, FPS = 16_000, 25
PICTURE, CROP = 96, 88  # pixels across a frame, and across the middle that is used
MARGIN = PICTURE - CROP
DECODED = 4 * PICTURE  # pixels across a frame of a file, before it is resized
BANDS, STACKED = 26, 4
REACH = 2  # how many frames either side a frame's features depend on
_WINDOW, _HOP, _FFT = 400, 160, 512
_GREY = (0.421, 0.165)  # the mean and deviation of the pictures that it was trained on
# How a checkpoint says that it expects these front ends.
TASK = {"normalize": True, "image_crop_size": CROP, "image_mean": _GREY[0], "image_std": _GREY[1]}


@cache
def _triangles() -> scipy.sparse.csr_array:
    """Sparse, since a dense product would wake NumPy's threads, which then spin against torch's."""
    hertz = 700 * (np.geomspace(1, 1 + SFREQ / 2 / 700, BANDS + 2) - 1)
    corners, bins = np.floor((_FFT + 1) * hertz / SFREQ), np.arange(_FFT // 2 + 1)
    return scipy.sparse.csr_array([np.interp(bins, corners[band : band + 3], [0, 1, 0]) for band in range(BANDS)])


def log_filterbank(audio: NDArray) -> NDArray:
    """Log mel energies (frame, band) of audio in [-1, 1], as python_speech_features gives them for int16."""
    signal = 32768 * audio.astype(np.float64)
    signal[1:] -= 0.97 * signal[:-1]
    frames = 1 + max(0, -(-(len(signal) - _WINDOW) // _HOP))
    signal = np.pad(signal, (0, (frames - 1) * _HOP + _WINDOW - len(signal)))
    power = np.abs(scipy.fft.rfft(sliding_window_view(signal, _WINDOW)[::_HOP], _FFT)) ** 2 / _FFT
    energies = (_triangles() @ power.T).T
    return np.log(np.where(energies == 0, np.finfo(float).eps, energies)).astype(np.float32)


def hear(audio: NDArray, frames: int | None = None) -> NDArray:
    """The network's input (frame, 104): four rows of energies end to end, standardised. Zeros fill it to `frames`."""
    energies = log_filterbank(audio)
    frames = frames or -(-len(energies) // STACKED)
    stacked = np.pad(energies, ((0, max(0, frames * STACKED - len(energies))), (0, 0)))[: frames * STACKED]
    stacked = stacked.reshape(frames, -1)
    return (stacked - stacked.mean(axis=1, keepdims=True)) / np.sqrt(stacked.var(axis=1, keepdims=True) + 1e-5)


def picture(frame: NDArray) -> NDArray:
    """A grey or RGB frame of any size, made grey and resized whole."""
    import cv2

    if frame.dtype != np.uint8 or frame.ndim < 2 or frame.shape[2:] not in ((), (3,)):
        raise InputError("video must be uint8, as (frame, height, width) or in RGB as (frame, height, width, 3).")
    grey = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) if frame.ndim == 3 else frame
    return cv2.resize(grey, (PICTURE, PICTURE), interpolation=cv2.INTER_AREA)


def crop(pictures: NDArray, top: int = MARGIN // 2, left: int = MARGIN // 2) -> NDArray:
    """A window of one picture or of several, by default the middle, on the scale that the network expects."""
    return (pictures[..., top : top + CROP, left : left + CROP] / np.float32(255) - _GREY[0]) / _GREY[1]


def see(frames: Iterable[NDArray], size: int) -> Iterator[NDArray]:
    """The network's input in pieces of `size` frames, each with `REACH` more either side, zero beyond the ends."""
    blank = [np.zeros((CROP, CROP), np.float32)] * REACH
    stream = itertools.chain(blank, (crop(picture(own)) for own in frames), blank)
    piece = list(itertools.islice(stream, 2 * REACH))
    while more := list(itertools.islice(stream, size)):
        piece = piece[-2 * REACH :] + more
        yield np.array(piece)
