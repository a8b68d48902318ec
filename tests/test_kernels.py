"""The faster arithmetic on a CPU, against torch's own."""

import pytest
import torch
from torch.nn import functional

from echolake.networks import kernels
from echolake.networks.avhubert.toom_cook import ToomCook
from echolake.networks.kernels import OneDnn


@pytest.fixture(autouse=True)
def one_thread_of_any_processor(monkeypatch):
    monkeypatch.setattr(kernels, "WIDE", torch.backends.mkldnn.is_available())
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    yield
    torch.set_num_threads(before)


def assert_same(function, *arguments, **options):
    with torch.inference_mode():
        with OneDnn():
            ours = function(*arguments, **options)
        torch.testing.assert_close(ours, function(*arguments, **options))


@pytest.mark.parametrize("shape", [(8,), (0, 8), (5, 8), (2, 5, 8), (2, 3, 5, 8)])
@pytest.mark.parametrize("bias", [True, False])
def test_linear_layers_give_the_same(shape, bias):
    assert_same(torch.nn.Linear(8, 3, bias), torch.randn(shape[::-1]).permute(*reversed(range(len(shape)))))


@pytest.mark.parametrize("added", [torch.arange(3.0), torch.arange(6.0)[::2], torch.ones(1), torch.eye(5, 3)])
def test_products_of_views_give_the_same(added):
    assert_same(torch.addmm, added, torch.randn(5, 16)[:, ::2], torch.randn(8, 3))
    assert_same(torch.addmm, added, torch.randn(1, 8).expand(5, 8), torch.randn(16, 6)[::2, 1:4])
    assert_same(torch.addmm, added, torch.randn(5, 8), torch.randn(8, 3), alpha=2)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"attn_mask": None, "dropout_p": 0.0, "is_causal": False, "scale": 1.0},
        {"is_causal": True},
        {"attn_mask": torch.arange(700)[None] < 500},
    ],
)
def test_attention_gives_the_same(options):
    assert_same(functional.scaled_dot_product_attention, *torch.randn(3, 2, 700, 3, 8).transpose(2, 3), **options)


def test_a_module_that_takes_gradients_still_gets_them():
    layer, x = torch.nn.Linear(8, 3), torch.randn(5, 8)
    with OneDnn():
        layer(x).sum().backward()
    torch.testing.assert_close(layer.weight.grad, x.sum(0).expand(3, 8))


@torch.no_grad()
def test_fewer_products_give_the_same_convolution():
    convolution, maps = torch.nn.Conv2d(512, 512, 3, padding=1), torch.randn(7, 512, 3, 3)
    ours = ToomCook(convolution)(maps)
    torch.testing.assert_close(ours.double(), convolution.double()(maps.double()), atol=1e-5, rtol=0)
