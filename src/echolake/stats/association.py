"""Is the EEG related to a feature, to a layer, and to the responses that its TRF predicts?"""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from echolake.schemas.features import MEASURED
from echolake.schemas.problems import InputError
from echolake.schemas.scopes import STIMULI
from echolake.schemas.settings import ALPHA, StatsSettings
from echolake.stats import shuffles
from echolake.stats.channels import channel_p
from echolake.stats.estimates import Estimates, estimate_mean
from echolake.stats.p_values import permutation_p
from echolake.stats.results import ABSENT_FEATURE, mean, run_family_test, to_dataset
from echolake.stats.subsets import require_all_channels, require_same_participants


def estimate_gains(trf: xr.Dataset, settings: StatsSettings, seed: int, prefix: str = "") -> Estimates:
    """Estimate the gains (condition, tested). With the `prefix` "matched_", from equal amounts of training data."""
    if "share" not in trf:
        raise InputError("the store trf has no array 'share', because release 0.1.0 wrote it. Run the study again.")
    blocks = trf["block"].values
    membership = np.equal.outer(blocks, np.arange(blocks.max() + 1)).astype(float)

    def sum_by_block(name: str) -> xr.DataArray:
        """A participant has NaN for the segments of stimuli that they did not hear, and everywhere if absent."""
        array = trf[name].variable.compute().transpose("condition", ..., "participant", "segment")
        sums = np.where(
            array.notnull().any("segment").values[..., None], np.nan_to_num(array.values) @ membership, np.nan
        )
        return xr.DataArray(sums, dims=(*array.dims[:-1], "block"))

    require_all_channels(sum_by_block("share"), trf["gain"].compute())
    shares, weights = sum_by_block(f"{prefix}share"), sum_by_block(f"{prefix}segment_weight")
    return estimate_mean(shares, weights, settings.resamples, seed, cross_validated=True)


def trf_test(trf: xr.Dataset, settings: StatsSettings = StatsSettings(), seed: int = 0) -> xr.Dataset:
    """Test whether each feature predicts held-out EEG better than its surrogates, from the lake's `trf` store."""
    gain = mean(trf["gain"].compute().transpose("condition", "tested", ...), "channel", "participant")
    r = mean(trf["r"].compute(), "channel", "participant").values[:, None] + np.zeros(gain.shape)
    columns = run_family_test(estimate_gains(trf, settings, seed), directional=True)
    return to_dataset(gain, columns | {"r": r, "gain": gain}, ABSENT_FEATURE).rename(tested="feature")


def get_trf_gate(trf_stats: xr.Dataset, like: xr.DataArray) -> NDArray:
    """Return the TRFs' `p` and `p_uncorrected` (..., 2) for the cells `like` (condition, response, ...).

    No claim about a TRF-predicted response may have a smaller p than its feature's TRF, since the ridge penalty
    spreads one feature's response over those that correlate with it. A measured response gets 0.
    """
    features = trf_stats.indexes["feature"].get_indexer(like[like.dims[1]].values)
    conditions = trf_stats["condition"].to_index().get_indexer(like["condition"].values)
    if (conditions < 0).any():
        raise InputError(f"trf_stats lacks the condition '{like['condition'].values[conditions < 0][0]}'. Pass all.")
    table = trf_stats[["p", "p_uncorrected"]].to_dataarray().transpose("condition", "feature", "variable").values
    gate = np.where(features[:, None] >= 0, table[np.ix_(conditions, features)], 0)
    return np.broadcast_to(np.expand_dims(gate, tuple(range(2, like.ndim))), (*like.shape, 2))


def estimate_alignment(similarity: xr.Dataset, trf_stats: xr.Dataset, settings: StatsSettings, seed: int) -> Estimates:
    """Estimate rho (condition, response, layer) for the test against its floor, from a `similarity` store."""
    shares, pairs = similarity["share"].compute().astype(float), similarity["pairs"].compute()
    require_all_channels(shares, similarity["rho"].compute())
    require_same_participants(trf_stats, similarity.sizes["participant"])
    # A floor that was itself estimated from these stimuli is subtracted block by block.
    floor, pair_weights = similarity["floor"].compute(), pairs / pairs.sum(["block", "other_block"])
    floor_shares = (floor * pair_weights).astype(float)
    if "floor_share" in similarity:
        floor_shares = similarity["floor_share"].compute().astype(float).fillna(floor_shares)
    excess = estimate_mean((shares - floor_shares).transpose(*shares.dims), pairs, settings.resamples, seed)
    rho = mean(similarity["rho"].compute(), "channel", "participant")
    return replace(
        excess,
        estimate=rho.values.ravel(),
        floor=mean(floor, "participant").values.ravel(),
        gate=get_trf_gate(trf_stats, rho).reshape(-1, 2),
    )


