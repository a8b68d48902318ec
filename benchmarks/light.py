"""A network as deep and wide as AV-HuBERT BASE that takes no time, for timing what comes after the embeddings."""

from pathlib import Path

import torch
from torch import Tensor, nn

from echolake import networks

_WIDTH, _HOP = 768, 640


class Light(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.ear = nn.Conv1d(1, _WIDTH, _HOP, _HOP)
        self.blocks = nn.ModuleList(nn.Conv1d(_WIDTH, _WIDTH, 5, padding=2, groups=_WIDTH // 8) for _ in range(12))

    def forward(self, sound: Tensor) -> list[Tensor]:
        layers = [self.ear(20 * sound).abs()]
        for block in self.blocks:
            layers.append(0.7 * layers[-1] + block(layers[-1].roll(4, 0)).tanh())
        return layers[1:]


def load(weights: Path) -> networks.Network:
    module = Light()
    module.load_state_dict(torch.load(weights, weights_only=True))
    return networks.wrap(module, 16_000)
