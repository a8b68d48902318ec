"""The decoder of a fine-tuned model. Its attributes are named as the keys of a checkpoint are."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from echolake.networks.avhubert.blocks import Attention, Block, Memory
from echolake.networks.avhubert.vocabulary import PAD

DROPOUT = 0.1  # in every fine-tuning recipe
_FIRST_POSITION = PAD + 1


@dataclass(frozen=True)
class DecoderShape:
    """The defaults are BASE's."""

    symbols: int = 1000
    layers: int = 6
    width: int = 768
    feed_forward: int = 3072
    heads: int = 4


@dataclass
class Context:
    """What each block attends to: the clips, and the tokens so far. Several sequences in a row may share a clip."""

    clips: list[Memory]
    padding: Tensor
    past: list[Memory] = field(default_factory=list)


class _Block(Block):
    def __init__(self, shape: DecoderShape) -> None:
        super().__init__(shape.width, shape.feed_forward, shape.heads)
        self.encoder_attn, self.encoder_attn_layer_norm = Attention(shape.width, shape.heads), nn.LayerNorm(shape.width)
        self.dropout = nn.Dropout(DROPOUT)
        # As fairseq starts them.
        for attention in (self.self_attn, self.encoder_attn):
            for projection in (attention.k_proj, attention.v_proj, attention.q_proj):
                nn.init.xavier_uniform_(projection.weight, 0.5**0.5)
            nn.init.xavier_uniform_(attention.out_proj.weight)
            nn.init.zeros_(attention.out_proj.bias)

    def forward(self, x: Tensor, clips: Memory, padding: Tensor, past: Memory | None) -> tuple[Tensor, Memory]:
        normed = self.self_attn_layer_norm(x)
        keys, values = self.self_attn.memory(normed)
        if past:
            keys, values = torch.cat([past[0], keys], 2), torch.cat([past[1], values], 2)
        x = x + self.dropout(self.self_attn(normed, (keys, values), causal=not past))
        queries = self.encoder_attn_layer_norm(x).reshape(len(padding), -1, x.shape[2])
        x = x + self.dropout(self.encoder_attn(queries, clips, padding).reshape(x.shape))
        return x + self.dropout(self.feed(x, functional.relu)), (keys, values)


class Decoder(nn.Module):
    def __init__(self, shape: DecoderShape = DecoderShape()) -> None:
        super().__init__()
        self.shape = shape
        self.embed_tokens = nn.Embedding(shape.symbols, shape.width, PAD)
        self.embed_tokens.weight.data *= shape.width**-0.5
        self.layers: Any = nn.ModuleList(_Block(shape) for _ in range(shape.layers))
        self.layer_norm = nn.LayerNorm(shape.width)

    def context(self, encoded: Tensor, padding: Tensor) -> Context:
        return Context([block.encoder_attn.memory(encoded) for block in self.layers], padding)

    def forward(self, tokens: Tensor, context: Context) -> Tensor:
        """Logits (sequence, position, symbol) of what follows each token. Once `context` has a past, give one each."""
        first = _FIRST_POSITION + (context.past[0][0].shape[2] if context.past else 0)
        positions = torch.arange(first, first + tokens.shape[1], device=tokens.device)
        angles = positions[:, None] * torch.logspace(0, -4, self.shape.width // 2, device=tokens.device)
        x = self.embed_tokens(tokens) + torch.cat([angles.sin(), angles.cos()], 1) * (tokens != PAD)[..., None]
        x = functional.dropout(x, DROPOUT, self.training)
        before, context.past = context.past, []
        for index, block in enumerate(self.layers):
            x, memory = block(x, context.clips[index], context.padding, before[index] if before else None)
            context.past.append(memory)
        return functional.linear(self.layer_norm(x), self.embed_tokens.weight).float()
