"""The one sampler, for every task, method and device."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from denseuq.engine.batches import Dataset, chunks
from denseuq.engine.device import Device
from denseuq.methods.model import Model
from denseuq.methods.passes import Inputs
from denseuq.uncertainty.decomposition import fold
from denseuq.uncertainty.maps import Moments, planes_of
from denseuq.work import map_ahead, progress

BATCH_SIZE = 4


# Not inference mode: Langevin steps need gradients with respect to z and to the output.
@torch.no_grad()
def sample(model: Model, inputs: Inputs, device: Device, seed: int, teacher: bool = False) -> list[Moments[np.ndarray]]:
    """The moments of each image, in float32. They follow from the seed, whatever else is in the batch.

    With `teacher`, a distilled model draws the samples that its heads stand in for.
    """
    model.eval()
    with device.autocast():
        if model.one_pass and not teacher:
            moments = model.taught.moments(model, inputs)
        else:
            moments = fold(model.draws(inputs, seed), model.objective.MEASURE)
    planes = [plane.float().cpu().numpy() for plane in planes_of(moments).values()]
    return [Moments(*of_image) for of_image in zip(*planes, strict=True)]


def sample_dataset(
    model: Model, data: Dataset, indices: Sequence[int], device: Device, seed: int, teacher: bool = False
) -> Iterator[Moments[np.ndarray]]:
    device.place(model)
    batches = chunks(indices, BATCH_SIZE)
    for batch in progress(map_ahead(data.batch, batches, 1), "sampling", len(batches)):
        yield from sample(model, batch.inputs(device), device, seed, teacher)
