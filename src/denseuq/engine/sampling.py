"""The one sampler, for every task, method and device."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext

import numpy as np
import torch

from denseuq.engine.batches import Dataset, chunks
from denseuq.engine.device import Device
from denseuq.engine.tiles import tiles
from denseuq.methods.model import Model
from denseuq.networks.seam import Inputs
from denseuq.networks.shortcuts.layer import fixed_weights
from denseuq.uncertainty.maps import Moments, planes_of
from denseuq.work import progress

BATCH_SIZE = 4


# Not inference mode: Langevin steps need gradients with respect to z and to the output.
@torch.no_grad()
def sample(model: Model, inputs: Inputs, device: Device, seed: int, teacher: bool = False) -> list[Moments[np.ndarray]]:
    """The moments of each image, in float32. They follow from the seed, whatever else is in the batch.

    With `teacher`, a distilled model draws the samples that its heads stand in for.
    """
    size, tile = tuple(inputs.image.shape[-2:]), model.settings.network.tile

    def planes_for(part: Inputs) -> list[np.ndarray]:
        with device.autocast(), fixed_weights() if device.shortcuts else nullcontext():
            if model.one_pass and not teacher:
                moments = model.taught.moments(model, part)
            else:
                moments = model.moments(part, seed, device.draws_at_once(part.image))
        return [plane.float().cpu().numpy() for plane in planes_of(moments).values()]

    model.eval()
    planes = planes_for(inputs) if tile is None else []
    # With the same seed for each, the tiles share their draws.
    for read, kept, inside in tiles(size, tile) if tile else ():
        parts = planes_for(Inputs(inputs.image[:, :, *read]))
        planes = planes or [np.empty((len(part), *size, *part.shape[3:]), np.float32) for part in parts]
        for plane, part in zip(planes, parts, strict=True):
            plane[:, *kept] = part[:, *inside]
    if unit := model.settings.network.depth_unit:
        planes = [planes[0] * np.float32(unit), *(spread * np.float32(unit**2) for spread in planes[1:])]
    return [Moments(*of_image) for of_image in zip(*planes, strict=True)]


def sample_dataset(
    model: Model, data: Dataset, indices: Sequence[int], device: Device, seed: int, teacher: bool = False
) -> Iterator[Moments[np.ndarray]]:
    device.place(model)
    batches = chunks(indices, BATCH_SIZE if model.settings.network.size else 1)
    for batch in progress(data.ahead(([part] for part in batches), device), "sampling", len(batches)):
        yield from sample(model, batch.inputs(device), device, seed, teacher)
