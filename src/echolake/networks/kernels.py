"""Faster arithmetic for any network on a CPU, at the same precision.

torch gives its matrix products to MKL. On AMD's processors with AVX-512, oneDNN is twice as fast. With AVX2 it is a
sixth slower.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

WIDE = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
_SCORES = 2**18  # of attention, which stay in a core's cache


def suited(*tensors: Tensor) -> bool:
    """Whether these are plain floats on the CPU, of which no gradient and no lower precision is asked."""
    if torch.is_grad_enabled() or torch.is_autocast_enabled("cpu"):
        return False
    return all(
        own.is_cpu and own.dtype == torch.float32 and own.layout == torch.strided and not own.is_nested and own.numel()
        for own in tensors
    )


def _product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, /) -> Tensor | None:
    if x.ndim >= 2 == weight.ndim and suited(x, weight) and (bias is None or bias.shape == weight.shape[:1]):
        return _product(x, weight, bias if bias is None else bias.contiguous())
    return None


def _attention(query: Tensor, key: Tensor, value: Tensor, *rest: Any, scale: Any = None, **options: Any) -> Any:
    """Of all frames to all. Its steps are too small to share among threads."""
    plain = not any(torch.is_tensor(own) or own for own in (*rest, *options.values()))
    shaped = query.ndim == 4 and query.shape == key.shape == value.shape and query.shape[2] ** 2 > _SCORES
    if not (plain and shaped and suited(query, key, value) and torch.get_num_threads() == 1):
        return None
    clips, heads, frames, width = query.shape
    mixed, step = query.new_empty(clips, frames, heads, width).transpose(1, 2), 1 + _SCORES // frames
    for at in itertools.product(range(clips), range(heads)):
        queries = query[at] * (width**-0.5 if scale is None else scale)
        keys, values = key[at].contiguous(), value[at].T.contiguous()
        for own, out in zip(queries.split(step), mixed[at].split(step), strict=True):
            out.copy_(_product(_product(own, keys).softmax(1), values))
    return mixed


def _faster(function: Callable, arguments: Sequence, options: Mapping) -> Tensor | None:
    if function is functional.linear and not options:
        return _linear(*arguments)
    if function is torch.addmm and not options:
        return _linear(arguments[1], arguments[2].T, arguments[0])
    return _attention(*arguments, **options) if function is functional.scaled_dot_product_attention else None


class OneDnn(TorchFunctionMode):
    """Gives linear layers and attention to oneDNN, where they suit it."""

    def __torch_function__(
        self, function: Callable, types: Any, arguments: Sequence = (), options: Mapping | None = None
    ) -> Any:
        options = options or {}
        result = _faster(function, arguments, options) if WIDE else None
        return function(*arguments, **options) if result is None else result
