"""The scores of `denseuq score`, for maps and targets that are not in files."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from denseuq.config.run import REGRESSIONS
from denseuq.config.study import Patches
from denseuq.data.checking import of_like_shape
from denseuq.data.patches import regions
from denseuq.errors import InputError
from denseuq.metrics.statistics import collect
from denseuq.tasks import ScoringOptions, scoring_of, targets_of
from denseuq.tasks.binary.targets import from_grey
from denseuq.uncertainty.maps import Maps, planes_of


def score(pairs: Iterable[tuple[Maps[Any], Any]], *, task: str) -> dict[str, float]:
    """Accuracy, calibration and the quality of each map, over all of `pairs`, which are read one at a time.

    A pair is the maps of one image or of a batch, and their targets: a file's path, or an array or tensor of masks,
    of metres, or of colours. Masks and colours run from 0 to 1, or to 255 as uint8. PAvPU counts a grid of squares.
    """
    scoring = scoring_of(task)

    def measured() -> Iterator[tuple[str, dict[str, Any]]]:
        images = (image for maps, targets in pairs for image in _unbatched(maps, targets, task))
        for number, (maps, target) in enumerate(images):
            size = target.shape[:2]
            if not of_like_shape(maps.total.shape, size):
                raise InputError(f"image {number}: its maps are shaped {maps.total.shape}, and its target {size}")
            planes = planes_of(
                maps if task == "deblur" or maps.total.shape == size else scoring.resize_maps(maps, size)
            )
            if task in REGRESSIONS and not maps.total.any():  # one pass of a module that gives no variance
                planes = {"mean": maps.mean}
            yield (
                str(number),
                scoring.measure_image(str(number), planes, target, regions(None, size, Patches()), ScoringOptions()),
            )

    statistics = collect(measured())
    if not statistics.names:
        raise InputError("there is nothing to score: give (maps, target) pairs")
    return statistics.scores(scoring.summarise) | {"n": len(statistics.names)}


def _array(values: Any) -> np.ndarray:
    return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)


def _unbatched(maps: Maps[Any], targets: Any, task: str) -> Iterator[tuple[Maps[np.ndarray], np.ndarray]]:
    planes = {name: _array(plane).astype(np.float32) for name, plane in planes_of(maps).items()}
    channels, shape = 3 if task == "deblur" else 1, planes["mean"].shape
    if len(shape) == 2 + (channels == 3):
        planes, targets = {name: plane[None] for name, plane in planes.items()}, [targets]
    for name, plane in planes.items():  # `decompose` leaves the channels where a module put them
        if plane.ndim == 4:
            last = np.moveaxis(plane, 1, 3) if plane.shape[1] == channels != plane.shape[3] else plane
            planes[name] = (
                last if (name, channels) == ("mean", 3) else last.mean(3) if last.shape[3] == channels else last
            )
    if planes["total"].ndim != 3 or len(targets) != len(planes["total"]):
        raise InputError(f"maps shaped {shape} do not fit {len(targets)} targets of {channels} channels")
    for index, target in enumerate(targets):
        yield Maps(**{name: plane[index] for name, plane in planes.items()}), _as_stored(target, task)


def _as_stored(target: Any, task: str) -> np.ndarray:
    """As the task's `read_target` gives it."""
    if isinstance(target, str | os.PathLike):
        return targets_of(task).read_target(Path(target))
    values, channels = _array(target), 3 if task == "deblur" else 1
    if values.ndim == 3 and values.shape[0] == channels != values.shape[2]:
        values = np.moveaxis(values, 0, 2)
    if values.shape[2:] != (channels,) and (values.ndim, channels) != (2, 1):
        raise InputError(f"a {task} target must have a height, a width and {channels} channels, not {values.shape}")
    values = values if channels == 3 else values.reshape(values.shape[:2])
    if task == "depth":
        if values.dtype.kind != "f":
            raise InputError("depth targets must be floats in metres; divide millimetres by 1000")
        return np.where(np.isfinite(values) & (values > 0), values, 0).astype(np.float32)
    if values.dtype == np.uint8:
        return values if channels == 3 else from_grey(values, "a target")
    if not 0 <= values.min() <= values.max() <= 1:
        raise InputError(f"{task} targets must run from 0 to 1, or to 255 as uint8; these reach {values.max()}")
    return np.rint(values * 255.0).astype(np.uint8)
