"""What masks and classes share in reading logits."""

import math

from torch import Tensor


def under_noise(logits: Tensor, variance: Tensor | None) -> Tensor:
    """Logits whose probabilities are about the mean of those under Gaussian noise: the probit approximation.

    `variance` is that of the difference between two classes' logits. In float32, a logit above 17 would give exactly 1.
    """
    return logits.double() if variance is None else logits.double() / (1 + math.pi / 8 * variance).sqrt()


def bounded_logits(output: Tensor) -> Tensor:
    """The logit of a probability of exactly 0 or 1 would not survive resampling."""
    return (output if output.shape[1] == 1 else output - output.amax(1, keepdim=True)).clamp(-100, 100)
