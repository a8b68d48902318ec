"""AV-HuBERT's decoder, loss, schedule and search, and the checkpoints that fine-tuning writes."""

import errno
import itertools
import json
import resource
import signal

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from echolake.corpus.mixing import Clip
from echolake.finetuning.batches import collate
from echolake.finetuning.training import rate_at
from echolake.networks.avhubert import pickling, writing
from echolake.networks.avhubert.checkpoint import Checkpoint
from echolake.networks.avhubert.decoder import Decoder, DecoderShape
from echolake.networks.avhubert.encoder import Encoder
from echolake.networks.avhubert.recogniser import Recogniser, loss
from echolake.networks.avhubert.search import beam_search
from echolake.networks.avhubert.vocabulary import EOS, PAD, Vocabulary
from echolake.schemas.finetuning import TrainingSettings
from echolake.simulate.talkers import sentences
from tests.corpora import NARROW


def opened(path):
    checkpoint = Checkpoint.read(path)
    return Recogniser(checkpoint.encoder(), checkpoint.decoder()).eval(), checkpoint.vocabulary()


@pytest.mark.parametrize("case", ["av", "audio", pytest.param("batch", marks=pytest.mark.slow)])
def test_logits_losses_and_gradients_match_the_original(golden, files, case):
    model, vocabulary = opened(files / "s2s.pt")
    names = "ab" if case == "batch" else "a"
    clips = [Clip(golden[f"wav_{own}"] / 32768, None if case == "audio" else golden[f"video_{own}"]) for own in names]
    batch = collate(clips, [vocabulary.target(text) for text in golden["texts"][: len(clips)]])
    np.testing.assert_array_equal(batch.target, golden["batch_target"] if case == "batch" else [golden["target_a"]])
    if case == "batch":
        # In single precision, rounding decides on which side of a PReLU's kink some values fall, differently by CPU.
        resnet = model.encoder.feature_extractor_video["resnet"].double()
        resnet.register_forward_hook(lambda _, __, seen: seen.float())
        batch = batch._replace(pictures=batch.pictures.double())
    logits = model(batch)
    np.testing.assert_allclose(logits.detach().squeeze(0), golden[f"s2s_{case}_logits"], atol=1e-4, rtol=0)
    assert loss(logits, batch.target).item() == pytest.approx(golden[f"s2s_{case}_loss"], rel=1e-4)
    assert loss(logits, batch.target, 0).item() == pytest.approx(golden[f"s2s_{case}_nll"], rel=1e-4)
    if case == "batch":
        loss(logits, batch.target).backward()
        norms = {
            name.replace("encoder.", "encoder.w2v_model.", name.startswith("encoder.")): own.grad.norm().item()
            for name, own in model.named_parameters()
        }
        expected = dict(zip(golden["s2s_batch_grad_names"], golden["s2s_batch_grad_norms"], strict=True))
        assert norms == pytest.approx(expected, rel=1e-4, abs=1e-5)


def test_the_schedule_matches_the_original(golden):
    settings = TrainingSettings(recipe="finetune/base_vox_433h")
    rates = [rate_at(step, *settings.phases[:2], settings.rate) for step in golden["lr_steps"]]
    np.testing.assert_allclose(rates, golden["lr_values"], rtol=1e-7)


def test_a_fine_tuned_base_has_the_originals_keys_and_shapes(reference, files, tmp_path, monkeypatch):
    base = json.loads((reference / "base_state_dict_shapes.json").read_text())
    weights = {key: torch.zeros(()).expand(shape) for key, shape in base["pretrained"]["state_dict"].items()}
    config = {part: base["pretrained"][f"cfg_{part}"] for part in ("model", "task")}
    torch.save({"cfg": config, "model": weights}, tmp_path / "base.pt")
    with torch.device("meta"):
        model = Recogniser(Encoder(), Decoder())
    written = {}
    monkeypatch.setattr(torch.Tensor, "cpu", lambda tensor: tensor)
    monkeypatch.setattr(pickling, "save", lambda contents, path: written.update(contents))
    start, vocabulary = Checkpoint.read(tmp_path / "base.pt"), Checkpoint.read(files / "s2s.pt").vocabulary()
    writing.write_fine_tuned(start, model, vocabulary, ["video", "audio"], 1, {}, tmp_path / "unused.pt")
    assert {key: list(own.shape) for key, own in written["model"].items()} == base["seq2seq"]["state_dict"]
    for part in ("model", "task"):
        ours, theirs = written["cfg"][part], base["seq2seq"][f"cfg_{part}"]
        differing = {key for key in ours.keys() & theirs.keys() if ours[key] != theirs[key]}
        assert differing <= {"w2v_path", "max_sample_size"}


