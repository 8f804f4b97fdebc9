"""How long a training lasts, and each step's images, random numbers and learning rate."""

import math
from collections.abc import Iterator
from itertools import count

import numpy as np

from denseuq.config.recipe import Training
from denseuq.config.run import RunSettings
from denseuq.engine.batches import BatchPlan
from denseuq.engine.device import Device
from denseuq.engine.patches import View
from denseuq.methods.passes import seed_generators

WARM_UP_SHARE = 0.1
# These are separate streams of random numbers.
INITIALISATION, ORDER, STEP, VALIDATION, RESIDUALS, UNLABELLED_ORDER, RESAMPLING = range(7)


def seed_torch(device: Device, *stream: int) -> None:
    """Seed the generators of the CPU and the device from a run's seed, a stream and any step."""
    seed_generators(int(np.random.SeedSequence(stream).generate_state(1)[0]), device.target)


def passes_and_epochs(settings: RunSettings, images: int, reference_size: int) -> tuple[int, int]:
    """Return how many passes over the images make an epoch, and the number of epochs."""
    training, size = settings.training, settings.training.batch_size
    epochs = math.ceil(training.epochs * (settings.method.epoch_share or 1))
    passes = 1
    floor = training.min_steps or 0
    if training.epochs * math.ceil(reference_size / size) < floor:
        passes = math.ceil(floor * size / (training.epochs * reference_size))
    if training.same_epochs:
        return passes, epochs
    return passes, round(epochs * math.ceil(reference_size * passes / size) / math.ceil(images * passes / size))


def evenly_spaced(how_many: int, steps: int) -> set[int]:
    """Return evenly spaced steps that end with the last, such as every fifth epoch for six snapshots of 30."""
    return {math.ceil(steps * number / how_many) for number in range(1, how_many + 1)}


def learning_rate(training: Training, step: int, steps: int) -> float:
    if training.schedule == "constant":
        return training.learning_rate
    done = (step + 0.5) / steps
    if done < WARM_UP_SHARE:
        return training.learning_rate * done / WARM_UP_SHARE
    return training.learning_rate * (1 + math.cos(math.pi * (done - WARM_UP_SHARE) / (1 - WARM_UP_SHARE))) / 2


def batch_plans(settings: RunSettings, indices: list[int], start: int, stream: int) -> Iterator[BatchPlan]:
    """Yield the images and views of each step from `start` on, without end."""
    training, size = settings.training, settings.training.batch_size
    first_epoch, done = divmod(start, math.ceil(len(indices) / size))
    for epoch in count(first_epoch):
        rng = np.random.default_rng([settings.seed, stream, epoch])
        order = rng.permutation(indices).tolist()
        flips = (rng.random(len(indices)) < 0.5) & training.augment.flip
        places = rng.random((len(indices), 2))
        annotators = rng.random(len(indices))
        of_scans = rng.random((3, len(indices)))
        views = list(map(View, flips.tolist(), places.tolist(), annotators.tolist(), *of_scans.tolist()))
        for offset in range(done * size if epoch == first_epoch else 0, len(indices), size):
            yield BatchPlan(order[offset : offset + size], views[offset : offset + size], training.patch)
