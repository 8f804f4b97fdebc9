"""Maps of class numbers."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from denseuq.config.labels import MOST_CLASSES, Labels
from denseuq.data.coco import CocoImage
from denseuq.data.contents import is_whole, listed, share, union, written
from denseuq.data.findings import Findings
from denseuq.data.images import Size, resize
from denseuq.data.sources import Source
from denseuq.data.target import Target, filled_from_labelled
from denseuq.errors import FileError, InputError
from denseuq.tasks.multiclass.encodings import VOID, ClassEncoding, ClassFile, palette_entries, settled_encoding
from denseuq.tasks.targets import Targets, one_plane

USUAL_VOID = 255
# Numbers beyond this that mostly go unused are more likely greys, chosen to be seen.
MOST_WITH_GAPS = 32


def compact(numbers: np.ndarray, classes: int) -> np.ndarray:
    return numbers.astype(np.uint8 if classes <= 256 else np.uint16)


def has_wide_gaps(used: np.ndarray) -> bool:
    return bool(used.max(initial=0) > max(MOST_WITH_GAPS, 4 * len(used)))


def _what_would_settle(stored: np.ndarray, highest: int) -> str:
    lines = [
        f"`num_classes: {min(highest + 1, MOST_CLASSES)}` (or --num-classes) says that they are classes",
        f"`ignore_index: {highest}` (or --ignore-index) says that {highest} has no label",
    ]
    if len(stored) <= MOST_WITH_GAPS and 0 <= stored[0] <= stored[-1] <= 255:
        lines.insert(0, f"`class_colours: [{', '.join(written(stored, True))}]` makes each grey a class")
    found = f"the targets hold {listed(stored)}, which may not be class numbers"
    return f"{found}. Add a line to dataset.yaml: {'; '.join(lines)}"


class ClassTargets(Targets):
    encoding: ClassEncoding | None = None
    refused: frozenset[Source] = frozenset()
    palette: frozenset[tuple[int, int]] = frozenset()  # each class and its colour, if the files have palettes

    @property
    def ignore_index(self) -> int | None:
        """By default 255, unless there are so many classes that it is one of them."""
        if self.labels.ignore_index is None and (self.labels.num_classes or 0) <= USUAL_VOID:
            return USUAL_VOID
        return self.labels.ignore_index

    def settled(self, sources: Sequence[Source], findings: Findings) -> Self:
        """Unless they are declared, the classes are a COCO file's, or run from 0 to the highest number in any file."""
        encoding, files = settled_encoding(sources, self.labels, self.ignore_index, findings)
        names, count = self._categories(sources), self.labels.num_classes
        count = count or (len(names) if names else self._count(files, all_are_read=len(files) == len(sources)))
        settled = type(self)(self.task.declared(Labels(num_classes=count, class_names=names)))
        settled.encoding, settled.refused = encoding, frozenset(sources) - {file.source for file in files}
        settled.palette = frozenset(palette_entries(files))
        if files:
            findings.read_as.append(settled._described(files, bool(encoding.by_colour)))
        return settled

    def _categories(self, sources: Sequence[Source]) -> tuple[str, ...] | None:
        named = {source.class_names for source in sources if isinstance(source, CocoImage)}
        if len(named) > 1:
            raise InputError("the COCO files of the splits list different `categories`; give them the same")
        names, count = next(iter(named), None), self.labels.num_classes
        if names and count not in (None, len(names)):
            raise InputError(f"the COCO file has {len(names)} classes with the background, not {count}")
        if names and self.labels.class_names != names and sorted(self.labels.class_names or ()) == sorted(names):
            raise InputError(f"class_names must follow the order of the COCO file's ids: {', '.join(names)}")
        return names

    def used(self, files: Sequence[ClassFile]) -> np.ndarray:
        return np.setdiff1d(union(file.numbers for file in files), self._voids())

    def _voids(self) -> list[int]:
        return [VOID] if self.ignore_index is None else [VOID, self.ignore_index]

    def _count(self, files: Sequence[ClassFile], all_are_read: bool) -> int:
        used = self.used(files)
        highest = int(used.max(initial=0))
        if not highest and all_are_read and files:
            raise InputError(
                f"the targets hold only class 0, since {self.ignore_index} means no label; for masks use --task binary"
            )
        if (
            has_wide_gaps(used)
            or (highest >= USUAL_VOID and self.labels.ignore_index is None)
            or highest >= MOST_CLASSES
        ):
            raise InputError(_what_would_settle(used, highest))
        return max(highest, 1) + 1

    def _described(self, files: Sequence[ClassFile], by_colour: bool) -> str:
        ignored = sum(int(file.counts[np.isin(file.numbers, self._voids())].sum()) for file in files)
        line, names = f"classes: 0 to {self.task.channels - 1}", self.labels.class_names
        line += f" ({', '.join(names[:12])}{', and more' * (len(names) > 12)})" if names else ""
        line += ", told by their colours" * by_colour
        if voids := self.voids() or (str(USUAL_VOID) if ignored else ""):
            line += f", {voids} ignored ({share(ignored, sum(int(file.counts.sum()) for file in files))})"
        return line

    def read(self, source: Source) -> Target:
        if self.encoding is None or source in self.refused:
            alone = self.settled([source], findings := Findings())
            if findings.problems:
                raise findings.problems[0]
            assert alone.encoding is not None
            return alone._from_numbers(alone.encoding.read(source), source)
        return self._from_numbers(self.encoding.read(source), source)

    def from_array(self, values: np.ndarray) -> Target:
        values = one_plane(values, self.task.name)
        if not (is_whole(values) and np.isfinite(values).all()):
            raise InputError("a target of classes must hold whole numbers")
        return self._from_numbers(values.astype(np.int64), "a target")

    def _from_numbers(self, numbers: np.ndarray, source: object) -> Target:
        labelled, classes = (numbers != self.ignore_index) & (numbers != VOID), self.task.channels
        numbers = np.where(labelled, numbers, 0)
        if (outside := np.unique(numbers[(numbers < 0) | (numbers >= classes)])).size:
            cure = "raise --num-classes, or name the value of unlabelled pixels with --ignore-index"
            raise FileError(source, f"the classes run only from 0 to {classes - 1}; {cure}", f"holds {listed(outside)}")
        return Target.of(compact(numbers, classes), labelled)

    def resize_one(self, values: np.ndarray, labelled: np.ndarray, size: Size) -> tuple[np.ndarray, np.ndarray]:
        kept = resize(labelled, size, nearest=True)
        if Target.of(values, labelled).is_sparse:  # a thin stroke could fall between the pixels that are kept
            values = filled_from_labelled({"classes": values}, labelled)["classes"]
            kept = kept | (resize(labelled.astype(np.float32), size) > 0)
        return resize(values, size, nearest=True) * kept, kept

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
