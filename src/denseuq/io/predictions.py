"""Cases from a folder of any model's predictions, the folder of their targets, and the images behind them.

A prediction is a `<stem>.npz` with `mean` and any maps or `samples`, or with nnU-Net's `probabilities`. It may also be
any file that a target could be, but the `.npz` goes first. Every target needs a prediction, except in a folder called
`labelsTr` or `gt_segmentations`, of which each of nnU-Net's folds predicts only a part.

Task | A prediction in another file than an `.npz`:
    Masks: It is a mask if it holds only the targets' values, or only 0 and one of 1, 255, a colour or a grey of at most
        128. Other greys and fractions are probabilities.
    Classes: It holds classes as a target does, or is an array, a volume or a raster with a channel of probabilities for
        each class.
    Depth: Floating point is in metres, unless the targets are floating point with a declared scale.
    Deblurring: It is an image, or floating point from 0 to 1.

A very large array is unpacked into a temporary file while it is scored, so set `TMPDIR` if that folder lies in memory.
"""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Self

import numpy as np

from denseuq.config.labels import Labels, Window
from denseuq.data.coco import CocoImage
from denseuq.data.declarations import read_declarations
from denseuq.data.findings import Findings
from denseuq.data.folder import shared_window
from denseuq.data.images import read_image
from denseuq.data.layouts import SIDE_BY_SIDE, coco_images, conversion_advice, layout_of, listed_targets, photograph_of
from denseuq.data.modalities import by_case
from denseuq.data.pairs import (
    ARRAY,
    IMAGE_SUFFIXES,
    ByStem,
    Pair,
    annotator_folders,
    by_stem,
    list_files,
    match,
    match_annotators,
    normalised,
    read_target,
)
from denseuq.data.pixels import is_npy
from denseuq.data.scans import geometry_of, read_scan, scan_header
from denseuq.data.sources import Source, file_of, pixel_count
from denseuq.data.splits import tested_part, with_groups
from denseuq.data.tiffs import is_tiff, tiff_header
from denseuq.errors import FileError, InputError
from denseuq.io.arrays import Arrays, arrays_in, is_arrays, read_arrays
from denseuq.io.case import Case
from denseuq.io.members import as_prediction, holds_each_class, is_nnunets, open_member, valid_in
from denseuq.io.npz import Npz
from denseuq.io.sources import class_names_in, is_our_picture, source_of
from denseuq.tasks.registry import task_of
from denseuq.tasks.scoring import ScoringOptions
from denseuq.tasks.targets import Targets
from denseuq.tasks.task import Task
from denseuq.uncertainty.maps import sums_to_one

log = logging.getLogger(__name__)
SUFFIXES = IMAGE_SUFFIXES | {".npz"}
WHITE = 255
MOST_LIKELY_CLASSES = 200
OF_THE_PICTURES = {"class_names", "class_colours"}  # a dataset.yaml's other keys are about its targets
# These folders hold the targets of all training cases, of which each of nnU-Net's folds predicts only some.
OF_ALL_FOLDS = ("labelsTr", "gt_segmentations")


class Photographs:
    """The images behind some targets, by name."""

    def __init__(self, files: Mapping[str, Path], window: Window | None) -> None:
        self.files = files
        self._given_window = window

    @classmethod
    def of_folder(cls, folder: Path, window: Window | None) -> Self:
        return cls.of_files(list_files(folder), window)

    @classmethod
    def of_files(cls, listed: list[Path], window: Window | None) -> Self:
        """Return these images, less those that share a stem. A case's first modality stands for it."""
        firsts = {normalised(case.stem): case.path for case in by_case(listed) or ()}
        return cls(firsts | {name: files[0] for name, files in by_stem(listed).items() if len(files) == 1}, window)

    @cached_property
    def _window(self) -> Window | None:
        return self._given_window or shared_window(list(self.files.values()))

    def reader_of(self, name: str) -> Callable[[], np.ndarray] | None:
        """Return what reads the image of this name, if there is one."""
        return partial(self.read, self.files[name]) if name in self.files else None

    def read(self, path: Path) -> np.ndarray:
        """Return one of the images as 8-bit RGB."""
        is_in_a_window = self._given_window and is_tiff(path) and tiff_header(path).is_picture
        return read_scan([path]).shown() if scan_header(path) and not is_in_a_window else read_image(path, self._window)


