"""Running a model's sampler on a device, over tiles and over data sets."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from denseuq.engine.batches import BatchPlan, Dataset
from denseuq.engine.device import Device
from denseuq.engine.tiles import at_least, tiles
from denseuq.methods.configured import ConfiguredModel
from denseuq.networks.seam import Inputs
from denseuq.networks.shortcuts.layer import swap_in_shortcuts
from denseuq.uncertainty.maps import Moments, planes_of
from denseuq.work import chunks, progress

BATCH_SIZE = 4
# A batch of many classes has fewer images, so that one draw holds about this many values at most.
MOST_VALUES = 2**21


def ready_to_predict(model: ConfiguredModel, device: Device) -> ConfiguredModel:
    """Its weights must not change afterwards."""
    swap_in_shortcuts(device.place(model))
    return model


# Not inference mode: Langevin steps need gradients with respect to z and to the output.
@torch.no_grad()
def sample(
    model: ConfiguredModel, inputs: Inputs, device: Device, seed: int, teacher: bool = False
) -> list[Moments[np.ndarray]]:
    """The moments of each image, in float32. They follow from the seed, whatever else is in the batch.

    With `teacher`, a distilled model draws the samples that its heads stand in for.
    """
    size, network = tuple(inputs.image.shape[-2:]), model.settings.network

    def planes_for(part: Inputs) -> list[np.ndarray]:
        with device.autocast():
            moments = (model.sampled_moments if teacher else model)(part, seed, device.draws_at_once(part.image))
        return [plane.float().cpu().numpy() for plane in planes_of(moments).values()]

    model.eval()
    planes = [] if network.tile else planes_for(inputs)
    # An encoder has learnt patches of one size, where a restoring network takes any. The tiles share their draws.
    whole = not model.objective.restores_image
    for read, kept, inside in tiles(size, network.tile, whole) if network.tile else ():
        tile = inputs.image[:, :, *read]
        parts = planes_for(Inputs(at_least(tile, network.tile) if whole and network.tile else tile))
        planes = planes or [np.empty((len(part), *size, *part.shape[3:]), np.float32) for part in parts]
        for plane, part in zip(planes, parts, strict=True):
            plane[:, *kept] = part[:, *inside]
    if unit := network.depth_unit:
        planes = [planes[0] * np.float32(unit), *(spread * np.float32(unit**2) for spread in planes[1:])]
    return [Moments(*of_image) for of_image in zip(*planes, strict=True)]


def sample_dataset(
    model: ConfiguredModel, data: Dataset, indices: Sequence[int], device: Device, seed: int, teacher: bool = False
) -> Iterator[Moments[np.ndarray]]:
    ready_to_predict(model, device)
    size = model.settings.network.size
    fitting = MOST_VALUES // (math.prod(size) * model.task.channels) if size else 1
    batches = chunks(indices, min(max(fitting, 1), BATCH_SIZE))
    for batch in progress(data.ahead((BatchPlan(part) for part in batches), device), "sampling", len(batches)):
        yield from sample(model, batch.inputs(device), device, seed, teacher)
