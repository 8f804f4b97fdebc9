"""What masks and classes share in reading logits."""

import math
import warnings

from torch import Tensor


def under_noise(logits: Tensor, variance: Tensor | None) -> Tensor:
    """Logits whose probabilities are about the mean of those under Gaussian noise: the probit approximation.

    `variance` is that of the difference between two classes' logits. In float32, a logit above 17 would give exactly 1.
    """
    return logits.double() if variance is None else logits.double() / (1 + math.pi / 8 * variance).sqrt()


def checked_logits(output: Tensor) -> Tensor:
    if output.min() >= 0 and output.max() <= 1:
        warnings.warn(
            "the logits lie between 0 and 1; if they are probabilities, pass "
            f"read=torch.{'logit' if output.shape[1] == 1 else 'log'}",
            stacklevel=2,
        )
    # The logit of a probability of exactly 0 or 1 would not survive resampling.
    return (output if output.shape[1] == 1 else output - output.amax(1, keepdim=True)).clamp(-100, 100)
