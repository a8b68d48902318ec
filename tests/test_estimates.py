"""The variance of estimates and the correction of families, against ANOVA and known sampling distributions."""

import numpy as np
import pytest
import scipy.stats
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.multitest import multipletests

from echolake.schemas.blocks import MAX_BLOCKS, Blocks
from echolake.stats.estimates import estimate_mean
from echolake.stats.families import correct_family, count_effective_tests

DIMS = ("condition", "study", "participant", "block", "other_block")


def estimate_table(table, **options):
    """`table` is (study, participant, block), or with `other_block` too."""
    counts = np.ones(table.shape[1:]) if table.ndim == 3 else np.triu(np.ones(table.shape[1:]), 1)
    shares = xr.DataArray([table * counts / counts[0].sum()], dims=DIMS[: table.ndim + 1])
    return estimate_mean(shares, xr.DataArray([counts], dims=("condition", *shares.dims[2:])), 100, 0, **options)


@given(st.integers(3, 9), st.integers(5, 12), st.integers(0, 99))
def test_the_variance_of_a_balanced_table_is_that_of_the_two_way_anova(participant_count, block_count, seed):
    rng = np.random.default_rng(seed)
    table = rng.normal(size=(participant_count, block_count)) + rng.normal(0, seed % 2, block_count)
    rows, columns = table.mean(axis=1, keepdims=True), table.mean(axis=0)
    of_rows, of_columns = block_count * rows.var(ddof=1), participant_count * columns.var(ddof=1)
    of_residuals = np.square(table - rows - columns + table.mean()).sum() / (participant_count - 1) / (block_count - 1)
    expected = (of_rows + max(0, of_columns - of_residuals)) / table.size
    assert estimate_table(table[None]).se.item() ** 2 == pytest.approx(expected)


def test_one_participant_gets_students_t_test_over_blocks(rng):
    table = rng.normal(0.5, 1, (1, 1, 14))
    test, expected = estimate_table(table).run_test(), scipy.stats.ttest_1samp(table.ravel(), 0)
    np.testing.assert_allclose([test["p_uncorrected"], test["df"]], [[expected.pvalue], [13]])
    np.testing.assert_allclose([test["ci_low"][0], test["ci_high"][0]], expected.confidence_interval())
    assert test["scope"] == ["stimuli"]
    assert estimate_table(table, cross_validated=True).se == pytest.approx(np.sqrt(2) * test["se"])


@pytest.mark.parametrize("participant_count", [1, 10])
@pytest.mark.parametrize(("participant_sd", "block_sd", "pair_sd"), [(0, 0, 0), (0.2, 0, 0), (0, 0.2, 0), (0, 0, 1)])
def test_tests_over_pairs_of_blocks_are_calibrated(rng, participant_count, participant_sd, block_sd, pair_sd):
    study_count, block_count = 2000, 16
    block_effects = rng.normal(0, block_sd, (study_count, 1, block_count, 1))
    table = (
        rng.normal(size=(study_count, participant_count, block_count, block_count)) + block_effects + block_effects.mT
    )
    table += rng.normal(0, participant_sd * (participant_count > 1), (study_count, participant_count, 1, 1))
    table += rng.normal(0, pair_sd, (study_count, 1, block_count, block_count))
    estimates = estimate_table(table)
    assert 0.01 < np.mean(estimates.run_test()["p_uncorrected"] < 0.05) < 0.075
    assert 0.9 < estimates.se.mean() / estimates.estimate.std() < 1.2


def test_the_effective_number_of_tests_follows_their_correlation(rng):
    draws = rng.standard_normal((10, 10_000))
    assert count_effective_tests(draws, 12) == pytest.approx(10, rel=0.15)
    assert count_effective_tests(np.repeat(draws[:2], 5, axis=0), 12) == pytest.approx(2, rel=0.15)
    p = np.array([0.001, np.nan, 0.04, 0.02])
    corrected = correct_family(p, draws[:4], np.full(4, 12))
    np.testing.assert_allclose(corrected[[0, 2, 3]], multipletests(p[[0, 2, 3]], method="holm-sidak")[1], rtol=0.15)
    assert np.isnan(corrected[1])


@given(st.lists(st.integers(5, 80), min_size=1, max_size=4), st.booleans())
def test_an_item_has_one_block_and_each_condition_as_many_as_it_can(sizes, shared):
    conditions = {
        f"c{index}": {f"s{index}_{item}": f"{item:02}" if shared else f"{index}_{item:02}" for item in range(size)}
        for index, size in enumerate(sizes)
    }
    blocks = Blocks.assign(conditions, {name: 1000 for items in conditions.values() for name in items}, 25).indices
    item_blocks = {(item, blocks[name]) for items in conditions.values() for name, item in items.items()}
    assert len(item_blocks) == (max(sizes) if shared else sum(sizes))
    assert [len({blocks[name] for name in items}) for items in conditions.values()] == [
        min(MAX_BLOCKS, n) for n in sizes
    ]


@given(st.lists(st.integers(10, 20_000), min_size=1, max_size=4), st.integers(0, 30))
def test_segments_cover_each_sample_once_and_last_five_seconds(lengths, skip):
    lengths = {f"s{index}": length for index, length in enumerate(lengths)}
    blocks = Blocks.assign({"": {name: name for name in lengths}}, lengths, 25)
    for name, length in lengths.items():
        parts = list(blocks.split_rows(name, range(skip, length)))
        assert [sample for _, rows in parts for sample in rows] == list(range(skip, length))
        assert all(
            blocks.find_block(name, rows[end]) == blocks.indices[name][i] for i, rows in parts for end in (0, -1)
        )
        assert len(blocks.indices[name]) == 1 or length / len(blocks.indices[name]) >= 125
