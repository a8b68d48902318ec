"""Every test of one simulated study, as rows of one table."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
import xarray as xr

from benchmarks.error_rates.analysis import KINDS, Lake
from echolake import stats
from echolake.eeg.channels import standard_positions
from echolake.schemas.features import MEASURED
from echolake.schemas.settings import Settings
from echolake.stats.clusters import neighbours

_CONTROL_TESTS = {
    "r": "encoding",
    "unique": "unique",
    "partial_acoustic": "partial",
    "training_r": "training",
    "training_rho": "training",
}
_VALUES = (
    "p",
    "p_uncorrected",
    "p_network",
    "p_standard",
    "group_p",
    "estimate",
    "floor",
    "ci_low",
    "ci_high",
    "se",
    "df",
)


@cache
def find_neighbours(channels: tuple[str, ...]) -> scipy.sparse.csr_array:
    positions = standard_positions("biosemi64")
    return neighbours(xr.DataArray([positions[name] for name in channels], dims=("channel", "xyz")))


def _flatten_store(result: xr.Dataset, test: str, model: str = "") -> pd.DataFrame:
    """Return a row for each cell of a store of tests. Its second dimension gives the `subject`."""
    p = result["p"]
    labels = {dim: p[dim].variable.set_dims(p.sizes).values.ravel() for dim in p.dims}
    columns = {name: result[name].values.ravel() for name in _VALUES if name in result}
    if estimate := next((name for name in ("rho", "gain") if name in result), None):
        columns["estimate"] = result[estimate].values.ravel()
    described = {"test": test, "model": model, "subject": labels.pop(p.dims[1])}
    return pd.DataFrame(described | labels | columns)


def _flatten_contrasts(table: pd.DataFrame, suffix: Any) -> pd.DataFrame:
    is_between_models = table["kind"].isin(["models", "shift"])
    return table[["condition", "layer", *(name for name in _VALUES if name in table)]].assign(
        test=table["kind"] + suffix,
        model=table["contrast"].where(is_between_models, table["model"]),
        subject=table["response"].where(table["response"] != "", table["contrast"]),
    )


def _test_rsa(lake: Lake, of_trf: xr.Dataset, settings: Settings, pairs: Sequence[Sequence[str]]) -> Iterator[Any]:
    options = settings.stats, settings.seed
    alignments = {
        name: stats.alignment_test(store, lake.group[name], of_trf, *options) for name, store in lake.similarity.items()
    }
    for name, alignment in alignments.items():
        rows = _flatten_store(alignment, "alignment", name)
        yield rows.assign(test=np.where(rows["subject"].isin(MEASURED), "alignment", "alignment, predicted"))
        if settings.stats.tests == "standard":
            measured = rows.loc[rows["subject"].isin(MEASURED), ["model", "subject", "condition", "layer", "group_p"]]
            yield measured.assign(test="grand average", p=measured["group_p"])
    for pair in pairs:
        selected = {name: alignments[name] for name in pair}
        if settings.stats.tests == "standard":
            table = stats.contrast_test(lake.similarity, selected, of_trf, KINDS, *options)
            is_measured = table["response"].isin(MEASURED) | (table["kind"] == "fall")
            yield _flatten_contrasts(table, np.where(is_measured, "", ", predicted"))
        else:
            table, anova = stats.paper_tables(lake.similarity, selected, KINDS, settings.stats)
            p = anova["p"][(anova["grouping"] == "feature") & (anova["term"] == "layer")].to_numpy()
            yield pd.DataFrame({"test": "layers", "model": pair[0], "subject": "", "p": p, "p_uncorrected": p})
            yield _flatten_contrasts(table, "")


def _test_encoding(lake: Lake, settings: Settings, pairs: Sequence[Sequence[str]]) -> Iterator[pd.DataFrame]:
    """The second network of a pair stands for the first one's untrained weights."""
    options = settings.stats, settings.seed
    for name, *others in pairs:
        stores = lake.encoding[name], lake.encoding[others[0]] if others else None
        if lake.baselines:
            result = stats.control_test(*stores, lake.baselines[name], *options)
        else:
            result = stats.encoding_test(*stores, *options)
        rows = _flatten_store(result, "", name)
        yield rows.assign(test=rows["subject"].map(_CONTROL_TESTS)).dropna(subset="test")
        encodings: Mapping[str, xr.Dataset] = {model: lake.encoding[model] for model in (name, *others)}
        table = stats.encoding_contrasts(encodings, *options)
        yield _flatten_contrasts(table, np.where(table["response"] == "shared", ", shared", ", encoding"))


def run_tests(lake: Lake, settings: Settings, pairs: Sequence[Sequence[str]]) -> pd.DataFrame:
    """Return a row for each p: its `test`, `model`, `condition`, `subject`, `layer`, and the values of its table.

    Contrasts are computed for each of `pairs` of networks, or for a network alone.
    """
    options = settings.stats, settings.seed
    of_trf = stats.trf_test(lake.trf, *options)
    tables = [_flatten_store(of_trf, "trf")]
    if lake.trf.sizes["condition"] > 1:
        tables.append(_flatten_contrasts(stats.gain_contrasts(lake.trf, *options), ""))
    if lake.geometry:
        clusters = stats.cluster_test(lake.trf, find_neighbours(tuple(lake.trf["channel"].values)), of_trf, *options)
        smallest_p = clusters[["p", "p_uncorrected"]].fillna(1).min("number").where(clusters["note"] == "")
        tables.append(_flatten_store(smallest_p, "cluster"))
        tables.append(_flatten_store(stats.geometry_test(lake.geometry, of_trf, *options), "geometry"))
    tables += _test_rsa(lake, of_trf, settings, pairs) if lake.similarity else []
    tables += _test_encoding(lake, settings, pairs) if lake.encoding else []
    return pd.concat([table for table in tables if len(table)], ignore_index=True)
