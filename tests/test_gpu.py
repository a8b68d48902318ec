"""What runs on a CUDA GPU, against the CPU. The networks have random weights, so that nothing is downloaded."""

import json
import string
from unittest import mock

import numpy as np
import pytest
import tokenizers
import torch
import transformers
import xarray as xr

import echolake as package
from echolake import features, networks, simulate
from echolake.features import alignment, language
from echolake.finetuning.job import RECORD
from echolake.networks.avhubert.encoder import Shape
from echolake.networks.avhubert.writing import write_untrained
from tests.corpora import edit, small_corpus
from tests.studies import echolake, without_lake
from tests.test_finetune import train

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
SOUND = simulate.scene_noise(4, 16000, 0)


def no_gpu():
    return mock.patch.object(torch.cuda, "is_available", return_value=False)


def saved(folder, family, architecture="Model", **sizes):
    torch.manual_seed(0)
    config = getattr(transformers, f"{family}Config")(**sizes)
    getattr(transformers, family + architecture)(config).save_pretrained(folder)
    getattr(transformers, f"{family}FeatureExtractor", transformers.Wav2Vec2FeatureExtractor)().save_pretrained(folder)
    return folder


@pytest.mark.parametrize("family", ["Whisper", "Wav2Vec2", "Hubert", "WavLM", "AV-HuBERT"])
def test_embeddings_are_the_cpus_to_single_precision_and_repeat_exactly(tmp_path, rng, family):
    path, video = tmp_path / "model", rng.integers(0, 256, (100, 96, 96), np.uint8)
    write_untrained(Shape(), 0, path) if family == "AV-HuBERT" else saved(path, family)
    network = networks.load(path)
    with no_gpu():
        plain = networks.load(path)
    assert (network.device.type, plain.device.type) == ("cuda", "cpu")

    def embedded(own):
        return own.embed(SOUND, 16000, video)

    expected = embedded(plain)
    assert (embedded(network) - expected).std() < 1e-5 * expected.std()
    xr.testing.assert_identical(embedded(network), embedded(networks.load(path)))
    assert 1e-4 < (embedded(networks.load(path, precision="bfloat16")) - expected).std() / expected.std() < 0.03
    expected = embedded(plain.untrained(1))
    assert (embedded(network.untrained(1)) - expected).std() < 1e-5 * expected.std()


def test_words_get_the_cpus_times_and_surprisal(tmp_path):
    text, letters = "the ferry left before dawn", ["<pad>", "|", "<unk>", *string.ascii_uppercase]
    aligner = saved(tmp_path / "aligner", "Wav2Vec2", "ForCTC", num_hidden_layers=2)
    (aligner / "vocab.json").write_text(json.dumps({letter: index for index, letter in enumerate(letters)}))
    transformers.Wav2Vec2CTCTokenizer(aligner / "vocab.json").save_pretrained(aligner)
    pieces = tokenizers.ByteLevelBPETokenizer()
    pieces.train_from_iterator([text], special_tokens=["<s>"], show_progress=False)
    reader = saved(tmp_path / "reader", "GPT2", "LMHeadModel", n_layer=2)
    transformers.PreTrainedTokenizerFast(tokenizer_object=pieces._tokenizer, bos_token="<s>").save_pretrained(reader)

    def words():
        alignment._load.cache_clear(), language._load.cache_clear()
        timed = features.align(SOUND, 16000, text, aligner)
        return timed.assign(surprisal=features.surprisal(text.split(), text, reader)).set_index("word")

    with no_gpu():
        expected = words()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    np.testing.assert_allclose(words(), expected, rtol=1e-5)
    assert torch.cuda.max_memory_allocated() > before


@pytest.mark.parametrize("precision", [None, "float16", "float32"])
def test_training_learns_across_an_interruption(tmp_path, precision):
    training = {"updates": 300, "frozen": 10, "frames": 100, "batches": 1, "validate_every": 50, "precision": precision}
    config = edit(small_corpus(tmp_path), training=training)
    assert train(config, stop=100) is None
    done = train(config)
    history = done["extra_state"][RECORD]["history"]
    assert history[0]["validation_token_accuracy"] < 0.5 and history[-1]["validation_token_accuracy"] > 0.9
    assert done["scores"]["noisy"]["word_error_rate"] < 0.2


def test_a_study_gives_the_results_that_it_gives_without_the_gpu(root, tmp_path, monkeypatch):
    plain = without_lake(root, tmp_path / "plain")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    echolake("run", plain)
    lakes = package.open(root), package.open(plain)
    assert not np.array_equal(*(own["embeddings/tiny"].embedding for own in lakes), equal_nan=True)
    for store, name in (("embeddings", "embedding"), ("similarity", "rho"), ("encoding", "r")):
        np.testing.assert_allclose(*(own[f"{store}/tiny"][name] for own in lakes), atol=1e-4)
