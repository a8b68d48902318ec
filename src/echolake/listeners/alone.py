"""One listener's rho with each layer, with all that the tests need of it."""

from dataclasses import dataclass, field

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from echolake import rsa
from echolake.listeners import responses
from echolake.listeners.responses import Condition, Responses
from echolake.rsa.rdms import channel_matrices
from echolake.rsa.similarity import by_blocks, relabelled
from echolake.schemas.arrays import LAYOUTS
from echolake.schemas.blocks import Blocks
from echolake.schemas.features import MEASURED
from echolake.seeds import generator

FLOOR_PERMUTATIONS = 50


def individual(
    listener: xr.Dataset, condition: Condition, blocks: Blocks, shuffles: int = 0, name: str = ""
) -> tuple[xr.Dataset, xr.Dataset]:
    """A listener's part of the lake's `similarity` and `geometry` stores.

    `blocks` are the units of the tests over stimuli. With `shuffles`, each channel also gets a `null` of its own,
    as in the papers, which the listener's `name` seeds.
    """
    count = blocks.count
    coords: dict[str, NDArray | list[str]] = {
        "response": list(condition.responses),
        "feature": [response for response in condition.responses if response not in MEASURED],
        "layer": condition.layers.rdms["layer"].values,
        "channel": listener["channel"].values,
        "draw": listener["draw"].values,
        "block": np.arange(count),
        "other_block": np.arange(count),
    }
    coords |= {"permutation": np.arange(shuffles)} if shuffles else {}
    if condition.windows.whole:
        coords |= dict.fromkeys(("window", "other_window"), np.arange(len(condition.windows)))
    similarity, geometry = _Part("similarity", coords), _Part("geometry", coords)
    tally = _Tally(condition, blocks, similarity, geometry, shuffles, name)
    if tally.real(responses.measured(listener) | responses.simulated(listener, condition)):
        for draw, turned in enumerate(responses.turned(listener, condition)):
            tally.chance(turned | responses.simulated(listener, condition, draw), draw)
    return similarity.dataset(), geometry.dataset()


@dataclass
class _Part:
    """One listener's arrays of a store in one condition, which are NaN until something is added to them."""

    store: str
    coords: dict[str, NDArray | list[str]]
    arrays: dict[str, NDArray] = field(default_factory=dict)

    def _dims(self, name: str) -> list[str]:
        return [dim for dim in LAYOUTS[self.store].arrays[name].dims.split() if dim not in ("condition", "participant")]

    def _array(self, name: str) -> NDArray:
        if name not in self.arrays:
            self.arrays[name] = np.full([len(self.coords[dim]) for dim in self._dims(name)], np.nan)
        return self.arrays[name]

    def add(self, name: str, values: NDArray, label: str | None = None) -> None:
        """Add to an array, or to one `label` of its first dimension."""
        array = self._array(name)
        index = ... if label is None else list(self.coords[self._dims(name)[0]]).index(label)
        array[index] = np.where(np.isnan(array[index]), values, array[index] + values)

    def dataset(self) -> xr.Dataset:
        names = [name for name in LAYOUTS[self.store].arrays if set(self._dims(name)) <= set(self.coords)]
        dims = {dim for name in names for dim in self._dims(name)}
        arrays = {name: (self._dims(name), self._array(name)) for name in names}
        return xr.Dataset(arrays, {dim: labels for dim, labels in self.coords.items() if dim in dims})


