"""The scores of `denseuq score`, for maps and targets that are not in files."""

import os
import warnings
from collections.abc import Iterable, Iterator, Sized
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
from denseuq.uncertainty.maps import ROUNDING, Maps, entropy_bits, planes_of, sums_to_one


def score(pairs: Iterable[tuple[Maps[Any], Any]], *, task: str, ignore_index: int | None = None) -> dict[str, float]:
    """Measure accuracy, calibration and the quality of each map, over all of `pairs`.

    Args:
        pairs: Each holds the maps of one image or of a batch, and their targets. They are read one at a time. A
            target is a file, or an array or tensor of masks, class numbers, metres or colours, shaped like a map.
            Masks and colours run from 0 to 1, or to 255 as uint8. A file in a data folder is read as
            `denseuq score` reads it, with the folder's dataset.yaml.
        task: "binary", "multiclass", "depth" or "deblur".
        ignore_index: Pixels of a mask or of classes whose target has this value enter no score.

    Returns:
        Each score by its name, and the number of images as "n". PAvPU counts a grid of squares.

    Example:
        >>> maps = denseuq.decompose(numpy.full((1, 1, 4, 4), 0.75))
        >>> scores = denseuq.score([(maps, numpy.ones((4, 4)))], task="binary")
        >>> scores["dice"], scores["brier"]
        (1.0, 0.0625)
    """
    named, rest = task_of(task, Labels.read({"ignore_index": ignore_index}, "score")), _checked(pairs)
    if (first := next(rest, None)) is None:
        raise InputError("there is nothing to score: give (maps, target) pairs")
    fitted = task_for(first[0][0] if isinstance(first[0].total, list) else first[0], named)
    reader = TargetReader(fitted)
    images = (image for maps, targets in chain([first], rest) for image in _paired(maps, targets, fitted))
    statistics = collect(
        (str(number), _measured(str(number), maps, reader.read(target), fitted, reader.findings))
        for number, (maps, target) in enumerate(images)
    )
    for warning in messages(reader.findings.warnings):
        warnings.warn(warning, stacklevel=2)
    statistics.require_labels()
    return statistics.scores(fitted.scoring.summarise) | {"n": len(statistics.names)}


def _checked(pairs: object) -> Iterator[tuple[Maps[Any], Any]]:
    for pair in pairs if isinstance(pairs, Iterable) else [None]:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise InputError("give a list of (maps, target) pairs; for a single pair, [(maps, target)]")
        if not isinstance(pair[0], Maps):
            raise InputError(
                f"a pair must start with maps, not {type(pair[0]).__name__}; for bare probabilities, "
                "denseuq.decompose(probabilities[None], draw_axes=1) makes them"
            )
        yield pair[0], pair[1]


def task_for(maps: Maps[Any], task: Task | None) -> Task:
    """With as many classes as the maps have. Without a task, the one that such maps look like."""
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


class TargetReader:
    """It settles a folder when it meets the first of its files."""

    def __init__(self, task: Task) -> None:
        self.task, self.findings = task, Findings()
        self._folders: dict[Path, tuple[Targets | None, Findings]] = {}

    def read(self, target: Any) -> Target:
        if not isinstance(target, str | os.PathLike):
            return self.task.targets.from_array(as_array(target))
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
        if key not in ("mean", "mask") and plane.min() < -ROUNDING:
            raise InputError(f"image {name}: `{key}` is negative; give entropies or variances, not their logarithms")
    if task.likelihood != "gaussian" and not 0 <= maps.mean.min() <= maps.mean.max() <= 1:
        raise InputError(f"image {name}: `mean` must hold probabilities between 0 and 1; apply a sigmoid or a softmax")
    if not of_like_shape(maps.total.shape, target.size):
        raise InputError(f"image {name}: its maps are shaped {maps.total.shape}, and its target {target.size}")
    if maps.total.shape != target.size and not task.targets.pixel_for_pixel:
        maps = task.scoring.resize_maps(maps, target.size)
    for doubt in *task.targets.doubts(target), *task.scoring.doubts(maps.mean, target, ScoringOptions()):
        findings.warn(f"image {name}", doubt)
    return task.scoring.measure(name, planes_of(maps), target, regions(None, target.size, Patches()), ScoringOptions())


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


def _paired(maps: Maps[Any], targets: Any, task: Task) -> Iterator[tuple[Maps[np.ndarray], Any]]:
    if isinstance(maps.total, list):
        each, is_one = [one for row in range(len(maps)) for one in unbatched(maps[row], task)], False
    else:
        each, is_one = unbatched(maps, task), _is_of_one_image(as_array(maps.mean), task)
    is_a_list = isinstance(targets, Sized) and not isinstance(targets, str) and getattr(targets, "ndim", None) != 0
    targets = [targets] if is_one or not is_a_list else targets
    if len(targets) != len(each):
        raise InputError(f"the maps of {len(each)} images do not fit {len(targets)} targets")
    return zip(each, targets, strict=True)


def _is_of_one_image(mean: np.ndarray, task: Task) -> bool:
    return mean.ndim == 2 + (task.channels > 1)


def unbatched(maps: Maps[Any], task: Task) -> list[Maps[np.ndarray]]:
    """Those of each image, in float32, and with any channels last."""
    planes = {name: as_array(plane).astype(np.float32) for name, plane in planes_of(maps).items()}
    channels, shape = task.channels, planes["mean"].shape
    if _is_of_one_image(planes["mean"], task):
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
