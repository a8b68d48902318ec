"""The ResNet's last convolutions in 25 products instead of 81 (Lavin and Gray 2016, CVPR:4013).

A map of 3 by 3 and a kernel of 3 by 3 are polynomials, whose product is known by its values at 5 by 5 points.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from echolake.networks.kernels import suited


def _powers(degree: int) -> Tensor:
    """(point, coefficient). Points that are spread evenly around the projective line lose the fewest digits."""
    angles = torch.arange(5, dtype=torch.float64)[:, None] * torch.pi / 5
    powers = torch.arange(degree + 1)
    return angles.sin() ** powers * angles.cos() ** (degree - powers)


class ToomCook(nn.Module):
    """A padded convolution with a bias, for maps of 3 by 3."""

    def __init__(self, convolution: nn.Module) -> None:
        super().__init__()
        self.convolution, middle = convolution, _powers(4).inverse()[1:4].contiguous()
        self._evaluate, self._interpolate = (torch.kron(own, own).float() for own in (_powers(2), middle))
        taps = convolution.get_parameter("weight").detach().flip(2, 3).permute(2, 3, 0, 1).flatten(0, 1)
        self._kernels = torch.tensordot(self._evaluate, taps, 1)

    def forward(self, x: Tensor) -> Tensor:
        if not suited(x):
            return self.convolution(x)
        values = torch.tensordot(self._evaluate, x.permute(2, 3, 0, 1).flatten(0, 1), 1)
        products = torch.stack([functional.linear(*pair) for pair in zip(values, self._kernels, strict=True)])
        maps = torch.tensordot(self._interpolate, products, 1) + self.convolution.get_parameter("bias")
        return maps.unflatten(0, (3, 3)).permute(2, 3, 0, 1).contiguous(memory_format=torch.channels_last)
