"""Fitting a regression's variance to residuals on images that the predicting network has not trained on.

A residual is split into the image's mean, which for depth is its scale, and the rest, which is its shape.
"""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from denseuq.data.prepared import subset
from denseuq.engine.batches import Dataset
from denseuq.engine.device import Device
from denseuq.methods.configured import ConfiguredModel
from denseuq.methods.noise.base import Gaussian
from denseuq.networks.split_network import VarianceHead
from denseuq.tasks.objective import TargetBatch
from denseuq.work import chunks, progress

IMAGES, BATCH_SIZE, EPOCHS, FEWEST_STEPS = 1024, 8, 6, 100
LEARNING_RATE, WEIGHT_DECAY = 2e-3, 0.05
FAINTEST = 1e-4

# By image: its mean residual, and the rest. Both are in typical errors.
Residuals = dict[int, tuple[float, Tensor]]


def folds_of(indices: list[int], groups: Sequence[int], count: int) -> list[list[int]]:
    """Split the images into runs of neighbours, which often show one scene, without parting any group."""
    fold_of: dict[int, int] = {}
    for place, index in enumerate(indices):
        fold_of.setdefault(groups[index], place * count // len(indices))
    folds = [[index for index in indices if fold_of[groups[index]] == fold] for fold in range(count)]
    return [fold for fold in folds if fold]


def fit_variance(
    model: ConfiguredModel,
    data: Dataset,
    folds: list[list[int]],
    held_out: list[int],
    trained_on: Callable[[list[int]], ConfiguredModel],
    device: Device,
    after_step: Callable[[], None],
) -> None:
    """Fit the model's variance to each fold's residuals under a model that was `trained_on` the other folds."""
    head = model.networks[0].variance
    gaussian = model.gaussian
    names = data.prepared.names
    assert head and gaussian
    residuals: Residuals = {}
    for fold in folds:
        other = trained_on([index for each in folds if each is not fold for index in each])
        residuals |= _residuals(other, gaussian, data, subset(names, fold, IMAGES // len(folds), "residuals"), device)
    _fit_shape(model.eval(), head, gaussian, data, residuals, device, after_step)
    # The folds' models had fewer images than this one, and so err more.
    own = _residuals(model, gaussian, data, subset(names, held_out, IMAGES, "residuals"), device)
    factor = max(_mean_square(model, head, gaussian, data, own, device), FAINTEST) if own else 1
    scale = factor * float(np.mean([mean**2 for mean, _ in residuals.values()]))
    head.set_levels(math.log(factor), math.log(max(scale, FAINTEST)))


@torch.no_grad()
def _residuals(
    model: ConfiguredModel, gaussian: Gaussian, data: Dataset, indices: list[int], device: Device
) -> Residuals:
    found = {}
    for part in chunks(indices, BATCH_SIZE):
        batch = data.batch(part)
        with device.autocast():
            _, output, _ = model.eval().plain_pass(batch.inputs(device))
        target = batch.target(model.objective, device)
        values = target.values / (model.settings.network.depth_unit or 1)
        for index, residual, labelled in zip(part, gaussian.residual(output, values), target.labelled, strict=True):
            mean = TargetBatch(residual, labelled).mean_of(residual)
            found[index] = mean.item(), (residual - mean).half().cpu()
    return found


def _shapes(
    model: ConfiguredModel, head: VarianceHead, data: Dataset, residuals: Residuals, part: Sequence[int], device: Device
) -> tuple[Tensor, TargetBatch]:
    """Return the head's raw variances of the shape, and the residuals that they are for."""
    batch = data.batch(part)
    inputs = batch.inputs(device)
    labelled = batch.target(model.objective, device).labelled
    with device.autocast():
        with torch.no_grad():
            features = model.networks[0].features(inputs)
        raw = head.raw_shape_variance(inputs.image, features)
    return raw, TargetBatch(torch.stack([residuals[index][1] for index in part]).to(raw), labelled)


def _fit_shape(
    model: ConfiguredModel,
    head: VarianceHead,
    gaussian: Gaussian,
    data: Dataset,
    residuals: Residuals,
    device: Device,
    after_step: Callable[[], None],
) -> None:
    """Train the variance head from new weights, since the old ones have learnt the training residuals."""
    for layer in head.modules():
        if isinstance(layer, nn.Conv2d):
            layer.reset_parameters()
    steps = max(EPOCHS * math.ceil(len(residuals) / BATCH_SIZE), FEWEST_STEPS)
    optimiser = torch.optim.AdamW(head.parameters(), weight_decay=WEIGHT_DECAY)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, steps, pct_start=0.1)
    for part in progress(_random_batches(list(residuals), steps), "fitting the variance", steps):
        raw, shape = _shapes(model, head, data, residuals, part, device)
        optimiser.zero_grad()
        shape.mean_of(gaussian.nll_of(shape.values, raw)).backward()
        nn.utils.clip_grad_norm_(head.parameters(), 1)
        optimiser.step()
        schedule.step()
        after_step()


def _random_batches(indices: list[int], count: int) -> Iterator[list[int]]:
    for _ in range(count):
        yield [indices[place] for place in torch.randperm(len(indices))[:BATCH_SIZE].tolist()]


@torch.no_grad()
def _mean_square(
    model: ConfiguredModel, head: VarianceHead, gaussian: Gaussian, data: Dataset, residuals: Residuals, device: Device
) -> float:
    """Return the mean squared residual in units of its variance, which is the best factor on that variance."""
    total = pixels = 0.0
    for part in chunks(list(residuals), BATCH_SIZE):
        raw, shape = _shapes(model, head, data, residuals, part, device)
        total += (shape.values.square() / gaussian.level(raw) * shape.labelled).sum().item()
        pixels += shape.labelled.sum().item()
    return total / pixels if pixels else 1
