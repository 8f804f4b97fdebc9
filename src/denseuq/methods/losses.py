"""What one training step minimises: the task's loss, and the terms that each axis of the method adds."""

from dataclasses import replace

import torch
from torch import Tensor

from denseuq.config.recipe import Training
from denseuq.methods.model import Model
from denseuq.methods.passes import Pass, Terms, TrainingBatch, added, evaluating, weighted
from denseuq.methods.taught.base import Distillation, Regulariser
from denseuq.tasks.objective import TargetBatch


def losses(model: Model, batch: TrainingBatch, training: Training) -> Terms:
    if isinstance(model.taught, Distillation):
        return model.taught.losses(model, batch)
    if model.method.of:  # its source has been through the annealing
        batch = replace(batch, progress=1)
    drawn = model.weights.training_passes(model.networks[0], batch.inputs)
    passes = [_terms(model, each, batch, training) for each in drawn]
    return {name: torch.stack([terms[name] for terms in passes]).mean() for name in passes[0]}


def _terms(model: Model, drawn: Pass, batch: TrainingBatch, training: Training) -> Terms:
    """In validation, and from a fixed generator, z comes from the prior as it does in prediction."""
    learning = model.training and not model.generator_is_fixed
    z, parts = None, []
    # So that `evidence` and the adversarial weight mean the same in any task, and under any structure weight.
    scale = model.objective.loss_scale * (1 + training.structure_weight) / 2
    if model.latent and learning:

        def nll(z: Tensor) -> Tensor:
            with evaluating(model.networks):
                return task_loss(model, drawn.decode(z), batch.target, training) * len(z) / scale

        z, terms = model.latent.posterior(drawn.features, batch, nll)
        parts.append(weighted(terms, scale))
    elif model.latent:
        z = model.latent.prior(drawn.features, None)
    outputs = drawn.decode(z)
    output, raw_noise = model.split(outputs[0])
    parts.append({"loss": task_loss(model, outputs, batch.target, training)})
    if model.gaussian and drawn.raw_variance is not None:
        parts.append(model.gaussian.fit_to_residual(drawn.raw_variance, output, batch.target))
    if model.latent and learning:
        parts.append(weighted(model.latent.adversarial_loss(output, batch), scale))
    if isinstance(model.taught, Regulariser) and learning:
        parts.append(model.taught.losses(model, batch, raw_noise))
    if model.refinement and model.training:
        # The start is a draw as prediction makes it, not one that has seen the target.
        with torch.no_grad(), evaluating(model):
            start = drawn.decode(model.latent.prior(drawn.features, None))[0] if model.latent and learning else output
        parts.append(model.refinement.losses(model.split(start)[0], batch))
    return added(*parts)


def task_loss(model: Model, outputs: list[Tensor], target: TargetBatch, training: Training) -> Tensor:
    """A noise head acts on the final output, and not on those of earlier scales or stages."""
    objective, plain = model.objective, model.objective.chosen_pixel_loss(training)
    output, at_its_pixels = objective.loss_pixels(outputs[0], target)
    final, raw_noise = model.split(output)
    pixel_loss = model.noise.pixel_loss(plain, raw_noise) if model.noise else plain
    total = objective.loss(final, at_its_pixels, pixel_loss, training)
    return sum((objective.loss(early, target, plain, training) for early in outputs[1:]), total)
