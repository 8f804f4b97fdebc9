"""What one training step minimises: the task's loss, and the terms that each axis of the method adds."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from denseuq.methods.model import Model
from denseuq.methods.noise.base import PixelLoss
from denseuq.methods.passes import TrainingBatch, Pass, Terms, added, evaluating, weighted
from denseuq.networks.shortcuts.layer import fixed_weights


def losses(model: Model, batch: TrainingBatch) -> Terms:
    if model.one_pass:
        return model.taught.losses(model, batch)
    if model.settings.method.of:  # its source has been through the annealing
        batch = replace(batch, progress=1)
    passes = [_terms(model, drawn, batch) for drawn in model.weights.training_passes(model.networks[0], batch.inputs)]
    return {name: torch.stack([terms[name] for terms in passes]).mean() for name in passes[0]}


def _terms(model: Model, drawn: Pass, batch: TrainingBatch) -> Terms:
    """In validation, and from a fixed generator, z comes from the prior as it does in prediction."""
    learning = model.training and not model.generator_is_fixed
    z, parts = None, []
    # So that `evidence` and the adversarial weight mean the same in any task, and under any structure weight.
    scale = model.objective.LOSS_SCALE * (1 + model.settings.training.structure_weight) / 2
    shown = (
        replace(batch, target=model.objective.pictured(batch.target)) if model.latent or model.refinement else batch
    )
    if model.latent and learning:

        def nll(z: Tensor) -> Tensor:
            with evaluating(model.networks):
                return task_loss(model, drawn.decode(z), batch.target) * len(z) / scale

        with fixed_weights():  # for the Langevin steps, which run the decoder
            z, terms = model.latent.posterior(drawn.features, shown, nll)
        parts.append(weighted(terms, scale))
    elif model.latent:
        z = model.latent.prior(drawn.features, None)
    outputs = drawn.decode(z)
    output, raw_noise = model.split(outputs[0])
    parts.append({"loss": task_loss(model, outputs, batch.target)})
    if drawn.raw_variance is not None:
        parts.append(model.gaussian.fit_to_residual(drawn.raw_variance, output, batch.target))
    if model.latent and learning:
        parts.append(weighted(model.latent.adversarial_loss(model.objective.to_target(output), shown), scale))
    if model.taught and learning:
        parts.append(model.taught.losses(model, batch, model.noise.level(raw_noise)))
    if model.refinement and model.training:
        # The start is a draw as prediction makes it, not one that has seen the target.
        with torch.no_grad(), evaluating(model):
            start = drawn.decode(model.latent.prior(drawn.features, None))[0] if model.latent and learning else output
        parts.append(model.refinement.losses(model.split(start)[0], shown))
    return added(*parts)


def task_loss(model: Model, outputs: list[Tensor], target: Tensor) -> Tensor:
    """A noise head acts on the final output, and not on those of earlier scales or stages."""
    training, (final, raw_noise) = model.settings.training, model.split(outputs[0])
    plain = getattr(model.objective, training.pixel_loss or "pixel_loss")
    if training.label_smoothing:
        plain = partial(_on_smoothed_labels, plain, training.label_smoothing)
    pixel_loss = model.noise.pixel_loss(plain, raw_noise) if model.noise else plain
    total = model.objective.loss(final, target, pixel_loss, training.structure_weight)
    return sum((model.objective.loss(early, target, plain, training.structure_weight) for early in outputs[1:]), total)


def _on_smoothed_labels(plain: PixelLoss, share: float, output: Tensor, target: Tensor) -> Tensor:
    return plain(output, target + share * (0.5 - target))
