"""Encoding against scikit-learn and himalaya, and against planted truths."""

import numpy as np
import pytest
import scipy.ndimage
import scipy.stats
import xarray as xr
from himalaya.kernel_ridge import WeightedKernelRidge
from hypothesis import given
from hypothesis import strategies as st
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, Ridge

from benchmarks.error_rates import layers
from echolake import InputError, clock, encoding, features, stats, trf
from echolake.embeddings import normalize_layer
from echolake.encoding.banded import Axes
from echolake.encoding.reduction import reduced
from echolake.encoding.tape import Lagged, products
from echolake.schemas.settings import Clock
from echolake.simulate.synthetic import Material

NAMES, SAMPLES, LAGS = list("abcde"), 300, np.arange(-1, 4)
SETTINGS = {"tmin": -0.04, "tmax": 0.12}


def delayed(series, lags=LAGS):
    padded = np.pad(series, ((20, 20), (0, 0)))
    return np.hstack([np.roll(padded, lag, axis=0)[20:-20] for lag in lags])


def correlation(a, b):
    return np.mean(scipy.stats.zscore(a) * scipy.stats.zscore(b), axis=0)


@pytest.fixture
def case(rng):
    """A layer that holds a sound and something more, and EEG that follows both."""
    sound, more = rng.standard_normal((2, len(NAMES), SAMPLES, 2))
    layer = np.concatenate([sound, more], axis=2) @ rng.standard_normal((4, 9)) + rng.normal(3, 0.5, (5, SAMPLES, 9))
    eeg = np.roll(sound + more, 2, axis=1) @ rng.standard_normal((2, 3)) + rng.normal(50, 3, (5, SAMPLES, 3))
    coords = {"stimulus": NAMES, "time": np.arange(SAMPLES) / 25}
    return (
        xr.DataArray(layer[:, None], {"stimulus": NAMES, "layer": [1]}, ("stimulus", "layer", "frame", "dim")),
        xr.DataArray(eeg, coords | {"channel": list("xyz")}),
        xr.Dataset({"sound": ((*coords, "band"), sound)}, coords),
    )


def test_ridge_and_banded_ridge_agree_with_scikit_learn_and_himalaya(case):
    embedding, eeg, sound = case
    settings = encoding.EncodingSettings(components=4, penalty=8, **SETTINGS)
    ours = encoding.fit(embedding, eeg, encoding.Design(sound, settings=settings, trf=trf.TrfSettings(**SETTINGS)))

    taps = clock.band_taps(Clock(), 25)
    positions = np.tile(np.arange(SAMPLES), (5, 1))
    layer, z = (
        np.array(normalize_layer(clips, positions, NAMES)) for clips in (embedding.values[:, 0], sound.sound.values)
    )
    frames = scipy.ndimage.convolve1d(layer - layer.mean(axis=1, keepdims=True), taps, axis=1, mode="reflect")
    expected = []
    for held in range(len(NAMES)):
        train = np.arange(len(NAMES)) != held

        def rows(clips):
            return np.concatenate([own[25:] for own in clips[train]]), clips[held][25:]  # noqa: B023

        frames = frames / rows(frames)[0].std(axis=0)
        pca = PCA(4).fit(rows(frames)[0])
        scale = np.sqrt(pca.transform(rows(frames)[0]).var(axis=0).mean())
        x, x_test = rows(np.array([delayed(own @ pca.components_.T / scale) for own in frames]))
        (b, b_test), (y, y_test) = rows(np.array([delayed(own) for own in z])), rows(eeg.values)
        alone, base = (Ridge(8 * 25).fit(own, y) for own in (x, b))
        rest = LinearRegression().fit(b, x)
        bands = [(b - b.mean(0), b_test - b.mean(0)), (x - rest.predict(b), x_test - rest.predict(b_test))]
        banded = WeightedKernelRidge(8 * 25, np.zeros(2), "precomputed", solver_params={"tol": 1e-9, "max_iter": 200})
        banded.fit(np.array([own @ own.T for own, _ in bands]), y - y.mean(0))
        joint = banded.predict(np.array([test @ own.T for own, test in bands]))
        of_layer, of_sound = (values - values.mean(0) for values in (alone.predict(x_test), base.predict(b_test)))
        centred, joint = y_test - y_test.mean(0), joint - joint.mean(0)
        added = ((joint - of_sound) * (centred - of_sound)).mean(0)
        scores = [correlation(prediction, y_test) for prediction in (of_layer, of_sound, joint)]
        unique = added / (centred.std(0) * (joint.std(0) + of_sound.std(0)))
        shared = ((of_layer * centred).mean(0) - added) / centred.var(0)
        expected.append([*scores, unique, shared, 1 - (centred - of_layer).var(0) / centred.var(0)])
    r, acoustic, joint, unique, shared, explained = np.mean(expected, axis=0)
    assert (joint - acoustic).min() > 0.02
    # The plain difference pays for the noise of the added weights, which the unique part does not.
    assert ((joint - acoustic < unique) & (unique < joint - acoustic + 0.015)).all()
    for name, values in {"r": r, "acoustic_r": acoustic, "unique": unique}.items():
        np.testing.assert_allclose(ours[name].squeeze(), values, atol=1e-5)
    totals = ours.share.sum("block", skipna=False).squeeze().to_series()
    assert totals["r"] == pytest.approx(r.mean(), abs=1e-5)
    assert totals["explained"] == pytest.approx(explained.mean(), abs=1e-5)
    assert totals["shared_acoustic"] == pytest.approx(shared.mean(), abs=1e-5)
    assert np.isnan(totals["shared_visual"])
    assert ours.lag_share.sum("block").idxmax("lag").item() == 0.08


