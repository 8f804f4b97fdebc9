"""Everything that decides one training."""

from pydantic import NonNegativeInt, field_validator

from denseuq.config.method import Method
from denseuq.config.recipe import Setup
from denseuq.config.section import Name
from denseuq.errors import unknown

# The package under denseuq.tasks that serves each task.
TASK_FAMILIES = {"sod": "segmentation", "cod": "segmentation"}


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
