"""Spearman's rho between RDMs, and its null. Each RDM is ranked once; the rest is matrix products."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from echolake.rsa import rdms
from echolake.rsa.ranks import counted_ranks, unit_ranks
from echolake.rsa.windows import MIN_PAIRS, Windows
from echolake.schemas.blocks import Blocks
from echolake.seeds import generator

_BATCH_VALUES = 2**17  # of relabelled RDMs, held at once
_MANY_WINDOWS = 48  # from which moving whole rows is faster than picking each pair


@dataclass
class Layers:
    """A network's RDMs (layer, window, other_window), ranked anew only for a listener who has other windows."""

    rdms: xr.DataArray
    _ranked: dict[bytes, NDArray] = field(default_factory=dict, repr=False)

    def ranks(self, kept: NDArray, windows: Windows) -> NDArray:
        """(layer, pair) for `windows`, which are those at the indices `kept`."""
        if kept.tobytes() not in self._ranked:
            first, second = (kept[index] for index in windows.pairs)
            matrices = self.rdms.transpose("layer", "window", "other_window").values
            self._ranked = {kept.tobytes(): np.full((len(matrices), len(first)), np.nan, windows.precision)}
            for ranks, matrix in zip(self._ranked[kept.tobytes()], matrices, strict=True):
                if np.isfinite(distances := matrix[first, second]).all():
                    ranks[:] = unit_ranks(distances)
        return self._ranked[kept.tobytes()]


@dataclass(frozen=True)
class Comparison:
    """One response against a network's layers."""

    rho: xr.DataArray  # (layer, channel)
    kept: NDArray  # the indices of the windows that the listener has
    windows: Windows  # those
    ranked: NDArray  # (channel): whether it has a rho
    channel_ranks: NDArray  # (channel, pair); 0 for the others
    response_ranks: NDArray  # (pair), the mean over channels
    layer_ranks: NDArray  # (layer, pair)

    @property
    def mean_rho(self) -> NDArray:
        """(layer), over the channels that have a rho."""
        return self.layer_ranks @ self.response_ranks


def compare(response: xr.DataArray, layers: Layers, windows: Windows) -> Comparison:
    """rho between each layer's RDM and each channel's, for a response (stimulus, channel, time).

    Channels that are NaN throughout get NaN. Windows with NaN, of stimuli not heard, are left out of both RDMs.
    """
    patterns = rdms.Patterns(response, windows)

    def rank(kept: Windows, out: NDArray) -> None:
        left = patterns.channels
        if kept.many and kept.distance == "correlation":
            left = left[[not counted_ranks(patterns.levels(channel, kept), out[channel]) for channel in left]]
        for channels, matrices in patterns.rdms(left):
            out[channels] = _pair_ranks(matrices, kept)

    return _compare(rank, patterns.kept, response, layers, windows)


def compare_rdms(matrices: xr.DataArray, layers: Layers, windows: Windows) -> Comparison:
    """The same for RDMs (channel, window, other_window). A distance that nobody measured counts as a mean one."""
    values = matrices.transpose("channel", "window", "other_window").values
    channels, known = rdms.usable(np.isfinite(np.linalg.diagonal(values)))

    def rank(kept: Windows, out: NDArray) -> None:
        for channel in channels:
            matrix = values[channel, known[:, None], known]
            out[channel] = _pair_ranks(np.nan_to_num(matrix, nan=np.nanmean(matrix)), kept)

    return _compare(rank, known, matrices, layers, windows)


def _pair_ranks(matrices: NDArray, windows: Windows) -> NDArray:
    return unit_ranks(matrices.reshape(*matrices.shape[:-2], -1).take(windows.flat_pairs, axis=-1, mode="clip"))


