"""`denseuq bench` times prediction on this computer, and steps of the real training loop."""

import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch

from denseuq.benchmark.files import file_to_file
from denseuq.benchmark.sampling import CASES, compare
from denseuq.benchmark.subjects import PLAIN, RESNET_50, pictures, settings_of
from denseuq.config.section import merged
from denseuq.data.store import write_store
from denseuq.engine.batches import open_dataset
from denseuq.engine.description import Description, run_folder
from denseuq.engine.device import Device
from denseuq.engine.runs import Run, save_run
from denseuq.errors import Stopped
from denseuq.training.checkpoints import Callback, TrainingState
from denseuq.training.loop import train
from denseuq.work import progress

# A GPU's steps are short, and its first ones try out algorithms.
GPU_STEPS_PER_REPEAT = 20


class _Timer(Callback):
    """This callback notes when each step ends, and stops the training after enough of them."""

    def __init__(self, steps: int) -> None:
        self.steps = steps
        self.times = list[float]()

    def after_step(self, state: TrainingState) -> None:
        self.times.append(time.perf_counter())
        if len(self.times) > self.steps:
            raise Stopped


def step_seconds(method: str, changes: Mapping[str, Any], steps: int, device: Device) -> float:
    """Return the median seconds of a training step, leaving out the first."""
    settings = settings_of(method, changes)
    timer = _Timer(steps)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        items = pictures(settings, 8)
        with write_store(folder / "prepared.npz", "prepared") as store:
            store.header["names"] = list(map(str, range(settings.training.batch_size * (steps + 2))))
            store.header["groups"] = store.header["names"]
            for index in range(len(store.header["names"])):
                store.add(index, items[index % len(items)])
        # A source with no weights, in place of the pretrained ones.
        empty = Description(settings=settings, training_images=0, validation_names=[], history=[])
        save_run(Run(empty, {}), folder / "source")
        with open_dataset(folder / "prepared.npz", empty.task().targets) as data, suppress(Stopped):
            train(settings, data, RESNET_50, device, timer, folder / "source")
    return float(np.median(np.diff(timer.times)))


def training_speed(device: Device, repeats: int) -> dict[str, float]:
    """Return the timings of training. A CPU takes one image at a time, and a GPU the recipe's batch."""
    batch = settings_of("base", {}).training.batch_size if device.is_gpu else 1
    paper = {"training": {"batch_size": batch, "validation_fraction": 0}}
    steps = repeats * (GPU_STEPS_PER_REPEAT if device.is_gpu else 1)
    seconds = {method: step_seconds(method, paper, steps, device) for method in ("base", "abp", "ebm")}
    return {
        "batch_size": batch,
        "images_per_second": batch / step_seconds("base", merged(PLAIN, paper), steps, device),
        "base_step_seconds": seconds["base"],
        "abp_step_ratio": seconds["abp"] / seconds["base"],
        "ebm_step_ratio": seconds["ebm"] / seconds["base"],
    }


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
