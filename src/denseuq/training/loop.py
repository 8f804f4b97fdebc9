"""The one training loop, for every task, method and device.

All that is random in a step follows from the seed and the step's number, so a training can be taken up at
any step with no generator state to restore.
"""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice, repeat
from pathlib import Path

import numpy as np
import torch

from denseuq.config.run import RunSettings
from denseuq.data.duplicates import short_digest
from denseuq.data.prepared import split_of, subset, unlabelled_in
from denseuq.engine.batches import Batch, Dataset
from denseuq.engine.description import Description, Use, read_description
from denseuq.engine.device import Device
from denseuq.engine.runs import Run, copied, count_networks, read_summary, read_weights
from denseuq.errors import InputError
from denseuq.methods import pseudo_labels
from denseuq.methods.configured import ConfiguredModel
from denseuq.methods.critic import Auxiliary
from denseuq.methods.directions import find_directions
from denseuq.methods.losses import losses
from denseuq.methods.modules.building import GivenModule
from denseuq.methods.passes import TrainingBatch
from denseuq.methods.weights.sampler import FittedSampler
from denseuq.networks.encoders.identity import EncoderIdentity
from denseuq.networks.split_network import Inputs
from denseuq.training.accumulation import (
    MEASURED_IMAGES,
    accumulate_gradient,
    add_pseudo_label_gradient,
    bytes_per_image,
    images_that_fit,
)
from denseuq.training.augmentation import augmented
from denseuq.training.mirroring import without_swapped_sides
from denseuq.training.novelty import fit_novelty
from denseuq.training.residuals import fit_variance, folds_of
from denseuq.training.resuming import Callback, TrainingState
from denseuq.training.schedule import batch_plans, evenly_spaced, learning_rate, passes_and_epochs
from denseuq.work import chunks, progress

POSTERIOR_IMAGES = 256
POSTERIOR_BATCH_SIZE = 4
log = logging.getLogger(__name__)

RUNAWAY = 10  # a rise in the loss that no annealed or adversarial term explains
RUNAWAY_CHAINS = 3  # the root mean square of z over an epoch, which is 1 under the prior
DIRECTION_IMAGES = 64
INITIALISATION, ORDER, STEP, VALIDATION, RESIDUALS, UNLABELLED_ORDER = range(6)  # separate streams of random numbers


def train(
    settings: RunSettings,
    data: Dataset,
    encoder: EncoderIdentity | None,
    device: Device,
    callback: Callback | None = None,
    source: Path | None = None,
    module: GivenModule | None = None,
) -> Run:
    """Train a model, from the weights of the run `source` if its method builds on another."""
    if source and settings.method.keeps_the_weights:
        return _with_a_posterior(settings, data, source, device)
    training = settings.training
    fitted, held_out = split_of(data.prepared, training.validation_fraction)
    if training.validation_fraction and not held_out:
        log.warning(
            "no image is held out for validation: there are too few, or all are near-duplicates or of one group"
        )
    share = subset(data.prepared.names, fitted, math.ceil(len(fitted) * (training.percent or 100) / 100), "percent")
    settings, has_sides = without_swapped_sides(settings, data, fitted)
    trainer = _Trainer(settings, data, encoder, device, callback or Callback())

    # Every step has the same shapes, so it pays to let cuDNN try its algorithms.
    torch.backends.cudnn.benchmark = device.is_gpu
    with torch.random.fork_rng(devices=[device.target] if device.is_gpu else []):
        state = trainer.initial_state(source, module)
        trainer.callback.start(state)
        trainer.optimise(state, share, len(fitted), held_out)
        _find_directions(state.model, data, share, device)
        if settings.variance_folds and state.model.networks[0].variance and not source:
            trainer.cross_fit(state, share, held_out)

    weights = copied(state.model.state_dict())
    unlabelled = unlabelled_in(data.prepared)
    seen = _seen(data, unlabelled if training.pseudo_labels else [], "unlabelled")
    description = Description(
        settings=settings,
        encoder=encoder,
        networks=count_networks(weights),
        training_images=len(share),
        unlabelled_images=len(unlabelled) or None,
        validation_names=[data.prepared.names[index] for index in held_out],
        history=state.history,
        depth_scale=data.prepared.header.get("depth_scale"),
        window=data.prepared.header.get("window"),
        seen=seen | _seen(data, held_out, "validation") | _seen(data, share, "training"),
        has_sides=has_sides,
    )
    return Run(description, weights, state.snapshots, fit_novelty(state.model, data, share, held_out, device))


