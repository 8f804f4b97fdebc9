"""Images of class numbers: grey, 16-bit, or the indices of a palette."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from denseuq.config.labels import MOST_CLASSES, Labels
from denseuq.data.images import Size, open_image, resize
from denseuq.data.target import Target
from denseuq.errors import InputError
from denseuq.tasks.targets import Targets, one_plane

log = logging.getLogger(__name__)
USUAL_VOID = 255


def read_numbers(path: Path) -> np.ndarray:
    image = open_image(path)
    if image.mode == "F":
        raise InputError(f"{path}: holds floating-point values; save class numbers as an 8-bit or 16-bit grey PNG")
    if image.mode in ("1", "L", "P") or image.mode.startswith("I"):
        return np.asarray(image).astype(np.int32)
    colours = np.asarray(image.convert("RGB"))
    if np.ptp(colours, axis=2).any():
        raise InputError(f"{path}: holds colours, not class numbers; save the numbers as a grey or a palette PNG")
    return colours[..., 0].astype(np.int32)


def compact(numbers: np.ndarray, classes: int) -> np.ndarray:
    return numbers.astype(np.uint8 if classes <= 256 else np.uint16)


class ClassTargets(Targets):
    @property
    def ignore_index(self) -> int | None:
        """By default 255, unless there are so many classes that it is one of them."""
        if self.labels.ignore_index is None and (self.labels.num_classes or 0) <= USUAL_VOID:
            return USUAL_VOID
        return self.labels.ignore_index

    def settled(self, files: Iterable[Path]) -> Labels:
        """The classes run from 0 to the highest number in any file."""
        if self.labels.num_classes:
            return self.labels
        highest, readable = 0, False
        for path in files:
            with suppress(InputError):  # reading the pairs names all such files together
                numbers = read_numbers(path)
                highest, readable = max(highest, int(numbers[numbers != self.ignore_index].max(initial=0))), True
        if readable and not highest:
            raise InputError(
                f"the targets hold only class 0, since {self.ignore_index} means no label; for masks use --task binary"
            )
        highest = max(highest, 1)
        if (highest >= USUAL_VOID and self.labels.ignore_index is None) or highest >= MOST_CLASSES:
            raise InputError(f"the targets hold numbers up to {highest}; give --num-classes, and any --ignore-index")
        log.info("the classes are taken to be 0 to %d, and %d to mean no label", highest, self.ignore_index)
        return self.labels.model_copy(update={"num_classes": highest + 1})

    def read(self, path: Path) -> Target:
        return self._from_numbers(read_numbers(path), path)

    def from_array(self, values: np.ndarray) -> Target:
        values = one_plane(values, self.task.name)
        if values.dtype.kind == "f" and not np.array_equal(values, np.rint(values)):
            raise InputError("a target of classes must hold whole numbers")
        return self._from_numbers(values.astype(np.int64), "a target")

    def _from_numbers(self, numbers: np.ndarray, source: object) -> Target:
        labelled, classes = numbers != self.ignore_index, self.task.channels
        numbers = np.where(labelled, numbers, 0)
        if (outside := np.unique(numbers[(numbers < 0) | (numbers >= classes)])).size:
            raise InputError(
                f"{source}: holds {', '.join(map(str, outside[:5]))}, but the classes run from 0 to {classes - 1}; "
                "raise --num-classes, or name the value of unlabelled pixels with --ignore-index"
            )
        return Target.of(compact(numbers, classes), labelled)

    def resize_one(self, values: np.ndarray, labelled: np.ndarray, size: Size) -> tuple[np.ndarray, np.ndarray]:
        return resize(values, size, nearest=True), resize(labelled, size, nearest=True)

    def is_empty(self, target: Target) -> bool:
        return not target.labelled.any()

    def dice_after_resizing(self, target: Target, size: Size) -> float:
        """The mean over the classes that are there."""
        back = self.resize(self.resize(target, size), target.size)
        both = target.labelled & back.labelled
        before, after = target.values[both], back.values[both]
        true, found, kept = (
            np.bincount(v, minlength=self.task.channels) for v in (before, after, before[before == after])
        )
        return float(np.mean(2 * kept[true > 0] / (true + found)[true > 0])) if true.any() else 1.0
