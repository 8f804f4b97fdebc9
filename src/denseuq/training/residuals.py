"""This module fits a regression's variance to residuals on images that the predicting network has not trained on.

For depth, `training.variance_folds` fits the variance to images that the network has not trained on. A further network
for each fold trains on the others and predicts it. The mean of an image's residual, on the logarithm, is its error of
scale, and these give one variance for all images. The variance head learns the rest, which is the error of shape. Both
are then scaled to fit the validation images.

The map `relative` is the total's deviation as a share of the depth, and `relative_shape` is what would be left of it if
the scale were known. Methods with a noise head, `se` and networks that predict in tiles have no `relative_shape`. These
residuals hold the network's own error too, so the `epistemic` map counts a little of it twice.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from denseuq.data.prepared import subset
from denseuq.engine.batches import Dataset
from denseuq.engine.device import Device
from denseuq.methods.configured import ConfiguredModel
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
    fit = _VarianceFit(model, data, device)
    residuals: Residuals = {}
    for fold in folds:
        other = trained_on([index for each in folds if each is not fold for index in each])
        residuals |= fit.residuals_of(other, fold, IMAGES // len(folds))
    fit.train_head(residuals, after_step)
    # The folds' models had fewer images than this one, and so err more.
    factor = max(fit.mean_square(fit.residuals_of(model, held_out, IMAGES)), FAINTEST)
    scale = factor * float(np.mean([mean**2 for mean, _ in residuals.values()]))
    fit.head.set_levels(math.log(factor), math.log(max(scale, FAINTEST)))


class _VarianceFit:
    def __init__(self, model: ConfiguredModel, data: Dataset, device: Device) -> None:
        assert model.networks[0].variance and model.gaussian
        self.model = model.eval()
        self.head = model.networks[0].variance
        self.gaussian = model.gaussian
        self.data = data
        self.device = device

    @torch.no_grad()
    def residuals_of(self, model: ConfiguredModel, indices: list[int], most: int) -> Residuals:
        found = {}
        for part in chunks(subset(self.data.prepared.names, indices, most, "residuals"), BATCH_SIZE):
            batch = self.data.batch(part)
            with self.device.autocast():
                output = model.eval().plain_pass(batch.inputs(self.device)).output
            target = batch.target(model.objective, self.device)
            residuals = self.gaussian.residual(output, target.values / (model.settings.network.depth_unit or 1))
            for index, residual, labelled in zip(part, residuals, target.labelled, strict=True):
                mean = TargetBatch(residual, labelled).mean_of(residual)
                found[index] = mean.item(), (residual - mean).half().cpu()
        return found

    def _shapes(self, residuals: Residuals, part: Sequence[int]) -> tuple[Tensor, TargetBatch]:
        """Return the head's raw variances of the shape, and the residuals that they are for."""
        batch = self.data.batch(part)
        inputs = batch.inputs(self.device)
        labelled = batch.target(self.model.objective, self.device).labelled
        with self.device.autocast():
            with torch.no_grad():
                features = self.model.networks[0].features(inputs)
            raw = self.head.raw_shape_variance(inputs.image, features)
        return raw, TargetBatch(torch.stack([residuals[index][1] for index in part]).to(raw), labelled)

    def train_head(self, residuals: Residuals, after_step: Callable[[], None]) -> None:
        """Train the variance head from new weights, since the old ones have learnt the training residuals."""
        for layer in self.head.modules():
            if isinstance(layer, nn.Conv2d):
                layer.reset_parameters()
        indices = torch.tensor(list(residuals))
        steps = max(EPOCHS * math.ceil(len(indices) / BATCH_SIZE), FEWEST_STEPS)
        optimiser = torch.optim.AdamW(self.head.parameters(), weight_decay=WEIGHT_DECAY)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, steps, pct_start=0.1)
        for _ in progress(range(steps), "fitting the variance", steps):
            raw, shape = self._shapes(residuals, indices[torch.randperm(len(indices))[:BATCH_SIZE]].tolist())
            optimiser.zero_grad()
            shape.mean_of(self.gaussian.nll_of(shape.values, raw)).backward()
            nn.utils.clip_grad_norm_(self.head.parameters(), 1)
            optimiser.step()
            schedule.step()
            after_step()

    @torch.no_grad()
    def mean_square(self, residuals: Residuals) -> float:
        """Return the mean squared residual in units of its variance, which is the best factor on that variance."""
        total = pixels = 0.0
        for part in chunks(list(residuals), BATCH_SIZE):
            raw, shape = self._shapes(residuals, part)
            total += (shape.values.square() / self.gaussian.level(raw) * shape.labelled).sum().item()
            pixels += shape.labelled.sum().item()
        return total / pixels if pixels else 1
