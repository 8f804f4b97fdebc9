"""The shortcuts give what torch's own convolution gives."""

import pytest
import torch
import torch.nn.functional as F

from denseuq.networks.layers import Conv3x3
from denseuq.networks.shortcuts import layer, winograd
from denseuq.networks.shortcuts.layer import FastConv3x3, swap_in_shortcuts


@pytest.fixture(autouse=True)
def on_small_layers(monkeypatch):
    monkeypatch.setattr(layer, "FEWEST_CHANNELS", 1)
    monkeypatch.setattr(layer, "FEWEST_PIXELS", 1)
    monkeypatch.setattr(winograd, "BLOCKS_AT_ONCE", 8)
    monkeypatch.setattr(winograd, "PIXELS_FOR_LARGE_BLOCKS", 300)
    torch.manual_seed(0)


@torch.no_grad()
def check(function, reference, shape):
    x = torch.randn(shape)
    assert 0 < (function(x) - reference(x)).abs().max() < 5e-5


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize(("batch", "height", "width"), [(1, 1, 1), (3, 8, 7), (2, 5, 41), (1, 18, 24), (2, 23, 19)])
def test_winograd(batch, height, width, bias):
    conv = FastConv3x3(Conv3x3(5, 7, bias=bias))
    check(conv, lambda x: F.conv2d(x, conv.weight, conv.bias, padding=1), (batch, 5, height, width))


@pytest.mark.parametrize("align", [True, False])
@pytest.mark.parametrize(("small", "large"), [((1, 1), (2, 2)), ((6, 9), (12, 18)), ((7, 5), (13, 11))])
def test_enlarging(small, large, align):
    conv = FastConv3x3(Conv3x3(5, 3))

    def reference(x):
        return F.conv2d(
            F.interpolate(x, large, mode="bilinear", align_corners=align), conv.weight, conv.bias, padding=1
        )

    check(lambda x: conv.of_resized(x, large, align_corners=align), reference, (2, 5, *small))


def test_the_swap_keeps_the_weights_and_their_names_and_leaves_a_dilated_layer_alone():
    model = torch.nn.Sequential(Conv3x3(2, 2), Conv3x3(2, 2, dilation=2))
    before, state = dict(model.named_parameters()), torch.get_rng_state()
    swap_in_shortcuts(model)
    assert list(map(type, model)) == [FastConv3x3, Conv3x3] and torch.equal(state, torch.get_rng_state())
    assert all(weight is before[name] for name, weight in model.named_parameters())
