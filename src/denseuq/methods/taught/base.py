"""A choice on the taught axis is a regulariser or a distillation."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from torch import Tensor, nn

from denseuq.methods.noise.base import NoiseHead
from denseuq.methods.passes import PlainPass, Terms
from denseuq.tasks.objective import TargetBatch
from denseuq.uncertainty.decomposition import Draw
from denseuq.uncertainty.maps import Maps, Moments


class Regulariser(nn.Module, ABC):
    """A regulariser adds a term on the noise head to the task's loss."""

    @abstractmethod
    def sampled_level(self, head: NoiseHead, draws: Iterable[Iterable[Draw]], target: TargetBatch) -> Tensor:
        """Return the noise level that the model's draws ask of the head, with no gradient."""

    @abstractmethod
    def losses(self, head: NoiseHead, raw_noise: Tensor, sampled: Tensor, target: TargetBatch) -> Terms:
        """Return the terms that pull the head's level towards the sampled one."""


class Distillation(nn.Module, ABC):
    """A distillation has heads that are trained alone, and then stand in for sampling."""

    @abstractmethod
    def losses(self, image: Tensor, plain: PlainPass, teacher: Maps[Tensor]) -> Terms:
        """Return the errors of the heads against the teacher's sampled maps."""

    @abstractmethod
    def moments(self, image: Tensor, plain: PlainPass) -> Moments[Tensor]:
        """Return the moments that the heads read from one pass."""


Taught = Regulariser | Distillation
