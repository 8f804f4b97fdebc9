"""The one training loop, for every task, method and device.

All that is random in a step follows from the seed and the step's number, so a training can be taken up at
any step with no generator state to restore.
"""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count, islice, repeat
from pathlib import Path

import torch

from denseuq.config.labels import Labels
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
from denseuq.methods.weights.sampler import FittedSampler
from denseuq.networks.encoders.identity import EncoderIdentity
from denseuq.training.mirroring import without_swapped_sides
from denseuq.training.novelty import fit_novelty
from denseuq.training.residuals import fit_variance, folds_of
from denseuq.training.resuming import Callback, TrainingState, diverged
from denseuq.training.sample import chosen_images, resampled
from denseuq.training.scans import for_its_scans
from denseuq.training.schedule import (
    INITIALISATION,
    ORDER,
    RESIDUALS,
    UNLABELLED_ORDER,
    VALIDATION,
    batch_plans,
    evenly_spaced,
    learning_rate,
    passes_and_epochs,
    seed_torch,
)
from denseuq.training.step import Stepper, training_batch
from denseuq.work import chunks, progress

POSTERIOR_IMAGES = 256
POSTERIOR_BATCH_SIZE = 4
log = logging.getLogger(__name__)

RUNAWAY = 10  # a rise in the loss that no annealed or adversarial term explains
RUNAWAY_CHAINS = 3  # the root mean square of z over an epoch, which is 1 under the prior
DIRECTION_IMAGES = 64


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
    settings, data = for_its_scans(settings, data)
    if source and settings.method.keeps_the_weights:
        return _with_a_posterior(settings, data, source, device)
    training = settings.training
    fitted, held_out = split_of(data.prepared, training.validation_fraction)
    if training.validation_fraction and not held_out:
        log.warning(
            "no image is held out for validation: there are too few, or all are near-duplicates or of one group"
        )
    share = chosen_images(settings, data.prepared.names, fitted)
    if training.left_out_classes:
        if data.holds_volumes:
            raise InputError("training.left_out_classes: is for flat images, and these are volumes")
        data = replace(data, left_out=(settings.labels or Labels()).numbers_of(training.left_out_classes))
    settings, has_sides = without_swapped_sides(settings, data, fitted)
    trainer = _Trainer(settings, data, encoder, device, callback or Callback())

    # Every step has the same shapes, so it pays to let cuDNN try its algorithms.
    torch.backends.cudnn.benchmark = device.is_gpu
    with torch.random.fork_rng(devices=[device.target] if device.is_gpu else []):
        state = trainer.initial_state(source, module)
        trainer.callback.start(state)
        trainer.optimise(state, resampled(settings, share), training.few_images or len(fitted), held_out)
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


def train_on(
    indices: list[int], settings: RunSettings, data: Dataset, encoder: EncoderIdentity | None, device: Device
) -> ConfiguredModel:
    """Train a model on just these images, without validation, checkpoints or anything that is fitted afterwards."""
    settings, data = for_its_scans(settings, data)
    settings, _ = without_swapped_sides(settings, data, indices)
    trainer = _Trainer(settings, data, encoder, device, Callback())
    with torch.random.fork_rng(devices=[device.target] if device.is_gpu else []):
        state = trainer.initial_state()
        trainer.optimise(state, indices, len(indices), [])
    return state.model.eval()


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
    trained_on = chosen_images(settings, names, trained_on)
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
        seed_torch(self.device, self.settings.seed, INITIALISATION)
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
        stepper = Stepper(state, self.data, fitted, steps, self.device)
        at_once = stepper.at_once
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
            stepper.take_step(*both, rate)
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
            raise diverged(settings, f"the loss rose from {first:.3g} in the first epoch to {last:.3g} in the last")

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
            seed_torch(self.device, self.settings.seed, RESIDUALS)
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


@torch.no_grad()
def _validate(model: ConfiguredModel, data: Dataset, indices: list[int], device: Device) -> dict[str, float]:
    if not indices:
        return {}
    seed_torch(device, model.settings.seed, VALIDATION)
    training, total = model.settings.training, 0.0
    for part in chunks(indices, training.batch_size):
        batch = training_batch(model.eval(), data.batch(part, patch=training.patch), 1, device)
        with device.autocast():
            total += len(part) * losses(model, batch, training)["loss"].item()
    return {"validation_loss": total / len(indices)} if math.isfinite(total) else {}