@torch.no_grad()
def _with_a_posterior(settings: RunSettings, data: Dataset, source: Path, device: Device) -> Run:
    """Return the run of a method that fits a distribution around the weights of the run `source`."""
    description = read_description(source)
    names = data.prepared.names
    with torch.random.fork_rng(devices=[]):
        model = ConfiguredModel(settings, description.encoder, len(names))
    model.start_from(read_weights(source))
    device.place(model).eval()
    trained_on, _ = split_of(data.prepared, settings.training.validation_fraction)
    parts = chunks(subset(names, trained_on, POSTERIOR_IMAGES, "posterior"), POSTERIOR_BATCH_SIZE)
    read = (data.batch(part, patch=settings.training.patch).inputs(device) for part in parts)
    assert isinstance(model.weights, FittedSampler)
    with device.autocast():
        model.weights.fit(model, progress(read, "fitting", len(parts)), description.training_images)
    changed = description.model_copy(update={"settings": settings})
    return Run(changed, copied(model.state_dict()), novelty=read_summary(source))


def _seen(data: Dataset, indices: list[int], use: Use) -> dict[str, Use]:
    return {short_digest(data.prepared.array(index, "image")): use for index in indices}


@dataclass(frozen=True)
class _Trainer:
    """A run's own training and those of its folds have these in common."""

    settings: RunSettings
    data: Dataset
    encoder: EncoderIdentity | None
    device: Device
    callback: Callback

    def initial_state(self, source: Path | None = None, module: GivenModule | None = None) -> TrainingState:
        _seed_torch(self.settings.seed, INITIALISATION)
        model = ConfiguredModel(self.settings, self.encoder, len(self.data.prepared.names), module=module)
        if source:
            model.start_from(read_weights(source))
        elif self.encoder:
            model.networks[0].load_pretrained()
        self.device.place(model)
        teacher = pseudo_labels.new_teacher(model) if self.settings.has_a_teacher else None
        return TrainingState(model, _optimiser_of(model), teacher)

    def optimise(self, state: TrainingState, fitted: list[int], reference_size: int, held_out: list[int]) -> None:
        """Train on the `fitted` images, for the steps or, with `same_epochs`, the epochs of `reference_size` images.

        Unlabelled images lengthen an epoch, over which the fitted ones repeat.
        """
        settings = self.settings
        unlabelled = len(unlabelled_in(self.data.prepared))
        training = settings.training
        images = len(fitted) + unlabelled
        passes, epochs = passes_and_epochs(settings, images, reference_size + unlabelled)
        per_epoch = math.ceil(images * passes / training.batch_size)
        steps = per_epoch * epochs
        if settings.method.of and training.follow_up_steps:
            steps = min(steps, training.follow_up_steps)
        snapshot_steps = evenly_spaced(settings.method.snapshots, steps)
        log.info("%s: %d steps on %d images (%s)", settings.method_name, steps, len(fitted), self.device)
        at_once = _images_at_once(state.model, self.data, fitted, self.device)
        accumulated = {"micro_batch": at_once} if at_once < training.batch_size else {}
        if accumulated:
            log.info("each batch of %d goes through the network in parts of at most %d", training.batch_size, at_once)

        def batches_of(indices: list[int], stream: int) -> Iterator[Batch]:
            plans = batch_plans(settings, indices, state.step, stream)
            return self.data.ahead(islice(plans, steps - state.step), self.device)

        # Repeated so that no batch is left short.
        pool = _to_pseudo_label(self.data, fitted) * training.batch_size if state.teacher else []
        labelled = fitted * passes * (training.batch_size if unlabelled else 1)
        for_the_teacher = batches_of(pool, UNLABELLED_ORDER) if pool else repeat(None)
        batches = zip(batches_of(labelled, ORDER), for_the_teacher, strict=False)
        for both in progress(batches, f"training {settings.method_name}", steps, state.step, announce=True):
            rate = learning_rate(training, state.step, steps)
            _take_step(state, *both, at_once, rate, state.step / steps, self.device)
            if state.step in snapshot_steps:
                state.keep_snapshot()
            if state.step % per_epoch == 0 or state.step == steps:
                validated = _validate(state.model, self.data, held_out, self.device)
                measured = {"learning_rate": rate, **accumulated, **validated}
                entry = state.close_epoch(state.step % per_epoch or per_epoch, measured)
                log.info(", ".join(f"{name} {value:.4g}" for name, value in entry.items()))
                _stop_runaway_chains(settings, entry.get("z_scale", 0))
            self.callback.after_step(state)

        first = state.history[0]["loss"]
        last = state.history[-1]["loss"]
        if last - first > RUNAWAY * max(abs(first), 1):
            raise _diverged(settings, f"the loss rose from {first:.3g} in the first epoch to {last:.3g} in the last")

    def cross_fit(self, state: TrainingState, fitted: list[int], held_out: list[int]) -> None:
        latest = state
        numbers = count()
        folds = folds_of(fitted, self.data.prepared.header["groups"], self.settings.variance_folds or 1)
        if len(folds) < 2:
            log.warning("the images are all of one group, so the variance is fitted to the training residuals")
            return

        def trained_on(indices: list[int]) -> ConfiguredModel:
            nonlocal latest
            self.callback.turn_to(f"fold{next(numbers)}", latest)
            latest = self.initial_state()
            self.callback.start(latest)
            self.optimise(latest, indices, len(indices), [])
            _seed_torch(self.settings.seed, RESIDUALS)
            return latest.model

        log.info("training %d more networks, whose residuals out of fold the variance is fitted to", len(folds))
        fit_variance(
            state.model, self.data, folds, held_out, trained_on, self.device, lambda: self.callback.after_step(latest)
        )


