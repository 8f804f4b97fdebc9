"""Section 3.1: tie the noise head to the aleatoric map that sampling gives (Eq. 13), so that it cannot stay flat."""

from itertools import islice
from typing import TYPE_CHECKING

import torch
import torch.nn.functional as F
from torch import Tensor

from denseuq.config.method import Consistency
from denseuq.methods.passes import Context, Terms, TrainingBatch, evaluating
from denseuq.methods.taught.base import Regulariser

if TYPE_CHECKING:
    from denseuq.methods.model import Model

SSIM_WINDOW = 7


def cross_entropy(level: Tensor, sampled: Tensor) -> Tensor:
    """Between the two maps squashed to 1 - exp(-x), since neither need stay below 1. Least where they are equal."""
    share = -torch.expm1(-sampled)
    return ((1 - share) * level - share * torch.log(1e-6 - torch.expm1(-level))).mean()


def divergence(level: Tensor, sampled: Tensor) -> Tensor:
    """For variances: the cross-entropy between two Gaussians of one mean. Least where they are equal."""
    return (sampled / level + level.log()).mean() / 2


def dissimilarity(level: Tensor, sampled: Tensor) -> Tensor:
    """(1 - SSIM) / 2, with a uniform window and a range of 1."""
    planes = torch.cat([level, sampled, level * level + sampled * sampled, level * sampled], 1)
    x, y, squares, product = F.avg_pool2d(planes, SSIM_WINDOW, 1).unbind(1)
    luminance = (2 * x * y + 0.01**2) / (x * x + y * y + 0.01**2)
    structure = (2 * (product - x * y) + 0.03**2) / (squares - x * x - y * y + 0.03**2)
    return (1 - luminance * structure).mean() / 2


class Taught(Regulariser):
    def __init__(self, settings: Consistency, context: Context) -> None:
        super().__init__()
        self.settings = settings

    def losses(self, model: "Model", batch: TrainingBatch, raw_noise: Tensor) -> Terms:
        assert model.noise
        level = model.noise.level(raw_noise)
        with torch.no_grad(), evaluating(model):
            draws = islice(model.draws(batch.inputs, model.fresh_seed()), self.settings.draws)
            sampled = model.noise.sampled_level(draws, batch.target).float().reshape_as(level)
        level, sampled = model.noise.where_labelled(level, sampled, batch.target)
        matching = divergence if model.gaussian else cross_entropy
        distance = (matching if self.settings.loss == "cross_entropy" else dissimilarity)(level, sampled)
        return {"loss": self.settings.weight * model.noise.loss_weight * distance, "consistency": distance}
