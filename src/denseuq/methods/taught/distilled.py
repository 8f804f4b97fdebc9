"""In section 3.2, extra heads learn the total and epistemic maps of a sampled teacher, for one pass at test time.

That pass is the teacher's own, with no dropout and a typical z, so the prediction needs no learning.
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from denseuq.config.method import Distilled
from denseuq.methods.passes import BuildContext, PlainPass, Terms
from denseuq.networks.layers import halved, normalised, resized, sum_levels
from denseuq.networks.split_network import Features, Readout
from denseuq.uncertainty.decomposition import entropy
from denseuq.uncertainty.maps import Maps, Moments

WIDTH = 16
# The maps span many decades, and are learnt as logarithms down to this value.
FAINTEST = 1e-12
# The weight of a sure pixel, beside the 1 of the most uncertain. Sure ones are the many, and matter less.
SURE_WEIGHT = 0.02
# The epistemic map starts as sigmoid(-2), an eighth, of the total.
INITIAL_SHARE = -2


class Heads(nn.Module):
    """The heads correct a guess, which is the entropy or the variance that the one pass gives by itself."""

    def __init__(self, channels: Sequence[int], outputs: int) -> None:
        super().__init__()
        self.from_levels = nn.ModuleList(nn.Conv2d(count, WIDTH, 1) for count in channels)
        self.from_planes = nn.Conv2d(3 + outputs + 1, WIDTH, 3, stride=2, padding=1)
        wide = nn.Conv2d(WIDTH, WIDTH, 3, padding=2, dilation=2)
        near = nn.Conv2d(WIDTH, WIDTH, 3, padding=1)
        self.mix = nn.Sequential(nn.SiLU(), wide, nn.SiLU(), near, nn.SiLU())
        self.readout = Readout(WIDTH, 4)
        for weight in self.readout.parameters():
            nn.init.zeros_(weight)

    def forward(self, image: Tensor, features: Features, pictured: Tensor, log_guess: Tensor) -> tuple[Tensor, Tensor]:
        """Return log total and log epistemic, each (batch, height, width), with 0 <= epistemic <= total."""
        planes = torch.cat([normalised(image), 2 * pictured - 1, log_guess[:, None] / 5], 1)
        half = features.size if features.restoring else halved(features.size)
        hidden = self.from_planes(resized(planes.contiguous(memory_format=torch.channels_last), half))
        context = sum_levels([read(level) for read, level in zip(self.from_levels, features.levels, strict=True)])
        hidden = self.mix(hidden + resized(context, hidden.shape) / len(features.levels))
        slope, offset, share_slope, share = resized(self.readout(hidden), features.size).unbind(1)
        log_total = log_guess * (1 + slope / 4) + offset
        return log_total, log_total + F.logsigmoid(share_slope * log_guess / 4 + share + INITIAL_SHARE)


class Taught(nn.Module):
    """The heads are trained alone, and then stand in for sampling."""

    def __init__(self, settings: Distilled, context: BuildContext) -> None:
        super().__init__()
        self.objective = context.objective
        self.heads = Heads(context.channels, context.objective.channels)

    def _log_maps(self, image: Tensor, plain: PlainPass) -> tuple[Tensor, Tensor]:
        """Return the logarithms of the total and the epistemic map."""
        mean = plain.draw.value
        variance = plain.draw.variance
        guess = entropy(mean, self.objective.likelihood) if variance is None else variance.reshape(mean.shape[:3])
        log_guess = (guess + FAINTEST).log().float()
        return self.heads(image, plain.features, self.objective.output_picture(plain.output), log_guess)

    def moments(self, image: Tensor, plain: PlainPass) -> Moments[Tensor]:
        draw = plain.draw
        log_total, log_epistemic = self._log_maps(image, plain)
        total = log_total.double().exp()
        epistemic = log_epistemic.double().exp()
        if draw.variance is None:
            # The heads are unbounded, but no entropy exceeds that of equally likely classes.
            classes = draw.value.shape[-1] if self.objective.likelihood == "categorical" else 2
            total = total.clamp_max(math.log2(classes))
            epistemic = epistemic.minimum(total)
        return Moments(draw.value, total - epistemic, torch.zeros_like(total), epistemic, mask=draw.mask)

    def losses(self, image: Tensor, plain: PlainPass, teacher: Maps[Tensor]) -> Terms:
        log_total, log_epistemic = self._log_maps(image, plain)
        weights = SURE_WEIGHT + (teacher.total / teacher.total.max().clamp_min(FAINTEST)).float()

        def error(learnt: Tensor, sampled: Tensor) -> Tensor:
            errors = F.smooth_l1_loss(learnt, (sampled + FAINTEST).log().float(), reduction="none")
            return (weights * errors).mean() / weights.mean()

        total = error(log_total, teacher.total)
        epistemic = error(log_epistemic, teacher.epistemic)
        return {"loss": total + epistemic, "total_error": total, "epistemic_error": epistemic}
