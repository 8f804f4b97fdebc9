"""A training step goes from a stored batch to new weights, and never waits for a GPU."""

from functools import partial

import torch

from denseuq.engine.batches import Batch, Dataset
from denseuq.engine.device import Device
from denseuq.errors import InputError
from denseuq.methods import pseudo_labels
from denseuq.methods.configured import ConfiguredModel
from denseuq.methods.passes import Terms, TrainingBatch
from denseuq.networks.split_network import Inputs
from denseuq.training.accumulation import (
    MEASURED_IMAGES,
    accumulate_gradient,
    add_pseudo_label_gradient,
    bytes_per_image,
    images_that_fit,
)
from denseuq.training.augmentation import augmented
from denseuq.training.compiling import CompiledNetwork, is_worth_compiling
from denseuq.training.resuming import TrainingState
from denseuq.training.schedule import STEP, seed_torch


class Stepper:
    """A stepper takes the steps of one training, with `at_once` images in the network at a time."""

    def __init__(self, state: TrainingState, data: Dataset, fitted: list[int], steps: int, device: Device) -> None:
        self._state = state
        self._steps = steps
        self._device = device
        self.at_once = _images_at_once(state.model, data, fitted, device)
        self._compiled = CompiledNetwork(state.model) if is_worth_compiling(state.model, steps, device) else None

    def take_step(self, batch: Batch, unlabelled: Batch | None, rate: float) -> None:
        """Learn from a batch, and from any batch that gets pseudo-labels, at this learning rate."""
        state = self._state
        settings = state.model.settings
        gradient = partial(self._gradient, batch, unlabelled)
        # An epoch's short last batch would be compiled anew, for a few steps in all.
        is_full = len(batch.indices) == settings.training.batch_size
        try:
            terms = self._compiled.run(gradient) if self._compiled and is_full else gradient()
        except torch.OutOfMemoryError:
            raise InputError(
                f"training {settings.method_name} ran out of GPU memory, with {self.at_once} images at once. "
                "End other programs on that GPU, or set training.micro_batch to fewer"
            ) from None
        parts = _clipped_apart(state)
        norms = [torch.nn.utils.get_total_norm([w.grad for w in part if w.grad is not None]) for part in parts]
        if longest := settings.training.gradient_clip:
            for part, norm in zip(parts, norms, strict=True):
                torch.nn.utils.clip_grads_with_norm_(part, longest, norm)
        for group in state.optimiser.param_groups:
            group["lr"] = rate * group["factor"]
        state.optimiser.step()
        state.count_step(terms, torch.stack(norms).sum())
        if state.teacher:
            pseudo_labels.update_teacher(state.teacher, state.model, state.step)

    def _gradient(self, batch: Batch, unlabelled: Batch | None) -> Terms:
        """Replace the weights' gradients with this step's, and return its terms."""
        state = self._state
        device = self._device
        model = state.model.train()
        done = state.step / self._steps
        seed_torch(device, model.settings.seed, STEP, state.step)
        state.optimiser.zero_grad()
        terms = accumulate_gradient(model, training_batch(model, batch, done, device), self.at_once, device)
        if state.teacher and unlabelled and done > pseudo_labels.START:
            for_the_teacher = training_batch(model, unlabelled, done, device)
            terms |= add_pseudo_label_gradient(model, state.teacher, for_the_teacher, self.at_once, device)
        return terms


def training_batch(model: ConfiguredModel, batch: Batch, done: float, device: Device) -> TrainingBatch:
    """Return a stored batch on the device, augmented if the model is in training mode."""
    training = model.settings.training
    inputs = batch.inputs(device)
    target = batch.target(model.objective, device)
    if unit := model.settings.network.depth_unit:
        target = target._replace(values=target.values / unit)
    if model.training and training.augment.beyond_flips:
        is_scan = bool(model.settings.network.scans)
        image, target = augmented(inputs.image, target, training.augment, model.objective.resampling, is_scan=is_scan)
        inputs = Inputs(image)
    return TrainingBatch(inputs, target, batch.indices.to(device.target, non_blocking=True), done)


def _images_at_once(model: ConfiguredModel, data: Dataset, fitted: list[int], device: Device) -> int:
    training = model.settings.training
    if training.micro_batch or not device.memory:
        return min(training.micro_batch or training.batch_size, training.batch_size)
    trial = training_batch(model, data.batch(fitted[:MEASURED_IMAGES], patch=training.patch), 1, device)
    return min(images_that_fit(model, bytes_per_image(model, trial, device), device.memory), training.batch_size)


def _clipped_apart(state: TrainingState) -> list[list[torch.Tensor]]:
    """Return the mean's weights apart from a fitted variance's, whose large gradients must not clip them."""
    of_variance = {w for network in state.model.networks if network.variance for w in network.variance.parameters()}
    weights = [w for group in state.optimiser.param_groups for w in group["params"] if w.grad is not None]
    parts = [w for w in weights if w not in of_variance], [w for w in weights if w in of_variance]
    return [part for part in parts if part]
