import numpy as np
import pytest
import rsatoolbox
import scipy.stats
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from echolake import rsa
from echolake.rsa.ranks import unit_ranks
from echolake.seeds import generator


def material(rng, lengths, channels=3, layers=2):
    coords, time = {"stimulus": list(lengths)}, max(lengths.values())
    embedding = rng.standard_normal((len(lengths), layers, time, 4))
    response = embedding[:, 0, None, :, 0] + rng.standard_normal((len(lengths), channels, time))
    return (
        xr.DataArray(embedding, coords | {"layer": range(1, layers + 1), "frame": range(time), "dim": range(4)}),
        xr.DataArray(response, coords | {"channel": range(channels), "time": np.arange(time) / 25}),
    )


def peer_rdm(patterns, distance):
    """rsatoolbox's RDM; its Euclidean one is the squared distance over the number of values."""
    rdms = rsatoolbox.rdm.calc_rdm(rsatoolbox.data.Dataset(patterns - patterns.mean(axis=0)), method=distance)
    return np.sqrt(rdms.get_matrices()[0] * patterns.shape[1]) if distance == "euclidean" else rdms.get_matrices()[0]


@pytest.mark.parametrize(("window", "distance"), [(1.0, "correlation"), ("clip", "euclidean"), ("clip", "correlation")])
def test_rdms_and_rho_agree_with_rsatoolbox(rng, window, distance):
    lengths = {f"s{index}": 110 + 9 * index for index in range(7)}
    embedding, response = material(rng, lengths)
    windows = rsa.cut(
        lengths, 25, rsa.RsaSettings(window=window, distance=distance, span=4, delay=(0, 0), standardize=False)
    )
    if window == "clip":
        cuts = [(name, slice((length - 100) // 2, (length - 100) // 2 + 100)) for name, length in lengths.items()]
    else:
        cuts = [(name, slice(25 * k, 25 * k + 25)) for name, length in lengths.items() for k in range(length // 25)]
    same = np.equal.outer(*[[name for name, _ in cuts]] * 2)

    def peer(data):
        return peer_rdm(np.array([data.sel(stimulus=name).values[cut].ravel() for name, cut in cuts]), distance)

    layers = np.array([peer(embedding.sel(layer=layer)) for layer in (1, 2)])
    channels = np.array([peer(response.sel(channel=channel)) for channel in range(3)])
    ours = rsa.model_rdms(embedding, windows)
    np.testing.assert_allclose(ours, layers, atol=1e-9)
    np.testing.assert_allclose(rsa.response_rdms(response, windows), channels, atol=1e-9)
    across = (
        rsatoolbox.rdm.RDMs(np.where(same, np.nan, part)[:, *np.triu_indices(len(cuts), 1)])
        for part in (layers, channels)
    )
    rho = rsa.compare(response, rsa.Layers(ours), windows).rho
    np.testing.assert_allclose(rho, rsatoolbox.rdm.compare(*across, method="spearman"), atol=1e-9)


@given(st.lists(st.integers(0, 6), min_size=3, max_size=40).filter(lambda values: len(set(values)) > 1))
def test_ties_are_ranked_as_scipy_ranks_them(values):
    other = np.arange(len(values)) ** 3 % 11
    expected = scipy.stats.spearmanr(values, other).statistic
    assert unit_ranks(np.array(values, float)) @ unit_ranks(other) == pytest.approx(expected)


def test_as_many_pairs_as_a_large_study_has_are_ranked_as_scipy_ranks_them(rng):
    values = np.append(1 + 0.3 * rng.standard_normal(400_000), np.ones(1000))
    other = values + rng.standard_normal(len(values))
    assert unit_ranks(values) @ unit_ranks(other) == pytest.approx(scipy.stats.spearmanr(values, other)[0], abs=1e-10)


@pytest.mark.parametrize("design", ["clips", "shared items", "one clip", "a clip not heard"])
def test_many_windows_give_scipys_rho_though_they_are_counted_in_levels(rng, design):
    lengths = {"s0": 7500} if design == "one clip" else {f"s{index}": 900 + 40 * index for index in range(8)}
    embedding, response = material(rng, lengths, channels=4)
    # Slow drift crowds the correlations at their ends, and rare pulses tie them.
    time = np.arange(response.sizes["time"])
    response[:, 1] = np.sin(time / 900 + rng.uniform(0, 6, (len(lengths), 1))) + 1e-6 * response[:, 1]
    response[:, 2] *= rng.random(response[:, 2].shape) < 0.01
    response[:, 3] = 0
    if design == "a clip not heard":
        response[2] = np.nan
    items = {name: str(index % 6) for index, name in enumerate(lengths)} if design == "shared items" else None
    windows = rsa.cut(lengths, items=items)
    layers = rsa.model_rdms(embedding.astype(np.float32), windows)
    np.testing.assert_allclose(layers, rsa.model_rdms(embedding, windows), atol=1e-5)
    comparison, channels = rsa.compare(response, rsa.Layers(layers), windows), rsa.response_rdms(response, windows)
    assert comparison.windows.many
    first, second = (comparison.kept[own] for own in comparison.windows.pairs)
    expected = scipy.stats.spearmanr(*(own.values[:3, first, second].round(11) for own in (layers, channels)), axis=1)
    np.testing.assert_allclose(comparison.rho[:, :2], expected.statistic[:2, 2:4], atol=1e-5)
    np.testing.assert_allclose(comparison.rho[:, 2], expected.statistic[:2, 4], atol=5e-3)
    assert comparison.rho[:, 3].isnull().all()


@pytest.mark.parametrize("length", [90, 240])
def test_null_is_rho_of_relabelled_clips(rng, length):
    lengths = dict.fromkeys("abcdef", length)
    embedding, response = material(rng, lengths)
    windows = rsa.cut(lengths)
    layers = rsa.Layers(rsa.model_rdms(embedding, windows))
    null, orders = rsa.null(rsa.compare(response, layers, windows), 20, seed=3), generator(3, "relabel", *lengths)
    for permutation, order in enumerate(windows.relabel(orders, 20)):
        moved = response.sel(stimulus=list(windows.stimulus[order][:: len(windows) // 6]))
        expected = rsa.compare(moved.assign_coords(stimulus=list(lengths)), layers, windows).rho.mean("channel")
        np.testing.assert_allclose(null.sel(permutation=permutation), expected, atol=1e-9)


@given(st.lists(st.integers(33, 300), min_size=1, max_size=9), st.integers(0, 99))
def test_relabelling_is_a_permutation_that_keeps_times_or_clips(lengths, seed):
    windows = rsa.cut({f"s{index}": length for index, length in enumerate(lengths)})
    _, order = windows.relabel(np.random.default_rng(seed), 2)
    assert sorted(order) == list(range(len(windows)))
    if not windows.turned:
        assert (windows.start[order] == windows.start).all()
    else:
        assert (windows.stimulus[order] == windows.stimulus).all()
        assert (windows.allowed[np.ix_(order, order)] == windows.allowed).all()


def test_a_range_of_delays_averages_products_over_them(rng):
    lengths = dict.fromkeys("abcde", 60)
    _, response = material(rng, lengths)

    def squares(delay):
        windows = rsa.cut(lengths, 25, rsa.RsaSettings(window=1, distance="euclidean", delay=delay))
        return rsa.response_rdms(response, windows) ** 2

    expected = sum(squares((lag / 25, lag / 25)) for lag in range(2, 6)) / 4
    np.testing.assert_allclose(squares((0.08, 0.2)), expected, atol=1e-9)


def test_uses_what_a_listener_has(rng):
    lengths = dict.fromkeys("abcdefg", 110)
    embedding, response = material(rng, lengths)
    settings = rsa.RsaSettings(distance="euclidean", standardize=False)
    windows, fewer = rsa.cut(lengths, 25, settings), rsa.cut(dict.fromkeys("abcefg", 110), 25, settings)
    partial = response.where((response.stimulus != "d") & (response.channel != 1))
    rho = rsa.compare(partial, rsa.Layers(rsa.model_rdms(embedding, windows)), windows).rho
    expected = rsa.compare(response, rsa.Layers(rsa.model_rdms(embedding, fewer)), fewer).rho
    xr.testing.assert_allclose(rho, expected.where(expected.channel != 1))


def test_pairs_of_one_item_are_left_out():
    items = {"a": "x", "b": "x"} | {name: name for name in "cdef"}
    windows = rsa.cut(dict.fromkeys(items, 100), items=items)
    assert all(items[windows.stimulus[i]] != items[windows.stimulus[j]] for i, j in zip(*windows.pairs, strict=True))


def test_a_very_short_clip_does_not_shorten_whole_clips():
    windows = rsa.cut({"a": 1500, "b": 1400, "c": 1450, "d": 50}, 25, rsa.RsaSettings(window="clip", delay=(0, 0)))
    assert (windows.size, list(windows.stimulus), list(windows.start)) == (1200, ["a", "b", "c"], [150, 100, 125])


@given(st.lists(st.integers(20, 2000), min_size=1, max_size=60), st.integers(10, 80))
def test_the_sets_hold_every_window_once_and_none_exceeds_the_maximum(lengths, max_windows):
    lengths = {f"s{index}": length for index, length in enumerate(lengths)}
    sets = rsa.cut_sets(lengths, 25, rsa.RsaSettings(window=1, max_windows=max_windows))
    expected = [(name, start) for name, length in lengths.items() for start in range(0, length - 8 - 24, 25)]
    assert sorted(window for windows in sets for window in zip(windows.stimulus, windows.start, strict=True)) == sorted(
        expected
    )
    assert max(map(len, sets)) <= max_windows


def test_sentences_get_shorter_windows_unless_a_length_is_set():
    lengths = {f"s{index}": 50 for index in range(20)}
    assert (rsa.cut(lengths).size, len(rsa.cut(lengths))) == (12, 60)
    assert rsa.cut(lengths | {"story": 5000}).size == rsa.cut(lengths, 25, rsa.RsaSettings(window=1)).size == 25


def test_windows_are_bounded_and_small_designs_say_why_they_have_no_test():
    assert len(rsa.cut(dict.fromkeys("abcdefgh", 25 * 3600))) <= 1000
    assert "6 ways" in rsa.cut(dict.fromkeys("abc", 100), 25, rsa.RsaSettings(window="clip")).untestable()
    assert "pairs" in rsa.cut({"a": 20}).untestable()
    assert not rsa.cut({"a": 1250}).untestable()
