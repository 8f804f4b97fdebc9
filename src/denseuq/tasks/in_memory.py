"""The scores of `denseuq score`, for maps and targets that are not in files."""

import os
import warnings
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from denseuq.config.labels import Labels
from denseuq.config.study import Patches
from denseuq.data.checking import of_like_shape
from denseuq.data.declarations import read_declarations
from denseuq.data.findings import Findings, messages
from denseuq.data.layouts import holds_targets
from denseuq.data.pairs import list_files, name_of
from denseuq.data.patches import regions
from denseuq.data.target import Target
from denseuq.errors import InputError
from denseuq.metrics.statistics import ImageStatistics, collect
from denseuq.tasks.registry import task_of
from denseuq.tasks.scoring import ScoringOptions
from denseuq.tasks.targets import Targets
from denseuq.tasks.task import Task
from denseuq.uncertainty.maps import Maps, planes_of, sums_to_one


def score(pairs: Iterable[tuple[Maps[Any], Any]], *, task: str, ignore_index: int | None = None) -> dict[str, float]:
    """Accuracy, calibration and the quality of each map, over all of `pairs`, which are read one at a time.

    A pair is the maps of one image or of a batch, and their targets: a file's path, or an array or tensor of masks,
    class numbers, metres or colours. Masks and colours run from 0 to 1, or to 255 as uint8. Pixels of a mask or of
    classes whose target is `ignore_index` enter no score. PAvPU counts a grid of squares. A file in a data
    folder is read as `denseuq score` reads it, with the folder's dataset.yaml.
    """
    named, rest = task_of(task, Labels.read({"ignore_index": ignore_index}, "score")), iter(pairs)
    if (first := next(rest, None)) is None:
        raise InputError("there is nothing to score: give (maps, target) pairs")
    fitted = named.with_channels(_array(first[0].mean).size // max(_array(first[0].total).size, 1))
    reader = _TargetReader(fitted)
    images = (image for maps, targets in chain([first], rest) for image in _unbatched(maps, targets, fitted))
    statistics = collect(
        (str(number), _measured(str(number), maps, reader.read(target), fitted, reader.findings))
        for number, (maps, target) in enumerate(images)
    )
    for warning in messages(reader.findings.warnings):
        warnings.warn(warning, stacklevel=2)
    statistics.require_labels()
    return statistics.scores(fitted.scoring.summarise) | {"n": len(statistics.names)}


class _TargetReader:
    """It settles a folder when it meets the first of its files."""

    def __init__(self, task: Task) -> None:
        self.task, self.findings = task, Findings()
        self._folders: dict[Path, tuple[Targets | None, Findings]] = {}

    def read(self, target: Any) -> Target:
        if not isinstance(target, str | os.PathLike):
            return self.task.targets.from_array(_array(target))
        path = Path(target).absolute()
        if path.parent not in self._folders:
            self._folders[path.parent] = self._settled_folder(path)
        targets, found = self._folders[path.parent]
        if not targets:
            targets, found = self._settled([path])
        self.findings.problems += [error for error in found.problems if _concerns(error, path)]
        self.findings.warnings += [error for error in found.warnings if _concerns(error, path)]
        self.findings.require_none()
        return targets.read(path)

    def _settled_folder(self, path: Path) -> tuple[Targets | None, Findings]:
        """None if it may hold other pictures than targets, and they leave the encoding open."""
        is_side, found = holds_targets(path.parent), Findings()
        with (self.findings if is_side else found).noting():
            files = list_files(path.parent, [name_of(path)])
            targets, found = self._settled([file for file in files if is_side or file.suffix == path.suffix] or [path])
            if is_side or not found.problems:
                self.findings.warnings += found.problems  # another file's problem bears on how this one is read
                return targets, found
        return None, found

    def _settled(self, files: list[Path]) -> tuple[Targets, Findings]:
        found = Findings()
        targets = self.task.targets.declared(read_declarations(files[0].parent, found, is_side=True), found)
        return targets.settled(files, found), found


def _concerns(error: InputError, path: Path) -> bool:
    """Unless it is about another picture."""
    source = error.args[0]
    return source == path or not isinstance(source, Path) or source.parent != path.parent


def _measured(name: str, maps: Maps[np.ndarray], target: Target, task: Task, findings: Findings) -> ImageStatistics:
    for key, plane in planes_of(maps).items():
        if not np.isfinite(plane).all():
            raise InputError(f"image {name}: `{key}` must be finite, and holds NaN or an infinity")
    if not of_like_shape(maps.total.shape, target.size):
        raise InputError(f"image {name}: its maps are shaped {maps.total.shape}, and its target {target.size}")
    if maps.total.shape != target.size and not task.targets.pixel_for_pixel:
        maps = task.scoring.resize_maps(maps, target.size)
    for doubt in *task.targets.doubts(target), *task.scoring.doubts(maps.mean, target, ScoringOptions()):
        findings.warn(f"image {name}", doubt)
    # One pass of a module that gives no variance has no map to judge.
    planes = {"mean": maps.mean} if task.likelihood == "gaussian" and not maps.total.any() else planes_of(maps)
    return task.scoring.measure_image(name, planes, target, regions(None, target.size, Patches()), ScoringOptions())


def _array(values: Any) -> np.ndarray:
    return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)


def _unbatched(maps: Maps[Any], targets: Any, task: Task) -> Iterator[tuple[Maps[np.ndarray], Any]]:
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
            has_channels = name in ("mean", "mask") and channels > 1
            planes[name] = last if last.shape[3] != channels or has_channels else last.mean(3)
    if planes["total"].ndim != 3 or len(targets) != len(planes["total"]):
        raise InputError(f"maps shaped {shape} do not fit {len(targets)} targets of {channels} channels")
    for index, target in enumerate(targets):
        yield Maps(**{name: plane[index] for name, plane in planes.items()}), target
