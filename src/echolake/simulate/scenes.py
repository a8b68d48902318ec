"""The noise and the picture of generated scenes."""

from pathlib import Path

import numpy as np
import scipy.fft
import scipy.ndimage
from numpy.typing import NDArray

_FPS = 25


def coloured(rng: np.random.Generator, shape: tuple[int, ...], sfreq: float, knee: float, exponent: float) -> NDArray:
    """Noise of unit variance along the last axis, whose power falls as 1 / f ** `exponent` above `knee` Hz."""
    size = scipy.fft.next_fast_len(shape[-1], real=True)
    gain = (1 + (scipy.fft.rfftfreq(size, 1 / sfreq) / knee) ** 2) ** (-exponent / 4)
    noise = scipy.fft.irfft(scipy.fft.rfft(rng.standard_normal((*shape[:-1], size))) * gain, size)[..., : shape[-1]]
    return (noise - noise.mean(axis=-1, keepdims=True)) / noise.std(axis=-1, keepdims=True)


def _activity(seconds: float, sfreq: float, scene: int) -> NDArray:
    """How busy a scene is over time: a steady base, and events that strike and die away."""
    rng = np.random.default_rng([scene, 0])
    time = np.arange(round(seconds * sfreq)) / sfreq
    activity = np.full(len(time), 0.3)
    for onset in np.arange(0, seconds, 0.01)[rng.random(len(np.arange(0, seconds, 0.01))) < 0.03]:
        strength, decay = rng.uniform(0.3, 1), rng.uniform(0.03, 0.15)
        during = slice(*np.searchsorted(time, [onset, onset + 1]))
        activity[during] += strength * np.exp((onset - time[during]) / decay)
    return activity


def scene_noise(seconds: float, sfreq: float, scene: int, knee: float = 300) -> NDArray:
    """A noise that swells with the events of the scene with this number. It rumbles, or with a high `knee` hisses."""
    activity = _activity(seconds, sfreq, scene)
    noise = activity * coloured(np.random.default_rng([scene, 1]), activity.shape, sfreq, knee, 1.5)
    return (0.5 * noise / np.abs(noise).max()).astype(np.float32)


def write_scene_video(seconds: float, scene: int, path: Path, size: tuple[int, int] = (48, 64)) -> None:
    """A passing landscape that lurches with some of the scene's events, and with some that make no sound."""
    import av

    rng = np.random.default_rng([scene, 2])
    landscape = scipy.ndimage.gaussian_filter(rng.standard_normal((size[0], 8 * size[1])), size[1] / 32, mode="wrap")
    landscape = (128 + 45 * landscape / landscape.std()).clip(0, 255)
    speed = 0.5 * _activity(seconds, _FPS, scene) + 1.5 * _activity(seconds, _FPS, int(rng.integers(2**32)))
    with path.open("wb") as file, av.open(file, mode="w", format="mp4") as container:
        stream = container.add_stream("mpeg4", rate=_FPS, options={"qmax": "3"})
        stream.cctx.height, stream.cctx.width = size
        for shift in np.cumsum(speed) * size[1] / 64:
            columns, part = int(shift) + np.arange(size[1] + 1), shift % 1
            view = landscape.take(columns, axis=1, mode="wrap")
            picture = ((1 - part) * view[:, :-1] + part * view[:, 1:]).astype(np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), format="gray")))
        container.mux(stream.encode())
