"""What passes from a model to the decomposition."""

from typing import Literal

from torch import Tensor

Measure = Literal["entropy", "variance"]

# A probability or a mean, and the variance of the noise around a mean, where there is one.
Draw = tuple[Tensor, Tensor | None]
