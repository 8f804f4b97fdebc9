"""What the stages that read raw data share."""

from pathlib import Path

from denseuq.config.labels import Labels
from denseuq.data.layouts import layout_of
from denseuq.errors import InputError
from denseuq.study.job import Work
from denseuq.tasks.registry import task_of
from denseuq.tasks.targets import Targets


def source_for(work: Work) -> tuple[Path, Targets]:
    """The folder or, where two sets can share one, this set's list or subfolder in it."""
    folder = work.inputs["data"]
    listing = folder / work.params.get("listing", "")
    if (sides := layout_of(folder)) and not sides[1].is_relative_to(folder):
        raise InputError(f"{folder}: a study hashes one folder per set; put {sides[1]} inside it, as targets/")
    return listing if listing.exists() else folder, task_of(work.labels["task"], Labels.among(work.params)).targets
