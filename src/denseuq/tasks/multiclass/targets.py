"""The targets of a task with several classes are maps of class numbers.

Whole numbers and a palette's indices are class numbers. Unless they are declared, the classes run from 0 to the highest
number in the folder. For up to {USUAL_VOID} classes, {USUAL_VOID} means no label by default. Colours need
`class_colours`. With `class_mapping`, each stored value must have a class or be ignored. That mapping is for the
targets, and a prediction always holds class numbers.

Some files are refused because their numbers are probably no classes. These are JPEGs, greys with wide gaps such as 0,
85 and 170, grey palettes, palettes that differ between files, and one-hot planes.
"""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from denseuq.config.labels import FOR_ANY_TASK, MOST_CLASSES, Labels
from denseuq.data.coco import CocoImage
from denseuq.data.contents import describe_share, describe_values, format_values, is_among, is_whole, union
from denseuq.data.findings import Findings
from denseuq.data.images import Size, resize
from denseuq.data.sources import Source
from denseuq.data.target import Target, filled_from_labelled
from denseuq.errors import FileError, InputError
from denseuq.tasks.multiclass.encodings import (
    VOID,
    ClassEncoding,
    ClassFile,
    category_numbers,
    palette_entries,
    settled_categories,
    settled_encoding,
)
from denseuq.tasks.numbering import numbers_among
from denseuq.tasks.targets import Targets, one_plane
from denseuq.tasks.task import Task

USUAL_VOID = 255
# Numbers beyond this that mostly go unused are more likely greys, chosen to be seen.
MOST_WITH_GAPS = 32


def compact(numbers: np.ndarray, classes: int) -> np.ndarray:
    """Return class numbers in the smallest type that holds them all."""
    return numbers.astype(np.uint8 if classes <= 256 else np.uint16)


def has_wide_gaps(used: np.ndarray) -> bool:
    return bool(used.max(initial=0) > max(MOST_WITH_GAPS, 4 * len(used)))


def _what_would_settle(stored: np.ndarray, highest: int) -> str:
    """Return the message for values that may be no classes, with the lines of dataset.yaml that would settle it."""
    lines = [
        f"`num_classes: {min(highest + 1, MOST_CLASSES)}` (or --num-classes) says that they are classes",
        f"`ignore_index: {highest}` (or --ignore-index) says that {highest} has no label",
        "`class_mapping` gives each value a class",
    ]
    if len(stored) <= MOST_WITH_GAPS and 0 <= stored[0] <= stored[-1] <= 255:
        lines.insert(0, f"`class_colours: [{', '.join(format_values(stored, True))}]` makes each grey a class")
    found = f"the targets hold {describe_values(stored)}, which may not be class numbers"
    return f"{found}. Add a line to dataset.yaml: {'; '.join(lines)}"


def _mapped(stored: np.ndarray, labelled: np.ndarray, mapping: Mapping[int, int], source: object) -> np.ndarray:
    """Return the class of each stored value, or raise if a labelled pixel's value has none."""
    values, classes = np.array(sorted(mapping.items())).T
    places = np.searchsorted(values, stored).clip(max=len(values) - 1)
    unmapped = np.unique(stored[labelled & (values[places] != stored)])
    if unmapped.size:
        cure = "give each a class there, or list it under ignore_index"
        raise FileError(source, f"holds values that class_mapping lacks; {cure}", describe_values(unmapped))
    return classes[places]


