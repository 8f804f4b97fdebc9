"""Predictions as a user holds them in memory, taken apart into arrays for each image."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from denseuq.errors import InputError
from denseuq.tasks.registry import task_resembling
from denseuq.tasks.task import Task
from denseuq.uncertainty.maps import SIDES, Maps, planes_of, sums_to_one

ALIKE = 0.6  # Neighbouring slices differ by at most this share of what distant ones do.


def as_array(values: Any) -> np.ndarray:
    """Return a tensor, an array, or nested lists of those or of numbers as an array."""
    if isinstance(values, list | tuple) and any(hasattr(value, "detach") for value in values):
        values = list(map(as_array, values))
    if hasattr(values, "detach"):  # NumPy has no bfloat16
        values = (values.float() if values.is_floating_point() and values.itemsize < 4 else values).detach().cpu()
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError("the entries of this list differ in size; give such images one at a time") from None
    if array.dtype.kind not in "biuf" or not array.size:
        raise InputError(f"maps and targets must be arrays or tensors of numbers, not this {type(values).__name__}")
    return array


def task_for(maps: Maps[Any], task: Task | None) -> Task:
    """Return the task with as many classes as the maps have or, without a task, the one that such maps look like."""
    maps = maps[0] if isinstance(maps.total, list) else maps
    mean = as_array(maps.mean)
    total = as_array(maps.total)
    return task.with_channels(mean.size // total.size) if task else task_resembling(mean, total)


def each_image(maps: Maps[Any], task: Task) -> list[Maps[np.ndarray]]:
    """Return each image's maps in float32, with any channels last and with its origin. Any sets are left out."""
    if isinstance(maps.total, list):
        return [one for row in range(len(maps)) for one in each_image(maps[row], task)]
    each = _unbatched(maps, task)
    if maps.image_novelty is not None:
        novelties = as_array(maps.image_novelty).ravel()
        each = [replace(own, image_novelty=novelty) for own, novelty in zip(each, novelties, strict=True)]
    return [own.with_origin(maps.origin.of_rows([row])) for row, own in enumerate(each)]


def is_of_one_image(maps: Maps[Any], task: Task) -> bool:
    return not isinstance(maps.total, list) and as_array(maps.mean).ndim == maps.origin.axes + (task.channels > 1)


def _unbatched(maps: Maps[Any], task: Task) -> list[Maps[np.ndarray]]:
    axes = maps.origin.axes
    planes = {name: _in_its_type(name, as_array(plane)) for name, plane in planes_of(maps).items()}
    given_shape = planes["mean"].shape
    if is_of_one_image(maps, task):
        planes = {name: plane[None] for name, plane in planes.items()}
    total_shape = planes["total"].shape
    for name, plane in planes.items():
        if plane.ndim == axes + 2:
            plane = _with_channels_last(plane, total_shape, task)
            keeps_channels = name in ("mean", "mask") and task.channels > 1
            planes[name] = plane if keeps_channels or plane.shape[-1] != task.channels else plane.mean(-1)
    shape = planes["total"].shape
    if len(shape) != axes + 1 or any(plane.shape[: axes + 1] != shape for plane in planes.values()):
        raise InputError(
            f"a `mean` shaped {given_shape} and these maps do not fit {task.name}, with its {task.channels} channels: "
            f"each map must be shaped ({SIDES[axes]}), after any axis of the batch"
        )
    return [Maps(**{name: plane[row] for name, plane in planes.items()}) for row in range(len(planes["total"]))]


def _in_its_type(name: str, plane: np.ndarray) -> np.ndarray:
    """Return a plane in float32, unless it is a mask of class numbers."""
    return plane if name == "mask" and plane.dtype.kind in "iu" else plane.astype(np.float32, copy=False)


def _with_channels_last(batch: np.ndarray, total_shape: tuple[int, ...], task: Task) -> np.ndarray:
    """Return a batch of planes with its channels last. `decompose` leaves them where a module put them."""
    may_be_first = batch.shape[1] == task.channels
    are_last = batch.shape[-1] == task.channels and (len(total_shape) == batch.ndim or batch.shape[:-1] == total_shape)
    if are_last and may_be_first and task.likelihood == "categorical":  # the shape cannot tell
        are_last = sums_to_one(batch, -1)
    return np.moveaxis(batch, 1, -1) if may_be_first and not are_last else batch


def bare_means(values: np.ndarray, task: Task, axes: int) -> np.ndarray:
    """Return predictions shaped (batch, channels, ...), or without channels, as a batch of each `mean`."""
    are_classes = task.likelihood == "categorical"
    means = values[:, 0] if values.ndim == axes + 2 and values.shape[1] == 1 else values
    if means.ndim == axes + 2 and task.likelihood == "bernoulli" and means.shape[1] == 2 and sums_to_one(means, 1):
        means = means[:, 1]
    if means.ndim == axes + 2 and means.shape[1] == task.channels:
        return np.moveaxis(means, 1, -1).astype(np.float32, copy=False)
    if means.ndim == axes + 1 and task.channels == 1:
        return means.astype(np.float32, copy=False)
    if means.ndim == axes + 1 and are_classes and means.dtype.kind != "f":
        return means
    further = f", or be integer class numbers shaped (batch, {SIDES[axes]})" if are_classes else ""
    raise InputError(
        f"bare predictions for {task.name} must be shaped (batch, {task.channels}, {SIDES[axes]}){further}, "
        f"and not {values.shape}"
    )


def look_like_slices(targets: Sequence[np.ndarray]) -> bool:
    """Return whether a batch's targets change little from each to the next, as a volume's slices do."""
    count = len(targets)
    if len({target.shape for target in targets}) > 1:
        return False

    def change(step: int) -> float:
        return float(np.mean([np.count_nonzero(targets[row] != targets[row - step]) for row in range(count)]))

    return change(1) < ALIKE * max(change(count // 2), change(count // 4))
