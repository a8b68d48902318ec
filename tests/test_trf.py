import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from mtrf.model import TRF
from mtrf.stats import crossval

from echolake import InputError, trf
from echolake.trf import design, ridge, surrogates

RATE = 25


def problem(rng, lengths=(200, 231, 180, 210, 199), channels=4, noise=3.0):
    """Two features and the EEG that they drive, as lists of trials and as padded labelled arrays."""
    xs = [rng.standard_normal((length, 2)) + np.array([0.5, -2]) for length in lengths]
    kernels = rng.standard_normal((2, 6, channels))
    ys = [
        1 + noise * rng.standard_normal((len(x), channels))
        + np.array([sum(np.convolve(x[:, f], kernels[f, :, c])[: len(x)] for f in range(2)) for c in range(channels)]).T
        for x in xs
    ]  # fmt: skip
    coords = {"stimulus": [f"s{index}" for index in range(len(xs))], "time": np.arange(max(lengths)) / RATE}

    def padded(trials):
        return np.array([np.pad(t, [(0, max(lengths) - len(t)), (0, 0)], constant_values=np.nan) for t in trials])

    features = xr.Dataset({name: (("stimulus", "time"), padded(xs)[..., f]) for f, name in enumerate("ab")}, coords)
    return xs, ys, features, xr.DataArray(padded(ys), coords | {"channel": range(channels)}), kernels


def plain(**settings):
    return trf.TrfSettings(**{"standardize": False, "skip_onset": 0, "surrogates": 0} | settings)


def peer(xs, ys, penalty, tmin=-0.2, tmax=0.8):
    """mTRFpy averages covariances over trials where the MATLAB toolbox sums them."""
    model = TRF(direction=1)
    model.train(xs, ys, RATE, tmin, tmax, penalty / len(xs), verbose=False)
    return model


@pytest.mark.parametrize(("penalty", "tmin", "tmax"), [(0.01, -0.2, 0.8), (30.0, 0.05, 0.3), (1.0, -0.3, -0.1)])
def test_weights_and_predictions_agree_with_mtrfpy(rng, penalty, tmin, tmax):
    xs, ys, features, eeg, _ = problem(rng)
    ours, theirs = (
        trf.fit(features, eeg, plain(penalty=penalty, tmin=tmin, tmax=tmax)),
        peer(xs, ys, penalty, tmin, tmax),
    )
    np.testing.assert_allclose(ours.lag, theirs.times)
    # mTRFpy's weights are per second, and ours per sample.
    np.testing.assert_allclose(ours.weight.transpose("feature", "lag", "channel"), theirs.weights / RATE, atol=1e-9)
    np.testing.assert_allclose(ours.intercept, theirs.bias[0] / RATE, atol=1e-9)
    predicted = trf.predict(features, ours).sel(stimulus="s2").dropna("time").T
    np.testing.assert_allclose(predicted, theirs.predict(xs[2])[0], atol=1e-9)


def test_scores_agree_with_mtrfpy(rng):
    xs, ys, features, eeg, _ = problem(rng)
    theirs = crossval(TRF(direction=1), xs, ys, RATE, -0.2, 0.8, 2.0 / 4, k=-1, average=False, verbose=False)
    np.testing.assert_allclose(trf.fit(features, eeg, plain(penalty=2.0)).r, theirs, atol=1e-9)


def test_nested_scores_agree_with_a_search_through_mtrfpy(rng):
    xs, ys, features, eeg, _ = problem(rng, noise=12)
    penalties = np.logspace(-1, 3, 9)

    def merits(train, test, penalty):
        model = peer([xs[i] for i in train], [ys[i] for i in train], penalty)
        spread = np.concatenate([ys[i] for i in train]).std(axis=0)
        guess, truth = ((part - part.mean(axis=0)) / spread for part in (model.predict(xs[test])[0], ys[test]))
        return (truth**2).sum() - ((truth - guess) ** 2).sum(), np.corrcoef(guess.ravel(), truth.ravel())[0, 1]

    def choose(trials):
        sums = [np.sum([merits(trials - {held}, held, p) for held in trials], axis=0) for p in penalties]
        explained, correlation = np.transpose(sums)
        return penalties[correlation[: explained.argmax() + 1].argmax()]

    everything, scores, chosen = set(range(5)), [], []
    for held in everything:
        chosen.append(choose(everything - {held}))
        model = peer([xs[i] for i in everything - {held}], [ys[i] for i in everything - {held}], chosen[-1])
        scores.append(model.predict(xs[held], ys[held], average=False)[1])
    ours = trf.fit(features, eeg, plain(penalty=list(penalties)))
    assert len(set(chosen)) > 1
    np.testing.assert_allclose(ours.r, np.mean(scores, axis=0), atol=1e-9)
    assert ours.penalty == pytest.approx(choose(everything))


