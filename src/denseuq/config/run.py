"""Everything that decides one training."""

from pydantic import NonNegativeInt, field_validator

from denseuq.config.method import MemberWeights, Method
from denseuq.config.recipe import Setup
from denseuq.config.section import Name
from denseuq.errors import unknown

# The package under denseuq.tasks that serves each task.
TASK_FAMILIES = {"sod": "segmentation", "cod": "segmentation"}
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

    @property
    def source_seeds(self) -> list[int]:
        """The seeds of the runs of `method.of` that this one needs. An ensemble's first member is its own seed's."""
        weights = self.method.weights
        count = weights.members if isinstance(weights, MemberWeights) else int(bool(self.method.of))
        return [self.seed + MEMBER_SEED_STEP * member for member in range(count)]
