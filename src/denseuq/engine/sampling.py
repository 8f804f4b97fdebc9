"""Running a model's sampler on a device, over tiles and over data sets."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch

from denseuq.data.images import Size
from denseuq.engine.arithmetic import arithmetic
from denseuq.engine.batches import BatchPlan, Dataset
from denseuq.engine.device import Device
from denseuq.engine.tiles import at_least, tiles
from denseuq.methods.configured import ConfiguredModel
from denseuq.networks.split_network import Inputs
from denseuq.uncertainty.maps import Array, Moments, planes_of
from denseuq.work import chunks, progress

BATCH_SIZE = 4
# A batch of many classes has fewer images, so that one draw holds about this many values at most.
MOST_VALUES = 2**21

Arrays = dict[str, np.ndarray]  # each (batch, height, width), and perhaps classes or colours


def images_at_once(values: int) -> int:
    """Return the size of a batch of images whose predictions each hold this many values."""
    return min(max(MOST_VALUES // values, 1), BATCH_SIZE)


# Not inference mode: Langevin steps need gradients with respect to z and to the output.
@torch.no_grad()
def sample(
    model: ConfiguredModel, inputs: Inputs, device: Device, seed: int, teacher: bool = False
) -> list[Moments[np.ndarray]]:
    """Return each image's moments in float32. They follow from the seed, whatever else is in the batch.

    With `teacher`, a distilled model draws the samples that its heads stand in for.
    """

    def planes_for(part: Inputs) -> Arrays:
        with arithmetic(model, device, seed):
            moments = (model.sampled_moments if teacher else model)(part, seed, device.draws_at_once(part.image))
        if moments.image_novelty is not None:
            of_tiles.append(moments.image_novelty.cpu().numpy())
        return {name: plane.float().cpu().numpy() for name, plane in planes_of(moments).items()}

    of_tiles: list[np.ndarray] = []
    planes = in_metres(_over_tiles(model, inputs, planes_for), model.settings.network.depth_unit)
    if of_tiles:
        planes["image_novelty"] = np.mean(of_tiles, 0)
    return [Moments(**{name: plane[row] for name, plane in planes.items()}) for row in range(len(inputs.image))]


def in_metres(planes: dict[str, Array], unit: float | None) -> dict[str, Array]:
    """Return the planes of a depth network in metres, where it counts `unit` metres as one."""
    powers = {"mean": 1, "novelty": 0}  # the others are variances
    return {name: plane * unit ** powers.get(name, 2) for name, plane in planes.items()} if unit else planes


@torch.no_grad()
def whole_samples(
    model: ConfiguredModel, inputs: Inputs, device: Device, seed: int, count: int, size: Size | None = None
) -> np.ndarray:
    """Return answers shaped (batch, count, height, width), with a last axis for any colours."""
    network = model.settings.network

    def samples_for(part: Inputs) -> Arrays:
        with arithmetic(model, device, seed):
            drawn = model.samples(part, count, seed, device.draws_at_once(part.image), None if network.tile else size)
            return {str(number): each.cpu().numpy() for number, each in enumerate(drawn)}

    samples = np.stack(list(_over_tiles(model, inputs, samples_for).values()), 1)
    return samples * np.float32(network.depth_unit) if network.depth_unit else samples


def _over_tiles(model: ConfiguredModel, inputs: Inputs, arrays_for: Callable[[Inputs], Arrays]) -> Arrays:
    """Apply a function to the whole batch or, if the network has tiles, to each tile, and join its results."""
    size = tuple(inputs.image.shape[-2:])
    side = model.settings.network.tile
    whole = Arrays()
    if not side:
        return arrays_for(inputs)
    # An encoder has learnt patches of one size, where a restoring network takes any.
    is_fixed = not model.objective.restores_image
    for read, kept, inside in tiles(size, side, is_fixed):
        tile = inputs.image[:, :, *read]
        for name, part in arrays_for(Inputs(at_least(tile, side) if is_fixed else tile)).items():
            if name not in whole:
                whole[name] = np.empty((len(part), *size, *part.shape[3:]), part.dtype)
            whole[name][:, *kept] = part[:, *inside]
    return whole


def sample_dataset(
    model: ConfiguredModel, data: Dataset, indices: Sequence[int], device: Device, seed: int, teacher: bool = False
) -> Iterator[Moments[np.ndarray]]:
    for inputs in inputs_of_dataset(model, data, indices, device):
        yield from sample(model, inputs, device, seed, teacher)


def inputs_of_dataset(
    model: ConfiguredModel, data: Dataset, indices: Sequence[int], device: Device
) -> Iterator[Inputs]:
    device.place(model)
    size = model.settings.network.size
    batches = chunks(indices, images_at_once(math.prod(size) * model.task.channels) if size else 1)
    for batch in progress(data.ahead((BatchPlan(part) for part in batches), device), "sampling", len(batches)):
        yield batch.inputs(device)
