"""The units of stimulus material over which tests generalise."""

import itertools
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

from echolake.schemas.ordering import in_order
from echolake.schemas.settings import Frozen

MIN_BLOCKS = 5  # for a test
MAX_BLOCKS = 32  # RSA stores a sum for each pair of blocks
MIN_SEGMENT_SECONDS = 5.0  # several times the memory of band-passed EEG, so that segments are nearly independent
_TARGET_SEGMENT_COUNT = 24  # in a condition with too few items


class Blocks(Frozen):
    """Assigns each sample of each stimulus to a block: its item or, where items are few, a segment of its item.

    Stimuli of one item share their blocks. Past `MAX_BLOCKS`, several items or segments share one.
    """

    indices: dict[str, tuple[int, ...]]  # by stimulus, the block of each of its equally long segments
    lengths: dict[str, int]  # by stimulus, in samples

    @classmethod
    def assign(cls, conditions: Mapping[str, Mapping[str, str]], lengths: Mapping[str, int], rate: float) -> Blocks:
        """Assign the blocks of a design.

        Args:
            conditions: For each condition, the item of each of its stimuli.
            lengths: Each stimulus's length in samples.
            rate: The sampling rate in Hz.

        >>> Blocks.assign({"quiet": {"a1": "a", "b1": "b"}, "noisy": {"a2": "a"}}, dict(a1=10, b1=4, a2=10), 1).indices
        {'a1': (0, 1), 'b1': (2,), 'a2': (0, 1)}
        """
        segment_counts: dict[str, int] = {}
        for items in conditions.values():
            item_lengths = defaultdict[str, int](int)
            for stimulus, item in items.items():
                item_lengths[item] = max(item_lengths[item], lengths[stimulus])
            segment_length = _choose_segment_length(list(item_lengths.values()), rate)
            for item in in_order(item_lengths):
                segment_counts[item] = max(segment_counts.get(item, 1), int(item_lengths[item] / segment_length))
        counter = itertools.cycle(range(MAX_BLOCKS))
        item_blocks = {item: tuple(itertools.islice(counter, count)) for item, count in segment_counts.items()}
        indices = {stimulus: item_blocks[item] for items in conditions.values() for stimulus, item in items.items()}
        return cls(indices=indices, lengths={stimulus: lengths[stimulus] for stimulus in indices})

    @property
    def count(self) -> int:
        return 1 + max(map(max, self.indices.values()))

    def label_segments(self) -> dict[str, int]:
        """Return the block of each segment, by a label such as `story[0]`."""
        return {
            label_segment(stimulus, segment): block
            for stimulus, blocks in self.indices.items()
            for segment, block in enumerate(blocks)
        }

    def select_segments(self, stimuli: Iterable[str]) -> Blocks:
        """Return the segments of `stimuli` alone, numbered within each, so that no other stimulus can change them."""
        indices = {stimulus: tuple(range(len(self.indices[stimulus]))) for stimulus in stimuli}
        return Blocks(indices=indices, lengths={stimulus: self.lengths[stimulus] for stimulus in indices})

    def find_block(self, stimulus: str, sample: int) -> int:
        """Return the block that holds one `sample` of a `stimulus`."""
        indices = self.indices[stimulus]
        return indices[min(sample * len(indices) // self.lengths[stimulus], len(indices) - 1)]

    def split_rows(self, stimulus: str, rows: range) -> Iterator[tuple[int, range]]:
        """Yield the index of each segment of a `stimulus` that overlaps its samples `rows`, with the overlap."""
        indices = self.indices[stimulus]
        starts = [math.ceil(self.lengths[stimulus] * segment / len(indices)) for segment in range(len(indices))]
        for segment, (start, stop) in enumerate(itertools.pairwise([*starts, rows.stop])):
            if overlap := range(max(start, rows.start), min(stop, rows.stop)):
                yield segment, overlap


def label_segment(stimulus: str, segment: int) -> str:
    return f"{stimulus}[{segment}]"


def _choose_segment_length(item_lengths: list[int], rate: float) -> float:
    """Return the segment length in samples for one condition, which is infinite if it has enough items."""
    if has_enough_items(item_lengths):
        return math.inf
    return max(MIN_SEGMENT_SECONDS * rate, (sum(item_lengths) - 1) / _TARGET_SEGMENT_COUNT)


def has_enough_items(item_lengths: Collection[int]) -> bool:
    """Whether Kish's effective number of items reaches `MIN_BLOCKS`. One story beside many sentences does not."""
    effective_count = sum(item_lengths) ** 2 / max(1, sum(length**2 for length in item_lengths))
    return round(effective_count) >= MIN_BLOCKS
