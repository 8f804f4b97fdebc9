"""`denseuq bench` times the sampler beside a plain loop over the network, and steps of the real training loop."""

import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from denseuq.benchmark.files import file_to_file
from denseuq.benchmark.subjects import DRAWS, PLAIN, RESNET_50, median_seconds, pictures, settings_of, untrained
from denseuq.config.section import merged
from denseuq.data.store import write_store
from denseuq.engine.batches import open_dataset
from denseuq.engine.description import Description, run_folder
from denseuq.engine.device import Device
from denseuq.engine.runs import Run, save_run
from denseuq.engine.sampling import sample
from denseuq.errors import Stopped
from denseuq.methods.configured import ConfiguredModel
from denseuq.methods.model import LATENT_STREAM
from denseuq.metrics.agreement import spearman
from denseuq.networks.split_network import Inputs
from denseuq.training.loop import train
from denseuq.training.resuming import Callback, TrainingState
from denseuq.uncertainty.decomposition import Draw
from denseuq.uncertainty.maps import Maps, planes_of
from denseuq.work import progress

CASES = {"dropout": "md", "latent": "cvae", "distilled": "distilled"}
SEED = 0
# A GPU's steps are short, and its first ones compile the network and try out algorithms.
GPU_STEPS_PER_REPEAT = 20
GPU_WARM_UP_STEPS = 10
LONG_TRAINING = 10_000  # epochs


@torch.no_grad()
def plain_loop(model: ConfiguredModel, image: Tensor) -> Maps[np.ndarray]:
    """Return the maps of ten whole passes in float32, with the sampler's own draws and its cheaper masks."""
    network = model.networks[0]
    masks, noise = (torch.Generator(image.device).manual_seed(seed) for seed in (SEED, SEED ^ LATENT_STREAM))

    def draws() -> Iterator[Draw]:
        zs = None
        for _ in range(DRAWS):
            features = network.features(Inputs(image))
            zs = zs or (model.latent.priors(features, DRAWS, noise) if model.latent else repeat(None))
            sampled = next(model.weights.sampled_features(features, masks))
            yield model.objective.prediction(network.heads[0](sampled, next(zs))[0])

    on_the_weight_axis = model.settings.method.kinds["weights"] == "dropout"
    maps = model.objective.moments(([draw] for draw in draws()) if on_the_weight_axis else [draws()]).decompose()
    return Maps(**{name: plane[0].float().cpu().numpy() for name, plane in planes_of(maps).items()})


def compare(case: str, device: Device, repeats: int) -> dict[str, float | None]:
    """Return the timings and the errors of one of `CASES`, against the plain loop."""
    settings = settings_of(CASES[case], PLAIN)
    stored = torch.tensor(pictures(settings, 1)[0]["image"][None])
    model, reusing, plain = (untrained(settings, stored.permute(0, 3, 1, 2) / 255) for _ in range(3))
    image = device.image(stored)

    def ours(which: ConfiguredModel, how: Device) -> Maps[np.ndarray]:
        return sample(which, Inputs(image), how, SEED)[0].decompose()

    rivals = {
        "baseline": partial(plain_loop, plain.to(device.target), image.contiguous()),
        "float32": partial(ours, device.place(reusing), replace(device, bfloat16=False)),
        "ours": partial(ours, device.place(model), device),
    }
    # Errors are taken against true float32, which cuDNN would cut to ten bits. The timings leave it its default.
    allowed = torch.backends.cudnn.allow_tf32
    torch.backends.cudnn.allow_tf32 = False
    maps = {name: run() for name, run in rivals.items()}
    torch.backends.cudnn.allow_tf32 = allowed
    if device.is_gpu:  # with other algorithms to warm up
        median_seconds(rivals, 1, device)
    seconds = median_seconds(rivals, repeats, device)
    # Distilled heads stand in for the loop's maps and do not repeat them.
    exact = maps["float32" if model.one_pass else "baseline"]
    fast = maps["ours"]
    faint = "latent" if case == "latent" else "epistemic"
    uncertain = exact.total > exact.total.mean()
    return {
        "speedup": seconds["baseline"] / seconds["ours"],
        "speedup_float32": seconds["baseline"] / seconds["float32"],
        "gain_from_reuse": seconds["baseline"] / seconds["float32"],
        "gain_from_arithmetic": seconds["float32"] / seconds["ours"],
        "max_error": max(float(np.abs(plane - getattr(exact, name)).max()) for name, plane in planes_of(fast).items()),
        "rank_correlation": spearman(getattr(exact, faint)[uncertain], getattr(fast, faint)[uncertain]),
        "seconds": seconds["ours"],
        "baseline_seconds": seconds["baseline"],
    }


class _Timer(Callback):
    """This callback times so many steps after the first few, and then stops the training."""

    def __init__(self, steps: int, device: Device) -> None:
        self._device = device
        self._first = GPU_WARM_UP_STEPS if device.is_gpu else 1
        self.last = self._first + steps
        self.seconds = 0.0

    def after_step(self, state: TrainingState) -> None:
        if state.step not in (self._first, self.last):
            return
        if self._device.is_gpu:
            torch.cuda.synchronize()
        if state.step == self._first:
            self._started = time.perf_counter()
        else:
            self.seconds = time.perf_counter() - self._started
            raise Stopped


def step_seconds(method: str, changes: Mapping[str, Any], steps: int, device: Device) -> float:
    """Return the mean seconds of a step, in a training that is long enough to be compiled on a GPU."""
    settings = settings_of(method, changes).with_training(epochs=LONG_TRAINING)
    timer = _Timer(steps, device)
    torch.compiler.reset()  # it keeps only a few versions of a function
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        items = pictures(settings, 8)
        with write_store(folder / "prepared.npz", "prepared") as store:
            store.header["names"] = list(map(str, range(settings.training.batch_size * (timer.last + 1))))
            store.header["groups"] = store.header["names"]
            for index in range(len(store.header["names"])):
                store.add(index, items[index % len(items)])
        # A source with no weights, in place of the pretrained ones.
        empty = Description(settings=settings, training_images=0, validation_names=[], history=[])
        save_run(Run(empty, {}), folder / "source")
        with open_dataset(folder / "prepared.npz", empty.task().targets) as data, suppress(Stopped):
            train(settings, data, RESNET_50, device, timer, folder / "source")
    return timer.seconds / steps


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
