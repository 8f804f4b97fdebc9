"""`denseuq check` reads a data folder as training would, and says what is wrong with it."""

from pathlib import Path

from denseuq.data.duplicates import fingerprint, warn_of_copies_across_splits
from denseuq.data.findings import Findings
from denseuq.data.folder import open_folder
from denseuq.data.splits import TRAINING, splits_of
from denseuq.tasks.task import Task
from denseuq.work import usable_cores


def check(folder: Path, task: Task) -> tuple[int, Findings]:
    """Return the number of usable pairs in all of a folder's splits, and the findings."""
    splits = tuple(splits_of(folder))
    data = open_folder(folder, task.targets, splits or TRAINING)
    usable = data.read(usable_cores())
    if len(splits) < 2:
        return sum(1 for _ in usable), data.findings
    images = [(pair, fingerprint(image.as_input(None))) for pair, image, _ in usable]
    warn_of_copies_across_splits(images, data.findings)
    return len(images), data.findings
