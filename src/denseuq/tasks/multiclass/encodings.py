"""A file gives a pixel's class by a number, a palette's index, a declared colour, or a COCO category's name."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from denseuq.config.labels import Labels
from denseuq.data.coco import CocoImage
from denseuq.data.contents import (
    COLOUR,
    as_labels,
    colour_codes,
    count_values,
    describe_values,
    format_values,
    is_whole,
    plain_name,
    shown_colours,
    stored_numbers,
    union,
    without_data,
)
from denseuq.data.findings import Findings
from denseuq.data.pixels import STRETCHED, Pixels
from denseuq.data.sources import Source, pixels_of, survey
from denseuq.errors import FileError, InputError

VOID = np.iinfo(np.int64).min  # stands for `ignore_colour` among the numbers
MOST_SUGGESTED = 40
Names = tuple[str, ...]  # with the background first


class ClassFile(NamedTuple):
    source: Source
    storage: str
    numbers: np.ndarray  # distinct
    looks: np.ndarray  # of each number
    counts: np.ndarray


@dataclass(frozen=True)
class ClassEncoding:
    labels: Labels
    by_colour: frozenset[str]  # the kinds of storage whose colours are all declared

    def read(self, source: Source) -> np.ndarray:
        pixels = _pixels(source)
        stored = stored_numbers(pixels)
        shown = shown_colours(pixels) if self.by_colour or self.labels.ignore_colour else stored
        classes = self.classes(_storage(pixels), stored, shown)
        missing = without_data(pixels)
        return classes if missing is None else np.where(missing, np.int64(VOID), classes)

    def classes(self, storage: str, stored: np.ndarray, shown: np.ndarray) -> np.ndarray:
        """Return the class of each stored number with its shown colour, or `VOID` if it has no label."""
        if storage not in self.by_colour and not self.labels.ignore_colour and stored.dtype.kind in "iu":
            return stored  # a volume would take eight times the memory
        classes = stored.astype(np.int64)
        if storage in self.by_colour:
            table = colour_codes(self.labels.class_colours or ())
            order = np.argsort(table)
            nearest = order.take(np.searchsorted(table[order], shown), mode="clip")
            classes = np.where(table[nearest] == shown, nearest, VOID)  # all else has the ignored number
        if self.labels.ignore_colour:
            classes[shown == colour_codes(self.labels.ignore_colour)] = VOID
        return classes


def settled_encoding(
    sources: Sequence[Source], labels: Labels, voids: Sequence[int], findings: Findings
) -> tuple[ClassEncoding, list[ClassFile]]:
    """Return the encoding, and the files that it can read with their classes as `numbers`. `voids` are ignored."""
    files = survey(sources, _class_file, findings)
    by_colour = set()
    known = []
    void_colours = colour_codes([labels.ignore_colour]) if labels.ignore_colour else np.empty(0, int)
    table = colour_codes(labels.class_colours) if labels.class_colours else np.empty(0, int)
    for storage in sorted({file.storage for file in files}):
        alike = [file for file in files if file.storage == storage]
        # Among colours, white is no number.
        numbered = (file.looks if storage == "colour" else file.looks[~np.isin(file.numbers, voids)] for file in alike)
        shown = np.setdiff1d(union(numbered), void_colours)
        if table.size and np.isin(shown, table).all():
            by_colour.add(storage)
        elif mistake := _why_not_numbers(alike, shown, table, labels):
            odd = [file for file in alike if not np.isin(file.looks, [0, *table, *void_colours]).all()]
            findings.problems += [FileError(file.source, mistake) for file in odd or alike]
            continue
        known += alike
    encoding = ClassEncoding(labels, frozenset(by_colour))
    return encoding, [file._replace(numbers=encoding.classes(file.storage, file.numbers, file.looks)) for file in known]


def palette_entries(files: Iterable[ClassFile]) -> set[tuple[int, int]]:
    """Return each palette index that is used, with its colour."""
    palettes = (file for file in files if file.storage == "palette")
    return {entry for file in palettes for entry in zip(file.numbers.tolist(), file.looks.tolist(), strict=True)}


def _why_not_numbers(files: Sequence[ClassFile], shown: np.ndarray, table: np.ndarray, labels: Labels) -> str | None:
    """Return why the files' stored numbers may not be their classes, or None if they are."""
    entries = palette_entries(files)
    declared = {colour: number for number, colour in enumerate(table.tolist())}
    is_colourful = files[0].storage == "colour" and shown.max(initial=0) >= COLOUR
    if declared and (is_colourful or any(declared.get(colour, index) != index for index, colour in entries)):
        return f"the files hold colours that `class_colours` lacks: {describe_values(np.setdiff1d(shown, table), True)}"
    line = f"`class_colours: [{', '.join(format_values(shown, as_colours=True))}]`"
    cure = f"add {line} to dataset.yaml, in the classes' order, and any void as `ignore_colour`"
    cure = cure if len(shown) <= MOST_SUGGESTED else "save class numbers as grey, and resize only by nearest neighbour"
    if is_colourful:
        return f"the files hold colours, not class numbers; {cure}"
    indices, colours = ({entry[part] for entry in entries} for part in (0, 1))
    if len(indices) < len(entries) and (len(colours) < len(entries) or not labels.num_classes):
        return f"the palettes differ between files, so their indices may not be the classes; {cure}"
    if max(colours, default=0) < COLOUR and any(grey not in (0, 255, index) for index, grey in entries):
        return f"the palettes are grey, so either the indices or the greys may be the classes; {cure}"
    return None


