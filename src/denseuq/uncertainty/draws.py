"""What passes from a model to the decomposition."""

from typing import NamedTuple

from torch import Tensor


class Draw(NamedTuple):
    value: Tensor  # a probability or a mean: (batch, height, width), with a last axis if it has classes or colours
    variance: Tensor | None = None  # of the noise around a mean
    noise: Tensor | None = None  # a noise head's own map, which is only averaged
    mask: Tensor | None = None  # the probabilities of a mask readout, which are only averaged too
    weight: Tensor | None = None  # (batch,): its probability among the latent draws, if they are not equally likely


def as_planes(value: Tensor) -> Tensor:
    """Return a draw's value shaped (batch, channels, height, width), like a target."""
    return value.reshape(*value.shape[:3], -1).permute(0, 3, 1, 2)
