"""Does a layer predict held-out EEG, beyond the sound, and better than before it was trained?"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
import scipy.stats
import xarray as xr
from numpy.typing import NDArray

from echolake.schemas.controls import MEASURES, SHARED
from echolake.schemas.settings import ALPHA, StatsSettings
from echolake.stats.cells import Cells, list_cells
from echolake.stats.channels import channel_p
from echolake.stats.comparisons import Grid
from echolake.stats.contrasts import correct_table, join_tables
from echolake.stats.crossover import run_crossover_tests
from echolake.stats.estimates import Estimates, estimate_mean
from echolake.stats.peaks import run_peak_tests
from echolake.stats.results import mean, run_family_test, to_dataset
from echolake.stats.subsets import require_all_channels

_COMPARED = ["r", "unique"]  # between layers, models and conditions
_SHARED_KINDS = {"shared_acoustic": "acoustic", "shared_linguistic": "linguistic"}


def _read_shares(store: xr.Dataset, name: str = "share") -> xr.DataArray:
    """Return the shares (condition, measure, layer, participant, block) of an `encoding` store."""
    require_all_channels(store["share"].sel(score="r", drop=True).compute(), store["r"].compute())
    return store[name].compute().astype(float).rename(score="measure").transpose("condition", "measure", "layer", ...)


def _with_untrained(encoding: xr.Dataset, untrained: xr.Dataset | None) -> xr.DataArray:
    shares = _read_shares(encoding)
    before = shares * np.nan
    if untrained is not None:
        before = _read_shares(untrained.sel({dim: encoding[dim] for dim in ("condition", "layer", "participant")}))
    added = {f"untrained_{name}": before.sel(measure=name, drop=True) for name in ("r", "unique")}
    added["training_r"] = shares.sel(measure="r", drop=True) - added["untrained_r"]
    return xr.concat([shares, *(own.expand_dims(measure=[name]) for name, own in added.items())], "measure")


def _with_training(array: xr.DataArray) -> xr.DataArray:
    array = array.compute().astype(float)
    gained = array.sel(score="rho", drop=True) - array.sel(score="untrained_rho", drop=True)
    return xr.concat([array, gained.expand_dims(score=["training_rho"])], "score").rename(score="measure")


def _total(shares: xr.DataArray) -> xr.DataArray:
    return mean(shares.sum("block", skipna=False), "participant")


def _estimate_scores(shares: xr.DataArray, weights: xr.DataArray, settings: StatsSettings, seed: int) -> Estimates:
    return estimate_mean(shares, weights, settings.resamples, seed, cross_validated=True)


def _test_measures(estimate: xr.DataArray, estimates: Estimates) -> xr.Dataset:
    """Test the cells `estimate` (condition, measure, layer). Each measure is a family of its own."""
    measures = [MEASURES[name] for name in estimate["measure"].values]

    def broadcast(values: list[int]) -> NDArray:
        return np.broadcast_to(np.array(values)[:, None], estimate.shape).ravel()

    sides, families = broadcast([measure.sides for measure in measures]), broadcast(list(range(len(measures))))
    one_sided, two_sided = (run_family_test(estimates, directional, families) for directional in (True, False))
    columns = {name: np.where(sides == 1, one_sided[name], two_sided[name]) for name in one_sided}
    columns |= {name: np.where(sides > 0, columns[name], np.nan) for name in ("p", "p_uncorrected")}
    columns["note"] = np.where((sides == 0) & (columns["note"] == ""), "not tested", columns["note"])
    absent_reason = np.array([measure.absent for measure in measures], object)[:, None]
    return to_dataset(estimate, columns | {"estimate": estimate, "floor": estimates.floor}, absent_reason)


def _summarize_lags(encoding: xr.Dataset, settings: StatsSettings, seed: int) -> xr.Dataset:
    """Return r by lag and the best lag, with their intervals."""
    shares = encoding["lag_share"].compute().transpose("condition", "layer", "lag", ...)
    curves, lags = _total(shares), shares["lag"].values
    estimates = _estimate_scores(shares, encoding["weight"], settings, seed)

    def find_best_lag(values: NDArray) -> NDArray:
        return lags[np.nan_to_num(values).argmax(axis=2)] + 0 * values[:, :, 0]

    # Differences between lags are known far better than the level of the curve, which the unscaled draws preserve.
    best_lag, test = find_best_lag(curves.values), estimates.run_test()
    drawn_lags = find_best_lag(curves.values[..., None] + estimates.draws.reshape(*curves.shape, -1))
    margin = drawn_lags.std(axis=-1) * scipy.stats.t.isf(ALPHA / 2, estimates.df.reshape(curves.shape).min(axis=2))
    result = xr.Dataset({"lag_r": curves, "best_lag": (curves.dims[:2], best_lag)})
    for end, sign in (("ci_low", -1), ("ci_high", 1)):
        result[f"lag_r_{end}"] = curves.dims, test[end].reshape(curves.shape)
        result[f"best_lag_{end}"] = curves.dims[:2], (best_lag + sign * margin).clip(lags[0], lags[-1])
    return result


def encoding_test(
    encoding: xr.Dataset, untrained: xr.Dataset | None = None, settings: StatsSettings = StatsSettings(), seed: int = 0
) -> xr.Dataset:
    """Test one network's encoding, from the lake's `encoding` stores of its trained and its `untrained` weights."""
    shares = _with_untrained(encoding, untrained)
    result = _test_measures(_total(shares), _estimate_scores(shares, encoding["weight"], settings, seed))
    for name in _COMPARED:
        result[f"{name}_channel_p"] = channel_p(encoding[name], result["p"].sel(measure=name).values)
    if "reduced_r" in encoding:
        result["reduced_r"] = mean(encoding["reduced_r"].compute(), "participant")
    return result.assign(_summarize_lags(encoding, settings, seed))


def control_test(
    encoding: xr.Dataset,
    untrained: xr.Dataset | None,
    baselines: xr.Dataset,
    settings: StatsSettings = StatsSettings(),
    seed: int = 0,
) -> xr.Dataset:
    """The lake's `controls` store of one network: `encoding_test`, and the same for its store of `baselines`.

    The EEG's RDM is that of the sound through a filter, which no RDM of the sound itself takes out in full. So a
    partial rho has no smaller p than the layer's unique part in encoding.
    """
    of_encoding = encoding_test(encoding, untrained, settings, seed)
    baselines = baselines.sel({dim: encoding[dim] for dim in ("condition", "layer", "participant")}).compute()
    require_all_channels(baselines["share"].sel(score="rho"), baselines["rho"].sel(score="rho"))
    rho = _with_training(mean(baselines["rho"], "channel", "participant"))
    shares, floors, pairs = _with_training(baselines["share"]), _with_training(baselines["floor"]), baselines["pairs"]
    excess = (shares - floors * pairs / pairs.sum(["block", "other_block"])).transpose(*shares.dims)
    unique_p = of_encoding[["p", "p_uncorrected"]].sel(measure="unique", drop=True).to_dataarray()
    gate = xr.where(rho["measure"] == "partial_acoustic", unique_p, 0).transpose(*rho.dims, "variable")
    estimates = replace(
        estimate_mean(excess, pairs, settings.resamples, seed),
        estimate=rho.values.ravel(),
        floor=mean(floors, "participant").values.ravel(),
        gate=gate.values.reshape(-1, 2),
    )
    of_rsa = _test_measures(rho, estimates)
    joined = xr.concat([of_encoding[list(of_rsa)], of_rsa], "measure")
    return joined.assign(of_encoding.drop_dims("measure"))


def _collect_cells(
    encodings: Mapping[str, xr.Dataset], measures: list[str], prefix: str, settings: StatsSettings, seed: int
) -> Cells:
    """Return the `measures` of all models. Shared variance is gated by the test that the layer predicts at all."""
    labels, parts = [], []
    for model, store in encodings.items():
        shares, weights = _read_shares(store, f"{prefix}share"), store[f"{prefix}weight"]
        like = _total(shares.sel(measure=measures))
        r_test = run_family_test(_estimate_scores(shares.sel(measure=["r"]), weights, settings, seed), directional=True)
        r_gate = np.stack([r_test["p"], r_test["p_uncorrected"]], axis=-1).reshape(like.shape[0], 1, -1, 2)
        # The best layer of a condition gates all of its layers.
        gate = np.where(np.isin(measures, _COMPARED)[:, None, None], 0, r_gate.min(axis=2, keepdims=True))
        estimates = _estimate_scores(shares.sel(measure=measures), weights, settings, seed)
        labels += list_cells(model, like)
        parts.append(replace(estimates, gate=np.broadcast_to(gate, (*like.shape, 2)).reshape(-1, 2)))
    return Cells(labels, parts)


def encoding_contrasts(
    encodings: Mapping[str, xr.Dataset], settings: StatsSettings = StatsSettings(), seed: int = 0
) -> pd.DataFrame:
    """Test the profile of encoding over layers, and its differences between models and conditions.

    For r and the unique part: pairs of layers, the slope over depth, the peak, models, and conditions on equal amounts
    of training data. For shared variance: acoustic against linguistic features, their crossover and its shift.
    """
    cells = _collect_cells(encodings, _COMPARED, "", settings, seed)
    matched_prefix = "matched_" * all("matched_share" in store for store in encodings.values())
    matched_cells = _collect_cells(encodings, _COMPARED, matched_prefix, settings, seed)
    shared_cells = _collect_cells(encodings, list(_SHARED_KINDS), "", settings, seed)
    grid, shared_grid = Grid.of(cells.index, {}), Grid.of(shared_cells.index, _SHARED_KINDS, SHARED)
    table = join_tables(
        [
            *cells.test_rows(row for row in grid.rows() if row[0].kind not in ("features", "conditions")),
            *run_peak_tests(cells, grid, _COMPARED),
            *matched_cells.test_rows(row for model in grid.layers for row in grid.of_conditions(model)),
            *shared_cells.test_rows(shared_grid.compare_sides()),
            *run_crossover_tests(shared_cells, shared_grid, has_floor=False),
        ]
    )
    return correct_table(table, (table["response"] == SHARED).to_numpy())
