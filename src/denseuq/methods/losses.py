"""A training step minimises the task's loss, and the terms that each axis of the method adds.

Section 5.3 proposes to let a pixel's uncertainty guide its calibration in training, and gives no formula. Under
`training.guided_smoothing`, each step blends a label towards equal probabilities. The share is that setting times the
entropy of the step's own pass, with the highest entropy as 1. It is at most 1, and has no gradient. Only the
cross-entropy sees these labels. Without an IoU term, a setting of 1 would drive every probability to a half, so keep it
well below that with a second readout.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from denseuq.config.recipe import Training
from denseuq.methods.latent.base import Fit
from denseuq.methods.model import Model
from denseuq.methods.passes import Pass, Terms, TrainingBatch, added, evaluating, scale_loss
from denseuq.methods.smoothness import smoothness_loss
from denseuq.networks.layers import resized
from denseuq.tasks.objective import TargetBatch


def losses(model: Model, batch: TrainingBatch, training: Training) -> Terms:
    """Return the loss of a batch and its diagnostics, each averaged over the network's decoders."""
    if model.taught:
        with torch.no_grad():
            teacher = model.sampled_moments(batch.inputs, _fresh_seed()).decompose()
        return model.taught.losses(batch.inputs.image, model.plain_pass(batch.inputs), teacher)
    if model.method.of:  # its source has been through the annealing
        batch = replace(batch, progress=1)
    drawn = model.weights.training_passes(model.networks[0], batch.inputs)
    passes = [_pass_losses(model, model.bound(each), batch, training) for each in drawn]
    return {name: torch.stack([terms[name] for terms in passes]).mean() for name in passes[0]}


def _pass_losses(model: Model, drawn: Pass, batch: TrainingBatch, training: Training) -> Terms:
    """Return the terms of one weight draw.

    In validation, and from a fixed generator, z comes from the prior as it does in prediction.
    """
    learning = model.training and not model.generator_is_fixed
    z = None
    parts = []
    fit = TargetFit(model, drawn, batch.target, training)
    if model.latent and learning:
        z, terms = model.latent.posterior(drawn.features, batch, fit)
        parts.append(scale_loss(terms, fit.scale))
    elif model.latent:
        z = model.latent.prior(drawn.features, None)
    outputs = drawn.decode(z)
    if model.is_user_module:
        outputs = [model.objective.raw_module_output(resized(outputs[0], drawn.features.size))]
    readouts = model.split(outputs[0])
    parts.append({"loss": task_loss(model, outputs, batch.target, training)})
    if training.smoothness and learning:
        terms = smoothness_loss(model.objective, readouts.mask, batch)
        parts.append(scale_loss(terms, training.smoothness * fit.scale))
    is_fitted = model.method.of and training.variance_folds  # by its source, to residuals out of fold
    if model.gaussian and drawn.raw_variance is not None and not is_fitted:
        parts.append(model.gaussian.fit_to_residual(drawn.raw_variance, readouts.output, batch.target))
    if model.latent and learning:
        parts.append(scale_loss(model.latent.adversarial_loss(readouts.mask, drawn.features, batch, fit), fit.scale))
    if model.consistency and learning:
        assert model.noise
        with evaluating(model):
            draws = model.draws(batch.inputs, _fresh_seed())
            sampled = model.consistency.sampled_level(model.noise, draws, batch.target)
        parts.append(model.consistency.losses(model.noise, readouts.raw_noise, sampled, batch.target))
    if model.refinement and model.training:
        # The start is a draw as prediction makes it, not one that has seen the target.
        start = outputs[0]
        if model.latent and learning:
            with torch.no_grad(), evaluating(model):
                start = drawn.decode(model.latent.prior(drawn.features, None))[0]
        parts.append(model.refinement.losses(model.split(start).mask, batch))
    return added(*parts)


def _fresh_seed() -> int:
    """Return a seed for the draws within one training step."""
    return int(torch.randint(2**31, ()))


def task_loss(model: Model, outputs: list[Tensor], target: TargetBatch, training: Training) -> Tensor:
    """Return the task's loss, summed over the final output and those of any earlier scales or stages.

    A noise head acts only on the final output. With two readouts, the probability has the per-pixel term alone,
    unweighted, which is a proper scoring rule.
    """
    objective = model.objective
    plain = objective.chosen_pixel_loss(training)
    whole, final_target = objective.loss_pixels(outputs[0], target)
    final, raw_noise, mask = model.split(whole)
    pixel_loss = model.noise.pixel_loss(plain, raw_noise) if model.noise else plain
    if mask is None:
        total = objective.loss(final, final_target, pixel_loss, training)
    else:
        proper = final_target.mean_of(pixel_loss(final, final_target.values))
        total = objective.loss(mask, final_target, plain, training) + (training.probability_weight or 1) * proper
    return sum((objective.loss(early, target, plain, training) for early in outputs[1:]), total)


@dataclass(frozen=True)
class TargetFit(Fit):
    """This fit judges a z by the task's loss on a batch's targets, through one weight draw."""

    model: Model
    drawn: Pass
    target: TargetBatch
    training: Training

    @property
    def scale(self) -> float:
        """Return the unit of the loss, in which `evidence` and the adversarial weight mean the same in any task."""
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