@dataclass(frozen=True)
class _Tally:
    condition: Condition
    blocks: Blocks
    similarity: _Part
    geometry: _Part
    shuffles: int
    listener: str

    def real(self, own: Responses) -> bool:
        """Add the real responses. Returns whether the listener has enough of this condition for a rho."""
        eeg = self._compare(own["eeg"])
        if not len(eeg.response_ranks):
            return False
        (pairs,) = self._by_blocks(np.ones((1, 1)), np.ones(len(eeg.response_ranks)), eeg)
        self.similarity.add("pairs", pairs)
        self.geometry.add("pairs", pairs)
        floor = rsa.null(eeg, FLOOR_PERMUTATIONS, self.condition.seed).values.mean(axis=1)
        for name, response in own.items():
            comparison = eeg if name == "eeg" else self._compare(response)
            if not len(comparison.response_ranks):
                continue
            self.similarity.add("rho", comparison.rho.values, name)
            self.similarity.add("share", self._shares(comparison), name)
            if self.condition.windows.whole:
                self.similarity.add("rdm", channel_matrices(response, self.condition.windows), name)
            if self.shuffles:
                self.similarity.add("null", self._shuffled(comparison, None), name)
            if name in MEASURED:
                self.similarity.add("floor", floor, name)
                self.similarity.add("floor_share", np.multiply.outer(floor, pairs / pairs.sum()), name)
            else:
                rho, share = self._agreement(comparison, eeg)
                self.geometry.add("rho", rho, name)
                self.geometry.add("share", share, name)
                if self.shuffles:
                    self.geometry.add("null", self._shuffled(comparison, eeg)[0], name)
        return True

    def chance(self, own: Responses, draw: int) -> None:
        """Add one draw of the responses that come from EEG out of step."""
        eeg, draws = self._compare(own["eeg"]), self.similarity.coords["draw"]
        weight = 1 / len(draws)
        for name, response in own.items():
            comparison = eeg if name == "eeg" else self._compare(response)
            if not len(comparison.response_ranks):
                continue
            self.similarity.add("surrogate_rho", comparison.rho.values[..., None] * np.equal(draws, draw), name)
            if name == "residual":
                fall = weight * (self._shares(eeg) - self._shares(comparison))
                self.similarity.add("chance_fall", fall)
                self.similarity.add("floor", -fall.sum(axis=(1, 2)), name)
                self.similarity.add("floor_share", -fall, name)
            elif name != "eeg":
                self.similarity.add("floor", weight * comparison.mean_rho, name)
                self.similarity.add("floor_share", weight * self._shares(comparison), name)
                self.geometry.add("floor_share", weight * self._agreement(comparison, eeg)[1], name)

    def _compare(self, response: xr.DataArray) -> rsa.Comparison:
        return rsa.compare(response, self.condition.layers, self.condition.windows)

    def _by_blocks(self, rows: NDArray, ranks: NDArray, comparison: rsa.Comparison) -> NDArray:
        products = (row * ranks for row in rows)
        return by_blocks(products, comparison.windows, self.blocks)

    def _shares(self, comparison: rsa.Comparison) -> NDArray:
        return self._by_blocks(comparison.layer_ranks, comparison.response_ranks, comparison)

    def _agreement(self, simulated: rsa.Comparison, eeg: rsa.Comparison) -> tuple[NDArray, NDArray]:
        """Each channel's rho of a simulated with the measured RDM, and the blocks' shares of their mean."""
        rho = np.vecdot(simulated.channel_ranks, eeg.channel_ranks)
        both = simulated.ranked & eeg.ranked
        products = np.einsum("cp,cp->p", simulated.channel_ranks, eeg.channel_ranks)
        (share,) = self._by_blocks(np.ones((1, 1)), products / (both.sum() or np.nan), eeg)
        return np.where(both, rho, np.nan), share

    def _shuffled(self, comparison: rsa.Comparison, eeg: rsa.Comparison | None) -> NDArray:
        """rho (layer, channel, shuffle) with the layers, or with the same channel of `eeg`."""
        return shuffled(comparison, self.shuffles, self.condition.seed, self.listener, eeg)


def shuffled(
    comparison: rsa.Comparison, count: int, seed: int, listener: str, eeg: rsa.Comparison | None = None
) -> NDArray:
    """The papers' null (layer, channel, shuffle), in which each channel of each listener has shuffles of its own.

    With `eeg`, each channel is compared with its own there, as if that were the only layer.
    """
    nulls = []
    for index, channel in enumerate(comparison.rho["channel"].values):
        fixed = comparison.layer_ranks if eeg is None else eeg.channel_ranks[index, None]
        rng = generator(seed, "shuffle", listener, channel)
        nulls.append(relabelled(fixed, comparison.channel_ranks[index], comparison.windows, rng, count))
    return np.stack(nulls, axis=1) * (np.nan if comparison.windows.untestable() else 1)
