"""Everything that decides one training."""

from typing import Self

from pydantic import NonNegativeInt, field_validator, model_validator

from denseuq.config.method import MemberWeights, Method
from denseuq.config.recipe import Restorer, Setup
from denseuq.config.section import Name
from denseuq.errors import unknown

# The package under denseuq.tasks that serves each task.
TASK_FAMILIES = {"sod": "binary", "cod": "binary", "depth": "depth", "deblur": "deblurring"}
REGRESSIONS = ("depth", "deblur")
# Far enough apart that the ensembles of two seeds share no member.
MEMBER_SEED_STEP = 1000


def known_task(name: str) -> str:
    if name not in TASK_FAMILIES:
        raise unknown("task", name, TASK_FAMILIES)
    return name


class RunSettings(Setup):
    task: str
    method_name: Name
    seed: NonNegativeInt
    method: Method

    _known_task = field_validator("task")(known_task)

    @model_validator(mode="after")
    def _suits_the_task(self) -> Self:
        deblurs = self.task == "deblur"
        if isinstance(self.network.encoder, Restorer) != deblurs:
            raise ValueError(
                "network.encoder: slim, deepdeblur and mprnet are the networks of deblur, and of no other task"
            )
        if (self.training.pixel_loss or self.training.augment.reblur) and not deblurs:
            raise ValueError("training.pixel_loss and training.augment.reblur apply to deblur alone")
        if self.training.label_smoothing and self.task in REGRESSIONS:
            raise ValueError("training.label_smoothing: applies to masks alone")
        if self.network.depth_unit and self.task != "depth":
            raise ValueError("network.depth_unit: applies to depth alone")
        if deblurs and not self.training.patch:
            raise ValueError("training.patch: deblur trains on patches; give their size, such as [256, 256]")
        return self

    @property
    def source_seeds(self) -> list[int]:
        """The seeds of the runs of `method.of` that this one needs. An ensemble's first member is its own seed's."""
        weights = self.method.weights
        count = weights.members if isinstance(weights, MemberWeights) else int(bool(self.method.of))
        return [self.seed + MEMBER_SEED_STEP * member for member in range(count)]
