"""The standard tests, against independent computations and planted truths."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.stats
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.multitest import multipletests

from benchmarks.error_rates import analysis, studies, testing
from echolake import InputError, rsa, stats
from echolake.simulate.synthetic import Material
from echolake.stats import p_values
from echolake.stats.crossover import crossing

SETTINGS = studies.build_settings(studies.Kind(0, []), 0)


def drawn(rng, items=8, participants=8, conditions="ab", networks=("early", "late")):
    material = Material.draw(rng, items, 12, conditions)
    embeddings = {name: material.network(rng, studies.NETWORKS[name]) for name in networks}
    return material, embeddings, material.listeners(rng, participants, studies.CHANNELS, 0.6)


def all_tests(lake, settings=SETTINGS.stats):
    of_trf = stats.trf_test(lake.trf, settings)
    alignments = {
        name: stats.alignment_test(own, lake.group[name], of_trf, settings) for name, own in lake.similarity.items()
    }
    return of_trf, alignments, stats.contrast_test(lake.similarity, alignments, of_trf, analysis.KINDS, settings)


@pytest.fixture(scope="module")
def planted():
    material, networks, eeg = drawn(np.random.default_rng(0), items=12, participants=10)
    return material, networks, eeg, analysis.analyse(material, networks, eeg, SETTINGS)


def test_p_counts_the_observation_and_corrects_by_the_largest_cell():
    null = xr.DataArray([[1, 2, 3, 4], [40, 30, 20, 10], [np.nan] * 4], dims=("cell", "draw"))
    p = stats.permutation_p(xr.DataArray([5, 0, 1], dims="cell"), null, "draw")
    np.testing.assert_allclose(p.p_uncorrected, [1 / 5, 1, np.nan])
    np.testing.assert_allclose(p.p, [2 / 5, 1, np.nan])


@given(st.lists(st.floats(0, 1) | st.just(np.nan), min_size=1, max_size=12))
def test_corrections_leave_untested_cells_out_of_the_family(values):
    p, tested = np.array(values), np.isfinite(values)
    assert (np.isfinite(p_values.fdr(p)) == tested).all()
    if tested.any():
        np.testing.assert_allclose(p_values.fdr(p)[tested], multipletests(p[tested], method="fdr_bh")[1], atol=1e-12)


@given(st.floats(1.01, 5.99))
def test_a_straight_line_crosses_where_it_is_zero(layer):
    assert crossing(layer - np.arange(1.0, 7))[1] == pytest.approx(layer)


def test_shares_are_sums_of_rank_products_by_item(planted):
    material, networks, eeg, lake = planted
    items = material.conditions["b"]
    windows = rsa.cut({name: material.lengths[name] for name in items})
    layer = rsa.model_rdms(networks["late"], windows).sel(layer=2).values[windows.pairs]
    channels = rsa.response_rdms(eeg.sel(participant="sim3"), windows).values[:, *windows.pairs]
    layer, channels = (scipy.stats.zscore(scipy.stats.rankdata(own, axis=-1), axis=-1) for own in (layer, channels))
    first, second = (windows.stimulus[index] for index in windows.pairs)
    pair = (first == "b2") & (second == "b5")
    cell = lake.similarity["late"].sel(condition="b", response="eeg", layer=2, participant="sim3")
    assert cell.share.sel(block=2, other_block=5) == pytest.approx(
        (channels * layer)[:, pair].mean(0).sum() / len(layer)
    )
    assert cell.pairs.sel(block=2, other_block=5) == pair.sum()
    simulated = lake.similarity["late"].sel(response="word_onset")
    np.testing.assert_allclose(simulated.floor, simulated.surrogate_rho.mean(["channel", "draw"]))
    for store in (lake.similarity["early"], lake.geometry):
        np.testing.assert_allclose(store.share.sum(["block", "other_block"]), store.rho.mean("channel"), atol=1e-6)


def test_contrasts_are_differences_of_the_alignments_and_their_floors(planted):
    lake = planted[3]
    _, alignments, table = all_tests(lake)
    early, late = (own[["rho", "floor"]].to_dataarray() for own in alignments.values())
    a, b = early.sel(condition="a"), early.sel(condition="b")
    words = a.sel(response=["word_onset", "word_surprisal"]).mean("response")
    onsets = a.sel(response="word_onset")
    expected = {
        "contrast == 'layer 2 - layer 5' and response == 'word_onset'": onsets.sel(layer=2) - onsets.sel(layer=5),
        "kind == 'depth' and response == 'word_onset'": np.polyfit(a.layer, onsets.T, 1)[0],
        "kind == 'types' and layer == 3": (a.sel(response="speech_envelope") - words).sel(layer=3),
        "kind == 'fall' and layer == 1": (a.sel(response="eeg") - a.sel(response="residual")).sel(layer=1),
        "kind == 'conditions' and response == 'eeg' and layer.isna()": (a - b).sel(response="eeg").mean("layer"),
        "kind == 'models' and response == 'eeg' and layer == 4": (a - late.sel(condition="a")).sel(
            response="eeg", layer=4
        ),
    }
    for query, values in expected.items():
        (row,) = table.query(f"model != 'late' and condition != 'b' and {query}").itertuples()
        np.testing.assert_allclose([row.estimate, row.floor], values, atol=1e-9)
        assert row.ci_low < row.estimate < row.ci_high
        assert row.p >= row.p_uncorrected
        assert 9 <= row.df <= 29


def test_the_crossover_of_predicted_responses_is_a_fact_about_the_network(planted):
    lake = planted[3]
    of_trf, alignments, table = all_tests(lake)
    assert (of_trf.p < 0.01).all()
    assert (alignments["early"].p.sel(response="eeg") < 0.05).all()
    assert (alignments["early"].p.sel(response="word_onset") >= of_trf.p.sel(feature="word_onset")).all()
    rows = table.query("contrast == 'acoustic - linguistic' or kind == 'shift' and response.str.contains('acoustic')")
    crossovers, shifts = rows.query("kind == 'crossover'"), rows.query("kind == 'shift'")
    assert crossovers.query("model == 'early'").estimate.between(2, 3).all()
    assert crossovers.query("model == 'late'").estimate.between(4, 5).all()
    assert shifts.estimate.between(-2.5, -1.5).all()
    assert (pd.concat([crossovers, shifts]).p_network < 0.05).sum() == 6
    assert (pd.concat([crossovers, shifts]).p > 0.05).all()
    fall = table.query("kind == 'fall' and model == 'early' and layer == 1")
    assert (fall.p < 0.05).all() and (fall.estimate > fall.floor).all()
    assert (stats.geometry_test(lake.geometry, of_trf).p < 0.05).all()


def test_p_is_below_alpha_only_where_the_interval_excludes_the_floor(planted):
    of_trf, alignments, table = all_tests(planted[3])
    alignment = alignments["late"].drop_dims("channel")
    for rows in (of_trf.to_dataframe().assign(floor=0), alignment.to_dataframe(), table.query("kind != 'peak'")):
        excludes_floor = (rows.ci_low > rows.floor) | (rows.ci_high < rows.floor)
        assert excludes_floor[rows.p_uncorrected < 0.05].all()
        assert set(rows.scope) == {"participants and stimuli"}
    measured = table.query("response == 'eeg' and kind != 'peak'")
    is_excluded = (measured.ci_low > measured.floor) | (measured.ci_high < measured.floor)
    assert 0 < is_excluded.sum() < len(measured)
    assert is_excluded.equals(measured.p_uncorrected < 0.05)
    assert table.p_network.isna().equals(table.response.isin(["eeg", "residual"]) | (table.kind == "fall"))
    excess = planted[3].similarity["late"].rho.mean("channel") - planted[3].similarity["late"].floor
    np.testing.assert_array_equal(alignment.participants_with_effect, (excess > 0).sum("participant"))


def test_a_subset_of_participants_is_used_and_one_of_channels_is_refused(planted):
    lake, subset = planted[3], planted[3].select_participants(slice(4))
    _, alignments, table = all_tests(subset)
    expected = lake.similarity["early"].rho.isel(participant=slice(4)).mean(["participant", "channel"])
    np.testing.assert_allclose(alignments["early"].rho, expected)
    assert (table.participants == 4).all()
    assert alignments["early"].group_rho.isnull().all()
    of_trf = stats.trf_test(lake.trf)
    with pytest.raises(InputError, match="based on 10 participants, but 4 are selected"):
        stats.alignment_test(subset.similarity["early"], subset.group["early"], of_trf)
    channels = {"channel": ["Fz", "Cz"]}
    for run_test in (
        lambda: stats.trf_test(lake.trf.sel(channels)),
        lambda: stats.gain_contrasts(lake.trf.sel(channel="Cz")),
        lambda: stats.geometry_test(lake.geometry.sel(channels), of_trf),
        lambda: stats.alignment_test(lake.similarity["early"].sel(channels), lake.group["early"].sel(channels), of_trf),
        lambda: stats.cluster_test(lake.trf.sel(channels), None, of_trf),
    ):
        with pytest.raises(InputError, match="of its channels selected"):
            run_test()


def test_models_of_different_depth_are_compared_by_relative_depth_and_copies_do_not_differ(planted):
    lake = planted[3]

    def models(stores):
        short = stores["late"].sel(layer=[1, 4, 6]).assign_coords(layer=[1, 2, 3])
        return {"early": stores["early"], "copy": stores["early"], "short": short}

    _, _, table = all_tests(replace(lake, similarity=models(lake.similarity), group=models(lake.group)))
    assert (table.query("contrast == 'early - copy'").p > 0.99).all()
    assert table.query("contrast == 'early - short'").layer.isna().all()
    layer = table.query("kind == 'crossover' and condition == 'a'").groupby("model").estimate.first()
    shift = table.query("kind == 'shift' and contrast == 'early - short'").estimate.iloc[0]
    assert shift == pytest.approx(layer["early"] - (1 + (layer["short"] - 1) * 5 / 2))


def test_on_noise_the_residual_falls_as_far_as_its_floor(rng):
    material, networks, _ = drawn(rng, conditions="a", networks=["early"])
    lake = analysis.analyse(
        material,
        networks,
        material.listeners(rng, 24, studies.CHANNELS, 0),
        SETTINGS.model_copy(
            update={
                "trf": SETTINGS.trf.model_copy(update={"penalty": (0.01,), "floor_surrogates": 3}),
                "rsa": SETTINGS.rsa.model_copy(update={"standardize": False}),
            }
        ),
    )
    (fall,) = all_tests(lake)[2].query("kind == 'fall' and layer == 1").itertuples()
    assert fall.ci_low > 0
    assert fall.floor == pytest.approx(fall.estimate, rel=0.35)
    assert fall.p > 0.05


@pytest.mark.parametrize(
    ("item_count", "seconds", "participant_count"), [(1, 90, 4), (3, 30, 4), (8, 12, 1), (1, 90, 2)]
)
def test_few_stimuli_or_participants_get_every_test_with_its_scope(rng, item_count, seconds, participant_count):
    material = Material.draw(rng, item_count, seconds, "a")
    networks = {"early": material.network(rng, studies.NETWORKS["shallow"])}
    lake = analysis.analyse(
        material, networks, material.listeners(rng, participant_count, studies.CHANNELS, 1), SETTINGS
    )
    of_trf, alignments, table = all_tests(lake)
    scope = "participants and stimuli" if participant_count > 2 else "stimuli"
    assert table.p.notna().all() and set(table.scope) == {scope}
    for result in (of_trf, alignments["early"], stats.geometry_test(lake.geometry, of_trf)):
        assert result.ci_low.notnull().all() and (result.scope == scope).all()
    assert of_trf.p.sel(feature="all") < 0.05 and alignments["early"].p.sel(response="eeg").min() < 0.05


def test_a_design_too_small_for_a_test_gets_no_number_but_the_reason(rng):
    material, networks, eeg = drawn(rng, 1, 4, "a", ["early"])
    lake = analysis.analyse(material, networks, eeg, SETTINGS)
    of_trf, alignments, table = all_tests(lake)
    assert table.estimate.notna().any()
    assert table[["p", "ci_low", "se"]].isna().all(axis=None)
    assert set(table.note) == {"fewer than 5 items or segments of 5 s"} and set(table.scope) == {""}
    for result in (of_trf, alignments["early"], stats.geometry_test(lake.geometry, of_trf)):
        assert result.ci_low.isnull().all() and result.p.isnull().all()
        assert (result.note == table.note[0]).all()


def test_clusters_lie_where_the_response_was_planted(planted):
    lake = planted[3]
    of_trf = stats.trf_test(lake.trf)
    clusters = stats.cluster_test(lake.trf, testing.find_neighbours(studies.CHANNELS), of_trf)
    own = clusters.sel(condition="a", feature="speech_envelope")
    difference = (lake.trf.weight - lake.trf.chance_weight).sel(condition="a", feature="speech_envelope")
    difference -= difference.sel(lag=slice(None, 0)).mean("lag")
    np.testing.assert_allclose(own.t, scipy.stats.ttest_1samp(difference, 0).statistic.T)
    signs = {}
    for lag in (0.12, 0.2):
        (number,) = set(own.cluster.sel(lag=lag).values)
        assert own.t_sum.sel(number=number) == pytest.approx(own.t.where(own.cluster == number).sum())
        assert own.p_uncorrected.sel(number=number) < 0.05
        signs[lag] = np.sign(own.t_sum.sel(number=number))
    assert signs == {0.12: -1, 0.2: 1}
    five, six = (lake.trf.isel(participant=slice(count)) for count in (5, 6))
    few = stats.cluster_test(five, testing.find_neighbours(studies.CHANNELS), stats.trf_test(five))
    assert few.p.isnull().all() and (few.note == "fewer than 6 participants").all()
    six = stats.cluster_test(six, testing.find_neighbours(studies.CHANNELS), stats.trf_test(six))
    assert six.p.isnull().all() and six.p_uncorrected.min() == 1 / 32
    assert (six.note == "32 sign flips are too few to correct for 6 TRFs").all()