class PredictionReader:
    """This reader opens the files of one model's predictions, in any of the forms that `denseuq score` takes."""

    def __init__(
        self, files: Sequence[Path], targets: Targets, task: Task, options: ScoringOptions, findings: Findings
    ) -> None:
        """Settle how the pictures are read. If `task` has no classes, a picture may add to the targets'."""
        self._of_each_class = {file for file in files if not is_arrays(file) and holds_each_class(file, task)}
        self._pictures = [file for file in files if not (is_arrays(file) or file in self._of_each_class)]
        self.task, self._read_picture = task.scoring.predictions(self._pictures, targets, options, findings)

    @classmethod
    def without_targets(cls, files: list[Path], task: Task, known: Labels, findings: Findings) -> Self:
        """Return the reader of these files. The classes are the task's, or else the files', or else those `known`."""
        declared = read_declarations(files[0].parent, findings).plain()
        of_the_pictures = {key: declared[key] for key in declared.keys() & OF_THE_PICTURES}
        task = task.declared(Labels.read(of_the_pictures, files[0].parent))
        task = task.declared(classes_of(files, task))
        if task.labels.num_classes in (None, known.num_classes):
            task = task.declared(known)
        targets = task.with_channels(2).targets  # no fewer classes are possible
        pictures = [file for file in files if not (is_arrays(file) or is_npy(file) or holds_each_class(file, task))]
        if pictures and task.likelihood == "categorical" and not task.labels.num_classes:
            targets = _settled_classes(pictures, task, findings)
        return cls(files, targets, task, ScoringOptions(), findings)

    def values_in(self, path: Path) -> int:
        """Return about how many values a prediction holds, from its header, or 0 if that cannot be read."""
        with suppress(InputError):  # it is named once it is read
            if is_arrays(path):
                return Npz(path).largest_bytes // np.float32().itemsize
            return pixel_count(path) * self.task.channels
        return 0

    def read(self, path: Path, *, with_samples: bool = False) -> Arrays:
        """Read one prediction. Its maps are read only once they are used."""
        if is_arrays(path):
            stored = Npz(path)
            if self.task.likelihood == "gaussian" or not is_nnunets(stored):
                return arrays_in(stored, self.task, with_samples)
        if is_arrays(path) or path in self._of_each_class:
            return as_prediction(open_member(path, self.task), self.task)
        planes = {"mean": self._read_picture(path)}
        return Arrays(planes, source_of(path), geometry=geometry_of(path), valid=self._valid_in(path))

    def _valid_in(self, path: Path) -> np.ndarray | None:
        """Return where a raster of predictions has data, unless that is everywhere."""
        if not is_tiff(path) or not tiff_header(path).is_placed:
            return None
        scan = read_scan([path])
        # A mask that calls its white no data would have no object.
        is_white = self.task.channels == 1 and tiff_header(path).no_data == WHITE and not self._has_objects_of_1
        return None if is_white else valid_in(path, scan.values, scan.valid)

    @cached_property
    def _has_objects_of_1(self) -> bool:
        """Return whether any raster marks its objects with 1, so that a white one without any is still no data."""
        rasters = (path for path in self._pictures if is_tiff(path) and tiff_header(path).no_data == WHITE)
        return any((read_scan([path]).values == 1).any() for path in rasters)


def _settled_classes(pictures: list[Path], task: Task, findings: Findings) -> Targets:
    """Count the classes of pictures, or raise if they look like masks or probabilities, which no target can show."""
    folder = pictures[0].parent
    try:
        settled = task.targets.settled(pictures, findings)
    except InputError as error:
        raise InputError(f"{folder}: {str(error).replace('the targets', 'the predictions')}") from None
    if settled.task.channels > MOST_LIKELY_CLASSES:
        raise InputError(
            f"{folder}: its pictures hold nearly every grey, as probabilities do; give --task binary, or --num-classes"
        )
    return settled


