"""Section 3.2: two extra outputs learn the total and epistemic maps of a sampled teacher, for one pass at test time."""

from typing import TYPE_CHECKING

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from denseuq.config.method import Distilled
from denseuq.methods.passes import Lesson, Terms
from denseuq.networks.network import build_head
from denseuq.networks.seam import Inputs
from denseuq.uncertainty.decomposition import entropy
from denseuq.uncertainty.draws import as_planes
from denseuq.uncertainty.maps import Moments

if TYPE_CHECKING:
    from denseuq.methods.model import Model

# The maps span many decades, and are learnt as logarithms down to this value.
FAINTEST = 1e-12
# The weight of a sure pixel, beside the 1 of the most uncertain. Sure ones are the many, and matter less.
SURE_WEIGHT = 0.1
# The epistemic map starts as sigmoid(-3), a twentieth, of the total.
INITIAL_SHARE = -3


class Taught(nn.Module):
    """A decoder of its own on the teacher's frozen trunk, with no dropout and no z."""

    def __init__(self, settings: Distilled, model: "Model") -> None:
        super().__init__()
        self.outputs = model.objective.OUTPUT_CHANNELS
        self.student = build_head(model.settings.network, model.networks[0].trunk.encoder.channels, self.outputs + 2)

    @torch.no_grad()
    def start_from(self, model: "Model") -> None:
        """Begin as the teacher's decoder, with the two extra outputs flat."""
        own, taught = self.student.state_dict(), model.networks[0].heads[0].state_dict()
        for name, value in own.items():
            if name.startswith("readout."):
                rows = len(value) // (self.outputs + 2) * self.outputs
                value.zero_()[:rows] = taught[name][:rows]
            else:
                value.copy_(taught[name])

    def _predict(self, model: "Model", inputs: Inputs) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The raw output, the prediction, and log total and log epistemic, with 0 <= epistemic <= total."""
        outputs = self.student(model.networks[0].trunk(inputs.image, inputs.encoded))[0]
        output, (log_total, share) = outputs[:, : self.outputs], outputs[:, self.outputs :].unbind(1)
        # The head need only correct the entropy of its own prediction, or the variance of a typical error.
        if model.objective.MEASURE == "entropy":
            mean = model.objective.prediction(output.detach()).value
            guess = entropy(mean)
        else:
            typical = torch.full_like(output[:, :1], model.gaussian.objective.TYPICAL_ERROR**2)
            mean, variance, _ = model.objective.prediction(output.detach(), typical)
            assert variance is not None
            guess = variance.reshape_as(log_total)
        log_total = log_total + (guess + FAINTEST).log().float()
        return output, mean, log_total, log_total + F.logsigmoid(share + INITIAL_SHARE)

    def moments(self, model: "Model", inputs: Inputs) -> Moments[Tensor]:
        _, mean, log_total, log_epistemic = self._predict(model, inputs)
        total, epistemic = log_total.double().exp(), log_epistemic.double().exp()
        return Moments(mean, total - epistemic, torch.zeros_like(total), epistemic)

    def losses(self, model: "Model", lesson: Lesson) -> Terms:
        with torch.no_grad():
            teacher = model.moments(lesson.inputs, model.fresh_seed()).decompose()
        output, _, log_total, log_epistemic = self._predict(model, lesson.inputs)
        weights = SURE_WEIGHT + (teacher.total / teacher.total.max().clamp_min(FAINTEST)).float()

        def error(learnt: Tensor, sampled: Tensor) -> Tensor:
            errors = F.smooth_l1_loss(learnt, (sampled + FAINTEST).log().float(), reduction="none")
            return (weights * errors).mean() / weights.mean()

        errors = {"total_error": error(log_total, teacher.total)}
        errors["epistemic_error"] = error(log_epistemic, teacher.epistemic)
        fit = model.objective.pixel_loss(output, as_planes(teacher.mean.float())).mean() / model.objective.LOSS_SCALE
        return {"loss": fit / SURE_WEIGHT + errors["total_error"] + errors["epistemic_error"], **errors}
