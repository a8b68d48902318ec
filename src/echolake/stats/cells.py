"""Labelled estimates, and the tested rows that are weighted sums of them."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
import xarray as xr
from numpy.typing import NDArray

from echolake.stats.comparisons import Cell, Labels, Row, Weights
from echolake.stats.estimates import Estimates

_BATCH_SIZE = 256  # rows whose terms are held at once


def list_cells(model: str, like: xr.DataArray) -> list[Cell]:
    """Return the labels of a model's cells `like` (condition, response, layer), in C order."""
    return [Cell(model, *labels) for labels in itertools.product(*(like[dim].values.tolist() for dim in like.dims))]


class Cells:
    """The estimates of all models, by label."""

    def __init__(self, labels: Iterable[Cell], parts: Sequence[Estimates]) -> None:
        self._estimates = Estimates.concatenate(parts)
        self.index = {cell: index for index, cell in enumerate(labels) if np.isfinite(self._estimates.estimate[index])}

    def has_values(self, weights: Weights) -> bool:
        return weights.keys() <= self.index.keys()

    def combine(self, rows: Sequence[Weights]) -> Estimates:
        columns = np.array([self.index[cell] for row in rows for cell in row])
        starts = np.cumsum([0, *map(len, rows)])
        weights = [weight for row in rows for weight in row.values()]
        shape = len(rows), len(self._estimates.estimate)
        return self._estimates.combine(scipy.sparse.csr_array((weights, columns, starts), shape))

    def test_rows(self, rows: Iterable[Row]) -> Iterator[pd.DataFrame]:
        """Yield the uncorrected tests of those `rows` whose cells all have a value."""
        complete_rows = (row for row in rows if self.has_values(row[1]))
        for batch in itertools.batched(complete_rows, _BATCH_SIZE, strict=False):
            labels, weights = zip(*batch, strict=True)
            estimates = self.combine(weights)
            yield build_table(labels, estimates.run_test(), estimates.gate, estimates.draws)


def build_table(labels: Sequence[Labels], columns: Mapping[str, Any], gate: NDArray, draws: NDArray) -> pd.DataFrame:
    """Return tested rows, with the `gate` (row, 2) and the `draws` (row, draw) that their correction needs."""
    label_columns = dict(zip(Labels._fields, zip(*labels, strict=True), strict=True))
    extras = {"gate": gate[:, 0], "gate_uncorrected": gate[:, 1], "draws": list(draws.astype(np.float32))}
    return pd.DataFrame(label_columns | dict(columns) | extras)