def test_each_band_has_a_penalty_of_its_own(rng):
    x, y = np.column_stack([np.ones(200), rng.standard_normal((200, 9)).cumsum(axis=1)]), rng.standard_normal((200, 2))
    axes, weights = Axes.constant(xx := x.T @ x), np.zeros((10, 2))
    xy = np.array([x[part].T @ y[part] for part in np.split(np.arange(200), 2)])
    for end, alpha in ((4, 5.0), (10, 700.0)):
        axes = axes.extended(xx[:end, :end])
        weights[:end] += axes.solve(xy[:, :end], np.full(2, 0.5), np.ones(2), np.array([alpha]))[0]
    first, second = (
        x[:, 1:4] - x[:, 1:4].mean(0),
        x[:, 4:] - LinearRegression().fit(x[:, :4], x[:, 4:]).predict(x[:, :4]),
    )
    scaled = np.hstack([first / np.sqrt(5), second / np.sqrt(700)])
    np.testing.assert_allclose(x @ weights + y.mean(0), Ridge(1).fit(scaled, y).predict(scaled), atol=1e-5)


@given(st.integers(0, 99), *[st.integers(-4, 3), st.integers(1, 5)] * 2)
def test_products_of_lagged_columns_need_only_their_first_lags(seed, first, count, other_first, other_count):
    a, b = (np.random.default_rng(seed).standard_normal((60, width)) for width in (2, 3))
    lags, others, places = first + np.arange(count), other_first + np.arange(other_count), [slice(0, 21), slice(30, 59)]
    rows = np.r_[tuple(places)]
    expected = delayed(a, lags)[rows].T @ delayed(b, others)[rows]
    np.testing.assert_allclose(products(Lagged(a, lags), Lagged(b, others), places), expected, atol=1e-10)


def test_the_reduction_knows_nothing_of_the_held_out_clip(rng):
    """A new direction in one clip takes the only axis for the other clips' folds, but not for its own."""
    frames, folds = rng.standard_normal((600, 6)), [[slice(start, start + 200)] for start in (0, 200, 400)]
    frames[:, :2] += rng.standard_normal((600, 1))
    before = reduced(frames, folds, 1)
    frames[:200, 2:] += 100 * rng.standard_normal((200, 1))
    after = reduced(frames, folds, 1)
    np.testing.assert_allclose(after[0][200:], before[0][200:])
    assert abs(correlation(after[1][400:], before[1][400:])) < 0.3


