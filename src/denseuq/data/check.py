"""denseuq check: read a data folder as training would, and say what is wrong with it."""

import os
from pathlib import Path

from denseuq.data.findings import Findings
from denseuq.data.folder import open_folder
from denseuq.data.splits import TRAINING, splits_of
from denseuq.tasks.task import Task


def check(folder: Path, task: Task) -> tuple[int, Findings]:
    """The number of usable pairs in all of its splits, and the findings."""
    data = open_folder(folder, task.targets, tuple(splits_of(folder)) or TRAINING)
    return sum(1 for _ in data.read(os.cpu_count() or 1)), data.findings
