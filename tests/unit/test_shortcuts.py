"""The shortcuts give what torch's own convolution gives, and so do their gradients."""

import pytest
import torch
import torch.nn.functional as F

from denseuq.networks.shortcuts import layer, winograd
from denseuq.networks.shortcuts.layer import Conv3x3, fixed_weights


@pytest.fixture(autouse=True)
def on_small_layers(monkeypatch):
    monkeypatch.setattr(layer, "FEWEST_CHANNELS", 1)
    monkeypatch.setattr(layer, "FEWEST_PIXELS", 1)
    monkeypatch.setattr(winograd, "BLOCKS_AT_ONCE", 8)
    monkeypatch.setattr(winograd, "PIXELS_FOR_LARGE_BLOCKS", 300)
    torch.manual_seed(0)


def check(function, reference, shape):
    x = torch.randn(shape, requires_grad=True)
    with fixed_weights():
        found = function(x)
    assert "Affine" in found.grad_fn.name()
    expected, upstream = reference(x), torch.randn(found.shape)
    torch.testing.assert_close(found, expected, atol=5e-5, rtol=0)
    gradients = (torch.autograd.grad(output, x, upstream)[0] for output in (found, expected))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=0)


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize(("batch", "height", "width"), [(1, 1, 1), (3, 8, 7), (2, 5, 41), (1, 18, 24), (2, 23, 19)])
def test_winograd(batch, height, width, bias):
    conv = Conv3x3(5, 7, bias=bias)
    check(conv, lambda x: F.conv2d(x, conv.weight, conv.bias, padding=1), (batch, 5, height, width))


@pytest.mark.parametrize("align", [True, False])
@pytest.mark.parametrize(("small", "large"), [((1, 1), (2, 2)), ((6, 9), (12, 18)), ((7, 5), (13, 11))])
def test_enlarging(small, large, align):
    conv = Conv3x3(5, 3)

    def reference(x):
        return F.conv2d(
            F.interpolate(x, large, mode="bilinear", align_corners=align), conv.weight, conv.bias, padding=1
        )

    check(lambda x: conv.of_resized(x, large, align_corners=align), reference, (2, 5, *small))


@pytest.mark.parametrize("trained", [True, False])
def test_changed_weights_are_never_served_from_an_old_kernel(trained):
    conv, x = Conv3x3(2, 2).requires_grad_(trained), torch.randn(1, 2, 6, 6)
    optimiser = torch.optim.AdamW(conv.parameters(), 1, fused=True)
    for _ in range(2):
        with fixed_weights():
            found = conv(x)
        torch.testing.assert_close(found, conv(x), atol=1e-4, rtol=0)
        if trained:
            conv(x).sum().backward()
            optimiser.step()
        else:
            conv.load_state_dict(Conv3x3(2, 2).state_dict())
