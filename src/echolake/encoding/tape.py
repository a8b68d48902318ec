"""The clips of a condition end to end, and sums of products of their lagged columns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from echolake.trf.design import Span, lagged


@dataclass(frozen=True)
class Tape:
    """Where each clip lies. Zeros part them, so that no lag reaches from one into the next."""

    starts: dict[str, int]
    length: int

    @classmethod
    def of(cls, lengths: Mapping[str, int], gap: int) -> Tape:
        edges = np.cumsum([0, *(length + gap for length in lengths.values())]).tolist()
        return cls(dict(zip(lengths, edges, strict=False)), edges[-1])

    def lay(self, clips: Iterable[NDArray], width: int, dtype: type = np.float64) -> NDArray:
        """(time, column) from each clip's own."""
        values: NDArray = np.zeros((self.length, width), dtype)
        for start, clip in zip(self.starts.values(), clips, strict=True):
            values[start : start + len(clip)] = clip
        return values

    def places(self, spans: Iterable[Span]) -> list[slice]:
        return [
            slice(self.starts[own.stimulus] + own.rows.start, self.starts[own.stimulus] + own.rows.stop)
            for own in spans
        ]


class Lagged:
    """Columns on a tape, each at each lag. In a design, the columns of one lag stand together."""

    def __init__(self, series: NDArray, lags: NDArray) -> None:
        self.series, self.lags, self.width = series, lags, len(lags) * series.shape[1]
        self.view = lagged(series, lags).transpose(2, 0, 1)  # (lag, time, column)

    @cached_property
    def single(self) -> Lagged:
        return Lagged(self.series.astype(np.float32), self.lags)


def products(left: Lagged, right: Lagged, places: Sequence[slice]) -> NDArray:
    """The product of two designs, from their first lags alone, whose sums are in the precision of the `right`.

    One more lag on both sides moves the rows back by one, which changes a sum only by its first and last term.
    """
    a, b = (left if left.series.dtype == right.series.dtype else left.single).view, right.view
    starts, stops = [own.start for own in places], [own.stop for own in places]
    result = np.tensordot(
        np.concatenate([a[:, starts], -a[:, stops]], axis=1, dtype=np.float64), b[:, [*starts, *stops]], axes=(1, 1)
    )  # (lag, column, lag, column)
    result[0] = sum(a[0, own].T @ b[:, own] for own in places).transpose(1, 0, 2)  # type: ignore[union-attr]
    result[:, :, 0] = result[0].transpose(1, 2, 0) if left is right else sum(a[:, own].mT @ b[0, own] for own in places)
    for lag in range(1, len(a)):
        result[lag, :, 1:] += result[lag - 1, :, :-1]
    return result.reshape(left.width, right.width)