def _compare(
    rank: Callable[[Windows, NDArray], None], kept: NDArray, source: xr.DataArray, layers: Layers, windows: Windows
) -> Comparison:
    """`rank` is given the windows at the indices `kept`, and fills the rows of (channel, pair) that have data."""
    rho = np.full((layers.rdms.sizes["layer"], source.sizes["channel"]), np.nan)
    labelled = xr.DataArray(
        rho, {"layer": layers.rdms.get_index("layer"), "channel": source.get_index("channel")}, name="rho"
    )
    windows, channels = windows.only(kept), rho.shape[1]
    if (pairs := len(windows.flat_pairs)) < MIN_PAIRS:
        none = np.empty((channels, 0)), np.empty(0), np.empty((len(rho), 0))
        return Comparison(labelled, kept, windows, np.zeros(channels, bool), *none)

    layer_ranks, channel_ranks = layers.ranks(kept, windows), np.empty((channels, pairs), windows.precision)
    channel_ranks[:, 0] = np.nan
    rank(windows, channel_ranks)
    ranked = np.isfinite(channel_ranks[:, 0])
    channel_ranks[~ranked] = 0
    rho[:, ranked] = (layer_ranks @ channel_ranks.T)[:, ranked]
    mean = (ranked / (ranked.sum() or np.nan)).astype(windows.precision) @ channel_ranks
    return Comparison(labelled, kept, windows, ranked, channel_ranks, mean, layer_ranks)


def null(comparison: Comparison, permutations: int, seed: int = 0) -> xr.DataArray:
    """rho over channels (layer, permutation) after relabelling the windows, rows and columns together.

    The orders depend on the seed and the windows alone, so all layers, channels and listeners share them.
    """
    rng = generator(seed, "relabel", *dict.fromkeys(comparison.windows.stimulus))
    values = relabelled(comparison.layer_ranks, comparison.response_ranks, comparison.windows, rng, permutations)
    return xr.DataArray(
        values, {"layer": comparison.rho["layer"].values, "permutation": range(permutations)}, name="null"
    )


def relabelled(fixed: NDArray, moving: NDArray, windows: Windows, rng: np.random.Generator, count: int) -> NDArray:
    """rho (row, order) of the ranks `fixed` (row, pair) with the ranks `moving` (pair), in `count` random orders."""
    result = np.full((len(fixed), count), np.nan)
    if not moving.any():
        return result
    (first, second), flat = windows.pairs, windows.flat_pairs
    # Pairs that are not compared hold 0, the mean rank. Only an exact 0 must stand for them.
    square = np.zeros((len(windows), len(windows)), windows.precision)
    square[first, second] = square[second, first] = moving + np.finfo(windows.precision).tiny
    step = max(16, _BATCH_VALUES // len(flat))
    for start in range(0, count, step):
        orders = windows.relabel(rng, min(step, count - start))
        if len(windows) < _MANY_WINDOWS:
            moved = square.take(orders[:, first] * len(windows) + orders[:, second])
        else:
            moved = np.empty((len(orders), len(flat)), square.dtype)
            for row, order in zip(moved, orders, strict=True):
                square.take(order, axis=0).take(order, axis=1).take(flat, out=row, mode="clip")
        # With clips of unequal length a few pairs meet one that is not compared; the spread is restored.
        overlap = np.count_nonzero(moved, axis=1).clip(1) / len(flat)
        result[:, start : start + step] = fixed @ moved.T / np.sqrt(overlap)
    return result


def by_blocks(values: Iterable[NDArray], windows: Windows, blocks: Blocks) -> NDArray:
    """Sum each row of `values` (row, pair) for each pair of blocks: (row, block, other_block), above the diagonal."""
    window_blocks, count = windows.find_blocks(blocks), blocks.count
    first, second = (window_blocks[index] for index in windows.pairs)
    cells = np.minimum(first, second) * count + np.maximum(first, second)
    runs = np.flatnonzero(np.diff(cells, prepend=-1))
    sums = [np.bincount(cells[runs], np.add.reduceat(row, runs), count**2) for row in values]
    return np.array(sums).reshape(-1, count, count)
