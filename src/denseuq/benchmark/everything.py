"""`denseuq bench` times prediction on this computer, beside running the whole network ten times."""

from pathlib import Path
from typing import Any

import torch

from denseuq.benchmark.files import file_to_file
from denseuq.benchmark.sampling import CASES, compare
from denseuq.benchmark.training import training_speed
from denseuq.engine.description import run_folder
from denseuq.engine.device import Device
from denseuq.work import progress


def bench(repeats: int, training: bool, run: Path | None = None, images: Path | None = None) -> dict[str, Any]:
    """Return all timings by name. With a `run`, only its prediction from file to file and any training are timed."""
    device = Device.best()
    found: dict[str, Any] = {"device": str(device), "threads": torch.get_num_threads(), "torch": torch.__version__}
    if run or images or not device.is_gpu:  # it times the CPU alone, and takes minutes
        found["files"] = file_to_file(repeats, run and run_folder(run), images)
    if not run:
        found |= {name: compare(name, device, repeats) for name in progress(CASES, "timing", len(CASES))}
    if training:
        found["training"] = training_speed(device, repeats)
    return found
