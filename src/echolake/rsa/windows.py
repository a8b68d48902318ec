"""The stretches of the stimuli that an RDM compares, and the ways to relabel them."""

import itertools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from echolake.schemas.blocks import Blocks, has_enough_items
from echolake.schemas.ordering import in_order
from echolake.schemas.problems import InputError
from echolake.schemas.settings import RsaSettings

MIN_ORDERS = 20  # fewer relabellings cannot reach p = 0.05
MIN_PAIRS = 3
MANY = 256  # windows, from which RDMs and their ranks are in single precision


@dataclass(frozen=True)
class Windows:
    """Windows in the order of stimuli and time. Those of one stimulus are consecutive."""

    stimulus: NDArray
    start: NDArray  # samples
    size: int
    delays: range  # samples by which a response may follow the sound
    allowed: NDArray  # (window, window): the pairs that are compared
    rate: float
    distance: str
    whole: bool  # whether each clip is one window
    turned: bool  # whether the null turns windows within clips, or else permutes clips
    items: Mapping[str, str]  # by stimulus
    standardize: bool  # whether a layer's position component is removed and its dimensions are z-scored

    def __len__(self) -> int:
        return len(self.start)

    @cached_property
    def pairs(self) -> tuple[NDArray, ...]:
        return np.nonzero(np.triu(self.allowed, 1))

    @cached_property
    def flat_pairs(self) -> NDArray:
        """The places of the `pairs` in a flattened RDM."""
        return np.flatnonzero(np.triu(self.allowed, 1))

    @property
    def many(self) -> bool:
        return len(self) >= MANY

    @property
    def precision(self) -> type[np.floating]:
        return np.float32 if self.many else np.float64

    @cached_property
    def strips(self) -> tuple[list[tuple[slice, slice]], NDArray | None]:
        """Rectangles of an RDM that hold the `pairs`, a clip's rows each. If they hold more, the places of those."""
        upper, edges = np.triu(self.allowed, 1), np.cumsum([0, *self.counts])
        rows = [slice(*own) for own in itertools.pairwise(edges) if upper[slice(*own)].any()]
        strips = [(own, slice(upper[own].any(axis=0).argmax(), len(self))) for own in rows]
        wanted = np.concatenate([upper[own].ravel() for own in strips])
        return strips, None if wanted.all() else np.flatnonzero(wanted)

    @cached_property
    def counts(self) -> NDArray:
        """The number of windows in each clip."""
        return np.array(list(Counter(self.stimulus).values()), int)

    def only(self, kept: NDArray) -> Windows:
        if len(kept) == len(self):
            return self
        return replace(
            self,
            stimulus=self.stimulus[kept],
            start=self.start[kept],
            allowed=self.allowed[np.ix_(kept, kept)],
        )

    def find_blocks(self, blocks: Blocks) -> NDArray:
        """Return the block in which each window's centre lies."""
        centres = (self.start + self.size // 2).tolist()
        return np.array(list(map(blocks.find_block, self.stimulus, centres, strict=True)), int)

    def untestable(self) -> str:
        """Why no permutation test is possible, or nothing."""
        orders = math.prod(self.counts.tolist()) if self.turned else math.factorial(len(self.counts))
        if len(self.pairs[0]) < MIN_PAIRS:
            return f"fewer than {MIN_PAIRS} pairs of windows to compare"
        return f"only {orders} ways to relabel the windows, and a test needs {MIN_ORDERS}" * (orders < MIN_ORDERS)

    def relabel(self, rng: np.random.Generator, count: int) -> NDArray:
        """Random orders (count, window) of the windows under the null hypothesis.

        Whole clips change places, and each window keeps its time in the clip, since an onset response or a
        network's sense of position would else pass for alignment. Where a clip's partner has ended, it takes
        the partner's partner.
        """
        counts = self.counts
        firsts = np.cumsum(counts) - counts
        clip = np.repeat(np.arange(len(counts)), counts)
        place = np.arange(len(self)) - firsts[clip]
        if self.turned:
            # As fractions of a clip, the shifts are alike in all sets of its windows.
            shifts = (rng.random((count, len(counts))) * counts).astype(int)
            return firsts[clip] + (place + shifts[:, clip]) % counts[clip]
        successor = rng.random((count, len(counts))).argsort(axis=1)
        partner = successor[:, clip]
        while (ended := place >= counts[partner]).any():
            partner = np.where(ended, np.take_along_axis(successor, partner, axis=1), partner)
        return firsts[partner] + place


def cut(
    lengths: Mapping[str, int],
    rate: float = 25.0,
    settings: RsaSettings = RsaSettings(),
    items: Mapping[str, str] | None = None,
) -> Windows:
    """Lay windows over stimuli of these `lengths` in samples. `items` says which stimuli share their speech.

    Past `settings.max_windows`, this is the first of the sets that `cut_sets` returns.
    """
    return cut_sets(lengths, rate, settings, items)[0]


def cut_sets(
    lengths: Mapping[str, int],
    rate: float = 25.0,
    settings: RsaSettings = RsaSettings(),
    items: Mapping[str, str] | None = None,
) -> list[Windows]:
    """Return all windows, in interleaved sets of at most `settings.max_windows`. Each set has an RDM of its own."""
    items = {name: items[name] if items else name for name in in_order(lengths)}
    delays = range(round(settings.delay[0] * rate), round(settings.delay[1] * rate) + 1)
    room = {name: lengths[name] - delays[-1] for name in items}
    window = settings.resolve_window([length / rate for length in lengths.values()], rate)
    if window == "clip":
        # A clip far shorter than the rest is left out, so that it does not shorten them.
        span = min(round(settings.span * rate), float(np.median(list(room.values()))))
        room = {name: length for name, length in room.items() if length >= max(2, span / 2)}
        size = min([round(settings.span * rate), *room.values()])
        starts = {name: range((length - size) // 2, (length - size) // 2 + 1) for name, length in room.items()}
    else:
        size = round(window * rate)
        if size < 2:
            raise InputError(f"rsa.window must hold two samples. Give at least {2 / rate:g} s.")
        starts = {name: range(0, length - size + 1, size) for name, length in room.items() if length >= size}
    sets = _split_sets(starts, settings.max_windows)
    return [_build_windows(set_starts, size, delays, rate, settings, items) for set_starts in sets]


def _split_sets(starts: Mapping[str, range], max_count: int) -> list[dict[str, range]]:
    """Split each stimulus's window `starts` into sets: many stimuli into groups, then each group by every k-th window.

    All stimuli of a set have their windows at the same times, which the permutation of whole clips relies on.
    """
    if sum(map(len, starts.values())) <= max_count:
        return [dict(starts)]
    names, sets = list(starts), []
    group_count = math.ceil(2 * len(names) / max_count)
    for group in (names[index::group_count] for index in range(group_count)):
        step = next(k for k in itertools.count(1) if sum(len(starts[name][::k]) for name in group) <= max_count)
        sets += [{name: starts[name][phase::step] for name in group} for phase in range(step)]
    return sets


def _build_windows(
    starts: Mapping[str, range], size: int, delays: range, rate: float, settings: RsaSettings, items: Mapping[str, str]
) -> Windows:
    stimulus = np.array([name for name, offsets in starts.items() for _ in offsets], object)
    start = np.array([offset for offsets in starts.values() for offset in offsets], int)
    _, item, item_counts = np.unique([items[name] for name in stimulus], return_inverse=True, return_counts=True)
    allowed = item[:, None] != item
    whole = settings.window == "clip"
    turned = not whole and not has_enough_items(item_counts.tolist())
    if whole:
        allowed = ~np.eye(len(start), dtype=bool)
    elif turned and len(start):
        # Windows of one item are compared too, beyond the reach of one response. Distance is taken around
        # the circle, so that turning a clip keeps the same pairs.
        circle = np.array([len(starts[name]) * starts[name].step for name in stimulus])
        apart = np.abs(start[:, None] - start)
        allowed |= np.minimum(apart, np.maximum(circle[:, None], circle) - apart) >= size + max(delays[-1], rate)
    return Windows(
        stimulus, start, size, delays, allowed, rate, settings.distance, whole, turned, items, settings.standardize
    )


def cut_each(
    conditions: Mapping[str, Mapping[str, str]], lengths: Mapping[str, int], rate: float, settings: RsaSettings
) -> dict[str, list[Windows]]:
    """The sets of windows of each condition, from its stimuli and the item of each."""
    return {
        name: cut_sets({stimulus: lengths[stimulus] for stimulus in items}, rate, settings, items)
        for name, items in conditions.items()
    }


def list_omitted_stimuli(sets: Sequence[Windows]) -> list[str]:
    """Return the stimuli that are too short for any window."""
    covered = {name for windows in sets for name in windows.stimulus}
    return [name for name in sets[0].items if name not in covered]
