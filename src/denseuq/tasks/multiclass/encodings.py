"""How files say which class a pixel has: by a number, a palette's index, or a declared colour."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from denseuq.config.labels import Labels
from denseuq.data.contents import (
    COLOUR,
    as_labels,
    colour_codes,
    distinct,
    is_whole,
    listed,
    looks,
    numbers,
    union,
    written,
)
from denseuq.data.findings import Findings
from denseuq.data.pixels import STRETCHED, Pixels
from denseuq.data.sources import Source, pixels_of
from denseuq.data.survey import survey
from denseuq.errors import FileError

VOID = np.iinfo(np.int64).min  # stands for `ignore_colour` among the numbers
MOST_SUGGESTED = 40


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
        is_plain = not self.by_colour and not self.labels.ignore_colour
        return self.classes(_storage(pixels), stored := numbers(pixels), stored if is_plain else looks(pixels))

    def classes(self, storage: str, stored: np.ndarray, shown: np.ndarray) -> np.ndarray:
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
    """With the files that it can read, whose `numbers` are now their classes. `voids` are the ignored numbers."""
    files, by_colour, known = survey(sources, _class_file, findings), set(), []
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
    """Each index that is used, with its colour."""
    palettes = (file for file in files if file.storage == "palette")
    return {entry for file in palettes for entry in zip(file.numbers.tolist(), file.looks.tolist(), strict=True)}


def _why_not_numbers(files: Sequence[ClassFile], shown: np.ndarray, table: np.ndarray, labels: Labels) -> str | None:
    entries, declared = palette_entries(files), {colour: number for number, colour in enumerate(table.tolist())}
    is_colourful = files[0].storage == "colour" and shown.max(initial=0) >= COLOUR
    if declared and (is_colourful or any(declared.get(colour, index) != index for index, colour in entries)):
        return f"the files hold colours that `class_colours` lacks: {listed(np.setdiff1d(shown, table), True)}"
    line = f"`class_colours: [{', '.join(written(shown, as_colours=True))}]`"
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
    stored, counts = distinct(numbers(pixels))
    shown = stored if pixels.palette is None else looks(Pixels(stored, palette=pixels.palette))
    return ClassFile(source, _storage(pixels), stored, shown, counts)
