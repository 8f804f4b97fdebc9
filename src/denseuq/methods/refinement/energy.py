"""Langevin steps refine the output by descending a learnt energy of (image, prediction) (Eq. 31-33).

The chain moves the network's raw output, such as a logit, so its noise leaves sure pixels sure.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from denseuq.config.method import OutputEnergy
from denseuq.methods.critic import Critic, energy_losses
from denseuq.methods.langevin import langevin
from denseuq.methods.passes import BuildContext, Terms, TrainingBatch
from denseuq.tasks.objective import TargetBatch

Refine = Callable[[Tensor, torch.Generator | None], tuple[Tensor, Tensor]]

# A good prediction differs from the truth in few pixels. Under the usual penalty on its size, the energy would
# stay too flat to move them, so it may be this many times larger.
RANGE = 5


class Energy(Critic):
    """This critic also reads how far each pixel is from the middle of its range, which striding would blur."""

    lr_multiplier = 5  # it has only a share of the generator's epochs

    def __init__(self, target_channels: int) -> None:
        super().__init__(2 * target_channels)

    def bind(self, image: Tensor) -> Callable[[Tensor], Tensor]:
        judge = super().bind(image)
        return lambda prediction: judge(torch.cat([prediction, (2 * prediction - 1).square()], 1))


class Refinement(nn.Module):
    def __init__(self, settings: OutputEnergy, context: BuildContext) -> None:
        super().__init__()
        self.settings = settings
        self.objective = context.objective
        self.energy = Energy(context.objective.channels)

    def _picture(self, output: Tensor, target: TargetBatch | None) -> Tensor:
        picture = self.objective.output_picture(output)
        return picture if target is None else self.objective.blank_unlabelled(target, picture)

    def bind(self, image: Tensor, target: TargetBatch | None = None) -> Refine:
        """Return a function from (start, generator) to the refined output and its drift.

        Of a `target`, it reads only which pixels have no label.
        """
        density = self.energy.bind(image)

        def energy(output: Tensor) -> Tensor:
            # Summed over pixels, so that the pull on each does not depend on the image's size.
            return density(self._picture(output, target)).mean() * output.numel()

        step_size = self.settings.step_size * self.objective.langevin_unit
        return lambda start, generator: langevin(start, energy, self.settings.steps, step_size, generator)

    def losses(self, start: Tensor, batch: TrainingBatch) -> Terms:
        """Return the loss that teaches the energy to tell the targets from what the chains make of `start`."""
        refined, drift = self.bind(batch.inputs.image, batch.target)(start, None)
        density = self.energy.bind(batch.inputs.image)
        observed = self.objective.target_picture(batch.target)
        sampled = self._picture(refined, batch.target)
        terms = energy_losses(density(observed) / RANGE, density(sampled) / RANGE)
        # Under names of their own, since a latent model beneath may have a chain and an energy too.
        return {
            "loss": terms["loss"],
            "output_energy_gap": RANGE * terms["energy_gap"],
            "output_drift": drift / self.objective.langevin_unit,
        }
