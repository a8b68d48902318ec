"""A layer's scores depend on what it encodes, not on the scale of its dimensions or on a table of positions."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from echolake import encoding, rsa
from echolake.embeddings import normalize_layer

CLIP_COUNT, FRAME_COUNT, WIDTH = 16, 250, 48
STIMULI = [f"s{index}" for index in range(CLIP_COUNT)]
DESIGN = encoding.Design(settings=encoding.EncodingSettings(components=4, tmin=0, tmax=0.2))


@pytest.fixture
def layer(rng):
    """Eight dimensions share a signal, and the others are noise."""
    values = rng.normal(size=(CLIP_COUNT, 1, FRAME_COUNT, WIDTH))
    values[..., :8] += 2 * rng.normal(size=(CLIP_COUNT, 1, FRAME_COUNT, 1))
    return xr.DataArray(values.astype(np.float32), {"stimulus": STIMULI}, ("stimulus", "layer", "frame", "dim"))


def record(rng, signal):
    """Return EEG that follows `signal` (stimulus, frame) after 80 ms."""
    values = np.roll(signal, 2, axis=1)[:, None] + 2 * rng.normal(size=(CLIP_COUNT, 3, FRAME_COUNT))
    return xr.DataArray(values, {"stimulus": STIMULI, "channel": range(3), "time": np.arange(FRAME_COUNT) / 25})


def compute_scores(layer, eeg):
    windows = rsa.cut(dict.fromkeys(STIMULI, FRAME_COUNT))
    rho = rsa.compare(eeg, rsa.Layers(rsa.model_rdms(layer, windows)), windows).rho
    return np.array([encoding.fit(layer, eeg, DESIGN).r.mean(), rho.mean()])


def build_table(positions):
    return 10 * np.sin(np.multiply.outer(positions, np.geomspace(0.01, 2, WIDTH))).astype(np.float32)


def test_scores_are_invariant_to_the_scale_and_offset_of_each_dimension(rng, layer):
    eeg = record(rng, layer.values[:, 0, :, :8].mean(axis=2))
    scales = (10 ** rng.uniform(-3, 3, WIDTH)).astype(np.float32)
    expected = compute_scores(layer, eeg)
    assert (expected > 0.1).all()
    np.testing.assert_allclose(compute_scores((layer + 7) * scales, eeg), expected, atol=1e-3)


@pytest.mark.parametrize("has_windows", [False, True])
def test_a_position_table_takes_no_components(rng, layer, has_windows):
    eeg, positions = (
        record(rng, layer.values[:, 0, :, :8].mean(axis=2)),
        np.tile(np.arange(FRAME_COUNT), (CLIP_COUNT, 1)),
    )
    if has_windows:
        positions = (positions + rng.integers(100, size=(CLIP_COUNT, 1))) % 100
    with_table = layer + build_table(positions)[:, None]
    if has_windows:
        with_table = with_table.assign_coords(position=(("stimulus", "frame"), positions))
    # The table is estimated from the clips, which costs one clip's worth of signal in each of two patterns.
    np.testing.assert_allclose(compute_scores(with_table, eeg), compute_scores(layer, eeg), rtol=2 / CLIP_COUNT)


def test_a_position_table_does_not_count_as_alignment(rng, layer):
    table = build_table(np.arange(FRAME_COUNT))
    eeg = record(rng, np.tile(table[:, 30:36].mean(axis=1), (CLIP_COUNT, 1)))
    assert encoding.fit(layer + table, eeg, DESIGN).r.mean() < 0.02


def test_a_response_to_the_onset_is_no_unique_part(rng):
    """The layer is a linear function of the sound, and the EEG only follows what all stimuli have in common."""
    onset_locked = rng.normal(size=FRAME_COUNT)
    sound = onset_locked + rng.normal(size=(CLIP_COUNT, FRAME_COUNT))
    eeg = record(rng, np.tile(onset_locked, (CLIP_COUNT, 1)))
    layer = xr.DataArray(sound[:, None, :, None], {"stimulus": STIMULI}, ("stimulus", "layer", "frame", "dim"))
    features = eeg.isel(channel=0, drop=True).copy(data=sound).to_dataset(name="sound")
    assert encoding.fit(layer, eeg, encoding.Design(features)).unique.mean() < 0.02


@given(st.lists(st.integers(200, 400), min_size=1, max_size=6), st.integers(0, 99))
def test_a_layer_without_a_table_is_only_z_scored_even_if_its_speech_is_repeated(lengths, seed):
    rng = np.random.default_rng(seed)
    clips = [rng.normal(5, 3, (length, 4)) for length in lengths] * 2
    items = [str(index) for index in range(len(lengths))] * 2
    normalized = np.concatenate(normalize_layer(clips, np.tile(np.arange(400), (len(clips), 1)), items))
    np.testing.assert_allclose([normalized.mean(axis=0), normalized.std(axis=0)], [[0] * 4, [1] * 4], atol=1e-9)
    assert np.corrcoef(normalized.ravel(), np.concatenate(clips).ravel())[0, 1] > 0.99
