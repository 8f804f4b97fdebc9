"""Training ends by finding the directions of z that the decoder responds to. Stratified draws cover those best."""

from collections.abc import Iterable

import torch
from torch import Tensor

from denseuq.methods.latent.base import LatentModel
from denseuq.methods.model import Model
from denseuq.methods.passes import Pass
from denseuq.networks.layers import resized
from denseuq.networks.split_network import Inputs

SIDE = 64  # at which predictions are compared


@torch.no_grad()
def find_directions(model: Model, latent: LatentModel, batches: Iterable[Inputs]) -> None:
    """Store in `latent.directions` the directions of z, from the one that changes the predictions most."""
    responses = torch.cat([_responses(model, latent, inputs) for inputs in batches])
    # Every image counts alike, however strongly it responds.
    strengths = responses.diagonal(dim1=1, dim2=2).sum(1).clamp_min(torch.finfo(responses.dtype).tiny)
    directions = torch.linalg.eigh((responses / strengths[:, None, None]).sum(0)).eigenvectors.T.flip(0)
    # The sign of an eigenvector is the library's choice, and must not become the result's.
    largest = directions.take_along_dim(directions.abs().argmax(1, keepdim=True), 1)
    latent.directions.copy_(directions * largest.sign())


def _responses(model: Model, latent: LatentModel, inputs: Inputs) -> Tensor:
    """Return (batch, size, size) inner products of a prediction's changes as each number of z goes from -1 to 1."""
    network = model.networks[0]
    features = network.features(inputs)
    decode = latent.bind(Pass(network.heads[0].bind(features), features)).decode

    def picture(z: Tensor) -> Tensor:
        return model.objective.output_picture(resized(model.split(decode(z)[0]).mask, (SIDE, SIDE))).flatten(1)

    axes = torch.eye(latent.settings.size, device=inputs.image.device)
    ends = zip(latent.from_normal(features, axes), latent.from_normal(features, -axes), strict=True)
    changes = torch.stack([picture(up) - picture(down) for up, down in ends], 1).double()
    return changes @ changes.mT
