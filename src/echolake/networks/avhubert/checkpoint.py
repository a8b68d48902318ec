"""Read a checkpoint in fairseq's layout."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from echolake.networks.avhubert import front_ends, pickling
from echolake.networks.avhubert.decoder import Decoder, DecoderShape
from echolake.networks.avhubert.encoder import Encoder, Shape
from echolake.networks.avhubert.vocabulary import Vocabulary
from echolake.schemas.problems import InputError, reading

PRETRAINED, FINE_TUNED = "av_hubert", "av_hubert_seq2seq"
PREFIXES = {PRETRAINED: "", FINE_TUNED: "encoder.w2v_model."}  # of the encoder's keys
UNUSED = ("mask_emb", "label_embs_concat")  # of the encoder's keys, after pre-training
POSITIONS = "embed_positions._float_tensor"  # a key of the decoder's that holds nothing
_HEADS = {(12, 768): 12, (24, 1024): 16}  # of BASE and LARGE, by their layers and width
# Settings that change no tensor's shape, each with its value in every released model. fairseq stores no defaults.
RELEASED = {"layer_norm_first": True, "activation_fn": "gelu"}
RELEASED_DECODER = {
    "decoder_normalize_before": True,
    "share_decoder_input_output_embed": True,
    "no_scale_embedding": True,
}
_UNSTORED = {
    "layer_norm_first": False,
    "normalize": False,
    "decoder_normalize_before": False,
    "share_decoder_input_output_embed": False,
}
_KIND = "an AV-HuBERT checkpoint"


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    contents: dict[str, Any]
    shape: Shape
    weights: dict[str, Tensor]  # of the encoder, mapped from the file
    modalities: tuple[str, ...]  # that it was last trained on

    @classmethod
    def read(cls, path: Path) -> Checkpoint:
        with reading(path, _KIND):
            contents = pickling.load(path)
            config = contents.get("cfg") if isinstance(contents, dict) else None
            kind = config["model"].get("_name") if isinstance(config, dict) and "model" in config else None
            if kind not in PREFIXES:
                found = f"a model of type {kind}" if kind else "no fairseq settings"
                raise InputError(f"{path} holds {found}. Name a checkpoint of AV-HuBERT, or run it through fairseq.")
            assert isinstance(config, dict)
            # A small file can describe a huge tensor by repeating one number.
            pickling.require_size(path, 4 * sum(own.numel() for own in contents["model"].values()))
            weights = _part(contents["model"], PREFIXES[kind], (*UNUSED, "final_proj."))
            model = (config["model"].get("w2v_args") or {}).get("model") if kind == FINE_TUNED else config["model"]
            _require(path, model, RELEASED)
            _require(path, config["task"], front_ends.TASK)
            modalities = config["task"].get("modalities") or ("audio", "video")
            return cls(path, contents, _shape(path, weights, model), weights, tuple(sorted(modalities)))

    @property
    def kind(self) -> str:
        return self.contents["cfg"]["model"]["_name"]

    def encoder(self) -> Encoder:
        """In single precision, for inference."""
        with torch.device("meta"):
            encoder = Encoder(self.shape)
        return self._filled(encoder, self.weights)

    def decoder(self) -> Decoder:
        """Of a fine-tuned model, in single precision, for inference."""
        model, weights = self.contents["cfg"]["model"], _part(self.contents["model"], "decoder.", (POSITIONS,))
        _require(self.path, model, RELEASED_DECODER)
        with reading(self.path, _KIND), torch.device("meta"):
            symbols, width = weights["embed_tokens.weight"].shape
            heads = model.get("decoder_attention_heads", DecoderShape.heads)
            shape = DecoderShape(symbols, _count(weights, "layers."), width, len(weights["layers.0.fc1.bias"]), heads)
            decoder = Decoder(shape)
        return self._filled(decoder, weights)

    def vocabulary(self) -> Vocabulary:
        """Of a fine-tuned model."""
        with reading(self.path, f"{_KIND} with its dictionary and tokenizer"):
            state = self.contents["task_state"]
            vocabulary = Vocabulary(state["s2s_tokenizer"].state["sp"].state)
            if vocabulary.symbols != state["target_dictionary"].state["symbols"]:
                raise InputError(f"{self.path} numbers its dictionary and its tokenizer differently. Name another.")
        return vocabulary

    def _filled[Module: nn.Module](self, module: Module, weights: dict[str, Tensor]) -> Module:
        # A copy, since the mapped file may be replaced while the network is in use.
        copies = {
            key: own.to(torch.float32 if own.is_floating_point() else None, copy=True) for key, own in weights.items()
        }
        with reading(self.path, _KIND):
            module.load_state_dict(copies, assign=True)
        return module.eval()


def _part(weights: dict[str, Tensor], prefix: str, without: tuple[str, ...]) -> dict[str, Tensor]:
    part = {key.removeprefix(prefix): own for key, own in weights.items() if key.startswith(prefix)}
    return {key: own for key, own in part.items() if not key.startswith(without)}


def _count(weights: dict[str, Tensor], prefix: str) -> int:
    return len({key.partition(".")[0] for key in _part(weights, prefix, ())})


def _require(path: Path, stored: dict[str, Any] | None, released: dict[str, Any]) -> None:
    for name, value in released.items():
        if stored and stored.get(name, _UNSTORED.get(name, value)) != value:
            raise InputError(f"{path} was made with another {name} than {value}, unlike the released models.")


def _shape(path: Path, weights: dict[str, Tensor], model: dict[str, Any] | None) -> Shape:
    layers, (width, grouped, taps) = _count(weights, "encoder.layers."), weights["encoder.pos_conv.0.weight_v"].shape
    heads = model.get("encoder_attention_heads", Shape.heads) if model else _HEADS.get((layers, width))
    if not heads:
        raise InputError(
            f"{path} is neither BASE nor LARGE, and does not say how many heads it has. Store the 'cfg' of its "
            "pre-trained model in it, as cfg['model']['w2v_args']."
        )
    feed_forward, stem = (
        len(weights[f"{name}.weight"])
        for name in ("encoder.layers.0.fc1", "feature_extractor_video.resnet.frontend3D.0")
    )
    return Shape(layers, width, feed_forward, heads, taps, width // grouped, stem)
