"""The conditional GAN of Eq. 25."""

import torch.nn.functional as F
from torch import Tensor

from denseuq.config.method import Gan
from denseuq.methods.critic import Critic
from denseuq.methods.latent.base import LatentModel
from denseuq.methods.passes import TrainingBatch, Shapes, Terms


class Latent(LatentModel):
    def __init__(self, settings: Gan, shapes: Shapes) -> None:
        super().__init__(settings, shapes)
        self.discriminator = Critic(shapes.target)

    def adversarial_loss(self, prediction: Tensor, batch: TrainingBatch) -> Terms:
        """One backward pass trains both players, since each term reaches only its own side's weights."""
        logits = self.discriminator.bind(batch.inputs.image)
        real, fake = logits(batch.target), logits(prediction.detach())
        discrimination = (F.softplus(-real).mean() + F.softplus(fake).mean()) / 2

        self.discriminator.requires_grad_(False)
        adversarial = F.softplus(-self.discriminator.bind(batch.inputs.image)(prediction)).mean()  # -log D(G(x, z))
        self.discriminator.requires_grad_(True)
        return {
            "loss": self.settings.weight * adversarial + discrimination,
            "adversarial": adversarial,
            "discriminator_accuracy": ((real > 0).float().mean() + (fake <= 0).float().mean()) / 2,
        }
