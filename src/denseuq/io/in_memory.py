"""Cases from the maps, tensors and targets that a program holds. A target may be a file of a data folder."""

import os
from collections.abc import Iterable, Iterator, Sized
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from denseuq.config.labels import Labels
from denseuq.data.declarations import read_declarations
from denseuq.data.findings import Findings
from denseuq.data.layouts import holds_targets
from denseuq.data.pairs import Pair, list_files, name_of, read_target
from denseuq.data.splits import with_groups
from denseuq.data.target import Target
from denseuq.data.volumes import is_volume, volume_header
from denseuq.errors import InputError
from denseuq.io.case import Case
from denseuq.io.predictions import Photographs, images_beside
from denseuq.io.unbatching import as_array, bare_means, each_image, is_of_one_image, look_like_slices, task_for
from denseuq.tasks.targets import Targets
from denseuq.tasks.task import Task
from denseuq.uncertainty.maps import SIDES, Maps, Origin, planes_of

Pairs = Iterable[tuple[Any, Any]]
LIKE_SLICES = "looks like the slices of one volume, and not like separate images"
STATE_THE_AXES = "Pass spatial_axes=3 if it is a volume, and spatial_axes=2 if it is not"
# Fewer images than the first often look like slices by chance, and as many as the second hardly ever do.
FEW_SLICES, MANY_SLICES = 6, 16


def checked_pairs(pairs: object) -> Iterator[tuple[Any, Any]]:
    """Yield each pair of predictions and targets, or raise if there is none or it is no pair."""
    count = 0
    for pair in pairs if isinstance(pairs, Iterable) else [None]:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise InputError("give a list of (maps, target) pairs; for a single pair, [(maps, target)]")
        count += 1
        yield pair[0], pair[1]
    if not count:
        raise InputError("there is nothing to score: give (maps, target) pairs")


class KnownTarget(NamedTuple):
    """A target, with what its folder says of it if it is a file."""

    target: Target
    name: str | None = None
    group: str | None = None
    has_known_numbering: bool = False
    photographs: Photographs | None = None


class _Folder:
    """The folder of a target's file, with the encoding that all of its files settle."""

    def __init__(self, path: Path, targets: Targets | None, findings: Findings) -> None:
        self.path = path
        self.targets = targets  # None if it holds other pictures too, which leave the encoding open
        self.findings = findings

    @cached_property
    def photographs(self) -> Photographs | None:
        folder = images_beside(self.path)
        window = self.targets.labels.window if self.targets else None
        return Photographs.of_folder(folder, window) if folder else None


