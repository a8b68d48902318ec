"""The encoder with a decoder: from clips to text."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from echolake.networks.avhubert.decoder import Context, Decoder
from echolake.networks.avhubert.encoder import Encoder
from echolake.networks.avhubert.vocabulary import EOS, PAD

SMOOTHING = 0.1


class Batch(NamedTuple):
    """Clips and their texts, each padded on the right."""

    heard: Tensor  # (clip, frame, 104)
    pictures: Tensor | None  # (clip, frame, 88, 88), with `REACH` more frames either side
    padding: Tensor  # (clip, frame)
    target: Tensor  # (clip, position)


class Recogniser(nn.Module):
    def __init__(self, encoder: Encoder, decoder: Decoder) -> None:
        super().__init__()
        self.encoder, self.decoder = encoder, decoder

    def listen(self, batch: Batch, frozen: bool = False) -> Context:
        """A `frozen` encoder gets no gradients, but in training still drops layers and follows its inputs' means."""
        with torch.set_grad_enabled(torch.is_grad_enabled() and not frozen):
            seen = None if batch.pictures is None else self.encoder.look(batch.pictures)
            encoded = self.encoder.encoder.layer_norm(self.encoder(batch.heard, seen, batch.padding)[-1])
        return self.decoder.context(encoded, batch.padding)

    def forward(self, batch: Batch, frozen: bool = False) -> Tensor:
        """The logits (clip, position, symbol) of each token of the target, given those before it."""
        before = functional.pad(batch.target[:, :-1], (1, 0), value=EOS).masked_fill(batch.target == PAD, PAD)
        return self.decoder(before, self.listen(batch, frozen))


def loss(logits: Tensor, target: Tensor, smoothing: float = SMOOTHING) -> Tensor:
    """Cross-entropy in nats, summed over tokens. As in fairseq, `smoothing` is the share of the other symbols."""
    symbols = logits.shape[-1]
    return functional.cross_entropy(
        logits.flatten(0, 1),
        target.flatten(),
        ignore_index=PAD,
        reduction="sum",
        label_smoothing=smoothing * symbols / (symbols - 1),
    )