@given(
    seed=st.integers(0, 1000),
    first=st.integers(-6, 3),
    width=st.integers(0, 8),
    clips=st.sampled_from([1, 4]),
    test=st.sampled_from([("shifted", [0]), ("shifted", [0, 2]), ("shifted", [0, 1, 2]), ("shuffled", [1])]),
    conditional=st.booleans(),
)
def test_surrogates_equal_refits_on_scrambled_designs(seed, first, width, clips, test, conditional):
    rng, lags = np.random.default_rng(seed), np.arange(first, first + width + 1)
    segments = []
    for index, length in enumerate(rng.integers(120, 160, clips)):
        series = rng.standard_normal((length, 3))
        series[rng.random(length) < 0.8, 1] = 0
        segments.append(
            design.Segment(f"s{index}", range(7, length - 2), series, rng.standard_normal((length, 2)), lags)
        )
    folds = design.split(segments, {part.stimulus: part.stimulus for part in segments}, 3, len(lags))
    method, columns = getattr(surrogates, test[0]), np.array(test[1])
    alphas = np.array([1.0, 5.0, 25.0])
    scrambling = surrogates.Scrambling.of(columns, lags, ridge.Moments.of(segments), conditional)
    changed = scrambling.changed

    def scrambled(part, draw):
        x = part.x.copy()
        if method is surrogates.shifted:
            free = design.lagged(scrambling.free(part), lags)[part.rows].reshape(len(x), -1)
            x[:, changed] += np.roll(free, surrogates.shifts(part, seed, range(3))[draw], axis=0) - free
        else:
            samples, heights = surrogates.shuffles(part, 1, seed, range(3))
            series = np.zeros(len(part.series))
            series[samples] = heights[draw]
            assert sorted(series) == sorted(part.series[:, 1])
            x[:, changed] = design.lagged(series, lags)[part.rows]
        return x

    def refit(parts, draw, alpha):
        x, y = np.vstack([scrambled(part, draw) for part in parts]), np.vstack([part.y for part in parts])
        return np.linalg.solve(x.T @ x + alpha * np.diag(np.arange(x.shape[1]) > 0), x.T @ y)

    def score(parts, draw, solution):
        guess, truth = np.vstack([scrambled(p, draw) for p in parts]) @ solution, np.vstack([p.y for p in parts])
        return [np.corrcoef(guess[:, c], truth[:, c])[0, 1] for c in range(2)]

    moments = [[ridge.Moments.of([part]) for part in fold] for fold in folds]
    null = surrogates.null(folds, moments, alphas, 2.0, scrambling, method, seed, 3)
    by_segment = []
    for draw in range(3):
        trained = [
            (fold, refit([part for other in folds if other is not fold for part in other], draw, alpha))
            for fold, alpha in zip(folds, alphas, strict=True)
        ]
        expected = np.mean([score(fold, draw, solution) for fold, solution in trained], axis=0)
        np.testing.assert_allclose(null.r[draw], expected, atol=1e-9)
        by_segment.append([score([part], draw, solution) for fold, solution in trained for part in fold])
    np.testing.assert_allclose(null.segment_r, np.mean(by_segment, axis=(0, 2)), atol=1e-9)
    weights = [refit([part for fold in folds for part in fold], draw, 2.0)[changed] for draw in range(3)]
    np.testing.assert_allclose(null.weight, np.mean(weights, axis=0), atol=1e-9)


def test_a_feature_gains_nothing_by_resembling_the_one_that_drives_the_eeg(rng):
    _, _, features, eeg, _ = problem(rng)
    features["echo"] = features.a.shift(time=1, fill_value=0) + 0 * features.a + rng.standard_normal(features.a.shape)
    # A penalty this strong is usual at the noise of real EEG. It gives the echo some of the weight of `a`.
    gains = {
        kind: trf.fit(features, eeg, trf.TrfSettings(penalty=100, surrogates=30, scrambling=kind)).gain.mean("channel")
        for kind in ("shift", "conditional")
    }
    assert abs(gains["conditional"].sel(tested="echo")) < 0.2 * abs(gains["shift"].sel(tested="echo"))
    assert gains["conditional"].sel(tested="a") > 0.03


