"""Reading any model's predictions beside their targets."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from denseuq.config.labels import Labels
from denseuq.data.annotators import read_target
from denseuq.data.checking import of_like_shape, sizes
from denseuq.data.declarations import read_declarations
from denseuq.data.findings import Findings
from denseuq.data.folder import note_doubts
from denseuq.data.layouts import layout_of
from denseuq.data.pairs import Pair, pick
from denseuq.data.splits import tested_part
from denseuq.data.target import Target
from denseuq.errors import FileError, InputError
from denseuq.io.arrays import Arrays, is_arrays, read_arrays
from denseuq.io.makers import class_names_in
from denseuq.io.pairing import scored_pairs
from denseuq.tasks.registry import task_of
from denseuq.tasks.scoring import Predictions, ScoringOptions
from denseuq.tasks.targets import Targets
from denseuq.tasks.task import Task
from denseuq.uncertainty.maps import sums_to_one

ALIGNMENT_EXAMPLES = 20
LARGEST_STRETCH = 3


@dataclass(frozen=True)
class Reader:
    targets: Targets
    predictions: Predictions
    findings: Findings

    def read(self, pair: Pair) -> tuple[Arrays, Target]:
        path, target = pair.image, read_target(pair, self.targets)
        task, read = self.predictions
        arrays = read_arrays(path, task, bool(pair.others)) if is_arrays(path) else Arrays({"mean": read(path)})
        if not np.isfinite(mean := arrays.planes["mean"]).all():
            raise FileError(path, "holds numbers that are not finite")
        if len(size := mean.shape[:2]) < 2:
            raise FileError(path, "`mean` must have a height and a width")
        if not of_like_shape(size, target.size):
            # Many networks give one shape, mostly a square, whatever the image's.
            is_plausible = size[0] == size[1] or of_like_shape(size, target.size, LARGEST_STRETCH)
            note = self.findings.warn if is_plausible else self.findings.problem
            cure = "check that they belong together, and that any channels come last"
            note(path, f"has another shape than its target; {cure}", sizes(size, target.size, "target"))
        note_doubts(pair, target, self.targets, self.findings)
        return arrays, target

    def examples(self, pairs: list[Pair]) -> Iterator[tuple[np.ndarray, Target]]:
        chosen = pick([pair.name for pair in pairs], ALIGNMENT_EXAMPLES, "alignment")
        for pair in (pair for pair in pairs if pair.name in chosen):
            with suppress(FileError):  # it is named with any others like it
                arrays, target = self.read(pair)
                yield arrays.planes["mean"], target.each()[0]


def open_predictions(
    predictions: Path, targets: Path, task: Task, options: ScoringOptions, findings: Findings
) -> tuple[list[Pair], Reader, Path]:
    """The last is the place of the targets: of a folder with splits, the one that is tested on."""
    if (part := tested_part(targets)) != targets:
        findings.read_as.append(f"split: {part}")
    task = task.targets.declared(read_declarations(part, findings, is_side=not layout_of(part)), findings).task
    pairs = scored_pairs(predictions, part, task.labels.mask_suffix, findings)
    findings.require_none()
    return pairs, reader_of(pairs, task, options, findings), part


def reader_of(pairs: list[Pair], task: Task, options: ScoringOptions, findings: Findings) -> Reader:
    """Return the reader of these pairs, with the classes of the predictions and any window that they were seen by."""
    if path := next((pair.image for pair in pairs if is_arrays(pair.image)), None):
        with suppress(FileError):  # it is named with any others like it
            task = task.declared(Labels(window=read_arrays(path, task).window))
    sources = [source for pair in pairs for source in pair.targets]
    classes = classes_of([pair.image for pair in pairs], task)
    targets = task.targets.settled_for(classes, sources, findings)
    others = [pair.image for pair in pairs if not is_arrays(pair.image)]
    scoring = task.with_channels(classes.num_classes).scoring if classes.num_classes else task.scoring
    return Reader(targets, scoring.predictions(others, targets, options, findings), findings)


def classes_of(predictions: list[Path], task: Task) -> Labels:
    """Return the names or the number of the classes, as far as these files say them."""
    if task.likelihood != "categorical":
        return Labels()
    if names := class_names_in(predictions):
        return Labels(class_names=names)
    if not (path := next(filter(is_arrays, predictions), None)):
        return Labels()
    mean = read_arrays(path, task).planes["mean"]
    if sums_to_one(mean, 0) and not sums_to_one(mean, -1):
        raise InputError(f"{path}: `mean` has its classes first; save it shaped (height, width, classes)")
    return task_of(task.name).with_channels(math.prod(mean.shape[2:])).labels
