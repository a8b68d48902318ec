"""The analysis stages at the papers' size, each beside the fastest use of a peer, with all participants as targets."""

import mixedlm
import numpy as np
import pandas as pd
import rsatoolbox
import scipy.stats
import xarray as xr
from mixedlm.inference.emmeans import emmeans
from mtrf.model import TRF
from mtrf.stats import crossval
from numpy.typing import NDArray
from scipy.spatial.distance import pdist, squareform

from benchmarks.race import CHANNELS, CLIPS, LAYERS, MODELS, PARTICIPANTS, RATE, SECONDS, Race, Venue
from echolake import rsa, trf
from echolake.stats.mixed import mixed_model

SAMPLES, FEATURES = SECONDS * RATE, 4
NAMES = [f"s{index}" for index in range(CLIPS)]
FORMULA = "similarity ~ model*layer*feature + (1|participant) + (1|channel)"


def _trials(rng: np.random.Generator, targets: int) -> tuple[NDArray, NDArray, xr.Dataset, xr.DataArray]:
    x = rng.standard_normal((CLIPS, SAMPLES, FEATURES))
    y = 0.05 * np.roll(x, 3, axis=1) @ rng.standard_normal((FEATURES, targets))
    y += rng.standard_normal(y.shape)
    coords = {"stimulus": NAMES, "time": np.arange(SAMPLES) / RATE}
    features = xr.Dataset({f"f{index}": (tuple(coords), x[..., index]) for index in range(FEATURES)}, coords)
    return x, y, features, xr.DataArray(y, coords | {"channel": range(targets)})


def race_trf_cv(venue: Venue) -> Race:
    """Choose among 9 penalties by leaving out each clip, and fit. The answer is the weights."""
    x, y, features, eeg = _trials(venue.rng, PARTICIPANTS * CHANNELS)
    penalties = np.logspace(-4, 0, 9)
    settings = trf.TrfSettings(penalty=tuple(penalties), folds=CLIPS, standardize=False, skip_onset=0)

    def ours() -> NDArray:
        return trf.fit(features, eeg, settings, evaluate=False)["weight"].transpose("feature", "lag", "channel").values

    def theirs() -> NDArray:
        model = TRF(direction=1)
        model.train(list(x), list(y), RATE, -0.2, 0.8, list(penalties / CLIPS), k=-1, verbose=False)
        return model.weights / RATE

    return Race(ours, {"mTRFpy": theirs}, 1e-4, turns=2)


def race_trf_surrogates(venue: Venue) -> Race:
    """Held-out r of an envelope's TRF and of 101 shifted ones, for which the peer's time is scaled from the first."""
    x, y, features, eeg = _trials(venue.rng, PARTICIPANTS * CHANNELS)
    settings = trf.TrfSettings(penalty=(0.01,), folds=CLIPS, standardize=False, skip_onset=0, surrogates=101)

    def theirs() -> NDArray:
        data = (list(x[..., :1]), list(y), RATE, -0.2, 0.8, 0.01 / (CLIPS - 1))
        return crossval(TRF(direction=1), *data, k=-1, average=False, verbose=False)

    def ours() -> NDArray:
        return trf.fit(features[["f0"]], eeg, settings)["r"].values

    return Race(ours, {"mTRFpy": theirs}, turns=2, repeats=102, note="the peer from 1 of 102 fits")


def race_rsa(venue: Venue) -> Race:
    """Whole-clip RDMs of every channel, rho with every layer, and 1,000 permutations. The answer is rho."""
    rng = venue.rng
    eeg = _trials(rng, PARTICIPANTS * CHANNELS)[3].transpose("stimulus", "channel", "time")
    eeg = eeg.copy(data=np.ascontiguousarray(eeg.values))  # as the lake and MNE have it
    settings = rsa.RsaSettings(window="clip", span=SAMPLES / RATE, distance="euclidean", delay=(0, 0))
    windows = rsa.cut(dict.fromkeys(NAMES, SAMPLES), RATE, settings)
    layers = np.array([squareform(pdist(rng.standard_normal((CLIPS, 50)))) for _ in range(MODELS * LAYERS)])
    labelled = xr.DataArray(layers, {"layer": range(MODELS * LAYERS)}, ("layer", "window", "other_window"))

    def ours() -> NDArray:
        comparison = rsa.compare(eeg, rsa.Layers(labelled), windows)
        rsa.null(comparison, 1000)
        return comparison.rho.values

    def theirs() -> NDArray:
        ranks = scipy.stats.rankdata([pdist(channel) for channel in eeg.values.transpose(1, 0, 2)], axis=1)
        orders = [np.arange(CLIPS), *(rng.permutation(CLIPS) for _ in range(1000))]
        ranks = scipy.stats.zscore(ranks, axis=1) / ranks.shape[1]
        first, second = np.triu_indices(CLIPS, 1)
        moved = (scipy.stats.rankdata(layers[:, order[first], order[second]], axis=1) for order in orders)
        rhos = [scipy.stats.zscore(own, axis=1) @ ranks.T for own in moved]
        return rhos[0]

    def with_rsatoolbox() -> NDArray:
        datasets = [rsatoolbox.data.Dataset(channel) for channel in eeg.values.transpose(1, 0, 2)]
        rdms, orders = rsatoolbox.rdm.calc_rdm(datasets), [np.arange(CLIPS)]
        orders += [rng.permutation(CLIPS) for _ in range(1000)]
        moved = rsatoolbox.rdm.RDMs(np.concatenate([layers[:, order[:, None], order] for order in orders]))
        return rsatoolbox.rdm.compare(moved, rdms, "spearman")[: len(layers)]

    return Race(ours, {"SciPy": theirs, "rsatoolbox": with_rsatoolbox}, turns=4)


def with_mixedlm(table: pd.DataFrame) -> NDArray:
    """By its Rust back end with exact gradients, on categorical columns, without the optional checks."""
    control = mixedlm.lmerControl(
        calc_derivs=False, check_conv=False, check_singular=False, check_rankX="ignore", check_scaleX="ignore"
    )
    pairs = emmeans(mixedlm.lmer(FORMULA, table, control=control), "feature", by=["model", "layer"]).pairs(
        adjust="none"
    )
    return np.column_stack([pairs.estimate, pairs.se])


def race_mixed_model(venue: Venue) -> Race:
    """REML on 168,960 rows, and the pairs of features in each model and layer. The answer is estimates and SEs."""
    rng = venue.rng
    sizes = {"model": 3, "layer": 11, "feature": FEATURES, "participant": PARTICIPANTS, "channel": CHANNELS}
    levels = [[f"{name}{index:02}" for index in range(size)] for name, size in sizes.items()]
    table = pd.MultiIndex.from_product(levels, names=list(sizes)).to_frame(index=False).astype("category")
    y = rng.normal(0, 0.08, tuple(sizes.values()))
    y += rng.normal(0, 0.03, (*y.shape[:3], 1, 1)) + rng.normal(0, 0.04, (PARTICIPANTS, 1))
    table["similarity"] = (y + rng.normal(0, 0.025, CHANNELS)).ravel()

    def ours() -> NDArray:
        return mixed_model(table, FORMULA).contrasts("feature")[["estimate", "se"]].to_numpy()

    return Race(ours, {"mixedlm": lambda: with_mixedlm(table)}, turns=2)
