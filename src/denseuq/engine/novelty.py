"""Summarising the features of a run's training images, and scaling the distances by images that it has not seen."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from denseuq.data.pairs import shuffled
from denseuq.engine.batches import Dataset
from denseuq.engine.device import Device
from denseuq.engine.tiles import at_least, tiles
from denseuq.methods.configured import ConfiguredModel
from denseuq.methods.novelty import Novelty, Summary, means_of, patches_of, summarised
from denseuq.networks.seam import Inputs
from denseuq.work import chunks

# The most images or tiles, and the most of their patches, that enter the summary.
VIEWS, PATCHES = 1024, 30_000
FEWEST_UNSEEN, MOST_UNSEEN = 20, 200
# The shares of the unseen patches and images whose novelty lies below 1.
FAMILIAR = (0.99, 0.95)
BATCH_SIZE = 8


@torch.no_grad()
def fit_novelty(
    model: ConfiguredModel, data: Dataset, trained_on: list[int], held_out: list[int], device: Device
) -> Summary:
    """Too few validation images are joined by some training images, which the summary then leaves out."""
    if not model.settings.network.decoder:
        return {}
    model.eval()
    trained_on, held_out = (_shuffled(data, indices) for indices in (trained_on, held_out))
    borrowed = min(max(FEWEST_UNSEEN - len(held_out), 0), len(trained_on) // 4)
    summary = _summary(model, data, trained_on[borrowed:], device)
    unseen = (held_out + trained_on[:borrowed])[:MOST_UNSEEN] or trained_on
    return summary | {"scales": _scales(Novelty(summary).to(device.target), model, data, unseen, device)}


def _shuffled(data: Dataset, indices: list[int]) -> list[int]:
    by_name = {data.prepared.names[index]: index for index in indices}
    return [by_name[name] for name in shuffled(by_name, "novelty")]


def _summary(model: ConfiguredModel, data: Dataset, indices: list[int], device: Device) -> Summary:
    generator, patches, means = torch.Generator().manual_seed(0), [], []
    views = (levels for batch in _batches(model, data, indices, device) for levels in batch)
    at_once = 1 if model.settings.network.tile else BATCH_SIZE
    for levels in islice(views, VIEWS // at_once):
        found = patches_of(levels).flatten(0, 2).cpu()
        wanted = math.ceil(PATCHES * at_once / min(len(indices), VIEWS))
        patches.append(found[torch.randperm(len(found), generator=generator)[:wanted]])
        means.append([mean.cpu() for mean in means_of(levels)])
    pooled = torch.cat(patches)
    pooled = pooled[torch.randperm(len(pooled), generator=generator)[:PATCHES]]
    return summarised(pooled, [torch.cat(level) for level in zip(*means, strict=True)])


def _scales(novelty: Novelty, model: ConfiguredModel, data: Dataset, indices: list[int], device: Device) -> Tensor:
    patches, images = [], []
    for batch in _batches(model, data, indices, device):
        of_patches, of_tiles = zip(*map(novelty, batch), strict=True)
        patches += [each.ravel().cpu() for each in of_patches]
        images.append(torch.stack(of_tiles).mean(0).cpu())
    scales = [np.quantile(torch.cat(found), share) for found, share in zip((patches, images), FAMILIAR, strict=True)]
    return torch.tensor(scales, dtype=torch.float32).clamp_min(1e-3)


def _batches(
    model: ConfiguredModel, data: Dataset, indices: Sequence[int], device: Device
) -> Iterator[Iterator[list[Tensor]]]:
    """For each batch, the encoder's levels for each of its tiles, as prediction cuts them."""
    side = model.settings.network.tile

    def levels_of(inputs: Inputs) -> list[Tensor]:
        with device.autocast():
            return model.networks[-1].with_encoding(inputs).encoded or []

    for part in chunks(indices, 1 if side else BATCH_SIZE):
        whole = data.batch(part).inputs(device)
        yield map(levels_of, _tiles_of(whole.image, side) if side else [whole])


def _tiles_of(image: Tensor, side: int) -> Iterator[Inputs]:
    for read, _, _ in tiles(tuple(image.shape[-2:]), side, whole=True):
        yield Inputs(at_least(image[:, :, *read], side))
