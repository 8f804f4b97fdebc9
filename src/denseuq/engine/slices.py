"""A flat network sees a volume slice by slice, with each slice's neighbours as further channels."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from denseuq.engine.copying import Arrays
from denseuq.engine.mixing import IMAGE_NOVELTY
from denseuq.work import chunks


def neighbours_of(places: Sequence[int], reach: int, length: int) -> np.ndarray:
    """Return the numbers of each slice and of its neighbours. Beyond the volume, its last slice repeats."""
    return np.add.outer(places, np.arange(-reach, reach + 1)).clip(0, length - 1)


def with_neighbours(stack: Tensor, places: Sequence[int], reach: int) -> Tensor:
    """Return these of (slices, channels, height, width) as a batch, in which each channel's slices lie together."""
    numbers = torch.from_numpy(neighbours_of(places, reach, len(stack))).to(stack.device)
    return stack[numbers].transpose(1, 2).flatten(1, 2).float()


def over_slices(
    volume: Tensor,
    axes: Sequence[int],
    reach: int,
    at_once: Callable[[Tensor], int],
    arrays_for: Callable[[Tensor], Arrays],
) -> Arrays:
    """Return the mean over these axes of the arrays of a volume's slices, as those of a batch of one.

    The volume is shaped (channels, z, y, x). `at_once` tells how many slices like one make a batch.
    """
    whole = Arrays()
    novelties = []
    for axis in axes:
        stack = volume.movedim(axis + 1, 0)
        for places in chunks(range(len(stack)), at_once(stack[0])):
            arrays = arrays_for(with_neighbours(stack, places, reach))
            if axis != axes[0]:  # what is familiar was learnt from the first plane alone
                arrays = {name: part for name, part in arrays.items() if name not in ("novelty", IMAGE_NOVELTY)}
            if IMAGE_NOVELTY in arrays:
                novelties += arrays.pop(IMAGE_NOVELTY).tolist()
            for name, part in arrays.items():
                if name not in whole:
                    whole[name] = np.zeros((1, *volume.shape[1:], *part.shape[3:]), part.dtype)
                own = np.moveaxis(whole[name][0], axis, 0)[places[0] : places[-1] + 1]
                own += part if len(axes) == 1 or name == "novelty" else part / len(axes)
    return whole | ({IMAGE_NOVELTY: np.array([np.mean(novelties)], np.float32)} if novelties else {})
