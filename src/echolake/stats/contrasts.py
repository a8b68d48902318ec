"""Differences between layers, models, features and conditions, and their correction."""

import itertools
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from echolake.schemas.features import MEASURED
from echolake.schemas.settings import StatsSettings
from echolake.stats.association import estimate_alignment, estimate_gains, estimate_network_alignment
from echolake.stats.cells import Cells, list_cells
from echolake.stats.comparisons import Cell, Grid, Labels
from echolake.stats.crossover import run_crossover_tests
from echolake.stats.families import correct_family
from echolake.stats.peaks import run_peak_tests
from echolake.stats.results import GATE_UNTESTED

COLUMNS = [
    *Labels._fields,
    "estimate",
    "floor",
    "se",
    "statistic",
    "df",
    "ci_low",
    "ci_high",
    "p",
    "p_uncorrected",
    "scope",
    "participants",
    "participants_with_effect",
    "note",
]
_NETWORK_COLUMNS = {"p": "p_network", "ci_low": "network_ci_low", "ci_high": "network_ci_high"}
_MAX_KERNEL_SAMPLES = 256


def contrast_test(
    similarities: Mapping[str, xr.Dataset],
    alignments: Mapping[str, xr.Dataset],
    trf_stats: xr.Dataset,
    kinds: Mapping[str, str],
    settings: StatsSettings = StatsSettings(),
    seed: int = 0,
) -> pd.DataFrame:
    """Test every contrast of the models' alignments, from the lake's stores of those names. `kinds` is by feature.

    `p` tests a contrast against the same contrast of floors. For TRF-predicted responses it must also exceed what
    arbitrary TRFs give, and is gated by the TRF of each feature in it; their `p_network` is the test against zero.
    """
    labels, brain_parts, network_parts = [], [], []
    for model, alignment in alignments.items():
        similarity = similarities[model]
        if any(not np.array_equal(similarity[dim], alignment[dim]) for dim in alignment["rho"].dims):
            similarity = similarity.sel({dim: alignment[dim] for dim in alignment["rho"].dims})
        labels += list_cells(model, alignment["rho"])
        estimates = estimate_alignment(similarity, trf_stats, settings, seed)
        brain_parts.append(estimates.add_null_variance(_sample_kernel_rho(similarity), seed))
        network_parts.append(estimate_network_alignment(similarity, settings, seed))
    cells, network_cells = Cells(labels, brain_parts), Cells(labels, network_parts)
    grid = Grid.of(cells.index, kinds)
    table = join_tables(
        [
            *cells.test_rows(grid.rows()),
            *run_peak_tests(cells, grid, ["eeg"]),
            *run_crossover_tests(cells, grid, has_floor=True),
        ]
    )
    _gate_reductions(table, alignments)
    is_measured = table["response"].isin(MEASURED) | (table["kind"] == "fall")
    network_rows = [*network_cells.test_rows(grid.rows()), *run_crossover_tests(network_cells, grid, has_floor=False)]
    network = correct_table(join_tables(network_rows))[[*Labels._fields, *_NETWORK_COLUMNS]]
    corrected = correct_table(table, is_measured.to_numpy())
    return corrected.merge(network.rename(columns=_NETWORK_COLUMNS), "left", list(Labels._fields))


def _sample_kernel_rho(similarity: xr.Dataset) -> NDArray:
    """Return rho (cell, sample) through single TRFs of circularly shifted EEG; NaN for measured responses.

    Any TRF that participants share moves rho away from its floor, in a way that follows the network's own profile.
    So the spread between arbitrary TRFs belongs to the null distribution of a contrast.
    """
    rho = similarity["surrogate_rho"].compute().where(~similarity["response"].isin(MEASURED))
    values = rho.transpose("condition", "response", "layer", "participant", "draw", "channel").values
    samples = values.reshape(np.prod(values.shape[:3]), -1).astype(float)
    sample_count = min(_MAX_KERNEL_SAMPLES, samples.shape[1])
    return samples[:, np.linspace(0, samples.shape[1] - 1, sample_count).astype(int)]


def _gate_reductions(table: pd.DataFrame, alignments: Mapping[str, xr.Dataset]) -> None:
    """Gate each row of the kind `fall` by the alignment of the measured EEG with its layer."""
    for model, alignment in alignments.items():
        rows = (table["kind"] == "fall") & (table["model"] == model)
        if rows.any():
            dims = ("condition", "layer")
            cells = {dim: xr.DataArray(table.loc[rows, dim].to_numpy(alignment[dim].dtype)) for dim in dims}
            gates = [alignment[name].sel(response="eeg").sel(cells) for name in ("p", "p_uncorrected")]
            table.loc[rows, ["gate", "gate_uncorrected"]] = np.transpose(gates)


def gain_contrasts(trf: xr.Dataset, settings: StatsSettings = StatsSettings(), seed: int = 0) -> pd.DataFrame:
    """Test the differences between conditions in each feature's gain, on equal amounts of training data."""
    labels = [Cell("", *cell, 0) for cell in itertools.product(trf["condition"].values, trf["tested"].values)]
    cells = Cells(labels, [estimate_gains(trf, settings, seed, "matched_")])
    rows = ((row._replace(kind="gain"), weights) for row, weights in Grid.of(cells.index, {}).of_conditions(""))
    return correct_table(join_tables(cells.test_rows(rows)))


def join_tables(parts: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate uncorrected rows, with every column."""
    columns = [*COLUMNS, "gate", "gate_uncorrected", "draws"]
    tables = list(parts)
    if not tables:
        text_columns = [*Labels._fields[:-1], "scope", "note", "draws"]
        return pd.DataFrame({name: pd.Series(dtype=object if name in text_columns else float) for name in columns})
    return pd.concat(tables, ignore_index=True).reindex(columns=columns)


def correct_table(table: pd.DataFrame, subfamilies: NDArray | None = None) -> pd.DataFrame:
    """Correct and gate the rows of `table`.

    A family is one model's rows, or one pair of models', that have the same label in `subfamilies`. Each kind of
    contrast gets an equal part of its alpha, so that hundreds of pairs of layers do not drown one slope. A peak
    summarises the pairs of layers, and takes no part of its own.
    """
    uncorrected, df = table["p_uncorrected"].to_numpy(float), table["df"].to_numpy(float)
    owners = np.where(table["kind"].isin(["models", "shift"]), table["contrast"], table["model"])
    subfamilies = np.zeros(len(table)) if subfamilies is None else subfamilies
    groups = table.groupby([owners, subfamilies, "kind"], sort=False).indices if len(table) else {}
    corrected = np.full(len(table), np.nan)
    for (*family, _), rows in groups.items():
        kind_count = max(1, sum(other == family and kind != "peak" for *other, kind in groups))
        draws = np.stack(table["draws"].to_numpy()[rows].tolist())
        corrected[rows] = (correct_family(uncorrected[rows], draws, df[rows]) * kind_count).clip(max=1)
    p = np.maximum(corrected, table["gate"].to_numpy(float))
    return table.assign(
        p=p,
        p_uncorrected=np.maximum(uncorrected, table["gate_uncorrected"].to_numpy(float)),
        scope=table["scope"].where(np.isfinite(p), ""),
        note=table["note"].where(np.isfinite(p) | (table["note"] != ""), GATE_UNTESTED),
    )[COLUMNS]
