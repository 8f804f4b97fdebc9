"""Section 3.1 ties the noise head to the aleatoric map that sampling gives (Eq. 13), so that it cannot stay flat.

For depth and deblurring, sampling gives no aleatoric map of its own, so the head is tied to the squared error of the
sampled mean.
"""

from collections.abc import Iterable
from itertools import islice

import torch
import torch.nn.functional as F
from torch import Tensor

from denseuq.config.method import Consistency
from denseuq.methods.noise.base import NoiseHead
from denseuq.methods.passes import BuildContext, Terms
from denseuq.tasks.objective import TargetBatch
from denseuq.uncertainty.decomposition import Draw

SSIM_WINDOW = 7


def cross_entropy(level: Tensor, sampled: Tensor) -> Tensor:
    """Return the cross-entropy of two maps, each squashed to 1 - exp(-x) since neither need stay below 1."""
    share = -torch.expm1(-sampled)
    return ((1 - share) * level - share * torch.log(1e-6 - torch.expm1(-level))).mean()


def divergence(level: Tensor, sampled: Tensor) -> Tensor:
    """Return the cross-entropy of two Gaussians with one mean and these variances."""
    return (sampled / level + level.log()).mean() / 2


def dissimilarity(level: Tensor, sampled: Tensor) -> Tensor:
    """Return (1 - SSIM) / 2, with a uniform window and a range of 1."""
    planes = torch.cat([level, sampled, level * level + sampled * sampled, level * sampled], 1)
    x, y, squares, product = F.avg_pool2d(planes, SSIM_WINDOW, 1).unbind(1)
    luminance = (2 * x * y + 0.01**2) / (x * x + y * y + 0.01**2)
    structure = (2 * (product - x * y) + 0.03**2) / (squares - x * x - y * y + 0.03**2)
    return (1 - luminance * structure).mean() / 2


class Taught:
    def __init__(self, settings: Consistency, context: BuildContext) -> None:
        self.settings = settings
        self.distance = divergence if context.objective.likelihood == "gaussian" else cross_entropy
        if settings.loss == "ssim":
            self.distance = dissimilarity

    @torch.no_grad()
    def sampled_level(self, head: NoiseHead, draws: Iterable[Iterable[Draw]], target: TargetBatch) -> Tensor:
        """Return the noise level that the model's draws ask of the head."""
        return head.sampled_level(islice(draws, self.settings.draws), target).float()

    def losses(self, head: NoiseHead, raw_noise: Tensor, sampled: Tensor, target: TargetBatch) -> Terms:
        level = head.level(raw_noise)
        distance = self.distance(*head.where_labelled(level, sampled.reshape_as(level), target))
        return {"loss": self.settings.weight * head.loss_weight * distance, "consistency": distance}