class TargetReader:
    """This reader takes arrays by themselves, and files as `denseuq score` reads their folder."""

    def __init__(self, task: Task, model: Labels, findings: Findings) -> None:
        """Take the labels of `task`, which override a folder's, and those of the `model`, which fill its gaps."""
        self._task = task
        self._model = model
        self._findings = findings
        self._of_arrays = task.declared(model).targets
        self._folders: dict[Path, _Folder] = {}

    def read(self, given: Any, axes: int = 2) -> KnownTarget:
        """Read a file, or an array with this many spatial axes."""
        if not isinstance(given, str | os.PathLike):
            values = as_array(given)
            return KnownTarget(self._of_arrays.from_array(values) if axes == 2 else self._volume(values))
        path = Path(given).absolute()
        if path.parent not in self._folders:
            self._folders[path.parent] = self._settled_folder(path)
        folder = self._folders[path.parent]
        targets, found = (folder.targets, folder.findings) if folder.targets else self._settled([path])
        Findings([error for error in found.problems if _concerns(error, path)]).require_none()
        self._findings.warnings += [error for error in found.warnings if _concerns(error, path)]
        pair = Pair(name_of(path).removesuffix(targets.labels.mask_suffix or ""), path, path)
        if targets.labels.groups:
            ungrouped = Findings()
            (pair,) = with_groups([pair], targets.labels.groups, ungrouped)
            ungrouped.require_none()
        target = read_target(pair, targets)
        return KnownTarget(target, pair.name, pair.group, targets.has_known_numbering, folder.photographs)

    def _volume(self, values: np.ndarray) -> Target:
        """Return the target in an array that may have a channel axis of length 1 at either end."""
        size = values.shape
        if values.ndim == 4 and 1 in (size[0], size[3]):
            size = size[1:] if size[0] == 1 else size[:3]
        if len(size) != 3:
            raise InputError(f"the target of a volume must be shaped ({SIDES[3]}), not {values.shape}")
        # Its values are read as those of one tall picture.
        tall = self._of_arrays.from_array(values.reshape(-1, size[2]))
        return replace(tall, values=tall.values.reshape(1, *size), labelled=tall.labelled.reshape(1, *size))

    def _settled_folder(self, path: Path) -> _Folder:
        is_side = holds_targets(path.parent)
        try:
            files = list_files(path.parent, [name_of(path)])
            targets, found = self._settled([file for file in files if is_side or file.suffix == path.suffix] or [path])
        except InputError:
            if is_side:
                raise
            return _Folder(path.parent, None, Findings())
        if found.problems and not is_side:
            return _Folder(path.parent, None, found)
        self._findings.warnings += found.problems  # another file's problem bears on how this one is read
        return _Folder(path.parent, targets, found)

    def _settled(self, files: list[Path]) -> tuple[Targets, Findings]:
        found = Findings()
        declared = read_declarations(files[0].parent, found, is_side=True, keys=self._task.understood)
        targets = self._task.targets.declared(declared, found)
        return targets.settled_for(self._model, files, found), found


def _concerns(error: InputError, path: Path) -> bool:
    """Return whether a finding is about this file or its whole folder, and not about another picture there."""
    source = error.args[0]
    return source == path or not isinstance(source, Path) or source.parent != path.parent


