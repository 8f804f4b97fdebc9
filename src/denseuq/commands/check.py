"""denseuq check: read a data folder as training would, and say what is wrong with it."""

import os
from pathlib import Path

from denseuq.data.checking import Findings, read_pairs
from denseuq.data.prepared import chosen_pairs
from denseuq.tasks import targets_of, with_scale


def check(folder: Path, task: str, depth_scale: float | None = None) -> tuple[int, Findings]:
    """The number of usable pairs, and the findings."""
    read_target = with_scale(targets_of(task).read_target, task, depth_scale)
    pairs, findings = chosen_pairs(folder, None)
    return sum(1 for _ in read_pairs(pairs, read_target, findings, os.cpu_count() or 1)), findings
