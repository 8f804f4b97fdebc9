"""What a choice on the noise axis has to provide. Its head is one more output channel, `raw`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any

from torch import Tensor

from denseuq.uncertainty.decomposition import accumulate_moments
from denseuq.uncertainty.draws import Draw

# (output, target) -> the negative log-likelihood of each pixel
PixelLoss = Callable[[Tensor, Tensor], Tensor]


class NoiseHead(ABC):
    # Of the per-pixel term within the task's loss.
    loss_weight = 1.0

    def __init__(self, settings: Any) -> None:
        self.settings = settings

    @abstractmethod
    def pixel_loss(self, plain: PixelLoss, raw: Tensor) -> PixelLoss:
        """What takes the place of the task's per-pixel term. Its structural terms are left alone."""

    @abstractmethod
    def level(self, raw: Tensor) -> Tensor:
        """The head's own map, which is saved and scored as `noise`."""

    def output_variance(self, raw: Tensor) -> Tensor | None:
        """The variance of noise on the output, if the prediction is to be averaged over it."""
        return None

    def sampled_level(self, draws: Iterable[Iterable[Draw]], target: Tensor) -> Tensor:
        """What sampling says that `level` should be: the aleatoric map of Eq. 13."""
        return accumulate_moments(draws, "entropy").decompose().aleatoric
