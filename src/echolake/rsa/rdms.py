"""Representational dissimilarity matrices (RDMs) of windows."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from echolake.embeddings import normalize_layer, read_layer, read_positions
from echolake.labels import values_of
from echolake.rsa.principal import principal_scores
from echolake.rsa.ranks import LEVELS
from echolake.rsa.windows import Windows

_BATCH_VALUES = 2**18  # of patterns and RDMs, computed at once


def _unit(patterns: NDArray) -> NDArray:
    """Rows less the mean row, with mean 0 and length 1. One that is flat but for rounding becomes 0."""
    centred = patterns - patterns.mean(axis=-2, dtype=np.float64, keepdims=True).astype(patterns.dtype)
    centred -= centred.mean(axis=-1, keepdims=True)
    norms = np.sqrt(np.vecdot(centred, centred))[..., None]
    centred /= np.where(norms > 1e-9 * norms.max(axis=-2, keepdims=True), norms, np.inf)
    return centred


def correlation(patterns: NDArray) -> NDArray:
    """One minus Pearson's r between rows, after the mean row is removed. A flat row correlates with none."""
    unit = _unit(patterns)
    # A copy keeps NumPy from its symmetric product, which takes thrice as long for short patterns.
    products = unit @ (unit.mT if unit.shape[-1] > unit.shape[-2] else unit.mT.copy())
    return np.subtract(1, products, out=products)


def euclidean(patterns: NDArray) -> NDArray:
    products = patterns @ patterns.mT
    squares = np.linalg.diagonal(products)
    return np.sqrt(np.maximum(squares[..., None] + squares[..., None, :] - 2 * products, 0))


DISTANCES: dict[str, Callable[[NDArray], NDArray]] = {"correlation": correlation, "euclidean": euclidean}


def rdm(patterns: NDArray, distance: str, precision: type = np.float64) -> NDArray:
    """The distances (..., window, window) between patterns (..., window, value)."""
    distances = DISTANCES[distance](patterns.astype(np.promote_types(patterns.dtype, precision), copy=False))
    np.einsum("...ww->...w", distances)[:] = 0
    return distances


def _views(
    data: NDArray, stimuli: pd.Index, windows: Windows, first: int, size: int
) -> tuple[NDArray, NDArray, NDArray]:
    """Of data (stimulus, time, ...), all stretches (stimulus, start, ..., sample), and the windows' places in them."""
    clips = stimuli.get_indexer(windows.stimulus)
    if (clips < 0).any():
        raise KeyError(f"no data for the stimulus '{windows.stimulus[clips.argmin()]}'")
    missing = windows.start.max(initial=0) + first + size - data.shape[1]
    if missing > 0:
        data = np.pad(data, [(0, 0), (0, missing), (0, 0)], constant_values=np.nan)
    return sliding_window_view(data, size, axis=1), clips, windows.start + first


class Patterns:
    """The windows of a response (stimulus, channel, time), which are cut a few channels at a time.

    A response's window spans all delays. Each sample is weighted by the share of delays that reach it, so that
    the product of two patterns is the mean over delays.
    """

    def __init__(self, response: xr.DataArray, windows: Windows) -> None:
        self._taper = np.sqrt(np.convolve(np.ones(windows.size), np.ones(len(windows.delays))) / len(windows.delays))
        data = values_of(response.variable, "stimulus", "time", "channel")
        self._view, clips, starts = _views(
            data, response.get_index("stimulus"), windows, windows.delays[0], len(self._taper)
        )
        finite = np.empty((data.shape[2], len(windows)), bool)
        for index, window in enumerate(zip(clips, starts, strict=True)):
            finite[:, index] = np.isfinite(self._view[window] @ self._taper)
        self.channels, self.kept = usable(finite)
        self._places, self._windows = (clips[self.kept], starts[self.kept]), windows

    def _cut(self, channels: NDArray) -> NDArray:
        patterns = self._view[*self._places, channels[:, None]]
        return patterns * self._taper if len(self._windows.delays) > 1 else patterns

    def rdms(self, channels: NDArray) -> Iterator[tuple[NDArray, NDArray]]:
        """A few of `channels` at a time, with their RDMs of the windows that are `kept`."""
        step = 1 + _BATCH_VALUES // (len(self.kept) * (len(self.kept) + len(self._taper)) + 1)
        for start in range(0, len(channels) if len(self.kept) else 0, step):
            own = channels[start : start + step]
            yield own, rdm(self._cut(own), self._windows.distance)

    def levels(self, channel: int, kept: Windows) -> NDArray:
        """The correlation distances of the pairs of the `kept` windows, rounded to the nearest of `LEVELS` steps."""
        (patterns,), (strips, places) = self._cut(np.array([channel])), kept.strips
        unit, one = _unit(patterns.astype(np.float64, copy=False)), np.ones((len(patterns), 1))
        left = np.hstack([one * (LEVELS + 1) / 2, unit * -LEVELS / 2], dtype=np.float32)
        right = np.hstack([one, unit], dtype=np.float32)
        parts = [(left[rows] @ right[columns].T).ravel() for rows, columns in strips]
        levels = np.concatenate(parts, dtype=np.intp, casting="unsafe")
        return levels if places is None else levels.take(places)


