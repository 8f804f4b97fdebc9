"""This module writes the tables that people open in a spreadsheet, and may add their own notes to."""

import csv
import logging
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from denseuq.errors import InputError
from denseuq.files import csv_text, inert, set_aside, write_text
from denseuq.uncertainty.components import Box

log = logging.getLogger(__name__)
NUMBER = re.compile(r"[-+.e\d]*")

Cell = str | int | float | None


def require_table_path(path: Path, option: str) -> None:
    """Raise unless the path that was given for this option can take a table."""
    if path.suffix.lower() != ".csv" or path.is_dir():
        raise InputError(f"{option} {path}: name a file that ends in .csv")


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    """Write a table, in which None is an empty cell. An earlier file with anyone's notes is kept beside it."""
    rows = list(rows)
    of_words = {name for row in rows for name, cell in zip(header, row, strict=True) if isinstance(cell, str)}
    lines = [list(map(_written, row)) for row in rows]
    words = {name: {line[header.index(name)] for line in lines} for name in of_words}
    if path.exists() and not _holds_nothing_else(path, header, words):
        log.warning("%s had columns or notes that the new table lacks, and is kept as %s", path, set_aside(path))
    write_text(path, csv_text([header, *lines]))


def _written(cell: Cell) -> str:
    if isinstance(cell, float):
        return f"{cell:.6g}" if abs(cell) < 1e6 else f"{cell:.0f}"
    return "" if cell is None else str(inert(cell))


def _holds_nothing_else(path: Path, header: Sequence[str], words: dict[str, set[str]]) -> bool:
    """Return whether a table has only some of these columns, with names in the first, and numbers or these words."""
    own_header, *rows = [*csv.reader(path.read_text("utf-8", "replace").splitlines())] or [[]]
    if not set(own_header) <= set(header) or any(len(row) != len(own_header) for row in rows):
        return False
    cells = (pair for row in rows for pair in zip(own_header[1:], row[1:], strict=True))
    return all(NUMBER.fullmatch(cell) or cell in words.get(name, ()) for name, cell in cells)


def place_columns(axes: int) -> list[str]:
    """Return the headings of a box in a table whose cases have up to so many axes."""
    return [f"{axis}_{end}" for axis in "xyz"[:axes] for end in ("min", "max")]


def place_cells(box: Box, axes: int) -> list[Cell]:
    """Return the first and the last index of a box along x, y and any z. x is the last axis of the array."""
    ends: list[Cell] = [int(end) for side in reversed(box) for end in (side.start, side.stop - 1)]
    return ends + [None] * (2 * axes - len(ends))