def test_floors_are_fits_to_eeg_that_is_turned_within_clips(rng):
    _, _, features, eeg, _ = problem(rng)
    fit, turned = trf.fit(features, eeg, trf.TrfSettings(surrogates=1), seed=4), trf.turn(eeg, 4, 3)
    for name in eeg.stimulus.values:
        clip, moved = (own.sel(stimulus=name, channel=0).dropna("time").values for own in (eeg, turned.sel(draw=2)))
        (turn,) = np.flatnonzero(moved == clip[0])
        assert 0.24 < turn / len(clip) < 0.76
        np.testing.assert_array_equal(moved, np.roll(clip, turn))
    refit = trf.fit(features, turned.sel(draw=2, drop=True), trf.TrfSettings(penalty=fit.penalty.item(), surrogates=0))
    xr.testing.assert_allclose(fit.surrogate_weight.sel(draw=2, drop=True), refit.weight)


def test_surrogates_do_not_depend_on_the_batch(rng, monkeypatch):
    _, _, features, eeg, _ = problem(rng)
    at_once = trf.fit(features, eeg, trf.TrfSettings(surrogates=23))
    monkeypatch.setattr(surrogates, "_BATCH_VALUES", 20_000)
    xr.testing.assert_allclose(trf.fit(features, eeg, trf.TrfSettings(surrogates=23)), at_once)


def test_recovers_planted_kernels_whatever_a_features_offset_and_scale(rng):
    _, _, features, eeg, kernels = problem(rng, noise=0.1)
    fit = trf.fit(features, eeg, trf.TrfSettings(surrogates=5))
    np.testing.assert_allclose(fit.weight.sel(lag=slice(0, 0.21)).transpose("feature", "lag", ...), kernels, atol=0.03)
    moved = trf.fit(features.assign(a=1000 * features.a + 1e5), eeg, trf.TrfSettings(surrogates=5))
    xr.testing.assert_allclose(moved[["r", "gain"]], fit[["r", "gain"]])
    np.testing.assert_allclose(1000 * moved.weight.sel(feature="a"), fit.weight.sel(feature="a"), atol=1e-8)
    assert trf.residual(features, eeg, fit).sel(time=slice(1, None)).std() == pytest.approx(0.1, rel=0.1)


def test_only_a_feature_that_drives_the_eeg_gains(rng):
    _, _, features, eeg, _ = problem(rng)
    features["idle"] = features.a.copy(data=rng.standard_normal(features.a.shape)).where(features.a.notnull())
    gain = trf.fit(features, eeg, trf.TrfSettings(surrogates=30)).gain.mean("channel").to_series()
    assert min(gain["a"], gain["b"]) > 0.1
    assert abs(gain["idle"]) < 0.01
    assert gain["all"] > 0.6


def test_simulated_response_is_a_convolution(rng):
    xs, _, features, eeg, _ = problem(rng)
    fit = trf.fit(features, eeg, plain(penalty=1.0))
    simulated = trf.simulate(features, fit, min_lag=0).sel(feature="b", stimulus="s0", channel=1)
    kernel = fit.weight.sel(feature="b", channel=1, lag=slice(0, None))
    np.testing.assert_allclose(simulated[:200], np.convolve(xs[0][:, 1], kernel)[:200], atol=1e-10)
    assert simulated[200:].isnull().all()


@given(items=st.lists(st.sampled_from("abcdefg"), min_size=1, max_size=12), count=st.integers(3, 10))
def test_no_speech_is_in_two_folds(items, count):
    lags, names = np.arange(-2, 6), {f"s{index}": item for index, item in enumerate(items)}
    clips = [design.Span(name, range(300 + 7 * i)) for i, name in enumerate(names)]
    folds = design.split(clips, names, count, len(lags))
    assert 3 <= len(folds) <= count
    reach = [
        {(names[part.stimulus], row - lag) for part in fold for row in part.rows for lag in lags} for fold in folds
    ]
    assert sum(map(len, reach)) == len(set().union(*reach))


def test_listeners_can_be_stacked_and_a_missing_channel_stays_missing(rng):
    _, _, features, eeg, _ = problem(rng)
    stacked = xr.concat([eeg, 2 * eeg.where(eeg.channel != 1)], "participant")
    fit, alone = (trf.fit(features, data, plain(penalty=1.0)) for data in (stacked, eeg))
    xr.testing.assert_allclose(fit.weight.isel(participant=1, drop=True), 2 * alone.weight.where(alone.channel != 1))


@pytest.mark.parametrize(("scale", "message"), [(0, "c never changes"), (2, "a, c are collinear")])
def test_refuses_features_that_cannot_be_told_apart(rng, scale, message):
    _, _, features, eeg, _ = problem(rng)
    with pytest.raises(InputError, match=message):
        trf.fit(features.assign(c=scale * features.a), eeg)
