"""The tidy tables of `results/`."""

import itertools
import json
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from echolake.schemas.arrays import LAYOUTS
from echolake.schemas.features import KINDS
from echolake.schemas.settings import ALPHA

_TEST = ["p", "p_uncorrected", "ci_low", "ci_high", "scope", "participants", "participants_with_effect", "note"]
_NETWORK = ["p_network", "network_ci_low", "network_ci_high"]
_GRAND_AVERAGE = ["group_p", "group_ci_low", "group_ci_high"]
_PAPER_TABLES = {"table_s1": "features", "table_s2": "models", "table_s3": "types"}  # and their kinds of contrast

Reader = Callable[[str], xr.Dataset]  # opens a store by its name


def models(stores: Iterable[str], kind: str) -> list[str]:
    return [store.removeprefix(f"{kind}/") for store in stores if store.startswith(f"{kind}/")]


def gather(read: Reader, stores: Collection[str]) -> dict[str, pd.DataFrame]:
    """The tables of a lake with these stores, by their files' names."""
    paper, alignments = "anova" in stores, {model: read(f"alignment/{model}") for model in models(stores, "alignment")}
    tables = {"trf": _tidy(read("trf_stats"), ["r", "gain", *_TEST]), "clusters": _clusters(read("clusters").load())}
    if "contrasts" in stores:
        tables["contrasts"] = _rows(read, "contrasts")
    if not alignments:
        return tables
    tests = _TEST + ["p_standard"] * paper
    tables["alignment"] = _by_model(
        alignments, ["rho", "group_rho", "floor", "group_floor", *tests, *_NETWORK, *_GRAND_AVERAGE]
    )
    geometry = read("geometry_stats")
    tables["geometry"] = _tidy(geometry, ["rho", "floor", *tests])
    if controlled := {model: read(f"controls/{model}").load() for model in models(stores, "controls")}:
        # Clipping single channels at zero would give noise a ceiling.
        ceilings = read("ceilings")[["r", "rho"]].mean("channel")
        ceilings = ceilings.where(ceilings["bound"] != "ceiling", ceilings.clip(min=0))
        of_r, of_rho = (ceilings[name].to_dataset("bound").to_dataframe().reset_index() for name in ("r", "rho"))
        tables["alignment"] = tables["alignment"].merge(of_rho.assign(response="eeg"), "left")
        tables["encoding"] = _encoding(controlled, of_r)
        tables["controls"] = _by_model(controlled, ["estimate", "floor", *_TEST])
        lags = _by_model(controlled, ["lag_r", "lag_r_ci_low", "lag_r_ci_high"])
        if all("reduced_r" in store for store in controlled.values()):
            tables["components"] = _by_model(controlled, ["reduced_r"]).rename(columns={"reduced_r": "r"})
        tables["lags"] = lags.rename(columns=lambda name: name.replace("lag_r_", "").replace("lag_r", "r"))
        tables["encoding_contrasts"] = _rows(read, "encoding_contrasts")
    if paper:
        contrasts = tables["contrasts"]
        tables |= {
            name: contrasts[contrasts["kind"] == kind].drop(columns=["kind", "df"])
            for name, kind in _PAPER_TABLES.items()
        }
        counted = [name for name in LAYOUTS["geometry_stats"].arrays if name.startswith("significant_")]
        tables["table_s4"] = _tidy(geometry, [*counted, "rho", "floor"])
        tables["anova"] = _rows(read, "anova")
        tables["channels"] = _by_model(
            {
                model: own.assign(rho=read(f"similarity/{model}")["rho"].mean("participant"))
                for model, own in alignments.items()
            },
            ["rho", "floor", "channel_p", "averaged_rho", "averaged_floor", "averaged_p"],
        )
    return tables


