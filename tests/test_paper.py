"""The papers' procedure, against the same steps written out with SciPy, scikit-learn and statsmodels."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats
import xarray as xr
from scipy.spatial.distance import pdist, squareform
from sklearn.decomposition import PCA
from statsmodels.stats.multitest import multipletests

from benchmarks.error_rates import analysis, studies, testing
from echolake import rsa, stats
from echolake.seeds import generator
from echolake.simulate.synthetic import FEATURES, Material
from echolake.stats.clusters import neighbours

SETTINGS = studies.build_settings(studies.Kind(0, [], preset="paper"), 0)
SETTINGS = SETTINGS.model_copy(update={"rsa": SETTINGS.rsa.model_copy(update={"components": 4})})


@pytest.fixture(scope="module")
def study():
    rng = np.random.default_rng(0)
    material = Material.draw(rng, 10, 12, "ab")
    shares = {"early": studies.NETWORKS["early"], "late": studies.NETWORKS["late"], "equal": (0.55,) * 6}
    networks = {name: material.network(rng, linguistic) for name, linguistic in shares.items()}
    eeg = material.listeners(rng, 4, studies.CHANNELS, 0.8)
    return material, networks, eeg, analysis.analyse(material, networks, eeg, SETTINGS)


@pytest.fixture(scope="module")
def results(study):
    lake = study[3]
    of_trf = stats.trf_test(lake.trf, SETTINGS.stats)
    return of_trf, {
        name: stats.alignment_test(own, lake.group[name], of_trf, SETTINGS.stats)
        for name, own in lake.similarity.items()
    }


def rdm(clips):
    span = min(map(len, clips))
    return pdist([clip[(len(clip) - span) // 2 :][:span].ravel() for clip in clips])


def clips_of(array, material):
    return [array.sel(stimulus=name).values[: material.lengths[name]] for name in material.conditions["b"]]


def layer_rdm(study):
    return rdm([PCA(4).fit_transform(clip) for clip in clips_of(study[1]["late"].sel(layer=3), study[0])])


def test_rho_and_its_shuffles_follow_the_paper(study, results):
    material, _, eeg, lake = study
    cell = {"condition": "b", "participant": "sim2", "channel": "Cz"}
    kernel = lake.trf.weight.sel(cell).sel(feature="speech_envelope", lag=slice(0, None))
    envelopes = clips_of(material.features.speech_envelope, material)
    simulated = rdm([np.convolve(scipy.stats.zscore(clip), kernel)[: len(clip)] for clip in envelopes])
    measured, layer = rdm(clips_of(eeg.sel(participant="sim2", channel="Cz"), material)), layer_rdm(study)
    stored = lake.similarity["late"].sel(cell).sel(layer=3)
    assert stored.rho.sel(response="eeg") == pytest.approx(scipy.stats.spearmanr(measured, layer).statistic)
    rho = scipy.stats.spearmanr(simulated, layer).statistic
    assert stored.rho.sel(response="speech_envelope") == pytest.approx(rho)
    agreement = lake.geometry.rho.sel(cell).sel(feature="speech_envelope")
    assert agreement == pytest.approx(scipy.stats.spearmanr(simulated, measured).statistic, abs=1e-6)

    orders = generator(0, "shuffle", "sim2", "Cz").random((101, 10)).argsort(axis=1)
    null = [scipy.stats.spearmanr(squareform(squareform(simulated)[o][:, o]), layer).statistic for o in orders]
    np.testing.assert_allclose(stored.null.sel(response="speech_envelope"), null, atol=1e-6)
    p = results[1]["late"].cell_p.sel(cell).sel(layer=3, response="speech_envelope")
    assert p == pytest.approx((np.sum(np.array(null) > rho + 1e-9) + 0.01) / 101.01)


def test_channels_and_conditions_are_tested_by_their_means(study, results):
    store, alignment = study[3].similarity["late"], results[1]["late"]

    def p_of_mean(*dims):
        return ((store.null.mean(dims) > store.rho.mean(dims) + 1e-6).sum("permutation") + 0.01) / 101.01

    np.testing.assert_allclose(alignment.p_uncorrected, p_of_mean("participant", "channel"))
    np.testing.assert_allclose(
        alignment.p.values.ravel(), multipletests(alignment.p_uncorrected.values.ravel(), method="fdr_bh")[1]
    )
    np.testing.assert_allclose(
        alignment.channel_p, scipy.stats.false_discovery_control(p_of_mean("participant"), axis=-1)
    )


def test_table_s4_counts_each_participants_significant_channels(study, results):
    store = study[3].geometry.sel(condition="a", feature="word_onset")
    p = scipy.stats.false_discovery_control(
        ((store.null > store.rho + 1e-6).sum("permutation") + 0.01) / 101.01, axis=1
    )
    row = stats.geometry_test(study[3].geometry, results[0], SETTINGS.stats).sel(condition="a", feature="word_onset")
    assert row.significant_channels == (p < 0.05).sum() / 4 > 0
    assert row.significant_rho == pytest.approx(store.rho.values[p < 0.05].mean())
    assert row.significant_p == pytest.approx(p[p < 0.05].max())


def test_the_second_paper_averages_rdms_and_tests_the_fall_over_channels(study, results):
    material, _, eeg, lake = study
    mean = np.mean([rdm(clips_of(own.sel(channel="C3"), material)) for own in eeg], axis=0)
    averaged = results[1]["late"].averaged_rho.sel(condition="b")
    expected = scipy.stats.spearmanr(mean, layer_rdm(study)).statistic
    assert averaged.sel(response="eeg", layer=3, channel="C3") == pytest.approx(expected)
    table, _ = stats.paper_tables(lake.similarity, results[1], analysis.KINDS)
    rows = table.query("kind == 'fall' and model == 'late' and condition == 'b'")
    test = scipy.stats.ttest_rel(averaged.sel(response="eeg"), averaged.sel(response="residual"), axis=1)
    np.testing.assert_allclose(rows.p, scipy.stats.false_discovery_control(test.pvalue))
    assert rows.floor.notna().all()


def test_tables_s1_to_s3_come_from_one_fit_for_each_model_with_the_starting_one(study, results):
    lake, alignments = study[3], results[1]
    settings = SETTINGS.stats.model_copy(update={"starting_model": "late"})
    table, anova = stats.paper_tables(lake.similarity, alignments, analysis.KINDS, settings)
    counts = table.query("kind != 'fall'").groupby(["condition", "fit", "kind"]).size().unstack()
    assert list(counts.index) == [(condition, fit) for condition in "ab" for fit in ("early", "equal")]
    assert (counts == {"features": 3 * 5 * 2, "models": 3 * 5, "types": 5 * 2, "crossover": 2}).all(axis=None)
    assert len(anova) == 2 * 2 * 2 * 7

    kept = [lake.similarity[name].rho.where(alignments[name].cell_p < 0.05, 0) for name in ("late", "equal")]
    cells = xr.concat(kept, pd.Index(["late", "equal"], name="model")).sel(condition="b", layer=slice(5))
    rows = cells.sel(response=list(FEATURES)).to_dataframe("similarity").reset_index()
    rows["model"], rows["type"] = pd.Categorical(rows.model, ["late", "equal"]), rows.response.map(analysis.KINDS)
    formula = "similarity ~ model*factor(layer)*{} + (1|participant) + (1|channel)"
    by_feature, by_type = (stats.mixed_model(rows, formula.format(name)) for name in ("response", "type"))
    for kind, expected in (
        ("features", by_feature.contrasts("response").eval("p = p_tukey_within * 30")),
        ("models", by_feature.contrasts("model").eval("p = p_unadjusted * 15")),
        ("types", by_type.contrasts("type").eval("p = p_unadjusted * 10")),
    ):
        own = table[table.kind == kind].query("condition == 'b' and fit == 'equal'")
        np.testing.assert_allclose(
            own[["layer", "estimate", "statistic"]], expected[["layer", "estimate", "z"]], atol=1e-6
        )
        np.testing.assert_allclose(own.p, expected.p.clip(upper=1), atol=1e-6)
    store = lake.similarity["equal"].sel(condition="b", layer=2)
    floors = store.surrogate_rho.where((store.null > store.surrogate_rho + 1e-6).sum("permutation") <= 5, 0)
    floors = floors.mean(["participant", "channel", "draw"])
    (row,) = table.query("kind == 'types' and condition == 'b' and model == 'equal' and layer == 2").itertuples()
    assert row.floor == pytest.approx(floors[1] - floors[2:4].mean())


@pytest.mark.parametrize(
    ("lead", "layer"), [([2, 1, 0, -1, -2], 4), ([1, -1, -1, -1, -1], 2), ([1, -1, 1, -1, -1], 4), ([-1] * 5, np.nan)]
)
def test_words_overtake_at_the_layer_from_which_they_lead_for_good(study, results, rng, lead, layer):
    store, alignment = study[3].similarity["early"], results[1]["early"]
    rho = 0.3 + 0.1 * xr.DataArray([*lead, 9], dims="layer") * (store.response == "speech_envelope")
    store = store.assign(rho=rho + store.rho.copy(data=rng.normal(0, 0.01, store.rho.shape)))
    table, _ = stats.paper_tables(
        {"one": store}, {"one": alignment.assign(cell_p=0 * alignment.cell_p)}, analysis.KINDS
    )
    np.testing.assert_equal(table.query("kind == 'crossover'").estimate.tolist(), [layer] * 2)


def test_a_model_of_another_depth_is_fitted_alone(study, results):
    stores = (
        {"early": own["early"], "short": own["late"].sel(layer=[1, 2, 3])} for own in (study[3].similarity, results[1])
    )
    table, _ = stats.paper_tables(*stores, analysis.KINDS, stats.StatsSettings(zero_insignificant=False))
    assert "models" not in set(table.kind)
    assert table.query("kind == 'types'").groupby(["fit", "model"]).layer.max().to_dict() == {
        ("early", "early"): 5,
        ("short", "short"): 2,
    }


def test_a_table_of_zeros_gets_no_mixed_model_but_the_reason(study, results):
    alignment = results[1]["early"]
    table, anova = stats.paper_tables(
        study[3].similarity, {"early": alignment.assign(cell_p=alignment.cell_p + 1)}, analysis.KINDS
    )
    assert anova.empty
    assert table.query("kind != 'fall'").note.str.contains("no mixed model").all()


def test_both_cluster_tests_find_a_planted_effect(rng):
    """Both presets find the same clusters, and without positions these stay within a channel."""
    dims = {
        "condition": ["a"],
        "feature": ["f"],
        "participant": range(12),
        "channel": range(3),
        "lag": np.arange(6) / 25,
    }
    chance = xr.DataArray(rng.normal(0, 10, (1, 1, 12, 1, 1)) + np.zeros((3, 6)), dims)
    effect = chance.copy(data=rng.normal(0, 0.1, chance.shape)) + (chance.lag > 0.1) * (chance.channel < 2)
    trf = xr.Dataset({"weight": chance + effect, "chance_weight": chance})
    of_trf = xr.Dataset(dict.fromkeys(["p", "p_uncorrected"], 0 * chance[..., 0, 0, 0])).assign(participants=12)
    apart = neighbours(xr.DataArray(np.full((3, 3), np.nan), dims=("channel", "xyz")))
    paper, standard = (
        stats.cluster_test(trf, apart, of_trf, stats.StatsSettings(tests=name)) for name in ("paper", "standard")
    )
    xr.testing.assert_equal(paper[["t", "t_sum", "cluster"]], standard[["t", "t_sum", "cluster"]])
    assert {*paper.cluster.sel(lag=0.2, channel=[0, 1]).values.ravel()} == {1, 2}
    assert paper.p.sel(number=1) < 0.05
    assert standard.p.sel(number=1) < 0.05


def test_neighbours_are_near_on_the_cap():
    names = ("Fp1", "Fz", "F3", "F4", "Cz", "C3", "C4", "Pz", "P3", "P4", "Oz")
    adjoining = pd.DataFrame(testing.find_neighbours(names).toarray(), names, names) > 0
    assert adjoining.loc["Cz", ["Fz", "C3", "C4", "Pz"]].all()
    assert not adjoining.loc["Oz", ["Fz", "Cz", "Fp1"]].any()


def test_a_pca_of_each_clip_keeps_what_the_clip_has(rng):
    embedding = xr.DataArray(
        rng.standard_normal((5, 1, 30, 40)),
        {"stimulus": list("abcde"), "layer": [1]},
        ("stimulus", "layer", "frame", "dim"),
    )
    windows = rsa.cut(dict.fromkeys("abcde", 30), 25, SETTINGS.rsa)
    expected = pdist([PCA(29).fit_transform(clip).ravel() for clip in embedding.values[:, 0]])
    np.testing.assert_allclose(squareform(rsa.model_rdms(embedding, windows, 205).values[0], checks=False), expected)
