"""Summarising the features of a run's training images, and scaling the distances by images that it has not seen."""

import logging
import math
from collections.abc import Iterator, Sequence
from itertools import starmap

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from denseuq.data.pairs import shuffled
from denseuq.engine.arithmetic import arithmetic
from denseuq.engine.batches import Dataset
from denseuq.engine.device import Device
from denseuq.engine.parts import filled
from denseuq.engine.patches import View
from denseuq.engine.tiles import tiles
from denseuq.methods.configured import ConfiguredModel
from denseuq.methods.novelty import FAINTEST, Novelty, Summary, means_of, patches_of, summarised
from denseuq.networks.guided_enlarging import guide_for
from denseuq.networks.split_network import Inputs
from denseuq.work import chunks

log = logging.getLogger(__name__)
# The most images or tiles, and the most of their patches, that enter the summary.
VIEWS, PATCHES = 1024, 30_000
FEWEST_UNSEEN, MOST_UNSEEN = 20, 200
# At least these shares of the unseen places and images have a novelty below 1.
FAMILIAR = (0.99, 0.95)
FENCE = 1.5  # interquartile ranges above the upper quartile, which is Tukey's bound for an outlier
GRAIN_FACTOR = 2.5  # on the median. Halving an image raises its grain by about a fifth, and ruining it threefold.
BATCH_SIZE = 8
CELL_STEP = 17  # Of the tiles of huge images, only every so many cells help to set the scale.
SLICES = 8  # that stand for a volume


