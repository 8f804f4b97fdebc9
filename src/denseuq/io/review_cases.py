"""This module finds the cases to review: each one's image, and any prediction, target and suspect label."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from denseuq.config.labels import Labels
from denseuq.data.declarations import read_declarations
from denseuq.data.findings import Findings
from denseuq.data.layouts import layout_of
from denseuq.data.listing import find_images
from denseuq.data.pairs import Pair
from denseuq.data.sources import file_of
from denseuq.data.splits import splits_of, tested_part
from denseuq.errors import FileError, InputError
from denseuq.io.arrays import is_arrays, read_arrays
from denseuq.io.members import holds_each_class
from denseuq.io.predictions import Photographs, PredictionReader, classes_of, paired_where_possible, window_in
from denseuq.tasks.registry import CLASSES, task_of
from denseuq.tasks.scoring import ScoringOptions
from denseuq.tasks.targets import Targets
from denseuq.tasks.task import Task


def task_named_by(predictions: Collection[Path]) -> str:
    """Return the name of the task that these files were made for, or raise if they do not say it."""
    for file in filter(is_arrays, predictions):
        if holds_each_class(file, task_of(CLASSES)):
            return CLASSES
        with suppress(FileError):  # it is named once it is read
            if name := read_arrays(file).task:
                return name
    raise InputError("these files do not say their task; name it, as in --task binary")


@dataclass(frozen=True)
class ReviewCases:
    task: Task  # with its classes
    photographs: Photographs
    predictions: Mapping[str, Path]
    reader: PredictionReader | None
    pairs: Mapping[str, Pair] = field(default_factory=dict)  # of the cases that have a target
    targets: Targets | None = None

    @classmethod
    def open(
        cls,
        predictions: Mapping[str, Path],
        labels: Collection[str],
        images: Path,
        targets: Path | None,
        task: Task,
        known: Labels,
        findings: Findings,
    ) -> Self:
        """Find the files of the `labels` to review, or with none those of the predictions. `known` may name classes."""
        names = labels or predictions.keys()
        files = list(predictions.values())
        photographs, splits = _photographs(images, names, task, files, findings, are_labels=bool(labels))
        findings.require_none()
        if not targets:
            reader = PredictionReader.without_targets(files, task, known, findings)
            return cls(reader.task, photographs, predictions, reader)
        declared = read_declarations(targets, findings, is_side=not layout_of(targets), keys=task.understood)
        task = task.targets.declared(declared, findings).task
        pairs = _pairs(targets, photographs, splits, task, findings, are_labels=bool(labels))
        findings.require_none()
        classes = classes_of(files, task)
        sources = [source for pair in pairs.values() for source in pair.targets]
        settled = task.targets.settled_for(classes, sources, findings)
        if not files:
            return cls(settled.task, photographs, predictions, None, pairs, settled)
        counted = task.with_channels(classes.num_classes) if classes.num_classes else task
        reader = PredictionReader(files, settled, counted, ScoringOptions(), findings)
        return cls(reader.task, photographs, predictions, reader, pairs, settled)

    def annotators_of(self, name: str) -> list[str]:
        """Return the name of the annotator of each of a case's targets, if any case has several."""
        return [file_of(one).parent.name for one in self.pairs[name].targets] if self._has_annotators else []

    @cached_property
    def _has_annotators(self) -> bool:
        return any(pair.others for pair in self.pairs.values())


def _parts(folder: Path, *, are_labels: bool) -> dict[str, Path]:
    """Return a folder's splits in the order in which to look for a stem, as `label-issues` or `predict` does."""
    splits = splits_of(folder)
    if not splits or (not are_labels and tested_part(folder) == folder):
        return {"": folder}
    return splits if are_labels else dict(reversed(splits.items()))


def _photographs(
    images: Path, names: Collection[str], task: Task, predictions: list[Path], findings: Findings, *, are_labels: bool
) -> tuple[Photographs, dict[str, str]]:
    """Return the image of each case, and the split that it lies in."""
    files: dict[str, Path] = {}
    splits: dict[str, str] = {}
    window = window_in(predictions, task)
    for split, part in _parts(images, are_labels=are_labels).items():
        windows = find_images([part], findings) if len(files) < len(names) else {}
        window = window or next(iter(windows.values()), None)
        listed = Photographs.of_files(list(windows), None).files
        for name in names:
            if name not in files and (file := listed.get(name.removeprefix(f"{split}/"))):
                files[name] = file
                splits[name] = split
    if not files and not findings.problems:
        name = next(iter(names))
        cause = ". A spreadsheet may have dropped the table's leading zeros" if are_labels and name.isdecimal() else ""
        raise InputError(f"{images}: has no image with the stem of a case, such as {name}{cause}")
    return Photographs(files, window), splits


def _pairs(
    targets: Path,
    photographs: Photographs,
    splits: Mapping[str, str],
    task: Task,
    findings: Findings,
    *,
    are_labels: bool,
) -> dict[str, Pair]:
    """Pair each image with any target of its stem. If both lie in splits, those must be the same."""
    pairs: dict[str, Pair] = {}
    for split, part in _parts(targets, are_labels=are_labels).items():
        own = [name for name in photographs.files if name not in pairs and (not split or splits[name] in ("", split))]
        names = {name.removeprefix(f"{splits[name]}/"): name for name in own}
        files = {stem: [photographs.files[name]] for stem, name in names.items()}
        for pair in paired_where_possible(files, part, task.labels.mask_suffix, findings) if files else ():
            pairs[names[pair.name]] = replace(pair, name=names[pair.name])
    if not pairs:
        raise InputError(f"{targets}: has no target with the stem of a case, such as {next(iter(photographs.files))}")
    return pairs
