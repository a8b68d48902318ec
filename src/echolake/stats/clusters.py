"""Where and when a TRF differs from the mean of its surrogates: MNE's spatiotemporal cluster test."""

from typing import Any

import mne
import numpy as np
import scipy.sparse
import scipy.stats
import xarray as xr
from numpy.typing import NDArray
from scipy.spatial import QhullError

from echolake.schemas.features import feature_of
from echolake.schemas.scopes import PARTICIPANTS, explain_no_cluster_test
from echolake.schemas.settings import StatsSettings
from echolake.seeds import generator
from echolake.stats.association import get_trf_gate
from echolake.stats.results import ABSENT_FEATURE, GATE_UNTESTED
from echolake.stats.subsets import require_all_channels, require_same_participants

THRESHOLD = 0.025  # the p in each tail below which a sample joins a cluster


def neighbours(positions: xr.DataArray) -> scipy.sparse.csr_array:
    """Which channels adjoin, by MNE's triangulation of `positions` (channel, xyz). One without a place is alone."""
    places = positions.transpose("channel", "xyz").values.astype(float)
    known, adjoining = np.flatnonzero(np.isfinite(places).all(axis=1)), np.eye(len(places))
    if len(known) > 3 and len(np.unique(places[known], axis=0)) == len(known):
        names = [str(index) for index in known]
        cap = mne.channels.make_dig_montage(dict(zip(names, places[known], strict=True)), coord_frame="head")
        with mne.use_log_level("error"):
            info = mne.create_info(names, 1.0, "eeg").set_montage(cap)
            try:
                adjoining[np.ix_(known, known)] = mne.channels.find_ch_adjacency(info, "eeg")[0].toarray()
            except QhullError:  # the electrodes lie on one line
                adjoining[known[:-1], known[1:]] = adjoining[known[1:], known[:-1]] = 1
    return scipy.sparse.csr_array(adjoining)


def _paired_t(first: NDArray, second: NDArray | float = 0.0) -> NDArray:
    difference = first - second
    spread = difference.std(axis=0, ddof=1) / np.sqrt(len(difference))
    return difference.mean(axis=0) / np.where(spread > 0, spread, np.inf)


def cluster_test(
    trf: xr.Dataset,
    adjacency: scipy.sparse.csr_array,
    trf_stats: xr.Dataset,
    settings: StatsSettings = StatsSettings(),
    seed: int = 0,
) -> xr.Dataset:
    """The lake's `clusters` store, from its `trf` and `trf_stats` and the channels' `neighbours`.

    A feature with several bands is tested by their mean. Clusters are numbered from 1 by the size of their T-sum.
    """
    require_same_participants(trf_stats, trf.sizes["participant"])
    if "share" in trf:
        require_all_channels(trf["share"].compute().fillna(0), trf["gain"].compute())
    owners = np.array([feature_of(label) for label in trf["feature"].values])
    coords: dict[str, Any] = {"condition": trf["condition"].values, "feature": list(dict.fromkeys(owners.tolist()))}
    cells = xr.DataArray(np.zeros([len(labels) for labels in coords.values()]), coords)
    lags = trf["lag"].values
    both = np.array(
        [
            trf[name].variable.transpose("condition", "feature", "participant", "lag", "channel").values
            for name in ("weight", "chance_weight")
        ],
        float,
    )
    if lags[0] < 0 < lags[-1]:
        both -= both[..., lags <= 0, :].mean(axis=-2, keepdims=True)

    t = np.full((*cells.shape, *both.shape[-2:]), np.nan)
    numbers, notes = np.zeros(t.shape, np.int32), np.full(cells.shape, "", object)
    listeners = np.isfinite(both).any(axis=(0, 4, 5)).sum(axis=-1)
    found: dict[tuple[int, ...], NDArray] = {}
    for cell in np.ndindex(cells.shape):
        name = coords["feature"][cell[1]]
        pair = both[:, cell[0], owners == name].mean(axis=1)
        # A channel that a participant lacks counts as no difference.
        pair = np.nan_to_num(pair[:, np.isfinite(pair).any(axis=(2, 3)).all(axis=0)])
        if reason := explain_no_cluster_test(pair.shape[1], 0, settings):
            notes[cell] = reason if pair.size else ABSENT_FEATURE
            continue
        t[cell], members, p = _clusters(pair, adjacency, settings, generator(seed, "clusters", name))
        sums = np.array([t[cell][member].sum() for member in members])
        order = np.argsort(-np.abs(sums), kind="stable")
        for number, index in enumerate(order, 1):
            numbers[cell][members[index]] = number
        found[cell] = np.array([sums[order], p[order]])

    table = np.full((*cells.shape, 2, numbers.max(initial=1)), np.nan)
    for cell, values in found.items():
        table[cell][:, : values.shape[1]] = values
    t_sum, p = np.moveaxis(table, 2, 0)
    results = {"t_sum": t_sum, "p": p, "p_uncorrected": p}
    if settings.tests == "standard":
        # Weights share the stimuli, and a penalty spreads one feature's response over those that resemble it.
        gate = get_trf_gate(trf_stats, cells)
        results["p"] = np.maximum((p * len(found)).clip(max=1), gate[..., :1])
        results["p_uncorrected"] = np.maximum(p, gate[..., 1:])
        if reason := explain_no_cluster_test(int(listeners.max()), len(found), settings):
            results["p"] *= np.nan
            notes[notes == ""] = reason
        notes[(notes == "") & np.isnan(gate[..., 0])] = GATE_UNTESTED
    maps = (*cells.dims, "lag", "channel")
    return xr.Dataset(
        {name: ((*cells.dims, "number"), values) for name, values in results.items()}
        | {"t": (maps, t), "cluster": (maps, numbers), "note": (cells.dims, notes)}
        | {"scope": (cells.dims, np.where(notes == "", PARTICIPANTS, "").astype(object))},
        coords | {"lag": lags, "channel": trf["channel"].values, "number": np.arange(1, p.shape[-1] + 1)},
    )


def _clusters(
    pair: NDArray, adjacency: scipy.sparse.csr_array, settings: StatsSettings, rng: np.random.Generator
) -> tuple[NDArray, list[tuple[NDArray, ...]], NDArray]:
    """t, and each cluster's samples and p, for actual and chance TRFs (2, participant, lag, channel)."""
    options = {
        "threshold": scipy.stats.t.isf(THRESHOLD, pair.shape[1] - 1),
        "n_permutations": settings.cluster_permutations,
        "adjacency": adjacency,
        "stat_fun": _paired_t,
        "buffer_size": None,
        "rng": rng,
    }
    t = _paired_t(*pair)
    if not (np.abs(t) > options["threshold"]).any():
        return t, [], np.empty(0)
    with mne.use_log_level("error"):
        if settings.tests == "paper":
            # The paper pools both kinds of TRF and splits them at random, which ignores the pairing.
            _, members, p, _ = mne.stats.permutation_cluster_test(list(pair), **options)
        else:
            _, members, p, _ = mne.stats.permutation_cluster_1samp_test(pair[0] - pair[1], **options)
    return t, members, p