class CaseReader:
    """This reader pairs batches of predictions with their targets. The first batch settles the classes."""

    def __init__(
        self,
        task: Task,
        first: tuple[Any, Any],
        findings: Findings,
        axes: int | None = None,
        *,
        is_strict: bool = False,
    ) -> None:
        """Take the `first` predictions with their targets, and the number of spatial axes if the caller states it.

        A strict reader refuses a batch that is very likely a volume, where another only warns.
        """
        self._is_strict = is_strict
        self._stated_axes = axes
        self._findings = findings
        predictions = first[0]
        origin = predictions.origin if isinstance(predictions, Maps) else Origin()
        self._class_names = origin.class_names
        counted = _with_the_classes_of(predictions, task, self._axes_of(*first))
        self.task = counted.declared(Labels(class_names=self._class_names))
        self._targets = TargetReader(task.declared(Labels(window=origin.window)), self.task.labels, findings)
        self._count = 0

    def cases(self, predictions: Any, targets: Any) -> list[Case]:
        """Return the cases of one image or one batch. Each is named after its target's file, or else by its number."""
        axes = self._axes_of(predictions, targets)
        each, is_batch = self._each(predictions, axes)
        is_one = isinstance(targets, str) or not isinstance(targets, Sized) or getattr(targets, "ndim", 1) in (0, axes)
        if is_one or not is_batch:
            targets = [targets]
        elif hasattr(targets, "detach"):
            targets = as_array(targets)  # at once, since each copy from a GPU waits for it
        if len(targets) != len(each):
            hint = "; if they are one volume, give it an axis for the batch" if axes == 2 and len(targets) > 1 else ""
            raise InputError(f"the maps of {len(each)} images do not fit {len(targets)} targets" + hint)
        known = [self._targets.read(given, axes) for given in targets]
        if axes == 2:
            self._check_for_slices(predictions, known)
        cases = [self._case(self._count + row, *pair) for row, pair in enumerate(zip(each, known, strict=True))]
        self._count += len(cases)
        return cases

    def _axes_of(self, predictions: Any, targets: Any) -> int:
        """Return the number of spatial axes: as stated, or 3 if the predictions or a target's file show a volume."""
        if self._stated_axes:
            return self._stated_axes
        first = targets[0] if isinstance(targets, list | tuple) and targets else targets
        if isinstance(first, str | os.PathLike) and is_volume(Path(first)):
            return len(volume_header(Path(first)).geometry.size)
        if isinstance(predictions, Maps):
            return predictions.origin.axes
        return 3 if len(_shape_of(predictions)) == 5 else 2

    def _check_for_slices(self, predictions: Any, targets: list[KnownTarget]) -> None:
        """Warn or raise if nothing says that a batch holds images, and its targets look like a volume's slices."""
        is_maps = isinstance(predictions, Maps)
        is_settled = self._stated_axes or (is_maps and predictions.origin.task) or any(known.name for known in targets)
        has_channels = not is_maps and len(_shape_of(predictions)) == 4  # in a place where no volume has them
        fewest = MANY_SLICES if has_channels else FEW_SLICES
        if is_settled or self.task.likelihood == "gaussian" or len(targets) < fewest:
            return
        if not look_like_slices([known.target.values for known in targets]):
            return
        if self._is_strict and len(targets) >= MANY_SLICES and not has_channels:
            raise InputError(f"a batch of {len(targets)} {LIKE_SLICES}. {STATE_THE_AXES}")
        self._findings.warn("a batch", f"{LIKE_SLICES}, and yet each is counted as an image. {STATE_THE_AXES}")

    def _each(self, predictions: Any, axes: int) -> tuple[list[Maps[np.ndarray]] | np.ndarray, bool]:
        """Return each image's maps or bare `mean`, and whether they came as a batch."""
        if isinstance(predictions, Maps):
            made_for = predictions.origin.task
            if made_for and made_for.parts.objective != self.task.parts.objective:
                raise InputError(
                    f'these maps are for {made_for.name}, not {self.task.name}; give task="{made_for.name}"'
                )
            maps = replace(predictions).with_origin(replace(predictions.origin, axes=axes))
            return each_image(maps, self.task), not is_of_one_image(maps, self.task)
        values = as_array(predictions)
        is_batch = values.ndim != axes
        return bare_means(values if is_batch else values[None], self.task, axes), is_batch

    def _case(self, number: int, prediction: Maps[np.ndarray] | np.ndarray, known: KnownTarget) -> Case:
        name = known.name or str(number)
        if isinstance(prediction, Maps):
            if prediction.source.class_names != self._class_names:
                raise InputError(f"image {number}: has other classes than the first; give the maps of one model")
            case = case_of(name, prediction, known.target)
        else:
            case = Case(name, {"mean": prediction}, known.target)
        if known.photographs and not case.read_image:
            case = case._replace(read_image=known.photographs.reader_of(name))
        return case._replace(group=known.group, has_known_numbering=known.has_known_numbering)


def case_of(name: str, maps: Maps[np.ndarray], target: Target) -> Case:
    """Return the case of one image's maps, with all that their origin knows."""
    origin = maps.origin
    read_image = partial(origin.images.__getitem__, 0) if origin.images else None
    case = Case(name, planes_of(maps), target, maps.source, origin.scale, maps.samples, read_image)
    return case._replace(geometry=origin.geometry).within(origin.valid)


def _shape_of(values: Any) -> tuple[int, ...]:
    """Return the shape of bare predictions, without copying a tensor from its device."""
    return tuple(values.shape if hasattr(values, "shape") else as_array(values).shape)


def _with_the_classes_of(predictions: Any, task: Task, axes: int) -> Task:
    if isinstance(predictions, Maps):
        return task_for(predictions, task)
    shape = _shape_of(predictions)
    if len(shape) == axes + 2 and shape[1] > 1:
        return task.with_channels(shape[1])
    if task.likelihood == "categorical" and not task.labels.num_classes:
        raise InputError(
            f"give probabilities shaped (batch, classes, {SIDES[axes]}), or class numbers to an Evaluator that has "
            "num_classes"
        )
    return task
