"""The gated CRF loss (Obukhov et al., 2019) asks unlabelled neighbours of one colour to agree.

Scribbles say nothing of outlines. This loss moves a predicted outline to the nearest edge in the image.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from denseuq.methods.passes import Terms, TrainingBatch
from denseuq.tasks.objective import Objective

LONGEST_SIDE = 160  # at which pixels are compared
NEIGHBOURS = ((0, 1), (1, 0), (2, 2), (2, -2), (0, 5), (5, 0), (4, 4), (4, -4))  # rows down, and columns across
COLOUR_DEVIATION = 0.1
# Its full weight comes only after this share of the training, since a constant prediction would satisfy it.
WEIGHT = 16
RAMP = 0.3


def smoothness_loss(objective: Objective, output: Tensor, batch: TrainingBatch) -> Terms:
    """Return the weighted disagreement of a raw output's neighbours, on planes shrunk to `LONGEST_SIDE`."""
    factor = math.ceil(max(output.shape[-2:]) / LONGEST_SIDE)
    logits, image, labelled = (
        F.avg_pool2d(planes.float(), factor, ceil_mode=True)
        for planes in (output, batch.inputs.image, batch.target.labelled)
    )
    p = objective.output_picture(logits)
    roughness = disagreement(torch.cat([p, 1 - p], 1) if p.shape[1] == 1 else p, image, 1 - labelled)
    return {"loss": WEIGHT * min(batch.progress / RAMP, 1) * roughness, "roughness": roughness.detach()}


def disagreement(probabilities: Tensor, image: Tensor, unlabelled: Tensor) -> Tensor:
    """Return the chance that two neighbours differ in class, times their likeness in colour, averaged over pairs."""
    terms = []
    for offset in NEIGHBOURS:
        p, q = _pairs(probabilities, *offset)
        colour, other_colour = _pairs(image, *offset)
        gaps = _pairs(unlabelled, *offset)
        likeness = torch.exp(-(colour - other_colour).square().sum(1) / (2 * COLOUR_DEVIATION**2))
        terms.append((likeness * torch.maximum(*gaps)[:, 0] * (1 - (p * q).sum(1))).mean())
    return torch.stack(terms).mean()


def _pairs(planes: Tensor, down: int, across: int) -> tuple[Tensor, Tensor]:
    """Return each pixel that has a neighbour at this offset, and that neighbour."""
    height, width = planes.shape[-2:]
    left = max(-across, 0)
    right = max(across, 0)
    return planes[..., : height - down, left : width - right], planes[..., down:, right : width - left]
