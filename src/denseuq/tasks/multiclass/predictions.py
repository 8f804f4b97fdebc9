"""This module reads predicted classes from files: their numbers or, in an .npy, their probabilities."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from denseuq.config.labels import MOST_CLASSES
from denseuq.data.findings import Findings
from denseuq.data.pixels import is_npy, read_npy
from denseuq.data.sources import survey
from denseuq.errors import FileError
from denseuq.tasks.multiclass.encodings import palette_entries, settled_encoding
from denseuq.tasks.multiclass.targets import ClassTargets, has_wide_gaps
from denseuq.tasks.scoring import Predictions
from denseuq.uncertainty.maps import sums_to_one


def class_reader(
    paths: Sequence[Path], targets: ClassTargets, may_add_classes: bool, findings: Findings
) -> Predictions:
    """Return the reader of these files. With `may_add_classes`, its task also has those that only they hold."""
    counts = {path: count for path, count in survey(paths, lambda path: (path, _classes_in(path)), findings) if count}
    pictures = [path for path in paths if path not in counts]
    encoding, files = settled_encoding(pictures, targets.labels, targets.ignored, findings)
    of_colour = {colour: number for number, colour in targets.palette}
    if any(of_colour.get(colour, number) != number for number, colour in palette_entries(files)):
        cure = "if the colours are the classes, add `class_colours` to dataset.yaml"
        findings.warn("predictions", f"are read by their indices, which are not the targets' for one colour; {cure}")
    task = targets.task
    used = targets.used(files)
    highest = int(used.max(initial=0))
    if highest >= task.channels and np.isin(used, list(task.labels.class_mapping or ())).all():
        cure = "class_mapping is for the targets alone, so save the classes that it gives"
        findings.problem("predictions", f"hold the targets' stored values, and not class numbers; {cure}")
    if may_add_classes and not task.labels.class_names and highest < MOST_CLASSES and not has_wide_gaps(used):
        classes = max(task.channels, highest + 1, *counts.values())
        task = task.with_labels(task.labels.model_copy(update={"num_classes": classes}))

    def read(path: Path) -> np.ndarray:
        return np.array(read_npy(path), np.float32) if path in counts else encoding.read(path)

    return Predictions(task, read)


def _classes_in(path: Path) -> int | None:
    """Return the number of classes if the file holds probabilities, or else None."""
    if not is_npy(path):
        return None
    values = read_npy(path)
    if values.dtype.kind != "f" or values.ndim != 3 or 1 in values.shape:
        return None
    if sums_to_one(values, 0) and not sums_to_one(values, 2):
        raise FileError(path, "has its classes first; save it shaped (height, width, classes)")
    return values.shape[2]
