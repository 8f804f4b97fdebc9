"""The scores of `denseuq score`, for maps and targets that are not in files."""

import os
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from denseuq.config.labels import Labels
from denseuq.config.study import Patches
from denseuq.data.checking import of_like_shape
from denseuq.data.patches import regions
from denseuq.data.target import Target
from denseuq.errors import InputError
from denseuq.metrics.statistics import ImageStatistics, collect
from denseuq.tasks.registry import task_of
from denseuq.tasks.scoring import ScoringOptions
from denseuq.tasks.task import Task
from denseuq.uncertainty.maps import Maps, planes_of, sums_to_one


def score(pairs: Iterable[tuple[Maps[Any], Any]], *, task: str, ignore_index: int | None = None) -> dict[str, float]:
    """Accuracy, calibration and the quality of each map, over all of `pairs`, which are read one at a time.

    A pair is the maps of one image or of a batch, and their targets: a file's path, or an array or tensor of masks,
    class numbers, metres or colours. Masks and colours run from 0 to 1, or to 255 as uint8. Pixels of a mask or of
    classes whose target is `ignore_index` enter no score. PAvPU counts a grid of squares.
    """
    named, rest = task_of(task, Labels.read({"ignore_index": ignore_index}, "score")), iter(pairs)
    if (first := next(rest, None)) is None:
        raise InputError("there is nothing to score: give (maps, target) pairs")
    fitted = named.with_channels(_array(first[0].mean).size // max(_array(first[0].total).size, 1))
    images = (image for maps, targets in chain([first], rest) for image in _unbatched(maps, targets, fitted))
    statistics = collect((str(number), _measured(str(number), *image, fitted)) for number, image in enumerate(images))
    statistics.require_labels()
    return statistics.scores(fitted.scoring.summarise) | {"n": len(statistics.names)}


def _measured(name: str, maps: Maps[np.ndarray], target: Target, task: Task) -> ImageStatistics:
    if not of_like_shape(maps.total.shape, target.size):
        raise InputError(f"image {name}: its maps are shaped {maps.total.shape}, and its target {target.size}")
    if maps.total.shape != target.size and not task.targets.pixel_for_pixel:
        maps = task.scoring.resize_maps(maps, target.size)
    # One pass of a module that gives no variance has no map to judge.
    planes = {"mean": maps.mean} if task.likelihood == "gaussian" and not maps.total.any() else planes_of(maps)
    return task.scoring.measure_image(name, planes, target, regions(None, target.size, Patches()), ScoringOptions())


def _array(values: Any) -> np.ndarray:
    return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)


def _unbatched(maps: Maps[Any], targets: Any, task: Task) -> Iterator[tuple[Maps[np.ndarray], Target]]:
    planes = {name: _array(plane).astype(np.float32) for name, plane in planes_of(maps).items()}
    channels, shape = task.channels, planes["mean"].shape
    if len(shape) == 2 + (channels > 1):
        planes, targets = {name: plane[None] for name, plane in planes.items()}, [targets]
    spread_shape = planes["total"].shape
    for name, plane in planes.items():  # `decompose` leaves the channels where a module put them
        if plane.ndim == 4:
            is_last = plane.shape[3] == channels and (len(spread_shape) == 4 or plane.shape[:3] == spread_shape)
            if is_last and task.likelihood == "categorical" and plane.shape[1] == channels:  # the shape cannot tell
                is_last = sums_to_one(plane, 3)
            last = np.moveaxis(plane, 1, 3) if plane.shape[1] == channels and not is_last else plane
            planes[name] = last if last.shape[3] != channels or (name == "mean" and channels > 1) else last.mean(3)
    if planes["total"].ndim != 3 or len(targets) != len(planes["total"]):
        raise InputError(f"maps shaped {shape} do not fit {len(targets)} targets of {channels} channels")
    for index, target in enumerate(targets):
        is_file = isinstance(target, str | os.PathLike)
        read = task.targets.read(Path(target)) if is_file else task.targets.from_array(_array(target))
        yield Maps(**{name: plane[index] for name, plane in planes.items()}), read
