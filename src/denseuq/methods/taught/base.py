"""What a choice on the taught axis has to provide."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from torch import Tensor, nn

from denseuq.methods.passes import Terms, TrainingBatch
from denseuq.networks.split_network import Inputs
from denseuq.uncertainty.maps import Moments

if TYPE_CHECKING:
    from denseuq.methods.model import Model


class Regulariser(nn.Module, ABC):
    """A term beside the task's loss."""

    @abstractmethod
    def losses(self, model: "Model", batch: TrainingBatch, raw_noise: Tensor) -> Terms: ...


class Distillation(nn.Module, ABC):
    """Heads that are trained alone, and then stand in for sampling."""

    @abstractmethod
    def losses(self, model: "Model", batch: TrainingBatch) -> Terms: ...

    @abstractmethod
    def moments(self, model: "Model", inputs: Inputs) -> Moments[Tensor]: ...


Taught = Regulariser | Distillation
