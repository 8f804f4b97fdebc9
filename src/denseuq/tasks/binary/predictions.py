"""This module reads predicted masks from files, as probabilities."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from denseuq.config.labels import Labels
from denseuq.data.contents import Contents, describe_values, is_whole, union
from denseuq.data.findings import Findings
from denseuq.data.sources import survey
from denseuq.tasks.binary.encodings import (
    MOST_CLASSES_IN_A_FILE,
    UNORDERED,
    WHITES,
    Listed,
    NonZero,
    Shares,
    Unrecognised,
    has_one_object_value,
    white_of,
)
from denseuq.tasks.binary.targets import MaskTargets
from denseuq.work import grouped


def mask_reader(paths: Sequence[Path], targets: MaskTargets, findings: Findings) -> Callable[[Path], np.ndarray]:
    """Return the function that reads a prediction. Files with only the targets' values are read like targets."""
    files = survey(paths, targets.contents, findings)
    values = union(file.values for file in files)
    objects = values[np.isin(values, targets.objects)]
    if objects.size and np.isin(values, union([targets.background, targets.objects])).all():
        findings.read_as.append("predictions: masks, with the targets' values")
        if 0 in objects:
            findings.warn(
                "predictions", "0 is read as their object, as in the targets; if it is not, save them as .npz"
            )
        for file in (file for file in files if file.ignored):
            findings.warn(file.source, "holds the targets' ignored value, which is read as background")
        as_targets = Listed(tuple(objects.tolist()))
        return lambda path: as_targets.read(targets.plane(path).values, path) / np.float32(255)

    plain = MaskTargets(targets.task.with_labels(Labels()))
    files = survey(paths, plain.contents, findings) if targets.labels.plain() else files
    encodings = {
        storage: _encoding_of(alike, findings) for storage, alike in grouped(files, lambda file: file.storage).items()
    }

    def read(path: Path) -> np.ndarray:
        storage, stored, _ = plain.plane(path)
        encoding = encodings[storage]
        if isinstance(encoding, Shares):
            return (stored / np.float32(encoding.white)).astype(np.float32, copy=False)
        return encoding.read(stored, path) / np.float32(255)

    return read


def _encoding_of(files: Sequence[Contents], findings: Findings) -> NonZero | Shares | Unrecognised:
    """Return the encoding of predictions that are stored in one way: hard masks, or probabilities."""
    values = union(file.values for file in files)
    is_unordered = files[0].storage in UNORDERED
    others = values[values != 0]
    white = None if is_unordered else white_of(values)
    # As a probability, a lone value up to a half would never be an object.
    is_a_dim_mask = len(values) == 2 and len(others) == 1 and (not white or others[0] <= (white + 1) / 2)
    is_hard = is_unordered or is_a_dim_mask or np.isin(others, WHITES).all()
    if is_hard and all(has_one_object_value(file.values) for file in files):
        findings.read_as.append("predictions: masks, with 0 as background")
        return NonZero()
    found = describe_values(values, files[0].storage == "colour")
    sources = frozenset(file.source for file in files if not has_one_object_value(file.values))
    if not white:
        sources = frozenset(file.source for file in files if is_unordered or not white_of(file.values))
        kind = "colours or class numbers" if is_unordered else "values outside the range of a probability"
        return Unrecognised(
            f"the predictions hold {kind} ({found}); save probabilities from 0 to 1, or as grey", sources
        )
    if white > 1 and len(values) <= MOST_CLASSES_IN_A_FILE and any(1 in file.areas for file in files):
        return Unrecognised(
            f"the predictions hold class numbers ({found}); save the object as 255 and all else as 0", sources
        )
    findings.read_as.append(f"predictions: probabilities, with {white} as certain")
    if values[-1] <= white / 2:
        findings.warn("predictions", f"none holds an object, since they reach only {values[-1]:.4g} of {white}")
    elif len(values) == 2 and len(others) == 1 and is_whole(values):
        findings.warn("predictions", f"they hold only {found}, which are read as probabilities out of {white}")
    return Shares(white)
