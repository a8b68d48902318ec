"""Remove from a layer what depends on its parametrisation instead of on the stimulus."""

from collections.abc import Sequence

import numpy as np
import scipy
import xarray as xr
from numpy.typing import NDArray

from echolake.labels import clips_of
from echolake.schemas.problems import InputError

_MIN_RELATIVE_DEVIATION = 1e-6  # of a dimension's magnitude; anything smaller is float32 rounding


def read_layer(embedding: xr.DataArray, layer_index: int) -> list[NDArray]:
    """Return each stimulus's frames (frame, dim) of one layer of (stimulus, layer, frame, dim), without padding."""
    clips = []
    for clip in clips_of(embedding.variable.isel(layer=layer_index)):
        length = int(np.isfinite(clip[:, 0]).sum())
        if not np.isfinite(clip[:length]).all():
            raise InputError("the embeddings may be NaN only after a clip's end, and there in every dimension.")
        clips.append(clip[:length])
    return clips


def read_positions(embedding: xr.DataArray) -> NDArray:
    """Return each frame's index (stimulus, frame) within the network's window. By default that is the clip."""
    shape = embedding.sizes["stimulus"], embedding.sizes["frame"]
    if "position" not in embedding.coords:
        return np.broadcast_to(np.arange(shape[1]), shape)
    positions = embedding["position"].variable.compute().transpose(..., "frame").values
    return np.broadcast_to(np.where(np.isnan(positions), np.arange(shape[1]), positions).astype(int), shape)


def standardize_dimensions(clips: Sequence[NDArray]) -> list[NDArray]:
    """Z-score each dimension over all `clips` (frame, dim). A constant dimension becomes zero."""
    frame_count = sum(map(len, clips))
    mean = sum(clip.sum(axis=0, dtype=np.float64) for clip in clips) / frame_count
    dtype = np.promote_types(clips[0].dtype, np.float32)
    centred = [np.subtract(clip, mean, dtype=dtype) for clip in clips]
    deviation = np.sqrt(sum(np.einsum("fd,fd->d", clip, clip, dtype=np.float64) for clip in centred) / frame_count)
    factors = 1 / np.where(deviation > _MIN_RELATIVE_DEVIATION * np.abs(mean), deviation, np.inf)
    for clip in centred:
        clip *= factors.astype(dtype)
    return centred


def normalize_layer(clips: Sequence[NDArray], positions: NDArray, items: Sequence[str]) -> list[NDArray]:
    """Return a layer's clips (frame, dim) without their position component, and with each dimension z-scored.

    The position component is what different speech has in common at one position of the network's window, such as
    Whisper's table of sinusoids. It is estimated as the mean at that position, shrunk in each dimension by its
    reliability (a Wiener filter), so a layer without one loses nothing. No EEG is involved.

    Args:
        clips: Each stimulus's frames.
        positions: (stimulus, frame), as `read_positions` returns them.
        items: Each stimulus's item. One stimulus of each item enters the estimate, since the others repeat its speech.
    """
    clips = standardize_dimensions(clips)
    clip_positions = [positions[index, : len(clip)] for index, clip in enumerate(clips)]
    by_length = sorted(range(len(clips)), key=lambda index: len(clips[index]))
    distinct = sorted({items[index]: index for index in by_length}.values())
    frames = np.concatenate([clips[index] for index in distinct])
    component = _estimate_position_component(
        frames, np.concatenate([clip_positions[index] for index in distinct]), int(positions.max()) + 1
    )
    for clip, indices in zip(clips, clip_positions, strict=True):
        clip -= component[indices]
    return standardize_dimensions(clips)


def _estimate_position_component(frames: NDArray, positions: NDArray, position_count: int) -> NDArray:
    """Return (position, dim) from centred `frames` (frame, dim), by a one-way random-effects model of position."""
    counts = np.bincount(positions, minlength=position_count)
    is_repeated = counts > 1
    if not is_repeated.any():
        return np.zeros((position_count, frames.shape[1]), frames.dtype)
    weights = (1 / counts[positions]).astype(frames.dtype)
    means = scipy.sparse.csr_array((weights, (positions, np.arange(len(frames)))), (len(counts), len(frames))) @ frames
    residuals = frames - means[positions]
    within = np.einsum("fd,fd->d", residuals, residuals, dtype=np.float64) / (counts[is_repeated] - 1).sum()
    between = counts[is_repeated] @ np.square(means[is_repeated]) / is_repeated.sum()
    position_variance = (between - within).clip(0) / counts[is_repeated].mean()
    signal = counts[:, None] * position_variance
    return (means * signal / (signal + within).clip(np.finfo(float).tiny)).astype(frames.dtype)
