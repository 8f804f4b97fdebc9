"""An energy on (image, prediction), and Langevin steps on the output that descend it (Eq. 31-33).

The chain moves the network's raw output, such as a logit, so its noise leaves sure pixels sure.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from denseuq.config.method import OutputEnergy
from denseuq.methods.critic import Critic, contrast
from denseuq.methods.langevin import langevin
from denseuq.methods.passes import TrainingBatch, Shapes, Terms
from denseuq.tasks import Objective

Refine = Callable[[Tensor, torch.Generator | None], tuple[Tensor, Tensor]]

# A good prediction differs from the truth in few pixels. Under the usual penalty on its size, the energy would
# stay too flat to move them, so it may be this many times larger.
RANGE = 5


class Energy(Critic):
    """It also reads how far each pixel is from the middle of its range, which a strided convolution would blur."""

    lr_multiplier = 5  # it has only a share of the generator's epochs

    def __init__(self, target_channels: int) -> None:
        super().__init__(2 * target_channels)

    def bind(self, image: Tensor) -> Callable[[Tensor], Tensor]:
        judge = super().bind(image)
        return lambda prediction: judge(torch.cat([prediction, (2 * prediction - 1).square()], 1))


class Refinement(nn.Module):
    def __init__(self, settings: OutputEnergy, shapes: Shapes, objective: Objective) -> None:
        super().__init__()
        self.settings, self.to_target, self.unit = settings, objective.to_target, objective.LANGEVIN_UNIT
        self.energy = Energy(shapes.target)

    def bind(self, image: Tensor) -> Refine:
        """(start, generator) -> the refined output and its drift."""
        density = self.energy.bind(image)

        def energy(output: Tensor) -> Tensor:
            # Summed over pixels, so that the pull on each does not depend on the image's size.
            return density(self.to_target(output)).mean() * output.numel()

        step_size = self.settings.step_size * self.unit
        return lambda start, generator: langevin(start, energy, self.settings.steps, step_size, generator)

    def losses(self, start: Tensor, batch: TrainingBatch) -> Terms:
        refined, drift = self.bind(batch.inputs.image)(start, None)
        density = self.energy.bind(batch.inputs.image)
        terms = contrast(density(batch.target) / RANGE, density(self.to_target(refined)) / RANGE)
        # Under names of their own, since a latent model beneath may have a chain and an energy too.
        return {
            "loss": terms["loss"],
            "output_energy_gap": RANGE * terms["energy_gap"],
            "output_drift": drift / self.unit,
        }
