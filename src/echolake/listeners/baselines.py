"""One listener's measured EEG against the trained layers, the untrained ones and the stimuli's features."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from echolake import rsa
from echolake.listeners.alone import FLOOR_PERMUTATIONS
from echolake.rsa.partial import adjustment
from echolake.rsa.rdms import compute_layer_rdm, read_model_layer
from echolake.rsa.similarity import by_blocks
from echolake.schemas.blocks import Blocks
from echolake.schemas.controls import RSA_SCORES
from echolake.schemas.features import KINDS


@dataclass(frozen=True)
class Baselines:
    """The RDMs of one condition: the trained layers, the untrained, the acoustic baseline, and each feature."""

    stack: rsa.Layers
    depth: int
    kinds: NDArray  # of each RDM that is a feature's; else empty
    windows: rsa.Windows

    @classmethod
    def of(
        cls,
        trained: NDArray,
        untrained: NDArray,
        features: xr.Dataset,
        kinds: Mapping[str, str],
        acoustics: xr.Dataset,
        windows: rsa.Windows,
    ) -> Baselines:
        """`trained` and `untrained` are (layer, window, other_window). The latter is NaN for a layer that has none."""
        named = [(kinds[str(name)], own) for name, own in features.items()]
        named += [("acoustic", own) for own in acoustics.values()]
        scaled = [(kind, clips) for kind, values in named if (clips := _read_feature(values, windows))]
        sounds = [
            np.hstack(parts) for parts in zip(*(clips for kind, clips in scaled if kind == "acoustic"), strict=True)
        ]
        together = compute_layer_rdm(sounds, windows) if sounds else np.full(trained.shape[1:], np.nan)
        of_features = [together, *(compute_layer_rdm(clips, windows) for _, clips in scaled)]
        rdms = np.concatenate([trained, untrained, of_features], dtype=np.float32)
        stack = xr.DataArray(rdms, {"layer": np.arange(len(rdms))}, ("layer", "window", "other_window"))
        owners = np.array([""] * (len(rdms) - len(scaled)) + [kind for kind, _ in scaled])
        return cls(rsa.Layers(stack), len(trained), owners, windows)


def _read_feature(feature: xr.DataArray, windows: rsa.Windows) -> list[NDArray]:
    """Return a feature's clips, treated as a network's layer and with a total variance of 1; none if it is constant."""
    if not len(windows):
        return []
    values = feature.variable.transpose("stimulus", "time", ...).values.astype(float)
    values = values.reshape(len(values), 1, values.shape[1], -1)
    layer = xr.DataArray(values, {"stimulus": feature["stimulus"].values}, ("stimulus", "layer", "frame", "dim"))
    clips = read_model_layer(layer, 0, windows)
    deviations = np.concatenate(clips).std(axis=0)
    if not (varies := deviations > 0).any():
        return []
    return [clip[:, varies] / (deviations[varies] * np.sqrt(varies.sum())) for clip in clips]


def against_baselines(eeg: xr.DataArray, baselines: Baselines, blocks: Blocks, seed: int) -> xr.Dataset:
    """A listener's part of the lake's `baselines` store, from their EEG (stimulus, channel, time)."""
    count, depth = blocks.count, baselines.depth
    coords: dict[str, Any] = {"score": list(RSA_SCORES), "layer": np.arange(depth), "channel": eeg["channel"].values}
    coords |= dict.fromkeys(("block", "other_block"), np.arange(count))
    comparison = rsa.compare(eeg, baselines.stack, baselines.windows)
    dims = {"rho": ["channel"], "share": ["block", "other_block"], "floor": []}
    if not len(comparison.response_ranks):
        all_dims = {name: ["score", "layer", *inner] for name, inner in dims.items()} | {"pairs": dims["share"]}
        missing = {name: (axes, np.full([len(coords[dim]) for dim in axes], np.nan)) for name, axes in all_dims.items()}
        return xr.Dataset(missing, coords)
    rho, ranks, windows = comparison.rho.values, comparison.response_ranks, comparison.windows
    share = by_blocks((row * ranks for row in comparison.layer_ranks), windows, blocks)
    floor = rsa.null(comparison, FLOOR_PERMUTATIONS, seed).values.mean(axis=1)

    rows = [np.arange(depth), depth + np.arange(depth), np.full(depth, 2 * depth)]
    scores = [(rho[own], share[own], floor[own]) for own in rows]
    for kind in KINDS:
        controls = np.flatnonzero(baselines.kinds == kind)
        weights, scale = adjustment(comparison, controls)
        weights, measured = weights[:depth] * (1 if len(controls) else np.nan), np.isfinite(rho[0])
        # The channels' scales are all but equal, so their mean serves for the shares.
        mean = weights * scale[measured].sum() / (measured.sum() or np.nan)
        adjusted = weights @ np.nan_to_num(rho) * scale + 0 * rho[:depth]
        scores.append((adjusted, np.tensordot(mean, np.nan_to_num(share), 1), mean @ np.nan_to_num(floor)))
    arrays = {
        name: (("score", "layer", *own), np.array(values))
        for (name, own), values in zip(dims.items(), zip(*scores, strict=True), strict=True)
    }
    pairs = by_blocks([np.ones(len(ranks))], windows, blocks)[0]
    return xr.Dataset(arrays | {"pairs": (("block", "other_block"), pairs)}, coords)
