"""What a choice on the noise axis has to provide. Its head is one more output channel, `raw`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from torch import Tensor

from denseuq.tasks.objective import Objective, PixelLoss, TargetBatch
from denseuq.uncertainty.draws import Draw


class NoiseHead(ABC):
    objective: Objective
    # Of the per-pixel term within the task's loss.
    loss_weight = 1.0

    @abstractmethod
    def pixel_loss(self, plain: PixelLoss, raw: Tensor) -> PixelLoss:
        """What takes the place of the task's per-pixel term. Its structural terms are left alone."""

    @abstractmethod
    def level(self, raw: Tensor) -> Tensor:
        """The head's own map, which is saved and scored as `noise`."""

    def output_variance(self, raw: Tensor) -> Tensor | None:
        """The variance of noise on the output, if the prediction is to be averaged over it."""
        return None

    def sampled_level(self, draws: Iterable[Iterable[Draw]], target: TargetBatch) -> Tensor:
        """What sampling says that `level` should be: the aleatoric map of Eq. 13."""
        return self.objective.moments(draws).decompose().aleatoric

    def where_labelled(self, level: Tensor, sampled: Tensor, target: TargetBatch) -> tuple[Tensor, Tensor]:
        """The two, made to agree at each pixel that has no label."""
        return level * target.labelled, sampled * target.labelled
