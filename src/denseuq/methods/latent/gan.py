"""The conditional GAN (Eq. 25) trains the network against a discriminator of (image, prediction) pairs.

The reconstruction takes the best of several draws of z. If every draw had to reconstruct the target, any use of z would
be punished.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from denseuq.config.method import Gan
from denseuq.methods.critic import Auxiliary, Critic
from denseuq.methods.latent.base import Fit, LatentModel, pick_draws, posterior_gain
from denseuq.methods.passes import BuildContext, Terms, TrainingBatch
from denseuq.networks.layers import normalised
from denseuq.networks.split_network import Features

PAPER_WIDTH = 64
PAPER_STRIDES = (1, 2, 1, 2)


class PaperDiscriminator(Auxiliary):
    """This is the five 3x3 convolutions of Li et al. (2021), which section 4.2 adopts. It judges each pair alone."""

    def __init__(self, target_channels: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(3 + target_channels, PAPER_WIDTH, 3, 2, 1)
        self.body = nn.Sequential()
        for stride, outputs in zip(PAPER_STRIDES, (PAPER_WIDTH,) * 3 + (1,), strict=True):
            self.body.extend([nn.LeakyReLU(0.2), nn.Conv2d(PAPER_WIDTH, outputs, 3, stride, 1)])

    def bind(self, image: Tensor) -> Callable[[Tensor], Tensor]:
        seen = normalised(image)
        return lambda prediction: self.body(self.first(torch.cat([seen, 2 * prediction - 1], 1))).float()


class Latent(LatentModel[Gan]):
    def __init__(self, settings: Gan, context: BuildContext) -> None:
        super().__init__(settings, context)
        channels = context.objective.channels
        self.discriminator = PaperDiscriminator(channels) if context.paper_networks else Critic(channels)

    def posterior(self, features: Features, batch: TrainingBatch, fit: Fit) -> tuple[Tensor, Terms]:
        """Return the best of several prior draws. Asking every z to reconstruct the target would punish its use."""
        zs = torch.stack([self.prior(features, None) for _ in range(self.settings.candidates)])
        if len(zs) == 1:
            return zs[0], {}
        losses = fit.each(zs)
        return pick_draws(zs, losses.argmin(0)), {"posterior_gain": posterior_gain(losses.amin(0), losses)}

    def adversarial_loss(self, output: Tensor, features: Features, batch: TrainingBatch, fit: Fit) -> Terms:
        """Return the losses of both players. One backward pass trains both, since each reaches only its own side."""
        if self.settings.candidates > 1:  # the discriminator must see a draw that knows nothing of the target
            output = fit.mask(self.prior(features, None))
        logits = self.discriminator.bind(batch.inputs.image)
        prediction = self.objective.blank_unlabelled(batch.target, self.objective.output_picture(output))
        real = logits(self.objective.target_picture(batch.target))
        fake = logits(prediction.detach())
        discrimination = (F.softplus(-real).mean() + F.softplus(fake).mean()) / 2

        self.discriminator.requires_grad_(False)
        adversarial = F.softplus(-self.discriminator.bind(batch.inputs.image)(prediction)).mean()  # -log D(G(x, z))
        self.discriminator.requires_grad_(True)
        return {
            "loss": self.settings.weight * adversarial + discrimination,
            "adversarial": adversarial,
            "discriminator_accuracy": ((real > 0).float().mean() + (fake <= 0).float().mean()) / 2,
        }
