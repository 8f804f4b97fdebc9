"""What one training step minimises: the task's loss, and the terms that each axis of the method adds."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from denseuq.config.recipe import Training
from denseuq.methods.latent.base import Fit
from denseuq.methods.model import Model
from denseuq.methods.passes import Pass, Terms, TrainingBatch, added, evaluating, weighted
from denseuq.methods.smoothness import smoothness_loss
from denseuq.methods.taught.base import Distillation, Regulariser
from denseuq.networks.layers import resized
from denseuq.tasks.objective import TargetBatch


def losses(model: Model, batch: TrainingBatch, training: Training) -> Terms:
    if isinstance(model.taught, Distillation):
        return model.taught.losses(model, batch)
    if model.method.of:  # its source has been through the annealing
        batch = replace(batch, progress=1)
    drawn = model.weights.training_passes(model.networks[0], batch.inputs)
    passes = [_terms(model, model.bound(each), batch, training) for each in drawn]
    return {name: torch.stack([terms[name] for terms in passes]).mean() for name in passes[0]}


def _terms(model: Model, drawn: Pass, batch: TrainingBatch, training: Training) -> Terms:
    """In validation, and from a fixed generator, z comes from the prior as it does in prediction."""
    learning = model.training and not model.generator_is_fixed
    z, parts = None, []
    fit = TargetFit(model, drawn, batch.target, training)
    if model.latent and learning:
        z, terms = model.latent.posterior(drawn.features, batch, fit)
        parts.append(weighted(terms, fit.scale))
    elif model.latent:
        z = model.latent.prior(drawn.features, None)
    outputs = drawn.decode(z)
    if model.is_user_module:
        outputs = [model.objective.raw_module_output(resized(outputs[0], drawn.features.size))]
    readouts = model.split(outputs[0])
    parts.append({"loss": task_loss(model, outputs, batch.target, training)})
    if training.smoothness and learning:
        parts.append(weighted(smoothness_loss(model.objective, readouts.mask, batch), training.smoothness * fit.scale))
    is_fitted = model.method.of and training.variance_folds  # by its source, to residuals out of fold
    if model.gaussian and drawn.raw_variance is not None and not is_fitted:
        parts.append(model.gaussian.fit_to_residual(drawn.raw_variance, readouts.output, batch.target))
    if model.latent and learning:
        parts.append(weighted(model.latent.adversarial_loss(readouts.mask, drawn.features, batch, fit), fit.scale))
    if isinstance(model.taught, Regulariser) and learning:
        parts.append(model.taught.losses(model, batch, readouts.raw_noise))
    if model.refinement and model.training:
        # The start is a draw as prediction makes it, not one that has seen the target.
        with torch.no_grad(), evaluating(model):
            start = (
                drawn.decode(model.latent.prior(drawn.features, None))[0] if model.latent and learning else outputs[0]
            )
        parts.append(model.refinement.losses(model.split(start).mask, batch))
    return added(*parts)


def task_loss(model: Model, outputs: list[Tensor], target: TargetBatch, training: Training) -> Tensor:
    """A noise head acts on the final output, and not on those of earlier scales or stages.

    With two readouts, the probability has the per-pixel term alone, unweighted, which is a proper scoring rule.
    """
    objective, plain = model.objective, model.objective.chosen_pixel_loss(training)
    whole, at_its_pixels = objective.loss_pixels(outputs[0], target)
    final, raw_noise, mask = model.split(whole)
    pixel_loss = model.noise.pixel_loss(plain, raw_noise) if model.noise else plain
    if mask is None:
        total = objective.loss(final, at_its_pixels, pixel_loss, training)
    else:
        proper = at_its_pixels.mean_of(pixel_loss(final, at_its_pixels.values))
        total = objective.loss(mask, at_its_pixels, plain, training) + (training.probability_weight or 1) * proper
    return sum((objective.loss(early, target, plain, training) for early in outputs[1:]), total)


@dataclass(frozen=True)
class TargetFit(Fit):
    model: Model
    drawn: Pass
    target: TargetBatch
    training: Training

    @property
    def scale(self) -> float:
        """So that `evidence` and the adversarial weight mean the same in any task, and under any structure weight."""
        return self.model.objective.loss_scale * (1 + self.training.structure_weight) / 2

    def mask(self, z: Tensor) -> Tensor:
        return self.model.split(self.drawn.decode(z)[0]).mask

    def total(self, z: Tensor) -> Tensor:
        with evaluating(self.model.networks):
            return task_loss(self.model, self.drawn.decode(z), self.target, self.training) * len(z) / self.scale

    @torch.no_grad()
    def each(self, zs: Tensor) -> Tensor:
        objective = self.model.objective
        at_once = len(zs) if self.model.networks[0].heads[0].takes_many_draws else 1
        with evaluating(self.model.networks):
            masks = [self.mask(part.flatten(0, 1)) for part in zs.split(at_once)]
        outputs, target = objective.loss_pixels(torch.cat(masks), self.target)
        return objective.image_losses(outputs.unflatten(0, zs.shape[:2]), target, self.training) / self.scale
