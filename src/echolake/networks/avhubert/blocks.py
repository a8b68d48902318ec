"""The transformer block of the encoder, and the attention that the decoder shares with it."""

from collections.abc import Callable

from torch import Tensor, nn
from torch.nn import functional

Memory = tuple[Tensor, Tensor]  # keys and values (clip, head, position, width of a head)

ACTIVATION_DROPOUT = 0.1  # in every fine-tuning recipe


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.k_proj, self.v_proj, self.q_proj, self.out_proj = (nn.Linear(width, width) for _ in range(4))

    def _by_head(self, x: Tensor) -> Tensor:
        return x.unflatten(2, (self.heads, -1)).transpose(1, 2)

    def memory(self, x: Tensor) -> Memory:
        return self._by_head(self.k_proj(x)), self._by_head(self.v_proj(x))

    def forward(self, x: Tensor, memory: Memory, padding: Tensor | None = None, causal: bool = False) -> Tensor:
        mask = None if padding is None else ~padding[:, None, None]
        mixed = functional.scaled_dot_product_attention(self._by_head(self.q_proj(x)), *memory, mask, is_causal=causal)
        return self.out_proj(mixed.transpose(1, 2).flatten(2))


class Block(nn.Module):
    def __init__(self, width: int, feed_forward: int, heads: int) -> None:
        super().__init__()
        self.self_attn, self.self_attn_layer_norm = Attention(width, heads), nn.LayerNorm(width)
        self.fc1, self.fc2 = nn.Linear(width, feed_forward), nn.Linear(feed_forward, width)
        self.final_layer_norm = nn.LayerNorm(width)

    def feed(self, x: Tensor, activation: Callable[[Tensor], Tensor]) -> Tensor:
        hidden = activation(self.fc1(self.final_layer_norm(x)))
        return self.fc2(functional.dropout(hidden, ACTIVATION_DROPOUT, self.training))
