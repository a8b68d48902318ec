"""Write checkpoints in fairseq's layout."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from echolake.networks.avhubert import blocks, checkpoint, decoder, encoder, pickling, recogniser
from echolake.networks.avhubert.checkpoint import FINE_TUNED, PREFIXES, PRETRAINED, Checkpoint
from echolake.networks.avhubert.front_ends import BANDS, FPS, STACKED, TASK
from echolake.networks.avhubert.vocabulary import Vocabulary

_SPECIAL = ("bos", "pad", "eos", "unk")


def _settings(shape: encoder.Shape) -> dict[str, Any]:
    """The `cfg` of a pre-trained model."""
    model = {
        "_name": PRETRAINED,
        "label_rate": FPS,
        "audio_feat_dim": BANDS * STACKED,
        "modality_fuse": "concat",
        "encoder_layers": shape.layers,
        "encoder_embed_dim": shape.width,
        "encoder_ffn_embed_dim": shape.feed_forward,
        "encoder_attention_heads": shape.heads,
        "conv_pos": shape.position_taps,
        "conv_pos_groups": shape.position_groups,
    }
    task = {"_name": "av_hubert_pretraining", "sample_rate": FPS, "stack_order_audio": STACKED}
    return {"model": model | checkpoint.RELEASED, "task": task | TASK}


def write_untrained(shape: encoder.Shape, seed: int, path: Path) -> None:
    """A model with random weights, laid out as a pre-trained one."""
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        pickling.save({"cfg": _settings(shape), "model": encoder.Encoder(shape).state_dict()}, path)


def _dictionary(symbols: list[str]) -> pickling.Dictionary:
    indices = {symbol: index for index, symbol in enumerate(symbols)}
    state = {"symbols": symbols, "count": [1] * len(symbols), "indices": indices, "nspecial": len(_SPECIAL)}
    for index, name in enumerate(_SPECIAL):
        state |= {f"{name}_word": symbols[index], f"{name}_index": index}
    return pickling.Dictionary(state)


def write_fine_tuned(
    start: Checkpoint,
    model: recogniser.Recogniser,
    vocabulary: Vocabulary,
    modalities: Sequence[str],
    updates: int,
    extra: dict[str, Any],
    path: Path,
) -> None:
    """What fairseq needs and training does not touch is taken over from the `start`. `extra` is kept as it is."""
    config, shape = start.contents["cfg"], model.decoder.shape
    pretraining = config if start.kind == PRETRAINED else config["model"].get("w2v_args") or _settings(start.shape)
    settings = {
        "_name": FINE_TUNED,
        "w2v_path": start.path.name,
        "w2v_args": pretraining,
        "apply_mask": False,
        "layerdrop": encoder.LAYER_DROP,
        "activation_dropout": blocks.ACTIVATION_DROPOUT,
        "feature_grad_mult": 1.0,
        "decoder_layers": shape.layers,
        "decoder_embed_dim": shape.width,
        "decoder_ffn_embed_dim": shape.feed_forward,
        "decoder_attention_heads": shape.heads,
        "decoder_dropout": decoder.DROPOUT,
        "decoder_activation_dropout": blocks.ACTIVATION_DROPOUT,
    }
    task = {
        "fine_tuning": True,
        "is_s2s": True,
        "labels": ["wrd"],
        "single_target": True,
        "tokenizer_bpe_name": "sentencepiece",
        "pad_audio": True,
        "random_crop": False,
        "modalities": list(modalities),
    }
    criterion = {"_name": "label_smoothed_cross_entropy", "label_smoothing": recogniser.SMOOTHING}

    before = PREFIXES[start.kind]
    unused = {key: own for key in checkpoint.UNUSED if (own := start.contents["model"].get(before + key)) is not None}
    parts = {
        PREFIXES[FINE_TUNED]: unused | model.encoder.state_dict(),
        "decoder.": model.decoder.state_dict() | {checkpoint.POSITIONS: torch.zeros(1)},
    }
    history = {"criterion_name": "LabelSmoothedCrossEntropyCriterion", "optimizer_name": "FairseqAdam"}
    text = {
        "target_dictionary": _dictionary(vocabulary.symbols),
        "s2s_tokenizer": pickling.Tokenizer(
            {"sp": pickling.Pieces(vocabulary.model), "enable_sampling": False, "alpha": None}
        ),
    }
    contents = {
        "args": None,
        "cfg": config
        | {"model": settings | checkpoint.RELEASED_DECODER, "task": config["task"] | task, "criterion": criterion},
        "model": {prefix + key: own.cpu().contiguous() for prefix, part in parts.items() for key, own in part.items()},
        "criterion": None,
        "optimizer_history": [history | {"lr_scheduler_state": {"best": None}, "num_updates": updates}],
        "task_state": start.contents.get("task_state", {}) | text,
        "extra_state": {"train_iterator": {"epoch": 1, "iterations_in_epoch": 0}, **extra},
    }
    pickling.save(contents, path)