class PredictionFolder:
    """A folder of predictions, each paired with its target. A pair has the prediction in place of its image."""

    def __init__(
        self, pairs: list[Pair], targets: Targets, task: Task, options: ScoringOptions, findings: Findings
    ) -> None:
        self.pairs = pairs
        self.targets = targets
        self._reader = PredictionReader([pair.image for pair in pairs], targets, task, options, findings)
        self.task = self._reader.task
        self.photographs = Photographs({}, None)

    @classmethod
    def open(
        cls,
        predictions: Path,
        targets: Path,
        task: Task,
        options: ScoringOptions,
        findings: Findings,
        images: Path | None = None,
    ) -> Self:
        """Pair the predictions with the targets' tested split, and with `images` or those beside the targets."""
        part, task = tested_targets(targets, task, findings)
        pairs = paired(predictions, part, task.labels.mask_suffix, findings)
        if task.labels.groups:
            pairs = with_groups(pairs, task.labels.groups, findings)
        findings.require_none()
        if is_our_picture(first := file_of(pairs[0].target)):
            # It is logged at once, since it would explain any error that follows.
            log.warning("%s: was written by denseuq predict. Are the folders swapped? The targets go second", first)

        files = [pair.image for pair in pairs]
        task = task.declared(Labels(window=window_in(files, task)))
        classes = classes_of(files, task)
        reader = task.targets.settled_for(classes, [source for pair in pairs for source in pair.targets], findings)
        counted = task.with_channels(classes.num_classes) if classes.num_classes else task
        folder = cls(pairs, reader, counted, options, findings)
        folder.photographs = _photographs(pairs, part, images, task.labels.window, findings)
        return folder

    def values_of(self, pair: Pair) -> int:
        """Return about how many values a pair's prediction holds, from its target's header."""
        return pixel_count(pair.target) * self.task.channels

    def case(self, pair: Pair) -> Case:
        """Read one pair. Its maps and its image are read only once they are used."""
        path = pair.image
        target = read_target(pair, self.targets)
        arrays = self._reader.read(path, with_samples=self.task.likelihood != "gaussian")
        case = Case(
            pair.name,
            arrays.planes,
            target,
            arrays.source,
            arrays.scale,
            arrays.samples,
            self.photographs.reader_of(pair.name),
            group=pair.group,
            has_known_numbering=self.targets.has_known_numbering,
            file=path,
            geometry=arrays.geometry,
        )
        return case.within(arrays.valid)


def tested_targets(targets: Path, task: Task, findings: Findings) -> tuple[Path, Task]:
    """Return the targets' tested split, and the task with what that folder declares."""
    if (part := tested_part(targets)) != targets:
        findings.read_as.append(f"split: {part}")
    declared = read_declarations(part, findings, is_side=not layout_of(part), keys=task.understood)
    return part, task.targets.declared(declared, findings).task


def prediction_files(folder: Path) -> list[Path]:
    """Return the files of a folder that may be predictions."""
    return list_files(folder, suffixes=SUFFIXES)


def classes_of(predictions: list[Path], task: Task) -> Labels:
    """Return the names or the number of the classes, as far as these files say them."""
    if task.likelihood != "categorical":
        return Labels()
    if names := class_names_in(predictions):
        return Labels(class_names=names)
    of_each_class = (path for path in predictions if holds_each_class(path, task))
    if not (path := next(chain(filter(is_arrays, predictions), of_each_class), None)):
        return Labels()
    if holds_each_class(path, task):
        member = open_member(path, task)
        return Labels(num_classes=member.channels, class_names=member.source.class_names)
    planes = read_arrays(path, task).planes
    shape = Npz(path).form("mean").shape
    if shape[:1] < shape[-1:] and not sums_to_one(planes["mean"], -1) and sums_to_one(planes["mean"], 0):
        raise InputError(f"{path}: `mean` has its classes first; save it shaped (height, width, classes)")
    return task_of(task.name).with_channels(shape[-1] if len(shape) > 2 else 1).labels


def window_in(predictions: list[Path], task: Task) -> Window | None:
    """Return the window through which the model saw its images, if the first .npz names one."""
    with suppress(FileError):  # it is named later, with any others like it
        for path in filter(is_arrays, predictions):
            return read_arrays(path, task).window
    return None


def chosen_files(
    folder: Path, findings: Findings, wanted: Collection[str] = (), mask_suffix: str | None = None
) -> ByStem:
    """Return a folder's predictions by their stems. An .npz goes before a picture of the same stem."""
    listed = list_files(folder, wanted, SUFFIXES)
    if not listed:
        raise conversion_advice([folder]) or InputError(f"{folder}: holds no .npz, .npy or image files")
    for path in sorted(set(folder.glob(f"*{ARRAY}")) - set(listed)):
        findings.warn(path, "an array among other predictions; ignored")
    chosen: ByStem = {}
    for name, files in by_stem(listed).items():
        chosen.setdefault(name.removesuffix(mask_suffix or ""), []).extend(list(filter(is_arrays, files)) or files)
    return chosen