def test_a_listeners_result_depends_on_nobody_else(case):
    embedding, eeg, sound = case
    lacking = eeg.where((eeg.stimulus != "b") & (eeg.channel != "y") & ((eeg.stimulus != "c") | (eeg.time < 8)))
    everyone = xr.concat([eeg, lacking, eeg * np.nan, -eeg], "participant").assign_coords(participant=list("pqrs"))
    together = encoding.fit(embedding, everyone, design := encoding.Design(sound))
    for name in "pqs":
        alone = encoding.fit(embedding, everyone.sel(participant=name, drop=True), design)
        xr.testing.assert_identical(together.sel(participant=name, drop=True), alone)
    assert together.r.sel(participant="q").notnull().values.tolist() == [[True, False, True]]
    assert together.weight.sel(participant="q").values.tolist() == [0.25, 0, 0.25, 0.25, 0.25]
    assert together.sel(participant="r").to_dataarray().isnull().all()
    with pytest.raises(InputError, match="at 50 Hz and the clock at 25"):
        encoding.fit(embedding, eeg.assign_coords(time=eeg.time / 2))


def test_the_penalty_that_is_chosen_is_near_the_best(rng):
    material = Material.draw(rng, 8, 30, "a")
    network, eeg = material.network(rng, [0.5]), material.listeners(rng, 6, list("wxyz"), 0.15)

    def explained(**options):
        fit = encoding.fit(network, eeg, encoding.Design(settings=encoding.EncodingSettings(**options)))
        return fit.share.sel(score="explained").sum().item()

    fixed = [explained(penalty=penalty) for penalty in np.logspace(0, 5, 6)]
    assert explained() > 0.9 * max(fixed) > 0 > fixed[0]


def test_what_a_layer_shares_follows_what_it_holds(rng):
    material = Material.draw(rng, 8, 40, "a")
    material.features["speech_envelope"] = material.elsewhere(rng).features.speech_envelope  # unrelated to the words
    network, eeg = material.network(rng, [0.0, 1.0]), material.listeners(rng, 5, list("wxyz"), 0.6)
    kinds = {"speech_envelope": "acoustic", "word_onset": "linguistic", "word_surprisal": "linguistic"}
    design = encoding.Design(material.features, kinds | {"noise_envelope": "visual"})
    result = stats.encoding_test(encoding.fit(network, eeg, design).expand_dims(condition=["a"])).squeeze()
    shares = (result.estimate / result.estimate.sel(measure="explained")).to_pandas()
    assert shares.loc["shared_acoustic", 1] > 0.9 > 0.1 > abs(shares.loc["shared_acoustic", 2])
    assert shares.loc["shared_linguistic", 2] > 0.9 > 0.1 > abs(shares.loc["shared_linguistic", 1])
    assert abs(shares.loc["shared_visual"]).max() < 0.05
    assert (result.p.sel(measure="unique") < 0.05).values.tolist() == [False, True]
    assert (result.unique_channel_p < 0.05).sum("channel").values.tolist() == [0, 4]


def test_one_long_story_is_tested_over_segments_and_one_participant_over_stimuli(rng):
    material = Material.draw(rng, 1, 200, "a")
    fit = encoding.fit(material.network(rng, [0.5]), material.listeners(rng, 5, list("xy"), 0.4))
    fit = fit.expand_dims(condition=["a"])
    result = stats.encoding_test(fit).squeeze()
    assert (fit.weight > 0).sum("block").values.tolist() == [[24] * 5]
    assert result.p.sel(measure="r") < 0.01 and result.scope.sel(measure="r") == "participants and stimuli"
    assert result.note.sel(measure="unique") == "no acoustic feature in this condition"
    alone = stats.encoding_test(fit.isel(participant=[0])).squeeze().sel(measure="r")
    assert alone.estimate.item() == pytest.approx(fit.r.isel(participant=0).mean().item(), abs=1e-6)
    assert alone.p < 0.01 and alone.scope == "stimuli"
    with pytest.raises(InputError, match="1 of its channels selected"):
        stats.encoding_test(fit.sel(channel=["x"]))


