"""The encoder. Its attributes are named as the keys of a checkpoint are."""

import itertools
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from echolake.networks.avhubert.blocks import Block
from echolake.networks.avhubert.front_ends import BANDS, REACH, STACKED
from echolake.networks.avhubert.toom_cook import ToomCook

LAYER_DROP = 0.1  # in every fine-tuning recipe
_FEW = 20  # frames
_STAGES = (1, 2, 4, 8)  # the widths of the ResNet's, in widths of its stem


@dataclass(frozen=True)
class Shape:
    """The defaults are BASE's."""

    layers: int = 12
    width: int = 768
    feed_forward: int = 3072
    heads: int = 12
    position_taps: int = 128
    position_groups: int = 16
    stem: int = 64


class _Residual(nn.Module):
    bn1: Any
    bn2: Any

    def __init__(self, before: int, width: int) -> None:
        super().__init__()
        self.stride = stride = width // before
        self.conv1, self.bn1 = nn.Conv2d(before, width, 3, stride, 1, bias=False), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = nn.Conv2d(width, width, 3, 1, 1, bias=False), nn.BatchNorm2d(width)
        self.relu1, self.relu2 = nn.PReLU(width), nn.PReLU(width)
        shortcut = [nn.Conv2d(before, width, 1, bias=False), nn.BatchNorm2d(width)] if stride > 1 else []
        self.downsample = nn.Sequential(*shortcut)

    def forward(self, x: Tensor) -> Tensor:
        # With a stride of its own, a narrow shortcut's backward pass corrupts memory in oneDNN's AVX2 kernels.
        shortcut = self.downsample(x[..., :: self.stride, :: self.stride])
        return self.relu2(self.bn2(self.conv2(self.relu1(self.bn1(self.conv1(x))))) + shortcut)


