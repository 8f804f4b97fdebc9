"""A reviewer may add notes to review.csv, and a later prediction must keep them."""

import codecs
import csv
import io
import re
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Self

from denseuq.errors import FileError
from denseuq.files import csv_text, write_text

BY_DICE = "expected_dice"
COLUMNS = ("rank", "image", "score", "scored_by")  # by which a table is known as ours
NUMBER = r"[-+]?[\d.,]+([eE][-+]?\d+)?"  # a spreadsheet may have given it a decimal comma
# These patterns match what we write in each column. Anything else in one of them is a reviewer's.
FORMS = {
    "rank": r"\d+",
    "image": "(?s).+",
    "score": NUMBER,
    "scored_by": r"\w+",
    BY_DICE: f"({NUMBER})?",
    "unfamiliar": "[01]?",
}

Row = dict[str | int, str]  # our cells by their column's name, and a reviewer's by their place among the notes


@dataclass(frozen=True)
class ReviewTable:
    rows: list[Row] = field(default_factory=list)
    note_titles: list[str] = field(default_factory=list)
    has_byte_order_mark: bool = False  # without which Excel would garble the notes

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read the table, if there is one, or raise if writing it again would lose anything in it."""
        if not path.exists():
            return cls()
        content = path.read_bytes()
        header, *lines = _cells(content, path)
        header += [""] * (max(map(len, lines), default=0) - len(header))
        is_ours = [name in FORMS and header.index(name) == place for place, name in enumerate(header)]
        keys = [name if is_ours[place] else is_ours[:place].count(False) for place, name in enumerate(header)]
        rows = [dict(zip(keys, line, strict=False)) for line in lines if any(line)]
        for row, (name, form) in product(rows, FORMS.items()):
            cell = row.get(name, "")
            if not re.fullmatch(form, cell):
                cure = "keep notes in columns of their own, beside an image; or move the file"
                raise FileError(path, f"its column {name} is not as denseuq wrote it; {cure}", f"it holds {cell!r:.40}")
        titles = [name for name, ours in zip(header, is_ours, strict=True) if not ours]
        return cls(rows, titles, content.startswith(codecs.BOM_UTF8))

    def updated(self, rows: list[Row]) -> "ReviewTable":
        """Return a table of these rows. If this one has notes, all its rows stay too, and keep their notes."""
        if not self.note_titles:
            return ReviewTable(rows)
        new = {_file_of(row): row for row in rows}
        earlier = {_file_of(row) for row in self.rows}
        # A new row may have no expected Dice, and the earlier one must then not stay.
        kept = [row | {BY_DICE: ""} | new[_file_of(row)] if _file_of(row) in new else row for row in self.rows]
        together = kept + [row for row in rows if _file_of(row) not in earlier]
        together.sort(key=lambda row: (row["scored_by"], -float(row["score"].replace(",", "."))))
        return ReviewTable(together, self.note_titles, self.has_byte_order_mark)

    def write(self, path: Path) -> None:
        """Write the rows in their order, with the reviewer's columns after ours."""
        ours = [name for name in FORMS if name != BY_DICE or any(row.get(name) for row in self.rows)]
        keys: list[str | int] = [*ours[1:], *range(len(self.note_titles))]
        lines = [[rank, *(row.get(key, "") for key in keys)] for rank, row in enumerate(self.rows, 1)]
        mark = codecs.BOM_UTF8.decode() if self.has_byte_order_mark else ""
        write_text(path, mark + csv_text([[*ours, *self.note_titles], *lines]))


def _cells(content: bytes, path: Path) -> list[list[str]]:
    """Return the lines of a table that has our columns, with whichever separator a spreadsheet saved it."""
    try:
        for separator in ",;\t":
            lines = list(csv.reader(io.StringIO(content.decode("utf-8-sig"), newline=""), delimiter=separator))
            if lines and set(COLUMNS) <= set(lines[0]):
                return lines
    except (UnicodeDecodeError, csv.Error):
        raise FileError(
            path, "exists, and is no CSV in UTF-8; save it as one, move it, or give another --out"
        ) from None
    raise FileError(path, "exists, and is not as denseuq wrote it; move it, or give another --out")


def _file_of(row: Row) -> Path:
    """Return the image of a row, however its path was written."""
    return Path(row["image"].removeprefix("'")).resolve()
