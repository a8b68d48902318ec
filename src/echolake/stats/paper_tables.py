"""The first paper's mixed models with its Tables S1 to S3, and the second paper's test of the residual's fall."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy.stats
import xarray as xr

from echolake.schemas.features import MEASURED
from echolake.schemas.problems import InputError
from echolake.schemas.scopes import PARTICIPANTS
from echolake.schemas.settings import ALPHA, StatsSettings
from echolake.stats.comparisons import TYPES
from echolake.stats.contrasts import COLUMNS
from echolake.stats.mixed import MixedFit, mixed_model
from echolake.stats.p_values import fdr
from echolake.stats.shuffles import zeroed

FAMILIES = ["p_tukey_within", "p_bonferroni_all", "p_fdr_all"]
ANOVA = ["condition", "fit", "grouping", "term", "sum_sq", "mean_sq", "num_df", "den_df", "F", "p"]
_FIXED = ("model", "layer", "feature")
_RANDOM = ("participant", "channel")
_SIDES = ("acoustic", "linguistic")

Columns = dict[str, Any]


def paper_tables(
    similarities: Mapping[str, xr.Dataset],
    alignments: Mapping[str, xr.Dataset],
    kinds: Mapping[str, str],
    settings: StatsSettings = StatsSettings(tests="paper"),
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The papers' contrasts and their ANOVAs, from the lake's stores of those names. `kinds` is by feature.

    In each condition the starting model is fitted with each other model that is as deep. Any other is fitted alone.
    """
    start = settings.starting_model or next(iter(alignments))
    depth = alignments[start].sizes["layer"]
    fits = {name: [start, name] for name, own in alignments.items() if name != start and own.sizes["layer"] == depth}
    fitted = {name for models in fits.values() for name in models}
    fits |= {name: [name] for name in alignments if name not in fitted}
    contrasts: list[Columns] = []
    anovas: list[pd.DataFrame] = []
    for condition in alignments[start]["condition"].values:
        for name, models in fits.items():
            labels = {"condition": condition, "fit": name}
            rho, floor = _cells(
                {model: (similarities[model], alignments[model]) for model in models}, condition, settings
            )
            groupings = {"feature": {own: own for own in rho["feature"].values}}
            types = {own: kinds[own] for own in rho["feature"].values if kinds[own] in _SIDES}
            groupings |= {"type": types} if set(types.values()) == set(_SIDES) else {}
            for grouping, groups in groupings.items():
                try:
                    fit, factors = _fit(rho, groups)
                except InputError as error:
                    contrasts.append(labels | {"kind": [f"{grouping}s"], "note": f"no mixed model: {error}"})
                    continue
                anovas.append(fit.anova().assign(**labels, grouping=grouping))
                contrasts += [labels | own for own in _contrasts(fit, factors, floor, groups, grouping == "type")]
        contrasts += [_fall(own.sel(condition=condition)) | {"model": name} for name, own in alignments.items()]
    parts = [pd.DataFrame(columns) for columns in contrasts if "kind" in columns]
    table = (pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()).reindex(
        columns=[*COLUMNS, "fit", *FAMILIES]
    )
    texts = ["kind", "contrast", "model", "condition", "response", "note", "fit"]
    table[texts] = table[texts].astype(object).fillna("")
    # The mixed model takes the stimuli as fixed. The test of the fall also takes the participants as fixed.
    table["scope"] = np.where(table["p"].notna() & (table["kind"] != "fall"), PARTICIPANTS, "").astype(object)
    return table, (pd.concat(anovas, ignore_index=True) if anovas else pd.DataFrame()).reindex(columns=ANOVA)


def _cells(
    models: Mapping[str, tuple[xr.Dataset, xr.Dataset]], condition: str, settings: StatsSettings
) -> tuple[xr.DataArray, xr.DataArray]:
    """rho of the simulated responses (model, layer, feature, participant, channel), and its floor."""
    (depth,) = {alignment.sizes["layer"] for _, alignment in models.values()}
    depth -= settings.drop_last_layer and depth > 1
    rhos, floors, chance = [], [], "zeroed_floor" if settings.zero_insignificant else "floor"
    for similarity, alignment in models.values():
        at = {"condition": alignment.indexes["condition"].get_loc(condition), "layer": slice(depth)}
        simulated = ~np.isin(alignment["response"].values, MEASURED)
        rho, p, floor = (
            array.variable.isel(at).transpose("layer", "response", *_RANDOM, missing_dims="ignore").values[:, simulated]
            for array in (similarity["rho"], alignment["cell_p"], alignment[chance])
        )
        rhos.append(zeroed(rho, p) if settings.zero_insignificant else rho)
        floors.append(floor)
    coords = {
        "model": list(models),
        "layer": alignment["layer"].values[:depth],
        "feature": alignment["response"].values[simulated],
    }
    known = {"feature": np.isfinite(np.array(floors)).any(axis=(0, 1))}
    cells = xr.DataArray(np.array(rhos, float), coords, (*_FIXED, *_RANDOM))
    return cells.isel(known), xr.DataArray(np.array(floors), coords).isel(known)


