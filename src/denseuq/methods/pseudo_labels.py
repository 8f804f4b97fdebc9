"""A mean teacher (Tarvainen and Valpola, 2017) labels the pixels that have no label.

The network must then give those labels although much of its input is hidden.
"""

import copy
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from denseuq.config.recipe import Training
from denseuq.methods.model import Model
from denseuq.methods.passes import Pass, Readouts, Terms, TrainingBatch
from denseuq.networks.layers import resized
from denseuq.networks.split_network import Inputs
from denseuq.tasks.objective import Objective, TargetBatch
from denseuq.uncertainty.decomposition import entropy

AVERAGED_STEPS = 100
# Shares of the training. The teacher first has to learn something, and then its labels gain weight.
START = 0.1
RAMP = 0.2
BLOCKS = 10  # along each side
HIDDEN = 0.5  # the share of the blocks, and of the channels


def new_teacher(model: Model) -> Model:
    return copy.deepcopy(model).eval().requires_grad_(False)


@torch.no_grad()
def update_teacher(teacher: Model, model: Model, steps: int) -> None:
    """Move the teacher to a moving average of the weights, which is a plain mean for the first steps."""
    for averaged, weight in zip(teacher.parameters(), model.parameters(), strict=True):
        averaged.lerp_(weight, 1 / min(steps, AVERAGED_STEPS))
    for copied, buffer in zip(teacher.buffers(), model.buffers(), strict=True):
        copied.copy_(buffer)


def pseudo_label_losses(model: Model, teacher: Model, batch: TrainingBatch, training: Training) -> Terms:
    """Return the loss of the mask on the teacher's labels, with its diagnostics.

    A probability's own readout, a noise head and z learn from true labels alone. Each of several decoders follows its
    own average, so that they can go on disagreeing.
    """
    objective = model.objective
    inputs = model.networks[0].with_shared_work(batch.inputs)
    with torch.no_grad():
        is_weighted = training.pseudo_labels == "weighted"
        targets = [
            with_pseudo_labels(batch.target, each, objective, is_weighted) for each in _readouts(teacher, inputs)
        ]
    losses = []
    for own, whole in zip(_readouts(model, partly_hidden(inputs)), targets, strict=True):
        output, target = objective.loss_pixels(own.mask, whole)
        # An image's loss is relative to the sum of its weights, which would let a wholly unsure image count in full.
        losses.append(objective.image_losses(output[None], target, training)[0] * target.labelled.mean((1, 2, 3)))
    loss = torch.stack(losses).mean()
    return {
        "loss": min((batch.progress - START) / RAMP, 1) * loss,
        "pseudo_label_loss": loss.detach(),
        "pseudo_label_weight": targets[0].labelled.mean(),
    }


def with_pseudo_labels(target: TargetBatch, teacher: Readouts, objective: Objective, is_weighted: bool) -> TargetBatch:
    """Fill the gaps with the teacher's mask. If a label is right with the chance p, its weight is 1 - H(p) in bits."""
    labels = objective.sample_of(teacher.mask)[:, None].float()
    weights = torch.ones_like(labels)
    if is_weighted:
        chance = torch.exp(-objective.pixel_loss(teacher.output.float(), labels))
        weights = (1 - entropy(chance.clamp_min(0.5))).clamp_min(0)
    known = target.labelled > 0
    return TargetBatch(torch.where(known, target.values, labels), torch.where(known, target.labelled, weights))


def partly_hidden(inputs: Inputs) -> Inputs:
    """Hide some blocks and some channels of a frozen encoder's features, or else some blocks of the image."""
    image = inputs.image
    blocks = (torch.rand(len(image), 1, BLOCKS, BLOCKS, device=image.device) >= HIDDEN).float()

    def shown(planes: Tensor) -> Tensor:
        return F.interpolate(blocks, planes.shape[-2:])

    if not inputs.encoded:
        return Inputs(torch.lerp(image.mean((2, 3), keepdim=True), image, shown(image)))
    return Inputs(image, [F.dropout2d(level.float(), HIDDEN).mul_(shown(level)) for level in inputs.encoded])


def _readouts(model: Model, inputs: Inputs) -> Iterator[Readouts]:
    """Yield the readouts of each decoder, with no weight draw and a typical z."""
    network = model.networks[0]
    features = network.features(inputs)
    z = model.latent.typical(features).detach() if model.latent else None
    for head in network.heads:
        drawn = model.bound(Pass(head.bind(features), features))
        yield model.split(resized(drawn.decode(z)[0], features.size))
