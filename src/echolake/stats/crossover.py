"""The layer at which the linguistic side overtakes the acoustic one, and its shift between models."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.stats
from numpy.typing import NDArray

from echolake.schemas.settings import ALPHA
from echolake.stats.cells import Cells, build_table
from echolake.stats.comparisons import Grid, Labels
from echolake.stats.estimates import Estimates
from echolake.stats.families import correct_family

NO_CROSSOVER = "no crossover"


def crossing(lead: NDArray) -> tuple[NDArray, NDArray]:
    """Where a curve (layer, ...) goes from positive to negative: the layers before that, and the layer interpolated.

    Of several such places, the one is taken that best parts the two signs. Without any, the layer is the first or last.

    >>> [value.item() for value in crossing(np.array([0.5, -0.1, 0.3, -0.1, -0.2]))]
    [3, 3.75]
    """
    count = np.concatenate([np.zeros_like(lead[:1]), lead.cumsum(axis=0)]).argmax(axis=0)
    before, after = (np.take_along_axis(lead, index.clip(0, len(lead) - 1)[None], 0)[0] for index in (count - 1, count))
    inside = (count > 0) & (count < len(lead))
    return count, np.where(inside, count + before / np.where(inside, before - after, 1), count.clip(1)) + 0 * before


def _locate_crossover(lead: NDArray) -> float:
    """Return the interpolated layer at which `lead` (layer) turns negative, or NaN if it does not."""
    count, layer = crossing(lead)
    return float(layer) if 0 < count < len(lead) else np.nan


@dataclass(frozen=True)
class _Crossover:
    """One model's crossover. `lead` has, for each layer, the acoustic less the linguistic side."""

    lead: Estimates

    @property
    def depth(self) -> int:
        return len(self.lead.estimate)

    def get_relative_depths(self) -> NDArray:
        """Return the crossover, that of the floors and those of the draws, with the first layer 0 and the last 1."""
        lead = self.lead
        drawn_layers = crossing(lead.estimate[:, None] + lead.scaled_draws)[1]
        layers = np.array([_locate_crossover(lead.estimate), crossing(lead.floor)[1], *drawn_layers])
        return (layers - 1) / (self.depth - 1)

    def test_existence(self) -> dict[str, float]:
        """Test that the acoustic side leads in some layer before the crossover, and the other in some layer after it.

        The interval spans the layers at which the lead's own interval holds zero.
        """
        lead, test = self.lead, self.lead.run_test()
        layer, count = _locate_crossover(lead.estimate), crossing(lead.estimate)[0]
        if np.isnan(layer):
            return {"estimate": layer, "p_uncorrected": 1 + 0 * lead.df[0]}
        expected_signs = np.where(np.arange(self.depth) < count, 1, -1)
        signed_p = np.where(expected_signs * lead.estimate > 0, test["p_uncorrected"], 1 + 0 * lead.df)
        p = correct_family(signed_p, lead.draws, lead.df, directional=True)
        return {
            "estimate": layer,
            "ci_low": float(crossing(test["ci_low"])[1]),
            "ci_high": float(crossing(test["ci_high"])[1]),
            "p_uncorrected": np.maximum(p[:count].min(), p[count:].min()),
        }


def _test_location(values: NDArray, df: float, has_floor: bool) -> dict[str, float]:
    """Test the estimate `values[0]` against the floor `values[1]`, by the spread of the draws `values[2:]`."""
    estimate, floor, se = values[0], values[1] if has_floor else 0.0, values[2:].std(ddof=1)
    statistic, margin = (estimate - floor) / max(se, 1e-7), se * scipy.stats.t.isf(ALPHA / 2, df)
    return {
        "estimate": estimate,
        "floor": floor,
        "se": se,
        "statistic": statistic,
        "df": df,
        "ci_low": estimate - margin,
        "ci_high": estimate + margin,
        "p_uncorrected": 1 + 0 * df if np.isnan(estimate) else 2 * scipy.stats.t.sf(abs(statistic), df),
    }


def _build_row(
    labels: Labels, columns: Mapping[str, Any], lead: Estimates, gate: NDArray, draws: NDArray
) -> pd.DataFrame:
    """Return one row, with the scope and the number of participants of `lead`."""
    test = lead.run_test()
    note = test["note"][0] or NO_CROSSOVER * bool(np.isnan(columns["estimate"]))
    description = {"scope": test["scope"][0], "participants": test["participants"][0], "note": note}
    return build_table([labels], {"df": lead.df.min(), **columns, **description}, gate[None], draws[None])


def _test_condition(
    crossovers: Mapping[str, _Crossover], condition: str, sides: str, response: str, has_floor: bool
) -> Iterator[pd.DataFrame]:
    depths = {model: crossover.get_relative_depths() for model, crossover in crossovers.items()}
    gates = {}
    for model, crossover in crossovers.items():
        lead, layers = crossover.lead, 1 + depths[model] * (crossover.depth - 1)
        columns, gate = crossover.test_existence(), lead.gate.min(axis=0)
        gates[model] = np.maximum(gate, columns["p_uncorrected"])
        if has_floor:
            columns = _test_location(layers, lead.df.min(), has_floor)
            columns |= {end: np.clip(columns[end], 1, crossover.depth) for end in ("ci_low", "ci_high")}
            gates[model] = gate
        labels = Labels("crossover", sides, model, condition, response)
        yield _build_row(labels, columns, lead, gate, layers[2:] - layers[2:].mean())
    for (first_model, first), (second_model, second) in itertools.combinations(crossovers.items(), 2):
        shifts = (depths[first_model] - depths[second_model]) * (first.depth - 1)
        columns = _test_location(shifts, np.minimum(first.lead.df, second.lead.df[0]).min(), has_floor)
        labels = Labels("shift", f"{first_model} - {second_model}", "", condition, response or sides)
        gate = np.maximum(gates[first_model], gates[second_model])
        yield _build_row(labels, columns, first.lead, gate, shifts[2:] - shifts[2:].mean())


def run_crossover_tests(cells: Cells, grid: Grid, has_floor: bool) -> Iterator[pd.DataFrame]:
    """Yield a row for each model's crossover, and for its shift between each pair of models.

    With `has_floor`, each is tested against the same value of the floors. Otherwise a crossover's p is that of its
    existence, and a shift is tested against zero and gated by the existence of both crossovers.
    """
    for condition in grid.responses:
        for sides in grid.sides(condition):
            leads = {model: grid.lead(model, condition, sides) for model in grid.layers if len(grid.layers[model]) > 1}
            crossovers = {
                model: _Crossover(cells.combine(lead))
                for model, lead in leads.items()
                if all(map(cells.has_values, lead))
            }
            yield from _test_condition(crossovers, condition, sides, grid.sides_response, has_floor)