def estimate_network_alignment(similarity: xr.Dataset, settings: StatsSettings, seed: int) -> Estimates:
    """Estimate rho (condition, response, layer) for the test against zero. It is NaN for measured responses."""
    predicted_shares = similarity["share"].compute().where(~similarity["response"].isin(MEASURED))
    return estimate_mean(predicted_shares, similarity["pairs"], settings.resamples, seed)


def _test_grand_average(group: xr.Dataset, rho: xr.DataArray, participant_count: int) -> dict[str, Any]:
    """Return the columns of the permutation test of the grand average's measured responses, for the cells `rho`."""
    group = group.sel({dim: rho[dim] for dim in rho.dims}).transpose(*rho.dims, ...)
    group_rho, group_floor = mean(group["rho"].compute(), "channel"), group["floor"].compute()
    # The grand average of a subset of the participants is not stored.
    if "participants" in group and int(group["participants"].max()) > participant_count:
        group_rho, group_floor = group_rho * np.nan, group_floor * np.nan
    null = group["null"].compute().where(group["response"].isin(MEASURED))
    lower, upper = np.quantile(null.values - null.values.mean(axis=-1, keepdims=True), [ALPHA / 2, 1 - ALPHA / 2], -1)
    p = permutation_p(group_rho, null, "permutation")
    return {
        "group_rho": group_rho,
        "group_floor": group_floor,
        "group_ci_low": group_rho - upper,
        "group_ci_high": group_rho - lower,
        "group_p": np.maximum(p["p"], 2 * p["p_uncorrected"]).clip(max=1),
    }


def alignment_test(
    similarity: xr.Dataset,
    group: xr.Dataset,
    trf_stats: xr.Dataset,
    settings: StatsSettings = StatsSettings(),
    seed: int = 0,
) -> xr.Dataset:
    """Test one network's alignments, from the lake's stores of those names.

    `p` tests rho against its floor. `p_network` tests the rho of a TRF-predicted response against zero, and
    `group_p` the grand average's rho against permuted stimuli.
    """
    rho = mean(similarity["rho"].compute(), "channel", "participant")
    if not np.array_equal(group["channel"], similarity["channel"]):
        raise InputError("the stores similarity and group have different channels selected. Pass the whole stores.")
    is_measured = np.broadcast_to(rho["response"].isin(MEASURED).values[:, None], rho.shape).ravel()
    estimates = estimate_alignment(similarity, trf_stats, settings, seed)
    network = run_family_test(estimate_network_alignment(similarity, settings, seed), directional=True)
    columns = run_family_test(estimates, directional=True, families=is_measured)
    columns |= {"rho": rho, "floor": estimates.floor, "p_network": network["p"]}
    columns |= {f"network_{end}": network[end] for end in ("ci_low", "ci_high")}
    columns |= _test_grand_average(group, rho, similarity.sizes["participant"])
    if settings.tests == "paper":
        columns |= {"p_standard": columns["group_p"].fillna(columns["p"].reshape(rho.shape))}
        columns |= _mark_paper_scope(shuffles.alignment(similarity, group))
    else:
        excess = similarity["rho"] - similarity["surrogate_rho"].mean("draw")
        columns["channel_p"] = channel_p(excess, columns["p"].reshape(rho.shape))
    untestable = group["note"].sel(condition=rho["condition"]).values.astype(object)[:, None, None]
    return to_dataset(
        rho, columns, np.where(untestable != "", untestable, "the response is absent from this condition")
    )


def geometry_test(
    geometry: xr.Dataset, trf_stats: xr.Dataset, settings: StatsSettings = StatsSettings(), seed: int = 0
) -> xr.Dataset:
    """Test whether each TRF-predicted response has the geometry of the measured EEG, from the `geometry` store.

    A fit resembles whatever it was fitted to, so rho is tested against that of a fit to circularly shifted EEG.
    """
    shares, floor_shares = geometry["share"].compute(), geometry["floor_share"].compute()
    require_all_channels(shares, geometry["rho"].compute())
    require_same_participants(trf_stats, geometry.sizes["participant"])
    rho = mean(geometry["rho"].compute(), "channel", "participant")
    floor = mean(floor_shares.sum(["block", "other_block"], skipna=False), "participant")
    excess = replace(
        estimate_mean(shares - floor_shares, geometry["pairs"], settings.resamples, seed),
        estimate=rho.values.ravel(),
        floor=floor.values.ravel(),
        gate=get_trf_gate(trf_stats, rho).reshape(-1, 2),
    )
    columns = run_family_test(excess, directional=True) | {"rho": rho, "floor": floor}
    if settings.tests == "paper":
        columns |= {"p_standard": columns["p"]} | _mark_paper_scope(shuffles.geometry(geometry))
    return to_dataset(rho, columns, "the feature is absent, or there are too few windows")


def _mark_paper_scope(columns: dict[str, Any]) -> dict[str, Any]:
    """The papers shuffle the stimuli of fixed participants."""
    return columns | {"scope": np.where(np.isfinite(columns["p"]), STIMULI, "").astype(object)}
