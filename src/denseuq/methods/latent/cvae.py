"""The conditional variational autoencoder (Eq. 24) has prior and posterior encoders, and one decoder for both."""

from functools import partial
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from denseuq.config.method import Cvae
from denseuq.methods.langevin import noise_like
from denseuq.methods.latent.base import Fit, LatentModel
from denseuq.methods.passes import BuildContext, Terms, TrainingBatch
from denseuq.networks.layers import global_pool, normalised
from denseuq.networks.split_network import Features

WIDTH = 32
PAPER_WIDTHS = (32, 64, 128, 256, 256)
# |log sigma| stays below this, so that the KL is finite whatever the encoders do.
LARGEST_LOG_SCALE = 4

Gaussian = tuple[Tensor, Tensor]  # mean and log sigma, each (batch, size)


def kl_divergence(q: Gaussian, p: Gaussian) -> Tensor:
    """Return KL(q || p) in nats, for each image."""
    q_mean, q_log = q
    p_mean, p_log = p
    spread = (2 * (q_log - p_log)).exp() + ((q_mean - p_mean) / p_log.exp()).square()
    return (p_log - q_log + (spread - 1) / 2).sum(1)


class GaussianEncoder(nn.Module):
    """This encoder reads the deepest features, so that it costs little beside the network's own."""

    def __init__(self, features: int, target: int, size: int) -> None:
        super().__init__()
        self.from_features = nn.Conv2d(features, WIDTH, 1)
        self.from_target = nn.Conv2d(target, WIDTH, 4, stride=4) if target else None
        self.body = nn.Sequential(nn.SiLU(), nn.Conv2d(WIDTH, WIDTH, 3, padding=1), nn.SiLU())
        self.readout = nn.Linear(2 * WIDTH, 2 * size)

    def forward(self, features: Features, target: Tensor | None = None) -> Gaussian:
        hidden = self.from_features(features.levels[-1].detach())
        if self.from_target is not None and target is not None:
            height, width = hidden.shape[-2:]
            hidden = hidden + self.from_target(F.adaptive_avg_pool2d(2 * target - 1, (4 * height, 4 * width)))
        return _gaussian(self.readout(global_pool(self.body(hidden))))


class PaperEncoder(nn.Module):
    """This encoder is UC-Net's five strided convolutions, which section 4.2 adopts. It reads the image itself."""

    def __init__(self, target: int, size: int) -> None:
        super().__init__()
        self.body = nn.Sequential()
        for inputs, outputs in pairwise((3 + target, *PAPER_WIDTHS)):
            self.body.extend([nn.Conv2d(inputs, outputs, 4, 2, 2), nn.GroupNorm(8, outputs), nn.LeakyReLU()])
        self.readout = nn.Linear(2 * PAPER_WIDTHS[-1], 2 * size)

    def forward(self, features: Features, target: Tensor | None = None) -> Gaussian:
        assert features.image is not None
        planes = [normalised(features.image)]
        if target is not None:
            planes.append(2 * target - 1)
        return _gaussian(self.readout(global_pool(self.body(torch.cat(planes, 1)))))


def _gaussian(raw: Tensor) -> Gaussian:
    """Split an encoder's output into a mean and a bounded log sigma."""
    mean, log_scale = raw.float().chunk(2, 1)
    return mean, LARGEST_LOG_SCALE * torch.tanh(log_scale / LARGEST_LOG_SCALE)


class Latent(LatentModel[Cvae]):
    def __init__(self, settings: Cvae, context: BuildContext) -> None:
        super().__init__(settings, context)
        encoder = PaperEncoder if context.paper_networks else partial(GaussianEncoder, context.channels[-1])
        self.prior_encoder = encoder(0, settings.size)
        self.posterior_encoder = encoder(context.objective.channels, settings.size)

    def prior(self, features: Features, generator: torch.Generator | None) -> Tensor:
        return _draw(self.prior_encoder(features), generator)

    def from_normal(self, features: Features, points: Tensor) -> Tensor:
        mean, log_scale = self.prior_encoder(features)
        return mean + log_scale.exp() * points[:, None]

    def typical(self, features: Features) -> Tensor:
        return self.prior_encoder(features)[0]

    def posterior(self, features: Features, batch: TrainingBatch, fit: Fit) -> tuple[Tensor, Terms]:
        q = self.posterior_encoder(features, self.objective.target_picture(batch.target))
        kl = kl_divergence(q, self.prior_encoder(features)).mean()
        # Eq. 24, divided by the evidence to put it on the scale of the task's loss.
        annealed = min(1, batch.progress / self.settings.annealing)
        return _draw(q, None), {"loss": annealed * kl / self.settings.evidence, "kl": kl}


def _draw(gaussian: Gaussian, generator: torch.Generator | None) -> Tensor:
    mean, log_scale = gaussian
    return mean + log_scale.exp() * noise_like(mean, generator)