def _fit(rho: xr.DataArray, groups: Mapping[str, str]) -> tuple[MixedFit, list[str]]:
    """The paper's model with features relabelled by `groups`, and its fixed factors: those with several levels."""
    rho = rho.sel(feature=list(groups))
    codes = dict(zip(rho.dims, np.nonzero(np.isfinite(rho.values)), strict=True))
    levels = sorted(set(groups.values()), key=lambda name: (name == _SIDES[1], list(groups.values()).index(name)))
    table = pd.DataFrame(
        {
            "similarity": rho.values[np.isfinite(rho.values)],
            **{dim: pd.Categorical.from_codes(codes[dim], rho[dim].values) for dim in ("model", "layer", *_RANDOM)},
            "feature": pd.Categorical(list(groups.values()), levels)[codes["feature"]],
        }
    )
    fixed, random = ([name for name in names if table[name].nunique() > 1] for names in (_FIXED, _RANDOM))
    if not fixed or not random:
        raise InputError("the design is too small for one")
    return mixed_model(
        table, " + ".join([f"similarity ~ {'*'.join(fixed)}", *(f"(1|{name})" for name in random)])
    ), fixed


def _contrasts(
    fit: MixedFit, factors: list[str], floor: xr.DataArray, groups: Mapping[str, str], by_type: bool
) -> Iterator[Columns]:
    """Table S3 and the crossover from the fit by type, else Tables S1 and S2; each corrected as its caption says."""
    only = {dim: floor[dim].values[0] for dim in _FIXED}
    members = {group: [name for name in groups if groups[name] == group] for group in groups.values()}
    floors = {
        (model, layer, group): floor.values[row, column, np.isin(floor["feature"].values, names)].mean()
        for group, names in members.items()
        for row, model in enumerate(floor["model"].values)
        for column, layer in enumerate(floor["layer"].values)
    }
    for factor, kind in {"feature": "types"}.items() if by_type else {"feature": "features", "model": "models"}.items():
        if factor not in factors:
            continue
        table = fit.contrasts(factor)
        rows = [only | row for row in table.to_dict("records")]
        sides = [
            [tuple((row | {factor: side})[dim] for dim in _FIXED) for side in row["contrast"].split(" - ")]
            for row in rows
        ]
        half = scipy.stats.norm.ppf(0.975) * table["se"]
        columns = {
            "kind": kind,
            "model": [row["model"] * (factor != "model") for row in rows],
            "response": [row["feature"] * (factor != "feature") for row in rows],
            "layer": np.array([row["layer"] for row in rows], float),
            "floor": [floors[first] - floors[second] for first, second in sides],
            "statistic": table["z"],
            "ci_low": table["estimate"] - half,
            "ci_high": table["estimate"] + half,
            "p": (table["p_tukey_within"] * len(table)).clip(upper=1)
            if kind == "features"
            else table["p_bonferroni_all"],
            "p_uncorrected": table["p_unadjusted"],
            **{name: table[name] for name in ("contrast", "estimate", "se", *FAMILIES)},
        }
        yield columns
        if by_type and "layer" in factors:
            yield from (
                _overtaking(str(model), own) for model, own in pd.DataFrame(columns).groupby("model", sort=False)
            )


def _overtaking(model: str, rows: pd.DataFrame) -> Columns:
    """The layer from which on linguistic features lead significantly, if acoustic ones do in a layer before it."""
    rows = rows.sort_values("layer")
    layers, estimate, floor, p = (rows[name].to_numpy() for name in ("layer", "estimate", "floor", "p"))

    def first(ahead: np.ndarray, behind: np.ndarray) -> int:
        index = len(ahead) - int(np.cumprod(behind[::-1]).sum())
        return index if index < len(ahead) and ahead[:index].any() else 0

    index, by_chance = first((estimate > 0) & (p < ALPHA), (estimate < 0) & (p < ALPHA)), first(floor > 0, floor < 0)
    columns = {
        "kind": ["crossover"],
        "contrast": TYPES,
        "model": model,
        "floor": layers[by_chance] if by_chance else np.nan,
    }
    if not index:
        return columns | {"note": "no crossover", "p": 1.0, "p_uncorrected": 1.0}
    for name in ("p", "p_uncorrected"):
        own = rows[name].to_numpy()
        columns[name] = max(own[:index][estimate[:index] > 0].min(), own[index:].max())
    return columns | {"estimate": layers[index]}


def _fall(alignment: xr.Dataset) -> Columns:
    """In each layer, a paired t test over channels of the averaged RDMs' rho before and after, with FDR correction."""
    if "residual" not in alignment["response"].values:
        return {}
    at = alignment.indexes["response"].get_indexer(MEASURED)
    fall = np.subtract(*alignment["averaged_rho"].transpose("response", "layer", "channel").values[at])
    fall = fall[:, np.isfinite(fall).all(axis=0)]
    columns = {"kind": "fall", "contrast": " - ".join(MEASURED), "condition": alignment["condition"].item()}
    columns["layer"] = alignment["layer"].values.astype(float)
    if fall.shape[1] < 2:
        return columns | {"note": "fewer than 2 channels with a residual"}
    varies = np.ptp(fall, axis=1) > 1e-9
    test = scipy.stats.ttest_1samp(np.where(varies[:, None], fall, np.nan), 0, axis=1)
    return columns | {
        "estimate": fall.mean(axis=1),
        "floor": np.subtract(*alignment["averaged_floor"].transpose("response", "layer").values[at]),
        "se": fall.std(axis=1, ddof=1) / np.sqrt(fall.shape[1]),
        "statistic": test.statistic,
        "df": test.df,
        **dict(zip(("ci_low", "ci_high"), test.confidence_interval(), strict=True)),
        "p": fdr(test.pvalue),
        "p_uncorrected": test.pvalue,
        "note": np.where(varies, "", "the fall is the same in every channel"),
    }
