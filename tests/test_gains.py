"""What a TRF's features are tested against: covariates, joint tests, surrogate methods and matched lengths."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.signal
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.error_rates import studies
from echolake import features, stats, trf
from echolake.schemas.settings import FeatureSettings, Settings
from echolake.schemas.study import Study
from echolake.simulate.synthetic import Material
from echolake.trf.matching import match_lengths

SETTINGS = trf.TrfSettings(tmin=0, tmax=0.32, surrogates=10, floor_surrogates=1)
KERNEL = [0, 0.5, 1, -0.5, -1]


@pytest.fixture
def material(rng):
    return Material.draw(rng, 8, 20, "a")


def record(rng, driver):
    response = scipy.signal.lfilter(KERNEL, 1, driver.fillna(0)) + 0 * driver
    eeg = (response / response.std()).expand_dims(channel=2)
    return eeg + rng.normal(0, 1.5, eeg.shape)


def test_words_at_the_envelopes_rises_contribute_nothing_and_the_envelope_keeps_its_trf(rng, material):
    envelope = material.features.speech_envelope
    rises = (envelope - envelope.shift(time=1).fillna(envelope)).clip(0)
    inputs = xr.Dataset({"speech_envelope": envelope, "word_onset": (rises > rises.quantile(0.85).item()) + 0 * rises})
    eeg = record(rng, rises)
    adjusted = trf.fit(inputs, eeg, SETTINGS)
    unadjusted = trf.fit(inputs, eeg, SETTINGS, roles=dict.fromkeys(inputs, trf.Role()))
    assert unadjusted.gain.sel(tested="word_onset").mean() > 0.015
    assert abs(adjusted.gain.sel(tested="word_onset")).max() < 0.003
    xr.testing.assert_allclose(*(fit[["weight", "r", "chance_weight"]] for fit in (adjusted, unadjusted)))
    xr.testing.assert_allclose(*(fit.gain.sel(tested="speech_envelope") for fit in (adjusted, unadjusted)))


def test_the_transformed_envelope_rises_where_the_sound_starts():
    time = np.arange(6 * 8000) / 8000
    transformed = features.transform_envelope(np.sin(2000 * time) * ((time >= 2) & (time < 2.4)), 8000)
    np.testing.assert_allclose(transformed.drop_sel(transform="compressed").idxmax("time"), 2, atol=0.041)
    assert 2 < transformed.sel(transform="compressed").idxmax("time") < 2.4


def test_redundant_features_contribute_jointly_though_neither_does_alone(rng, material):
    onsets = material.features.word_onset
    inputs = material.features[["noise_envelope", "word_onset"]].assign(copy=onsets + rng.normal(0, 0.01, onsets.shape))
    roles = {"noise_envelope": trf.Role(), "word_onset": trf.Role("linguistic"), "copy": trf.Role("linguistic")}
    fit = trf.fit(inputs, record(rng, onsets), SETTINGS, roles=roles)
    gain = fit.gain.mean("channel").to_series()
    assert list(gain.index) == ["noise_envelope", "word_onset", "copy", "linguistic", "all"]
    assert gain["linguistic"] > 0.4 and abs(gain[["word_onset", "copy"]]).max() < 0.01
    np.testing.assert_allclose(fit.share.sum("segment"), gain)
    np.testing.assert_allclose(fit.r.mean() - fit.surrogate_r.mean("surrogate"), gain)


def test_a_users_feature_takes_no_surrogate_method_from_its_name(rng, material):
    entries = {"word_surprisal": FeatureSettings(column="mine", sfreq=25, kind="linguistic")}
    assert Study(None, Settings(), {}, (), entries, {}).roles == {"word_surprisal": ("linguistic", "shift")}
    smooth = material.features.speech_envelope
    named, other = (
        trf.fit(smooth.to_dataset(name=name), record(np.random.default_rng(0), smooth), SETTINGS)
        for name in ("word_surprisal", "x")
    )
    np.testing.assert_array_equal(named.surrogate_r, other.surrogate_r)


def test_the_skipped_onset_shrinks_for_sentences():
    assert [Settings().resolve_time_scales([seconds] * 9).trf.skip_onset for seconds in (60, 2, 1)] == [1, 0.5, 0.25]
    assert Settings(trf={"skip_onset": 1}).resolve_time_scales([2] * 9).trf.skip_onset == 1


@given(st.lists(st.lists(st.integers(150, 900), min_size=2, max_size=12), min_size=2, max_size=3))
def test_longer_conditions_are_cut_to_the_rows_of_the_shortest(condition_lengths):
    eeg, conditions = {}, {}
    for name, lengths in zip("abc", condition_lengths, strict=False):
        conditions[name] = {f"{name}{index}": str(index) for index in range(len(lengths))}
        values = np.where(np.arange(900) < np.array(lengths)[:, None, None], 1, np.nan)
        eeg[name] = xr.DataArray(values, {"stimulus": list(conditions[name])}, ("stimulus", "channel", "time"))
    matched = eeg | match_lengths(eeg, conditions, 25, 25)
    row_counts = np.array([int(values[..., 25:].count()) for values in matched.values()])
    shortest = min(sum(lengths) - 25 * len(lengths) for lengths in condition_lengths)
    assert (abs(row_counts / shortest - 1) <= 0.05 + 1e-9).all()


def test_conditions_of_unequal_length_are_compared_on_equal_training_data():
    kind = studies.Kind(0.15, [("equal",)], ("trf", "encoding"), ["speech_envelope"], ["speech_envelope"])
    lake = studies.simulate_lake("unequal", replace(kind, item_counts=(24, 5), participant_count=16, uneven=False), 0)
    r = lake.encoding["equal"].r.mean(["participant", "channel", "layer"])
    (row,) = (
        stats.encoding_contrasts(lake.encoding)
        .query("kind == 'conditions' and response == 'r' and layer.isna()")
        .itertuples()
    )
    assert row.ci_low < 0 < row.ci_high and row.ci_high < r[0] - r[1] + row.se
    gain = lake.trf.gain.sel(tested="all").mean(["participant", "channel"])
    assert abs(stats.gain_contrasts(lake.trf).estimate.iloc[-1]) < gain[0] - gain[1]
