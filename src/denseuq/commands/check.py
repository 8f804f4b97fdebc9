"""denseuq check: read a data folder as training would, and say what is wrong with it."""

import os
from pathlib import Path

from denseuq.data.checking import Findings, read_pairs
from denseuq.data.prepared import chosen_pairs
from denseuq.tasks.task import Task


def check(folder: Path, task: Task) -> tuple[int, Findings]:
    """The number of usable pairs, and the findings."""
    pairs, findings = chosen_pairs(folder, None)
    targets = task.settled(pair.target for pair in pairs).targets
    return sum(1 for _ in read_pairs(pairs, targets, findings, os.cpu_count() or 1)), findings
