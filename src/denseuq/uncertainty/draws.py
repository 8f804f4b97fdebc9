"""What passes from a model to the decomposition."""

from typing import Literal, NamedTuple

from torch import Tensor

Measure = Literal["entropy", "variance"]


class Draw(NamedTuple):
    value: Tensor  # a probability or a mean
    variance: Tensor | None = None  # of the noise around a mean
    noise: Tensor | None = None  # a noise head's own map, which is only averaged