def _optimiser_of(model: ConfiguredModel) -> torch.optim.Optimizer:
    training = model.settings.training
    critics = [part for part in model.modules() if isinstance(part, Auxiliary)]
    factors = {weight: training.critic_rate * part.lr_multiplier for part in critics for weight in part.parameters()}
    groups = [
        {"params": [w for w in model.parameters() if w.requires_grad and factors.get(w, 1) == factor], "factor": factor}
        for factor in sorted({1, *factors.values()})
    ]
    return torch.optim.AdamW(groups, weight_decay=training.weight_decay, fused=True)


def _to_pseudo_label(data: Dataset, fitted: list[int]) -> list[int]:
    indices = unlabelled_in(data.prepared) + [index for index in fitted if data.target(index).is_sparse]
    if not indices:
        raise InputError(
            "training.pseudo_labels: every image has labels on most of its pixels; give --unlabelled images, or name "
            "the value of pixels without a label with --ignore-index"
        )
    log.info("%d images get pseudo-labels", len(indices))
    return indices


def _diverged(settings: RunSettings, sign: str) -> InputError:
    return InputError(
        f"training {settings.method_name} diverged: {sign}. "
        f"Lower training.learning_rate (now {settings.training.learning_rate:g}) or training.gradient_clip"
    )


def _stop_runaway_chains(settings: RunSettings, scale: float) -> None:
    """Raise if z has left its prior, from which prediction draws it, so far that the decoder is of no use."""
    if scale > RUNAWAY_CHAINS:
        raise InputError(
            f"training {settings.method_name} stopped: its Langevin chains ran away, to {scale:.1f} times the "
            "prior's spread. Lower the method's latent.step_size or latent.evidence"
        )


def _find_directions(model: ConfiguredModel, data: Dataset, indices: list[int], device: Device) -> None:
    if model.latent and model.latent.has_directions and not model.generator_is_fixed:
        training = model.settings.training
        parts = chunks(subset(data.prepared.names, indices, DIRECTION_IMAGES, "directions"), training.batch_size)
        batches = (data.batch(part, patch=training.patch).inputs(device) for part in parts)
        with device.autocast():
            find_directions(model.eval(), model.latent, batches)


