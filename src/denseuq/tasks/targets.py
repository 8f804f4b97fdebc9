"""A task's `Targets` say how its targets are read, resized and stored.

Pixels without a label are marked by `ignore_index` or `ignore_colour`, and enter no loss, calibrator or score. Some
scores and the dense calibrator read a pixel's neighbours, so each such pixel first takes the prediction of the nearest
labelled one.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from denseuq.config.labels import Labels
from denseuq.data.contents import colour_codes, format_values
from denseuq.data.findings import Findings
from denseuq.data.images import Size
from denseuq.data.sources import Source
from denseuq.data.target import Target
from denseuq.errors import InputError
from denseuq.tasks.task import Task


class Targets(ABC):
    # Whether a target must have exactly its image's size.
    pixel_for_pixel = False
    # Whether names or a declared mapping have settled that its classes are numbered as the model's are.
    has_known_numbering = False
    # The names that the files themselves give their classes, in the order of their own numbers.
    stored_class_names: tuple[str, ...] | None = None

    def __init__(self, task: Task) -> None:
        self.task = task
        self.labels = task.labels

    def declared(self, labels: Labels, findings: Findings) -> Self:
        """Return the reader with what a folder declares, unless the task's own labels say otherwise."""
        for key in sorted(labels.plain().keys() - self.task.understood):
            findings.warn("dataset.yaml", f"{key} means nothing for {self.task.name}; not used")
        return type(self)(self.task.declared(labels))

    def settled(self, sources: Sequence[Source], findings: Findings) -> Self:
        """Return the reader of these files, whose encoding it works out from all of them together."""
        return self

    def settled_for(self, model: Labels, sources: Sequence[Source], findings: Findings) -> Self:
        """Return the reader of these files for a model with these labels, which fill in what the folder leaves open."""
        return type(self)(self.task.declared(model)).settled(sources, findings)

    def renumbered(self, target: Target, class_names: Sequence[str] | None) -> Target:
        """Return a target whose classes have these names, with the numbers that this task gives those names."""
        return target

    @abstractmethod
    def read(self, source: Source) -> Target:
        """Read one target. A file that was not among the settled ones is judged alone."""

    def doubts(self, target: Target) -> list[str]:
        """Return a warning for each sign that a target was not read as its maker meant."""
        return []

    def voids(self) -> str:
        """Describe the declared values of pixels without a label, for a message."""
        texts = format_values(self.labels.ignored)
        if self.labels.ignore_colour:
            texts += format_values(colour_codes([self.labels.ignore_colour]), as_colours=True)
        return " and ".join(texts)

    @abstractmethod
    def from_array(self, values: np.ndarray) -> Target:
        """Return the target in an array that a user holds in memory."""

    @abstractmethod
    def resize_one(self, values: np.ndarray, labelled: np.ndarray, size: Size) -> tuple[np.ndarray, np.ndarray]:
        """Resize one annotator's values and labelled pixels, to the type that is stored for training."""

    def resize(self, target: Target, size: Size) -> Target:
        if len(size) == 3:  # a volume keeps its size
            return target
        each = (self.resize_one(*own, size) for own in zip(target.values, target.labelled, strict=True))
        values, labelled = map(np.stack, zip(*each, strict=True))
        return Target(values, labelled, graded=target.graded)

    def classes_of(self, values: np.ndarray) -> np.ndarray:
        """Return the class number of each stored value, for masks and classes."""
        return values

    def objects_in(self, target: Target) -> np.ndarray:
        """Return where any annotator saw another class than the background, or knows the depth."""
        return self.classes_of(target.values).max(0) > 0

    def is_empty(self, target: Target) -> bool:
        return not target.values.any()

    def dice_after_resizing(self, target: Target, size: Size) -> float:
        """Return how much of a segmentation is left after it is brought to `size` and back."""
        return 1.0

    def pack(self, target: Target) -> dict[str, np.ndarray]:
        """Return a store's arrays: `target`, and `labelled` unless it is the default. Later annotators get numbers."""
        arrays = {}
        for number, (values, labelled) in enumerate(zip(target.values, target.labelled, strict=True)):
            arrays[f"target{number or ''}"] = values
            if not np.array_equal(labelled, self.labelled_by_default(values)):
                arrays[f"labelled{number or ''}"] = labelled
        return arrays

    def unpack(self, arrays: Mapping[str, np.ndarray]) -> Target:
        values, labelled = [], []
        for number in range(sum(field.startswith("target") for field in arrays)):
            values.append(arrays[f"target{number or ''}"])
            labelled.append(arrays.get(f"labelled{number or ''}", self.labelled_by_default(values[-1])))
        return Target(np.stack(values), np.stack(labelled))

    def annotator_fields(self, fields: Sequence[str], place: float) -> dict[str, str]:
        """Return the packed fields of the annotator at this place from 0 to 1, keyed by the first annotator's."""
        number = int(place * sum(field.startswith("target") for field in fields))
        ending = str(number or "")
        return {name: name + ending for name in ("target", "labelled") if name + ending in fields}

    def labelled_by_default(self, values: np.ndarray) -> np.ndarray:
        return np.ones(values.shape[:2] if self.pixel_for_pixel else values.shape, bool)


def one_plane(values: np.ndarray, task: str) -> np.ndarray:
    """Return (height, width) from an array that may have a channel axis of length 1 at either end."""
    require_numbers(values, task)
    if values.ndim == 3 and 1 in (values.shape[0], values.shape[2]):
        return values.squeeze(2 if values.shape[2] == 1 else 0)
    if values.ndim != 2:
        raise InputError(f"a {task} target must have a height, a width and one channel, not {values.shape}")
    return values


def require_numbers(values: np.ndarray, task: str) -> None:
    if values.dtype.kind not in "biuf" or not values.size:
        raise InputError(f"a {task} target must hold real numbers, not {values.dtype} shaped {values.shape}")