def labelled(matrices: NDArray, windows: Windows, along: xr.DataArray) -> xr.DataArray:
    numbers = np.arange(len(windows))
    coords = {
        along.name: along.values,
        "window": numbers,
        "other_window": numbers,
        "window_stimulus": ("window", windows.stimulus),
        "window_start": ("window", windows.start / windows.rate),
    }
    return xr.DataArray(matrices, dims=(along.name, "window", "other_window"), coords=coords, name="rdm")


def usable(finite: NDArray) -> tuple[NDArray, NDArray]:
    """Of (channel, window), the channels that have data, and the windows that all of these have."""
    channels = np.flatnonzero(finite.any(axis=1))
    return channels, np.flatnonzero(finite[channels].all(axis=0) & (len(channels) > 0))


def channel_matrices(response: xr.DataArray, windows: Windows) -> NDArray:
    patterns = Patterns(response, windows)
    matrices = np.full((response.sizes["channel"], len(windows), len(windows)), np.nan)
    for channels, own in patterns.rdms(patterns.channels):
        matrices[np.ix_(channels, patterns.kept, patterns.kept)] = own
    return matrices


def mean_rdm(response: xr.DataArray, windows: Windows) -> NDArray:
    """(window, window), over channels; NaN for the windows that the response lacks."""
    patterns, mean = Patterns(response, windows), np.full((len(windows), len(windows)), np.nan)
    if len(patterns.kept):
        total = sum(matrix for _, own in patterns.rdms(patterns.channels) for matrix in own)
        mean[np.ix_(patterns.kept, patterns.kept)] = total / len(patterns.channels)
    return mean


def response_rdms(response: xr.DataArray, windows: Windows) -> xr.DataArray:
    """Each channel's RDM (channel, window, other_window) of a response (stimulus, channel, time).

    It is NaN for the channels and windows that the response lacks.
    """
    return labelled(channel_matrices(response, windows), windows, response["channel"])


def read_model_layer(embedding: xr.DataArray, layer_index: int, windows: Windows) -> list[NDArray]:
    """Return one layer's frames (frame, dim) for each stimulus of `windows`, normalised if they say so."""
    stimuli = list(dict.fromkeys(windows.stimulus))
    embedding = embedding.sel(stimulus=stimuli)
    clips = read_layer(embedding, layer_index)
    if not windows.standardize:
        return clips
    return normalize_layer(clips, read_positions(embedding), [windows.items[name] for name in stimuli])


def compute_layer_rdm(clips: Sequence[NDArray], windows: Windows) -> NDArray:
    """Return the RDM of the frames (frame, dim) of each stimulus of `windows`."""
    patterns = np.full((len(windows), windows.size, clips[0].shape[1]), np.nan, np.result_type(clips[0], np.float32))
    clip_indices = np.repeat(np.arange(len(clips)), windows.counts).tolist()
    for pattern, clip_index, start in zip(patterns, clip_indices, windows.start, strict=True):
        frames = clips[clip_index][start : start + windows.size]
        pattern[: len(frames)] = frames
    # Euclidean distances are small differences of large products.
    precision = windows.precision if windows.distance == "correlation" else np.float64
    return rdm(patterns.reshape(len(windows), -1), windows.distance, precision)


def model_rdms(embedding: xr.DataArray, windows: Windows, components: int | None = None) -> xr.DataArray:
    """Each layer's RDM (layer, window, other_window) of embeddings (stimulus, layer, frame, dim).

    A window's pattern is all dimensions of all its frames. Unless `rsa.standardize` was false for the `windows`, the
    layer's position component is removed and each dimension is z-scored. With `components`, each clip is then reduced
    by a PCA of its own, as in the papers, which distorts the distances between clips.
    Lazy embeddings are read a layer at a time.
    """
    matrices = np.empty((embedding.sizes["layer"], len(windows), len(windows)))
    for index in range(len(matrices) if len(windows) else 0):
        clips = read_model_layer(embedding, index, windows)
        clips = [principal_scores(clip, components) for clip in clips] if components else clips
        matrices[index] = compute_layer_rdm(clips, windows)
    return labelled(matrices, windows, embedding["layer"])