def test_a_written_checkpoint_is_the_originals_again(files, tmp_path):
    original = Checkpoint.read(files / "s2s.pt")
    writing.write_fine_tuned(original, *opened(original.path), ["audio"], 1, {}, tmp_path / "again.pt")
    again = Checkpoint.read(tmp_path / "again.pt")
    assert (again.shape, again.decoder().shape) == (original.shape, original.decoder().shape)
    assert again.modalities == ("audio",)
    assert again.contents["model"].keys() == original.contents["model"].keys()
    for key, own in original.contents["model"].items():
        assert "_float_tensor" in key or torch.equal(again.contents["model"][key].float(), own.float())
    assert (
        again.contents["task_state"]["target_dictionary"].state
        == original.contents["task_state"]["target_dictionary"].state
    )
    pickled = (set(torch.serialization.get_unsafe_globals_in_checkpoint(own.path)) for own in (again, original))
    assert next(pickled) == next(pickled)


def test_a_write_that_runs_out_of_room_leaves_the_old_file(tmp_path):
    pickling.save({"old": torch.ones(3)}, tmp_path / "state.pt")
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10**7, limits[1]))
    try:
        with pytest.raises(OSError) as raised:
            pickling.save({"new": torch.ones(10**7)}, tmp_path / "state.pt")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert raised.value.errno == errno.EFBIG
    assert [list(pickling.load(path)) for path in tmp_path.iterdir()] == [["old"]]


@given(st.lists(st.text("abcdé'", min_size=1, max_size=8), min_size=1, max_size=12))
def test_a_learnt_vocabulary_spells_its_texts(words):
    texts = [" ".join(words), *words]
    vocabulary = Vocabulary.learn(texts, Vocabulary.least(texts))
    assert vocabulary.symbols[:4] == ["<s>", "<pad>", "</s>", "<unk>"]
    assert [vocabulary.text(vocabulary.target(text)) for text in texts] == texts


def test_frequent_words_are_single_pieces(rng):
    texts = sentences(300, rng)
    assert [len(own) - 1 for own in map(Vocabulary.learn(texts, 1000).target, texts)] == [
        len(own.split()) for own in texts
    ]


@given(st.integers(0, 10**6))
@torch.no_grad()
def test_a_wide_beam_finds_the_best_of_all_sequences_and_batching_changes_no_result(seed):
    torch.manual_seed(seed)
    decoder = Decoder(DecoderShape(6, 2, 8, 16, 2)).eval()
    decoder.embed_tokens.weight *= 2
    encoded, limits = 3 * torch.randn(3, 4, 8), [4, 2, 3]
    padding = torch.arange(4) >= torch.tensor(limits)[:, None]
    found = {beam: beam_search(decoder, decoder.context(encoded, padding), beam) for beam in (2, 500)}
    for clip, limit in enumerate(limits):
        alone = encoded[clip, None, :limit], padding[clip, None, :limit]
        options = [list(own) for size in range(limit + 1) for own in itertools.product((3, 4, 5), repeat=size)]
        tokens = torch.tensor([[EOS, *own, EOS] + [PAD] * (limit - len(own)) for own in options])
        logs = decoder(tokens[:, :-1], decoder.context(*alone)).log_softmax(2).gather(2, tokens[:, 1:, None])[..., 0]
        means = (logs * (tokens[:, 1:] != PAD)).sum(1) / (tokens[:, 1:] != PAD).sum(1)
        assert means[options.index(found[500][clip])] > means.max() - 1e-5
        assert beam_search(decoder, decoder.context(*alone), 2) == [found[2][clip]]


def test_training_drops_layers_and_freezing_stops_only_gradients(rng):
    torch.manual_seed(0)
    model = Recogniser(Encoder(NARROW), Decoder(DecoderShape(8, 1, 16, 32, 2))).train()
    batch = collate([Clip(rng.uniform(-1, 1, 1920), rng.integers(0, 256, (3, 96, 96), np.uint8))], [[5, EOS]], rng)
    loss(model(batch, frozen=True), batch.target).backward()
    assert all((own.grad is None) == name.startswith("encoder.") for name, own in model.named_parameters())
    assert model.encoder.feature_extractor_video["resnet"].frontend3D[1].running_mean.any()
    dropped = [second is first for first, second in (model.encoder(batch.heard, None) for _ in range(400))]
    assert 0.05 < np.mean(dropped) < 0.15