def _pixels(source: Source) -> Pixels:
    pixels = as_labels(pixels_of(source), source)
    if pixels.lossy:
        raise FileError(source, "is a JPEG, whose compression changes class numbers; export the labels again as PNG")
    if pixels.stretched:
        raise FileError(source, STRETCHED)
    if not is_whole(pixels.values):
        raise FileError(source, "holds fractions, not class numbers")
    return pixels


def _storage(pixels: Pixels) -> str:
    return "palette" if pixels.palette is not None else "colour" if pixels.is_colour else "grey"


def _class_file(source: Source) -> ClassFile:
    pixels = _pixels(source)
    numbers = stored_numbers(pixels)
    missing = without_data(pixels)
    stored, counts = count_values(numbers if missing is None else numbers[~missing])
    stored = stored.astype(np.int64)
    shown = stored if pixels.palette is None else shown_colours(Pixels(stored, palette=pixels.palette))
    return ClassFile(source, _storage(pixels), stored, shown, counts)


def settled_categories(sources: Sequence[Source], labels: Labels) -> Names | None:
    """Return the names of the classes in any COCO files among the sources: as declared, or else as they first occur."""
    of_files = list(dict.fromkeys(source.class_names for source in sources if isinstance(source, CocoImage)))
    if not of_files:
        return None
    if labels.class_mapping:
        raise InputError("the classes of a COCO file are matched by name; leave class_mapping out")
    if labels.class_names and all(_are_among(names, labels.class_names) for names in of_files):
        return labels.class_names
    first, *others = of_files
    if labels.class_names and others:
        raise InputError("the COCO files of the splits list different `categories`; give their names as class_names")
    known = set(map(plain_name, first))
    names = (*first, *dict.fromkeys(name for other in others for name in other if plain_name(name) not in known))
    if labels.num_classes not in (None, len(names)):
        raise InputError(f"the COCO file has {len(names)} classes with the background, not {labels.num_classes}")
    plain = [plain_name(name) for name in names]
    for number, name in enumerate(map(plain_name, labels.class_names or ())):
        if name in plain and plain[number] != name:
            raise InputError(f"class_names must hold all of these, or follow their order: {', '.join(names)}")
    return names


def category_numbers(categories: Names, class_names: Names) -> np.ndarray:
    """Return the class of each of a file's categories: by name, or in order if the classes were given other names."""
    if categories == class_names or not _are_among(categories, class_names):
        return np.arange(len(categories))
    known = [plain_name(name) for name in class_names]
    background, *others = map(plain_name, categories)
    return np.array([known.index(background) if background in known else 0, *map(known.index, others)])


def _are_among(categories: Names, class_names: Names) -> bool:
    """Return whether the classes include all these categories. A background of another name must come first."""
    known = [plain_name(name) for name in class_names]
    background, *others = map(plain_name, categories)
    return set(others) <= set(known if background in known else known[1:])