def _encoding(controls: Mapping[str, xr.Dataset], ceilings: pd.DataFrame) -> pd.DataFrame:
    """A row for each layer. The test and interval without a prefix are those of the unique part."""
    beside = ["acoustic_r", "untrained_r", "untrained_unique", "explained", *(f"shared_{kind}" for kind in KINDS)]
    of_r, of_lag = ["p", "ci_low", "ci_high"], ["best_lag", "best_lag_ci_low", "best_lag_ci_high"]
    wide = {
        model: own[[name for name in _TEST if name in own]]
        .sel(measure="unique", drop=True)
        .assign(own["estimate"].to_dataset("measure"))
        .assign({f"r_{name}": own[name].sel(measure="r", drop=True) for name in of_r})
        .assign(own[of_lag])
        for model, own in controls.items()
    }
    table = _by_model(wide, ["r", "unique", *_TEST, *(f"r_{name}" for name in of_r), *beside, *of_lag])
    table = table.merge(ceilings, "left")
    first = ["model", "condition", "layer", "r", "ceiling", "unique"]
    return table[first + [name for name in table if name not in first]]


def _tidy(stats: xr.Dataset, columns: list[str]) -> pd.DataFrame:
    """A store of release 0.1.0 lacks some of the `columns`, which are left out."""
    return stats[[name for name in columns if name in stats]].to_dataframe(stats[columns[0]].dims).reset_index()


def _by_model(stores: Mapping[str, xr.Dataset], columns: list[str]) -> pd.DataFrame:
    tables = {model: _tidy(stats, columns) for model, stats in stores.items()}
    return pd.concat(tables, names=["model", None]).reset_index("model").reset_index(drop=True)


def _rows(read: Reader, store: str) -> pd.DataFrame:
    """A store that is a table already, with its columns in the registry's order."""
    data = read(store)
    return pd.DataFrame({name: data[name].values.tolist() for name in LAYOUTS[store].arrays if name in data})


def _clusters(store: xr.Dataset) -> pd.DataFrame:
    """A row for each cluster, with its first, strongest and last lag in seconds; or one with the reason for no test."""
    rows, lags = [], store["lag"].values
    for condition, feature in itertools.product(store["condition"].values, store["feature"].values):
        own, labels = store.sel(condition=condition, feature=feature), {"condition": condition, "feature": feature}
        if (note := own["note"].item()) and own["t_sum"].isnull().all():
            rows.append(labels | {"note": note})
        numbers, t = own["cluster"].values, own["t"].values
        for number, *values in own[["t_sum", "p", "p_uncorrected"]].to_dataframe().dropna(subset="t_sum").itertuples():
            inside = numbers == number
            start, end = lags[inside.any(axis=0)][[0, -1]]
            rows.append(
                labels
                | dict(zip(("t_sum", "p", "p_uncorrected"), values[:3], strict=True))
                | {"cluster": number, "start": start, "peak": lags[np.abs(t * inside).sum(axis=0).argmax()], "end": end}
                | {"channels": ", ".join(store["channel"].values[inside.any(axis=1)]), "note": note}
                | {"scope": own["scope"].item() if "scope" in own else ""}
            )
    columns = [
        "condition",
        "feature",
        "cluster",
        "t_sum",
        "start",
        "peak",
        "end",
        "channels",
        "p",
        "p_uncorrected",
        "scope",
        "note",
    ]
    return pd.DataFrame(rows, columns=columns)


def peaks(table: pd.DataFrame, value: str, by: list[str]) -> pd.DataFrame:
    """For each group, the layer with the highest `value`, and how many are significant."""
    return pd.DataFrame(
        rows.loc[rows[value].fillna(-2).idxmax()].to_dict()
        | {"significant": int((rows["p"] < ALPHA).sum()), "layers": len(rows)}
        for _, rows in table.groupby(by, sort=False)
    )


def metrics(tables: Mapping[str, pd.DataFrame], participants: int) -> bytes:
    """The headline numbers, nested for `dvc metrics`."""

    def nested(table: pd.DataFrame, keys: list[str], values: list[str]) -> dict[str, Any]:
        if keys:
            return {name: nested(rows, keys[1:], values) for name, rows in table.groupby(keys[0], sort=False)}
        return {name: round(table[name].item(), 6) for name in values if pd.notna(table[name].item())}

    found = {"participants": participants, "trf": nested(tables["trf"], ["condition", "feature"], ["r", "gain", "p"])}
    for name, by, values in (
        ("alignment", ["model", "condition", "response"], ["layer", "rho", "p"]),
        ("encoding", ["model", "condition"], ["layer", "r", "ceiling", "unique", "p"]),
    ):
        if name in tables:
            found[name] = nested(peaks(tables[name], values[1], by).dropna(subset=values[1]), by, values)
    return json.dumps(found, indent=1).encode()
