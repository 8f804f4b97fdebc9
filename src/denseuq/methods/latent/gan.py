"""The conditional GAN of Eq. 25."""

import torch.nn.functional as F
from torch import Tensor

from denseuq.config.method import Gan
from denseuq.methods.critic import Critic
from denseuq.methods.latent.base import LatentModel
from denseuq.methods.passes import Context, Terms, TrainingBatch


class Latent(LatentModel[Gan]):
    def __init__(self, settings: Gan, context: Context) -> None:
        super().__init__(settings, context)
        self.discriminator = Critic(context.objective.channels)

    def adversarial_loss(self, output: Tensor, batch: TrainingBatch) -> Terms:
        """One backward pass trains both players, since each term reaches only its own side's weights."""
        logits = self.discriminator.bind(batch.inputs.image)
        prediction = self.objective.with_gaps_of(batch.target, self.objective.output_picture(output))
        real, fake = logits(self.objective.target_picture(batch.target)), logits(prediction.detach())
        discrimination = (F.softplus(-real).mean() + F.softplus(fake).mean()) / 2

        self.discriminator.requires_grad_(False)
        adversarial = F.softplus(-self.discriminator.bind(batch.inputs.image)(prediction)).mean()  # -log D(G(x, z))
        self.discriminator.requires_grad_(True)
        return {
            "loss": self.settings.weight * adversarial + discrimination,
            "adversarial": adversarial,
            "discriminator_accuracy": ((real > 0).float().mean() + (fake <= 0).float().mean()) / 2,
        }