class _Stem(nn.Module):
    """A convolution over time and space."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(width, 1, 2 * REACH + 1, 7, 7) / 16)

    def forward(self, video: Tensor) -> Tensor:
        if torch.is_grad_enabled():
            mixed = functional.conv3d(video[:, None], self.weight, stride=(1, 2, 2), padding=(0, 3, 3))
            return mixed.transpose(1, 2).flatten(0, 1)
        # A frame's neighbours as its channels are faster, but a backward pass would keep five copies of the video.
        neighbours = torch.stack(video.unfold(1, 2 * REACH + 1, 1).unbind(4), 4).flatten(0, 1).permute(0, 3, 1, 2)
        return functional.conv2d(neighbours, self.weight[:, 0], stride=2, padding=3)


class _ResNet(nn.Module):
    def __init__(self, stem: int) -> None:
        super().__init__()
        self.frontend3D = nn.Sequential(_Stem(stem), nn.BatchNorm2d(stem), nn.PReLU(stem), nn.MaxPool2d(3, 2, 1))
        self.trunk = nn.Sequential()
        for stage, (before, width) in enumerate(itertools.pairwise(stem * times for times in (1, *_STAGES)), 1):
            self.trunk.add_module(f"layer{stage}", nn.Sequential(_Residual(before, width), _Residual(width, width)))

    def forward(self, video: Tensor) -> Tensor:
        if self.training or len(video) > 1:
            maps = self.trunk(self.frontend3D(video))
        else:
            # The large early maps of a few frames stay in the cache, and the large late kernels want many frames.
            early, starts = self.trunk[:2], range(0, video.shape[1] - 2 * REACH, _FEW)
            parts = [early(self.frontend3D(video[:, start : start + _FEW + 2 * REACH])) for start in starts]
            maps = self.trunk[2:](torch.cat(parts))
        return maps.mean((2, 3)).unflatten(0, (len(video), -1))


class _Position(nn.Module):
    """A wide convolution over time, whose kernel has a length of its own at each tap."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.groups = shape.position_groups
        self.weight_v = nn.Parameter(torch.randn(shape.width, shape.width // self.groups, shape.position_taps))
        self.weight_g = nn.Parameter(torch.ones(1, 1, shape.position_taps))
        self.bias = nn.Parameter(torch.zeros(shape.width))

    def forward(self, x: Tensor) -> Tensor:
        kernel = self.weight_v * (self.weight_g / self.weight_v.norm(dim=(0, 1), keepdim=True))
        mixed = functional.conv1d(x.mT, kernel, self.bias, padding=kernel.shape[2] // 2, groups=self.groups)
        return functional.gelu(mixed.mT[:, : x.shape[1]])


class _Block(Block):
    def forward(self, x: Tensor, padding: Tensor | None) -> Tensor:
        if self.training and torch.rand(()) < LAYER_DROP:
            return x
        normed = self.self_attn_layer_norm(x)
        x = x + self.self_attn(normed, self.self_attn.memory(normed), padding)
        return x + self.feed(x, functional.gelu)


class _Transformer(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.pos_conv = nn.Sequential(_Position(shape))
        self.layers = nn.ModuleList(_Block(shape.width, shape.feed_forward, shape.heads) for _ in range(shape.layers))
        self.layer_norm = nn.LayerNorm(shape.width)  # between the last block and a decoder


class Encoder(nn.Module):
    def __init__(self, shape: Shape = Shape()) -> None:
        super().__init__()
        self.feature_extractor_audio = nn.ModuleDict({"proj": nn.Linear(BANDS * STACKED, shape.width)})
        self.feature_extractor_video = nn.ModuleDict(
            {"resnet": _ResNet(shape.stem), "proj": nn.Linear(shape.stem * _STAGES[-1], shape.width)}
        )
        self.layer_norm = nn.LayerNorm(2 * shape.width)
        self.post_extract_proj = nn.Linear(2 * shape.width, shape.width)
        self.encoder = _Transformer(shape)

    def laid_out(self) -> Self:
        """With the ResNet's weights in the order of memory in which its convolutions are fastest."""
        resnet: Any = self.feature_extractor_video["resnet"]
        resnet.trunk.to(memory_format=torch.channels_last)
        return self

    def for_inference(self) -> Self:
        """The same function in fewer products. Each batch norm of the ResNet becomes part of its convolution."""
        for block in (own for own in self.eval().modules() if isinstance(own, _Residual)):
            block.conv1, block.bn1 = fuse_conv_bn_eval(block.conv1, block.bn1), nn.Identity()
            block.conv2, block.bn2 = fuse_conv_bn_eval(block.conv2, block.bn2), nn.Identity()
        last = self.laid_out().get_submodule("feature_extractor_video.resnet.trunk.layer4")
        for name in ("0.conv2", "1.conv1", "1.conv2"):
            last.set_submodule(name, ToomCook(last.get_submodule(name)))
        return self

    def look(self, video: Tensor) -> Tensor:
        """The ResNet's features (clip, frame, dim) of pictures (clip, frame, 88, 88) with `REACH` more either side."""
        return self.feature_extractor_video["resnet"](video)

    def forward(self, heard: Tensor | None, seen: Tensor | None, padding: Tensor | None = None) -> list[Tensor]:
        """Each block's output (clip, frame, width), from the audio's front end and from `look`.

        A sense that is left out counts as zeros after its projection. `padding` (clip, frame) marks a clip's padding.
        """
        branches = (self.feature_extractor_audio, heard), (self.feature_extractor_video, seen)
        senses = [None if values is None else branch["proj"](values) for branch, values in branches]
        nothing = torch.zeros_like(next(sense for sense in senses if sense is not None))
        x = self.post_extract_proj(self.layer_norm(torch.cat([nothing if own is None else own for own in senses], 2)))
        x = x.float() if padding is None else x.float().masked_fill(padding[..., None], 0)
        outputs = [x + self.encoder.pos_conv(x)]
        for block in self.encoder.layers:
            outputs.append(block(outputs[-1], padding))
        return outputs[1:]
