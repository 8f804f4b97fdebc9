"""Maps as a user holds them, taken apart into arrays for each image."""

from dataclasses import replace
from typing import Any

import numpy as np

from denseuq.errors import InputError
from denseuq.tasks.registry import task_of
from denseuq.tasks.task import Task
from denseuq.uncertainty.maps import Maps, entropy_bits, planes_of, sums_to_one


def as_array(values: Any) -> np.ndarray:
    if hasattr(values, "detach"):  # NumPy has no bfloat16
        values = (values.float() if values.is_floating_point() and values.itemsize < 4 else values).detach().cpu()
    try:
        array = np.asarray(values)
    except ValueError:
        array = np.empty(0)
    if array.dtype.kind not in "biuf" or not array.size:
        raise InputError(f"maps and targets must be arrays or tensors of numbers, not this {type(values).__name__}")
    return array


def task_for(maps: Maps[Any], task: Task | None) -> Task:
    """With as many classes as the maps have. Without a task, the one that such maps look like."""
    maps = maps[0] if isinstance(maps.total, list) else maps
    mean, total = as_array(maps.mean), as_array(maps.total)
    channels = mean.size // max(total.size, 1)
    if task:
        return task.with_channels(channels)
    is_a_share = bool(mean.size and mean.min() >= 0 and mean.max() <= 1)
    if channels == 1:
        is_entropy = is_a_share and mean.shape == total.shape and np.allclose(total, entropy_bits(mean), atol=0.05)
        return task_of("binary" if is_entropy else "depth")
    is_softmax = is_a_share and any(sums_to_one(mean, axis) for axis in range(mean.ndim))
    return task_of("multiclass" if is_softmax else "deblur").with_channels(channels)


def each_image(maps: Maps[Any], task: Task) -> list[Maps[np.ndarray]]:
    """In float32, with any channels last, and each with its origin. Any sets are left out."""
    if isinstance(maps.total, list):
        return [one for row in range(len(maps)) for one in each_image(maps[row], task)]
    each, origin = _unbatched(maps, task), maps.origin
    if maps.image_novelty is not None:
        novelties = as_array(maps.image_novelty).ravel()
        each = [replace(own, image_novelty=novelty) for own, novelty in zip(each, novelties, strict=True)]
    return [own.with_origin(origin and origin.of_rows([row])) for row, own in enumerate(each)]


def is_of_one_image(maps: Maps[Any], task: Task) -> bool:
    return not isinstance(maps.total, list) and as_array(maps.mean).ndim == 2 + (task.channels > 1)


def _unbatched(maps: Maps[Any], task: Task) -> list[Maps[np.ndarray]]:
    planes = {name: as_array(plane).astype(np.float32) for name, plane in planes_of(maps).items()}
    channels, shape = task.channels, planes["mean"].shape
    if is_of_one_image(maps, task):
        planes = {name: plane[None] for name, plane in planes.items()}
    spread_shape = planes["total"].shape
    for name, plane in planes.items():  # `decompose` leaves the channels where a module put them
        if plane.ndim == 4:
            is_last = plane.shape[3] == channels and (len(spread_shape) == 4 or plane.shape[:3] == spread_shape)
            if is_last and task.likelihood == "categorical" and plane.shape[1] == channels:  # the shape cannot tell
                is_last = sums_to_one(plane, 3)
            last = np.moveaxis(plane, 1, 3) if plane.shape[1] == channels and not is_last else plane
            has_channels = name in ("mean", "mask") and channels > 1
            planes[name] = last if last.shape[3] != channels or has_channels else last.mean(3)
    if planes["total"].ndim != 3 or any(plane.shape[:3] != planes["total"].shape for plane in planes.values()):
        raise InputError(
            f"a `mean` shaped {shape} and these maps do not fit {task.name}, with its {channels} channels: "
            "each map must be shaped (height, width), after any axis of the batch"
        )
    return [Maps(**{name: plane[row] for name, plane in planes.items()}) for row in range(len(planes["total"]))]