@torch.no_grad()
def fit_novelty(
    model: ConfiguredModel, data: Dataset, trained_on: list[int], held_out: list[int], device: Device
) -> Summary:
    """Return the summary of the training images. If few are held out, some of those help to scale it instead."""
    if not model.settings.network.has_features:
        return {}
    trained_on, held_out = (_shuffled(data, indices) for indices in (trained_on, held_out))
    borrowed = min(max(FEWEST_UNSEEN - len(held_out), 0), len(trained_on) // 4)
    summary = _summary(model, data, trained_on[borrowed:], device)
    if not summary:
        log.warning("every patch touches a class that is left out, so the run has no novelty")
        return {}
    unseen = (held_out + trained_on[:borrowed])[:MOST_UNSEEN] or trained_on
    return summary | {"scales": _scales(Novelty(summary).to(device.target), model, data, unseen, device)}


class NoveltyFit:
    """This fit learns novelty from calibration images. Three in four are summarised, and the rest scale it."""

    def __init__(self, model: ConfiguredModel, device: Device) -> None:
        self._model = model
        self._device = device
        self._generator = torch.Generator().manual_seed(0)
        self._patches = list[Tensor]()
        self._means = list[list[Tensor]]()
        self._unseen = list[tuple[list[Tensor], Tensor]]()

    def add(self, image: Inputs) -> None:
        levels = [level.cpu() for level in _levels(self._model, image, self._device)]
        if (len(self._means) + len(self._unseen)) % 4 == 3:
            pooled = [mean[..., None, None] for mean in means_of(levels[:-1])]
            self._unseen.append(([*pooled, levels[-1]], guide_for(image.image, levels[-1].shape).cpu()))
        else:
            patches = patches_of(levels).flatten(0, 2)
            self._patches.append(patches[_some(len(patches), PATCHES // 50, self._generator)])
            self._means.append(means_of(levels))

    def fitted(self) -> Novelty | None:
        if len(self._unseen) < FEWEST_UNSEEN:
            log.warning(
                "novelty needs at least %d images to be scaled well, and these are %d",
                *(4 * FEWEST_UNSEEN, len(self._means) + len(self._unseen)),
            )
        if not self._unseen:
            return None
        summary = _pooled_summary(self._patches, self._means, self._generator)
        of_places, of_images = zip(*starmap(Novelty(summary).distances, self._unseen), strict=True)
        return Novelty(summary | {"scales": _scales_for(of_places, of_images)}).to(self._device.target)


def _shuffled(data: Dataset, indices: list[int]) -> list[int]:
    by_name = {data.prepared.names[index]: index for index in indices}
    return [by_name[name] for name in shuffled(by_name, "novelty")]


def _summary(model: ConfiguredModel, data: Dataset, indices: list[int], device: Device) -> Summary:
    indices = indices[:VIEWS]
    generator = torch.Generator().manual_seed(0)
    patches = []
    means = []
    for part, batch in _batches(model, data, indices, device):
        views = _some(len(batch), VIEWS // len(indices), generator).tolist()
        for levels in (_levels(model, batch[view], device) for view in views):
            found = _without_left_out(patches_of(levels).cpu(), data, part)
            share = len(levels[0]) / len(indices) / len(views)
            patches.append(found[_some(len(found), math.ceil(PATCHES * share), generator)])
            means.append([mean.cpu() for mean in means_of(levels)])
    return _pooled_summary(patches, means, generator) if any(map(len, patches)) else {}


def _without_left_out(patches: Tensor, data: Dataset, indices: Sequence[int]) -> Tensor:
    """Return these images' patches as (count, channels), less any that touch a class that is left out."""
    if not data.left_out:
        return patches.flatten(0, 2)
    hidden = data.are_left_out(data.batch(indices).values).float()
    return patches[F.adaptive_max_pool2d(hidden, patches.shape[1:3]) == 0]


def _pooled_summary(patches: list[Tensor], means: list[list[Tensor]], generator: torch.Generator) -> Summary:
    pooled = torch.cat(patches)
    return summarised(pooled[_some(len(pooled), PATCHES, generator)], [*map(torch.cat, zip(*means, strict=True))])


def _some(among: int, most: int, generator: torch.Generator) -> Tensor:
    return torch.randperm(among, generator=generator)[:most]


def _scales(novelty: Novelty, model: ConfiguredModel, data: Dataset, indices: list[int], device: Device) -> Tensor:
    places = []
    images = []
    step = CELL_STEP if model.settings.network.tile else 1
    for _, batch in _batches(model, data, indices, device):
        of_views = (novelty.distances(_levels(model, view, device), view.image) for view in batch)
        of_places, of_tiles = zip(*of_views, strict=True)
        places += [each.ravel()[::step].to("cpu", copy=True) for each in of_places]
        images.append(torch.stack(of_tiles).mean(0).cpu())
    return _scales_for(places, images)


def _scales_for(places: Sequence[Tensor], images: Sequence[Tensor]) -> Tensor:
    """Return the distances that count as 1, from those of the places and images that were not summarised."""
    content, *grain = torch.cat(list(images)).numpy().T
    # With this method the share also holds for new images, on average.
    of_places = np.quantile(torch.cat([each.ravel() for each in places]).numpy(), FAMILIAR[0], method="weibull")
    lower, upper, of_content = np.quantile(content, (0.25, 0.75, FAMILIAR[1]), method="weibull")
    # Held-out images resemble the training images more than later ones do, so an image must also be an outlier.
    scales = [of_places, max(of_content, upper + FENCE * (upper - lower))]
    # Grain counts only far beyond the usual, and then in at most one held-out image of a hundred.
    scales += [max(GRAIN_FACTOR * np.median(each), np.quantile(each, FAMILIAR[0], method="weibull")) for each in grain]
    return torch.tensor(scales, dtype=torch.float32).clamp_min(FAINTEST)


def _batches(
    model: ConfiguredModel, data: Dataset, indices: Sequence[int], device: Device
) -> Iterator[tuple[Sequence[int], list[Inputs]]]:
    """Yield each batch's images, with a list of its slices and tiles as prediction cuts them, or of one whole."""
    side = model.settings.network.tile
    slices = [View(depth=(number + 0.5) / SLICES) for number in range(SLICES if data.holds_volumes else 0)]
    for part in chunks(indices, 1 if side else BATCH_SIZE):
        batches = [data.batch(part, [view] * len(part)) for view in slices] or [data.batch(part)]
        wholes = [batch.inputs(device) for batch in batches]
        if side:
            each = list(tiles(wholes[0].image.shape[-2:], (side, side), whole=True))
            yield part, [Inputs(filled(model, whole.image[:, :, *tile.read])) for whole in wholes for tile in each]
        else:
            yield part, wholes


def _levels(model: ConfiguredModel, inputs: Inputs, device: Device) -> list[Tensor]:
    with arithmetic(model, device):
        return model.networks[-1].with_encoding(inputs).encoded or []
