import functools
import shutil

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from echolake import InputError, clock, hub, media, networks, simulate
from tests.studies import tiny_network

WHISPER, WAV2VEC2 = "openai/whisper-tiny", "facebook/wav2vec2-base-960h"
load = functools.cache(networks.load)


@pytest.fixture(scope="module")
def speech():
    audio, sfreq = simulate.speak("The ferry left an hour before dawn, carrying three trucks, a piano and nobody else.")
    return 0.2 * media.convert(audio, sfreq, 16000)


def test_whisper_agrees_with_transformers(speech):
    folder = hub.resolve(WHISPER).folder()
    mel = transformers.AutoFeatureExtractor.from_pretrained(folder)(speech, sampling_rate=16000, return_tensors="pt")
    encoder = transformers.WhisperModel.from_pretrained(folder).encoder
    encoder.layer_norm = torch.nn.Identity()
    with torch.inference_mode():
        states = encoder(**mel, output_hidden_states=True).hidden_states
    native = torch.cat(states[1:]).numpy()
    embedding = load(WHISPER).embed(speech, 16000)
    assert embedding.dims == ("layer", "frame", "dim")
    assert list(embedding.layer) == [1, 2, 3, 4]
    assert embedding.sizes["frame"] == np.ceil(len(speech) / 640)
    np.testing.assert_allclose(embedding[:, 40], np.average(native[:, 79:82], axis=1, weights=[1, 2, 1]), atol=1e-3)


@pytest.mark.parametrize("family", ["Wav2Vec2", "Hubert", "WavLM"])
def test_the_waveform_family_agrees_with_transformers(tmp_path, speech, family):
    folder = tiny_network(tmp_path, family)
    values = torch.tensor((speech - speech.mean()) / np.sqrt(speech.var() + 1e-7))[None]
    with torch.inference_mode():
        native = torch.cat(
            transformers.AutoModel.from_pretrained(folder)(values, output_hidden_states=True).hidden_states[1:]
        )
    # Frame i covers samples 320 i to 320 i + 399, so 1.6 s lies among frames 78 to 81.
    weights = 640 - abs(320 * np.arange(78, 82) + 199.5 - 25600)
    expected = np.average(native[:, 78:82], axis=1, weights=weights)
    np.testing.assert_allclose(networks.load(folder).embed(speech, 16000)[:, 40], expected, atol=1e-4)


def test_the_last_layer_of_a_large_waveform_model_is_not_normalised(tmp_path, speech):
    folder = tiny_network(tmp_path, do_stable_layer_norm=True, feat_extract_norm="layer")
    network = networks.load(folder)
    before = network.embed(speech, 16000)
    with torch.no_grad():
        network.model.encoder.layer_norm.weight.mul_(5)
    np.testing.assert_array_equal(network.embed(speech, 16000), before)
    assert not np.allclose(before[-1].std("dim"), 1, atol=0.01)


def test_position_is_the_index_into_whispers_table_and_untrained_weights_have_the_table():
    """Without sound, a frame of the untrained network depends on nothing but its position."""
    embedding = load(WHISPER).untrained().embed(np.zeros(47 * 16000 + 1234), 16000).sel(layer=1)
    positions = embedding.position.values
    assert positions[0] == 0 and positions.max() < 750 and np.count_nonzero(np.diff(positions) != 1) == 1
    first, second = embedding[positions == 400]
    np.testing.assert_allclose(first, second, atol=1e-4)
    assert abs(first - embedding[401]).max() > 0.5


@pytest.mark.parametrize(
    ("source", "seconds", "times"),
    [
        (WHISPER, 5, [2.0]),
        (WHISPER, 70, [29.96, 45.0, 68.0]),
        (WAV2VEC2, 5, [1.0, 2.0, 3.48]),
        (None, 150, [53.52, 140.0]),
    ],
)
def test_a_click_lands_within_one_frame(speech, network, source, seconds, times):
    """In deep layers, attention can move the largest change elsewhere, so the first layer is the test of timing."""
    model, audio = load(source or network), np.resize(speech, seconds * 16000)
    plain = model.embed(audio, 16000)
    assert plain.sizes["frame"] == 25 * seconds
    for time in times:
        clicked = audio.copy()
        clicked[round(time * 16000) - 8 :][:16] = 1.0
        change = np.square(model.embed(clicked, 16000) - plain).sum("dim")
        assert abs(change.sel(layer=1).argmax("frame") - 25 * time) <= 1.001


@pytest.mark.parametrize("source", [WHISPER, WAV2VEC2])
def test_a_click_in_noisy_speech_lands_within_one_frame_over_all_layers(speech, source):
    audio = media.mix(2.5 * speech, simulate.scene_noise(6, 16000, 0), 16000, 5).audio
    clicked = np.where(abs(np.arange(len(audio)) - 32000) < 8, 1.0, audio)
    change = np.square(load(source).embed(clicked, 16000) - load(source).embed(audio, 16000))
    assert abs(change.sum(["layer", "dim"]).argmax("frame") - 50) <= 1


def test_any_rate_any_length_and_stereo(speech, network):
    model = load(network)
    assert [model.embed(speech[:length], 16000).sizes["frame"] for length in (100, 640, 641, 16000)] == [1, 1, 2, 25]
    stereo = np.column_stack([media.convert(speech, 16000, 44100)] * 2)
    assert (
        np.corrcoef(
            model.embed(stereo, 44100)[:, :90].values.ravel(), model.embed(speech, 16000)[:, :90].values.ravel()
        )[0, 1]
        > 0.98
    )
    with pytest.raises(InputError, match="floats"):
        model.embed((speech * 30000).astype(np.int16), 16000)


@given(gaps=st.lists(st.floats(0.005, 0.2), min_size=1, max_size=60), rate=st.sampled_from([10.0, 25.0, 64.0]))
def test_pooling_is_a_mean_of_nearby_frames(gaps, rate):
    stamps = np.cumsum([0.01, *gaps])
    pool = clock.pooling(stamps, int(stamps[-1] * rate) + 2, rate)
    np.testing.assert_allclose(pool.sum(axis=1), 1, atol=1e-6)
    at = clock.times(pool.shape[0], rate).clip(stamps[0], stamps[-1])
    assert (abs(pool @ stamps - at) <= max(1 / rate, *gaps)).all()


def test_models_that_would_give_wrong_embeddings_are_refused(tmp_path, network):
    with pytest.raises(InputError, match="type gpt2"):
        networks.load("openai-community/gpt2")
    deeper = shutil.copytree(network, tmp_path / "deeper")
    config = deeper / "config.json"
    config.write_text(config.read_text().replace('"num_hidden_layers": 2', '"num_hidden_layers": 3'))
    with pytest.raises(InputError, match="lacks weights"):
        networks.load(deeper)
    with pytest.raises(InputError, match="does not exist"):
        networks.load(str(tmp_path / "missing"))
