"""This module applies a function of flat batches to any input: in tiles, slice by slice, or in a volume's windows."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from denseuq.config.method import ViewWeights
from denseuq.data.images import Size, resize, resize_channels
from denseuq.data.intensities import GREY
from denseuq.engine.copying import Arrays
from denseuq.engine.mixing import IMAGE_NOVELTY, after_mixing, joined, with_bits
from denseuq.engine.slices import over_slices
from denseuq.engine.tiles import Tile, tiles
from denseuq.methods.configured import ConfiguredModel
from denseuq.methods.modules.volumes import LARGEST_WINDOW, folded
from denseuq.networks.layers import padded_to, shrunk

MULTIPLE = 16  # the largest stride of the networks that take tiles of any size


@dataclass(frozen=True)
class InParts:
    model: ConfiguredModel
    of_a_batch: Callable[[Tensor], Arrays]
    pixels_at_once: int
    # Moments blend where their parts meet. Whole answers cannot, and so are cut.
    gives_moments: bool

    def __call__(self, images: Tensor) -> Arrays:
        """Return the arrays of a batch of flat images, or of a batch of one volume."""
        if images.ndim == 4:
            return self._of_flat_images(images)
        return self._in_windows(images) if self.model.takes_volumes else self._by_slices(images[0])

    def _of_flat_images(self, images: Tensor) -> Arrays:
        network = self.model.settings.network
        if not network.tile:
            return self.of_a_batch(images)
        # An encoder has learnt patches of one size, where a restoring network takes any.
        is_whole = not self.model.objective.restores_image

        def of_a_tile(tile: Tile) -> Arrays:
            part = images[:, :, *tile.read]
            return self.of_a_batch(filled(self.model, part) if is_whole else part)

        return self._joined(images.shape[2:], (network.tile,) * 2, of_a_tile, is_whole)

    def _in_windows(self, volumes: Tensor) -> Arrays:
        given = self.model.settings.network.window

        def of_a_window(tile: Tile) -> Arrays:
            part = volumes[:, :, *tile.read].float()
            part = padded_to(part, given, 0) if given else part
            arrays = self.of_a_batch(folded(self.model, part))
            return {name: array.reshape(1, *part.shape[2:], *array.shape[3:]) for name, array in arrays.items()}

        return self._joined(volumes.shape[2:], given or LARGEST_WINDOW, of_a_window, is_whole=True)

    def _joined(self, size: Size, sides: Size, of_a_tile: Callable[[Tile], Arrays], is_whole: bool) -> Arrays:
        blends = self.gives_moments and is_whole and not self.model.settings.network.cut_tiles
        each = list(tiles(size, sides, is_whole, blends))
        if not blends or len(each) == 1:
            return joined(each, tuple(size), of_a_tile)
        likelihood = self.model.task.likelihood
        return after_mixing(joined(each, tuple(size), lambda tile: with_bits(of_a_tile(tile), likelihood)), likelihood)

    def _by_slices(self, volume: Tensor) -> Arrays:
        settings = self.model.settings
        scans = settings.network.scans
        likelihood = self.model.task.likelihood
        axes = scans.sliced_axes if scans else (0,)
        if not (self.gives_moments and isinstance(settings.method.weights, ViewWeights)):
            axes = axes[:1]

        def of_slices(slices: Tensor) -> Arrays:
            arrays = self._of_slices(slices.contiguous(memory_format=torch.channels_last))
            return with_bits(arrays, likelihood) if len(axes) > 1 else arrays

        def at_once(one: Tensor) -> int:
            seen = settings.network.size or [min(side, settings.network.tile or side) for side in one.shape[1:]]
            return max(self.pixels_at_once // math.prod(seen), 1)

        arrays = over_slices(volume, axes, scans.neighbours if scans else 0, at_once, of_slices)
        return after_mixing(arrays, likelihood, "between_weights")

    def _of_slices(self, slices: Tensor) -> Arrays:
        """Return the arrays of slices at their own size, whatever the network's is."""
        size = tuple(slices.shape[2:])
        seen = self.model.settings.network.size or size
        arrays = self._of_flat_images(shrunk(slices, seen))
        if seen == size:
            return arrays
        if not self.gives_moments:
            return {name: np.stack([resize(one, size, nearest=True) for one in each]) for name, each in arrays.items()}
        likelihood = self.model.task.likelihood
        enlarged = {
            name: each if name == IMAGE_NOVELTY else _resized(each, size)
            for name, each in with_bits(arrays, likelihood).items()
        }
        return after_mixing(enlarged, likelihood)


def filled(model: ConfiguredModel, images: Tensor) -> Tensor:
    """Return images that are too small for the network with what fills a patch in training: grey, or their mirror."""
    settings = model.settings
    side = settings.network.tile
    assert side
    if settings.network.scans:
        patch = settings.training.patch or (side, side)
        sides = (max(least, length + -length % MULTIPLE) for least, length in zip(patch, images.shape[2:], strict=True))
        return padded_to(images, tuple(min(each, side) for each in sides), GREY)
    for axis in -2, -1:
        if (length := images.shape[axis]) < side:
            places = torch.arange(side, device=images.device) % (2 * length)
            images = images.index_select(axis, torch.minimum(places, 2 * length - 1 - places))
    return images


def _resized(planes: np.ndarray, size: Size) -> np.ndarray:
    return np.stack([resize_channels(each, size) if each.ndim == 3 else resize(each, size) for each in planes])