def test_the_unique_part_is_unbiased_where_there_is_none(rng):
    material = Material.draw(rng, 8, 12, "a")
    network, eeg = material.network(rng, [0.5]), material.listeners(rng, 100, list("wxyz"), 0.2, ["speech_envelope"])
    fit = encoding.fit(network, eeg, encoding.Design(material.features[["speech_envelope"]]))
    unique = fit.unique.mean("channel").values.ravel()
    assert abs(unique.mean()) < 3 * scipy.stats.sem(unique) < 0.005


@pytest.mark.parametrize(("drivers", "sign"), [(["speech_envelope"], 1), (["word_onset", "word_surprisal"], -1)])
def test_shared_variance_and_the_profile_over_depth_follow_the_brain(rng, drivers, sign):
    material = Material.draw(rng, 12, 20, "a")
    network, eeg = material.network(rng, [0.02, 0.5, 0.98]), material.listeners(rng, 8, list("wx"), 0.5, drivers)
    design = encoding.Design(material.features, {"word_onset": "linguistic", "word_surprisal": "linguistic"})
    table = stats.encoding_contrasts({"net": encoding.fit(network, eeg, design).expand_dims(condition=["a"])})
    (sides,) = table.query("kind == 'types' and layer.isna()").itertuples()
    slope, peak = table.query("kind in ['depth', 'peak'] and response == 'r'").itertuples()
    assert (np.sign(sides.estimate), np.sign(slope.estimate)) == (sign, -sign)
    assert max(sides.p, slope.p, peak.p) < 0.05
    assert peak.ci_low <= peak.estimate <= peak.ci_high and not peak.ci_low <= 2 + sign <= peak.ci_high
    assert (table.query("kind == 'crossover'").p > 0.05).all()


def test_shared_variance_crosses_over_where_the_network_does_and_shifts_with_it(rng):
    material = Material.draw(rng, 16, 30, "a", uneven=False)
    eeg = material.listeners(rng, 8, list("wx"), 1, ["speech_envelope", "word_onset"])
    design = encoding.Design(material.features[["speech_envelope", "word_onset"]], {"word_onset": "linguistic"})
    shares = {"early": [0.02, 0.98, 0.98, 0.98], "late": [0.02, 0.02, 0.02, 0.98]}
    stores = {
        name: encoding.fit(material.network(rng, linguistic), eeg, design).expand_dims(condition=["a"])
        for name, linguistic in shares.items()
    }
    rows = stats.encoding_contrasts(stores).query("kind in ['crossover', 'shift']")
    np.testing.assert_allclose(rows.estimate, [1.5, 3.5, -2], atol=0.3)
    assert (rows.p < 0.05).all() and ((rows.ci_low < rows.estimate) & (rows.estimate < rows.ci_high)).all()


def test_a_real_networks_layer_is_found_and_the_envelope_is_none(data):
    """Whisper hears LJ Speech. The EEG is simulated."""
    sentences = [features.read_audio(path, 16000)[0] for path in sorted(data.glob("speech/ljspeech/*.wav"))]
    speech = [(np.concatenate(sentences[start : start + 4])[: 29 * 16000], 16000) for start in range(0, 24, 4)]
    stores = layers.fit_studies(*layers.embed_speech(speech, "openai/whisper-tiny"), [1, 2, 3, 4, None], seed=0)
    *planted, envelope = (stats.encoding_test(store).isel(condition=0) for store in stores)
    for layer, result in enumerate(planted, 1):
        assert result.estimate.sel(measure="r").idxmax() == layer
        assert result.p.sel(measure="unique", layer=layer) < 0.05
    assert (envelope.p.sel(measure="r") < 0.05).all()
    assert (envelope.p.sel(measure="unique") > 0.05).all()