def _seed_torch(*stream: int) -> None:
    torch.manual_seed(int(np.random.SeedSequence(stream).generate_state(1)[0]))


def _training_batch(model: ConfiguredModel, batch: Batch, done: float, device: Device) -> TrainingBatch:
    training = model.settings.training
    inputs = batch.inputs(device)
    target = batch.target(model.objective, device)
    if unit := model.settings.network.depth_unit:
        target = target._replace(values=target.values / unit)
    if model.training and training.augment.beyond_flips:
        image, target = augmented(inputs.image, target, training.augment, model.objective.resampling)
        inputs = Inputs(image)
    return TrainingBatch(inputs, target, batch.indices.to(device.target, non_blocking=True), done)


def _images_at_once(model: ConfiguredModel, data: Dataset, fitted: list[int], device: Device) -> int:
    training = model.settings.training
    if training.micro_batch or not device.memory:
        return min(training.micro_batch or training.batch_size, training.batch_size)
    trial = _training_batch(model, data.batch(fitted[:MEASURED_IMAGES], patch=training.patch), 1, device)
    return min(images_that_fit(model, bytes_per_image(model, trial, device), device.memory), training.batch_size)


def _take_step(
    state: TrainingState, batch: Batch, unlabelled: Batch | None, at_once: int, rate: float, done: float, device: Device
) -> None:
    settings = state.model.settings
    model = state.model.train()
    _seed_torch(settings.seed, STEP, state.step)
    state.optimiser.zero_grad()
    try:
        terms = accumulate_gradient(model, _training_batch(model, batch, done, device), at_once, device)
        if state.teacher and unlabelled and done > pseudo_labels.START:
            for_the_teacher = _training_batch(model, unlabelled, done, device)
            terms |= add_pseudo_label_gradient(model, state.teacher, for_the_teacher, at_once, device)
    except torch.OutOfMemoryError:
        raise InputError(
            f"training {settings.method_name} ran out of GPU memory, with {at_once} images at once. "
            "End other programs on that GPU, or set training.micro_batch to fewer"
        ) from None
    parts = _clipped_apart(state)
    norms = [torch.nn.utils.get_total_norm([w.grad for w in part if w.grad is not None]) for part in parts]
    # Read together, since each reading waits for a GPU.
    read = [*terms.values(), torch.stack(norms).sum()]
    *values, length = torch.stack([value.float().reshape(()) for value in read]).tolist()
    measured = dict(zip(terms, values, strict=True))
    if not math.isfinite(measured["loss"] + length):
        raise _diverged(settings, f"the loss or its gradient is not finite at step {state.step + 1}")
    if longest := settings.training.gradient_clip:
        for part, norm in zip(parts, norms, strict=True):
            torch.nn.utils.clip_grads_with_norm_(part, longest, norm)
    for group in state.optimiser.param_groups:
        group["lr"] = rate * group["factor"]
    state.optimiser.step()
    state.count_step(measured)
    if state.teacher:
        pseudo_labels.update_teacher(state.teacher, model, state.step)


def _clipped_apart(state: TrainingState) -> list[list[torch.Tensor]]:
    """Return the mean's weights apart from a fitted variance's, whose large gradients must not clip them."""
    of_variance = {w for network in state.model.networks if network.variance for w in network.variance.parameters()}
    weights = [w for group in state.optimiser.param_groups for w in group["params"] if w.grad is not None]
    parts = [w for w in weights if w not in of_variance], [w for w in weights if w in of_variance]
    return [part for part in parts if part]


@torch.no_grad()
def _validate(model: ConfiguredModel, data: Dataset, indices: list[int], device: Device) -> dict[str, float]:
    if not indices:
        return {}
    _seed_torch(model.settings.seed, VALIDATION)
    training, total = model.settings.training, 0.0
    for part in chunks(indices, training.batch_size):
        batch = _training_batch(model.eval(), data.batch(part, patch=training.patch), 1, device)
        with device.autocast():
            total += len(part) * losses(model, batch, training)["loss"].item()
    return {"validation_loss": total / len(indices)} if math.isfinite(total) else {}
