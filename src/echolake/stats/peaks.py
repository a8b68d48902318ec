"""The layer at which a curve peaks, with the layers that the data cannot tell from it."""

import itertools
from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from echolake.schemas.settings import ALPHA
from echolake.stats.cells import Cells, build_table
from echolake.stats.comparisons import Cell, Grid, Labels
from echolake.stats.families import correct_family


def run_peak_tests(cells: Cells, grid: Grid, responses: Collection[str]) -> Iterator[pd.DataFrame]:
    """Yield a row for the peak of each model's curve of each of `responses`, in each condition.

    A layer is ruled out if another exceeds it significantly, corrected for its comparisons with all others (Hsu 1984,
    Ann Stat 12:1136). The 95% interval spans the remaining layers. p is that of ruling out any layer.
    """
    for (model, layers), condition in itertools.product(grid.layers.items(), grid.responses):
        for response in responses if len(layers) > 1 else ():
            curve = [Cell(model, condition, response, layer) for layer in layers]
            if not cells.has_values(dict.fromkeys(curve, 1.0)):
                continue
            values = cells.combine([{cell: 1.0} for cell in curve])
            layer_p = np.array([_test_layer(cells, curve, cell) for cell in curve])
            peak_index = int(np.argmax(values.estimate - values.floor))
            candidates = np.array(layers)[layer_p >= ALPHA]
            test = values.run_test()
            columns = {
                "estimate": float(layers[peak_index]),
                "ci_low": candidates.min() if len(candidates) else np.nan,
                "ci_high": candidates.max() if len(candidates) else np.nan,
                "df": values.df.min(),
                "p_uncorrected": np.minimum(1, len(layers) * layer_p.min()),
            } | {name: test[name][peak_index] for name in ("scope", "participants", "note")}
            labels = Labels("peak", "peak layer", model, condition, response)
            yield build_table([labels], columns, values.gate[[peak_index]], values.draws[[peak_index]])


def _test_layer(cells: Cells, curve: list[Cell], candidate: Cell) -> float:
    """Return the corrected p of the claim that some other cell of `curve` exceeds `candidate`."""
    differences = cells.combine([{cell: 1.0, candidate: -1.0} for cell in curve if cell != candidate])
    p = differences.run_test(directional=True)["p_uncorrected"]
    return float(correct_family(p, differences.draws, differences.df, directional=True).min())
