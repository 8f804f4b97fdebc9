"""What the stages that read raw data share."""

from pathlib import Path

from denseuq.data.checking import TargetReader
from denseuq.study.job import Work
from denseuq.tasks import targets_of, with_scale


def source_for(work: Work) -> tuple[Path, TargetReader]:
    """The folder or, where two sets can share one, this set's list in it."""
    folder, task = work.inputs["data"], work.labels["task"]
    listing = folder / work.params.get("listing", "")
    return listing if listing.exists() else folder, with_scale(
        targets_of(task).read_target, task, work.params.get("depth_scale")
    )
