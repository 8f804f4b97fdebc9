"""The losses of DeepDeblur and MPRNet, on colours between 0 and 1. `training.pixel_loss` picks one by its name."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from denseuq.networks.layers import shrunk
from denseuq.uncertainty.draws import Draw, Measure

OUTPUT_CHANNELS = 3
MEASURE: Measure = "variance"
TARGET_KIND = "picture"
LOSS_SCALE, LANGEVIN_UNIT = 0.2, 0.01
TYPICAL_ERROR, PIXEL_WEIGHT = 0.04, 1.0

EPSILON = 1e-3
BLUR_TAPS = (0.05, 0.25, 0.4, 0.25, 0.05)


def target_tensor(stored: Tensor) -> Tensor:
    return stored.permute(0, 3, 1, 2).float() / 255


def to_target(output: Tensor) -> Tensor:
    return output


pictured = to_output = to_target


def residual(output: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    return output - target, torch.ones_like(target, dtype=torch.bool)


def l1(output: Tensor, target: Tensor) -> Tensor:
    return (output - target).abs()


def mse(output: Tensor, target: Tensor) -> Tensor:
    """Scaled to the slope of the other two at a typical error, so that a method's other terms weigh the same."""
    return (output - target).square() / (2 * TYPICAL_ERROR)


def charbonnier(output: Tensor, target: Tensor) -> Tensor:
    return ((output - target).square() + EPSILON**2).sqrt()


pixel_loss = l1


def _blurred(image: Tensor) -> Tensor:
    taps = image.new_tensor(BLUR_TAPS)
    return F.conv2d(F.pad(image, (2, 2, 2, 2), mode="replicate"), taps.outer(taps).expand(3, 1, 5, 5), groups=3)


def laplacian(image: Tensor) -> Tensor:
    """The finest level of a Laplacian pyramid: what halving and doubling the image loses."""
    kept = torch.zeros_like(image[:1, :1])
    kept[..., ::2, ::2] = 4
    with torch.autocast(image.device.type, enabled=False):
        return image - _blurred(_blurred(image) * kept)


def loss(
    output: Tensor,
    target: Tensor,
    pixel_loss: Callable[[Tensor, Tensor], Tensor] = pixel_loss,
    structure_weight: float = 0,
) -> Tensor:
    """A coarser output is compared with the target at its size. The structural term is MPRNet's edge loss."""
    target = shrunk(target, output.shape)
    total = pixel_loss(output, target).mean()
    if structure_weight:
        total = total + structure_weight * charbonnier(laplacian(output), laplacian(target)).mean()
    return total


def prediction(output: Tensor, variance: Tensor | None = None) -> Draw:
    """Colours last. The three share one variance."""
    return Draw(output.permute(0, 2, 3, 1).clamp(0, 1), None if variance is None else variance.permute(0, 2, 3, 1))