def case_files(folder: Path, findings: Findings) -> dict[str, Path]:
    """Return the prediction of each case, in the order of their names, or raise if one has two."""
    chosen = dict(sorted(chosen_files(folder, findings).items()))
    for first, second, *_ in (files for files in chosen.values() if len(files) > 1):
        findings.problem(first, "two files share one stem; keep one", f"and {second}")
    findings.require_none()
    return {name: files[0] for name, files in chosen.items()}


def paired(predictions: Path, targets: Path, mask_suffix: str | None, findings: Findings) -> list[Pair]:
    """Pair each prediction with its targets by their stem."""
    stems = by_stem(prediction_files(predictions))
    annotators, found = _targets_by_annotator(targets, stems, mask_suffix, findings) if stems else ({}, {})
    chosen = chosen_files(predictions, findings, set(found).union(*annotators.values()), mask_suffix)
    if annotators:
        return match_annotators(chosen, annotators, findings, "prediction")
    if may_lack_predictions(targets) and chosen.keys() < found.keys():
        findings.warn(targets, f"only {len(chosen)} of its {len(found)} cases have a prediction, and only those count")
        found = {name: found[name] for name in chosen}
    return match(chosen, found, findings, "prediction")


def paired_where_possible(files: ByStem, targets: Path, mask_suffix: str | None, findings: Findings) -> list[Pair]:
    """Pair those predictions that have a target, and pass over all other predictions and targets."""
    annotators, found = _targets_by_annotator(targets, files, mask_suffix, findings)
    both = {name: files[name] for name in files.keys() & set(found).union(*annotators.values())}
    if annotators:
        return match_annotators(both, annotators, findings, "prediction")
    return match(both, {name: found[name] for name in both}, findings, "prediction")


def may_lack_predictions(targets: Path) -> bool:
    """Return whether a folder of targets, or a data folder, is one of which only some cases are usually predicted."""
    sides = layout_of(targets)
    return (sides[1] if sides else targets).resolve().name in OF_ALL_FOLDS


def _targets_by_annotator(
    targets: Path, stems: ByStem, mask_suffix: str | None, findings: Findings
) -> tuple[dict[str, ByStem], Mapping[str, Sequence[Source]]]:
    """Return the targets of each annotator, and those of a folder that has none. One of the two is empty."""
    annotators = {folder.name: listed_targets(folder, stems, mask_suffix, findings) for folder in _annotators(targets)}
    return annotators, {} if annotators else _targets(targets, stems, mask_suffix, findings)


def _annotators(path: Path) -> list[Path]:
    """Return the folder of each annotator. Beside one of photographs, they are a data folder in another layout."""
    sides = layout_of(path)
    folders = annotator_folders(sides[1] if sides else path)
    has_photographs = any(folder.name.lower() == images.lower() for folder in folders for images, _ in SIDE_BY_SIDE)
    return [] if not folders or has_photographs or coco_images(path) else folders


def _targets(path: Path, stems: ByStem, mask_suffix: str | None, findings: Findings) -> Mapping[str, Sequence[Source]]:
    """Return the targets in a folder or a COCO file, by the stems of their predictions."""
    sides = layout_of(path)
    folder = sides[1] if sides else path
    has_pictures = folder.is_dir() and list_files(folder)
    # Roboflow puts its COCO file among the photographs.
    if (not has_pictures or any(path.glob("*coco*.json"))) and (drawn := coco_images(path)):
        return {name: [image] for name, image in drawn.items()}
    if not has_pictures and (advice := conversion_advice([folder])):
        raise advice
    return listed_targets(folder, stems, mask_suffix, findings)


def _photographs(
    pairs: list[Pair], targets: Path, images: Path | None, window: Window | None, findings: Findings
) -> Photographs:
    """Return the images in `images`, which must hold every pair's, or else any that belong to the targets."""
    if images:
        found = Photographs.of_folder(images, window)
        for pair in (pair for pair in pairs if pair.name not in found.files):
            findings.problem(pair.image, f"needs exactly one image of its stem in {images}")
        return found
    drawn = {pair.name: photograph_of(pair.target) for pair in pairs if isinstance(pair.target, CocoImage)}
    if any(drawn.values()):
        return Photographs({name: path for name, path in drawn.items() if path}, window)
    beside = images_beside(targets)
    return Photographs.of_folder(beside, window) if beside else Photographs({}, window)


def images_beside(targets: Path) -> Path | None:
    """Return the folder of images that belongs to a data folder or to its targets, if there is one."""
    if sides := layout_of(targets):
        return sides[0]
    sides = layout_of(targets.absolute().parent)
    return sides[0] if sides and sides[1].samefile(targets) else None