class ClassTargets(Targets):
    encoding: ClassEncoding | None = None
    refused: frozenset[Source] = frozenset()
    palette: frozenset[tuple[int, int]] = frozenset()  # each class and its colour, if the files have palettes
    # The reader of the files in their own numbering, if that is not this task's.
    as_stored: "ClassTargets | None" = None

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.has_known_numbering = bool(self.labels.class_mapping)

    @property
    def ignored(self) -> tuple[int, ...]:
        """Return the stored values that have no label: by default 255, unless that is a class."""
        is_a_class = (self.labels.num_classes or 0) > USUAL_VOID or USUAL_VOID in (self.labels.class_mapping or ())
        return self.labels.ignored or (() if is_a_class else (USUAL_VOID,))

    def settled(self, sources: Sequence[Source], findings: Findings) -> Self:
        """Return the reader of these files. Undeclared classes are a COCO file's, or run up to the highest number."""
        encoding, files = settled_encoding(sources, self.labels, self.ignored, findings)
        if self.labels.class_mapping and encoding.by_colour:
            raise InputError("class_mapping is for targets that store numbers, and these store class_colours")
        names = settled_categories(sources, self.labels)
        count = self.labels.num_classes or len(names or ())
        has_usual_void = not self.labels.ignored and any(USUAL_VOID in file.numbers for file in files)
        # Where the classes are known, one file alone may well hold only class 0 and a void.
        may_be_masks = not count or (len(files) > 1 and has_usual_void)
        if may_be_masks and len(files) == len(sources) and not self.labels.class_mapping:
            self._require_a_second_class(files)
        count = count or self._count(files)
        settled = type(self)(self.task.declared(Labels(num_classes=count, class_names=names)))
        settled.encoding = encoding
        settled.refused = frozenset(sources) - {file.source for file in files}
        settled.palette = frozenset(() if self.labels.class_mapping else palette_entries(files))
        if files:
            findings.read_as.append(settled._described(files, bool(encoding.by_colour)))
        return settled

    def settled_for(self, model: Labels, sources: Sequence[Source], findings: Findings) -> Self:
        """Return the reader of these files for a model. Where both name their classes, the names decide."""
        if self.labels.class_mapping:  # the model's ignored values were those of other files
            model = model.model_copy(update={"ignore_index": None})
        names = self.labels.class_names or settled_categories(sources, self.labels)
        if names and model.class_names:
            reader = self._matched_by_name(names, model, sources, findings)
            reader.has_known_numbering = True
        elif model.num_classes and self.labels.num_classes not in (None, model.num_classes):
            counts = f"{self.labels.num_classes} classes, and the predictions have {model.num_classes}"
            raise InputError(f"the targets are declared to have {counts}")
        else:
            reader = super().settled_for(model, sources, findings)
        reader.stored_class_names = names
        return reader

    def _matched_by_name(
        self, names: Sequence[str], model: Labels, sources: Sequence[Source], findings: Findings
    ) -> Self:
        """Return a reader that gives the files' classes, which have these names, the model's numbers."""
        if numbers_among(names, model.class_names or ()).tolist() == list(range(model.num_classes or 0)):
            return super().settled_for(Labels(ignore_index=model.ignore_index), sources, findings)
        # A number that the model ignores may be a class in these files.
        voids = tuple(value for value in model.ignored if not 0 <= value < len(names))
        stored = super().settled_for(Labels(ignore_index=voids or None), sources, findings)
        findings.read_as.append("classes: matched by name to the model's, whose numbers the scores use")
        of_the_files = {key: getattr(stored.labels, key) for key in FOR_ANY_TASK}
        reader = type(self)(self.task.with_labels(model.model_copy(update=of_the_files)))
        reader.as_stored = stored
        return reader

    def renumbered(self, target: Target, class_names: Sequence[str] | None) -> Target:
        if not class_names or not self.labels.class_names or tuple(class_names) == self.labels.class_names:
            return target
        numbers = compact(numbers_among(class_names, self.labels.class_names), self.task.channels)
        classes = numbers[target.values]
        labelled = target.labelled & ~is_among(classes, () if self.labels.class_mapping else self.labels.ignored)
        return Target(classes * labelled, labelled, target.geometry)

    def used(self, files: Sequence[ClassFile]) -> np.ndarray:
        """Return the numbers that the files hold, without those of unlabelled pixels."""
        return np.setdiff1d(union(file.numbers for file in files), self._voids())

    def _voids(self) -> list[int]:
        return [VOID, *self.ignored]

    def _require_a_second_class(self, files: Sequence[ClassFile]) -> None:
        """Raise if only class 0 is labelled, as in masks whose object is the 255 that is taken for a void."""
        if files and self.used(files).max(initial=0) == 0:
            voids = self.voids() or USUAL_VOID
            raise InputError(
                f"the targets hold only class 0, since {voids} means no label; for masks use --task binary"
            )

    def _count(self, files: Sequence[ClassFile]) -> int:
        """Return the number of undeclared classes, or raise if the files' numbers may be no classes."""
        if self.labels.class_mapping:
            return max(*self.labels.class_mapping.values(), 1) + 1
        used = self.used(files)
        highest = int(used.max(initial=0))
        may_be_a_void = highest >= USUAL_VOID and not self.labels.ignored
        if has_wide_gaps(used) or may_be_a_void or highest >= MOST_CLASSES:
            raise InputError(_what_would_settle(used, highest))
        return max(highest, 1) + 1

    def _described(self, files: Sequence[ClassFile], by_colour: bool) -> str:
        ignored = sum(int(file.counts[np.isin(file.numbers, self._voids())].sum()) for file in files)
        line = f"classes: 0 to {self.task.channels - 1}"
        names = self.labels.class_names
        if names:
            line += f" ({', '.join(names[:12])}, and more)" if len(names) > 12 else f" ({', '.join(names)})"
        if by_colour:
            line += ", told by their colours"
        if self.labels.class_mapping:
            line += ", through class_mapping"
        if voids := self.voids() or (str(USUAL_VOID) if ignored else ""):
            line += f", {voids} ignored ({describe_share(ignored, sum(int(file.counts.sum()) for file in files))})"
        return line

    def read(self, source: Source) -> Target:
        if self.as_stored:
            return self.renumbered(self.as_stored.read(source), self.as_stored.labels.class_names)
        if self.encoding is None or source in self.refused:
            findings = Findings()
            alone = self.settled([source], findings)
            if findings.problems:
                raise findings.problems[0]
            return alone.read(source)
        numbers = self.encoding.read(source)
        if isinstance(source, CocoImage):
            numbers = category_numbers(source.class_names, self.labels.class_names or source.class_names)[numbers]
        return self._from_numbers(numbers, source)

    def from_array(self, values: np.ndarray) -> Target:
        values = one_plane(values, self.task.name)
        if not (is_whole(values) and np.isfinite(values).all()):
            raise InputError("a target of classes must hold whole numbers")
        return self._from_numbers(values.astype(np.int64), "a target")

    def _from_numbers(self, numbers: np.ndarray, source: object) -> Target:
        labelled = ~is_among(numbers, self._voids())
        classes = self.task.channels
        if self.labels.class_mapping:
            numbers = _mapped(numbers, labelled, self.labels.class_mapping, source)
        numbers = np.where(labelled, numbers, 0)
        outside = np.unique(numbers[(numbers < 0) | (numbers >= classes)])
        if outside.size:
            cure = (
                "raise --num-classes, name the value of unlabelled pixels with --ignore-index, or give each stored "
                "value its class as class_mapping in dataset.yaml"
            )
            raise FileError(
                source, f"the classes run only from 0 to {classes - 1}; {cure}", f"holds {describe_values(outside)}"
            )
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
        """Return the mean Dice, over the classes that are there, after resizing to `size` and back."""
        back = self.resize(self.resize(target, size), target.size)
        both = target.labelled & back.labelled
        before, after = target.values[both], back.values[both]
        true, found, kept = (
            np.bincount(v, minlength=self.task.channels) for v in (before, after, before[before == after])
        )
        return float(np.mean(2 * kept[true > 0] / (true + found)[true > 0])) if true.any() else 1.0
