"""Which directions of z a trained decoder responds to. Stratified draws cover those best."""

from collections.abc import Iterable

import torch
from torch import Tensor

from denseuq.methods.latent.base import LatentModel
from denseuq.methods.latent.strata import principal_directions
from denseuq.methods.model import Model
from denseuq.methods.passes import Pass
from denseuq.networks.layers import resized
from denseuq.networks.split_network import Inputs

SIDE = 64  # at which predictions are compared


@torch.no_grad()
def find_directions(model: Model, latent: LatentModel, batches: Iterable[Inputs]) -> None:
    responses = torch.cat([_responses(model, latent, inputs) for inputs in batches])
    latent.directions.copy_(principal_directions(responses))


def _responses(model: Model, latent: LatentModel, inputs: Inputs) -> Tensor:
    """(batch, size, size): inner products of the changes in a prediction as each number of z goes from -1 to 1."""
    network = model.networks[0]
    features = network.features(inputs)
    decode = latent.bind(Pass(network.heads[0].bind(features), features)).decode

    def picture(z: Tensor) -> Tensor:
        return model.objective.output_picture(resized(model.split(decode(z)[0]).mask, (SIDE, SIDE))).flatten(1)

    axes = torch.eye(latent.settings.size, device=inputs.image.device)
    ends = zip(latent.from_normal(features, axes), latent.from_normal(features, -axes), strict=True)
    changes = torch.stack([picture(up) - picture(down) for up, down in ends], 1).double()
    return changes @ changes.mT
