"""A review lists the predictions that a person should check, worst first, with a contact sheet of its top."""

import codecs
import re
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from denseuq.data.modalities import stem_of
from denseuq.errors import FileError
from denseuq.files import csv_text, from_inert, inert, read_rows, write_text
from denseuq.report.canvas import Cell, Grid
from denseuq.report.panels import image_cell, in_rows, map_cells, prediction_cell, shown_planes
from denseuq.report.slices import View, views_of
from denseuq.tasks.scoring import Scoring
from denseuq.uncertainty.maps import Maps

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

ON_THE_SHEET = 24
IMAGES_PER_ROW = 3
LONGEST_TITLE = 40


@dataclass(frozen=True)
class ReviewTable:
    """The file review.csv. A reviewer may add notes to it, and a later prediction must keep them."""

    rows: list[Row] = field(default_factory=list)
    note_titles: list[str] = field(default_factory=list)
    has_byte_order_mark: bool = False  # without which Excel would garble the notes

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read the table, if there is one, or raise if writing it again would lose anything in it."""
        if not path.exists():
            return cls()
        if not (table := read_rows(path, COLUMNS)):
            raise FileError(path, "exists, and is not as denseuq wrote it; move it, or give another --out")
        header, *lines = table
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
        return cls(rows, titles, path.read_bytes().startswith(codecs.BOM_UTF8))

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


def _file_of(row: Row) -> Path:
    """Return the image of a row, however its path was written."""
    return Path(from_inert(row["image"])).resolve()


class RankedImage(NamedTuple):
    name: str
    score: float  # higher is worse: under `BY_DICE`, 1 less the expected Dice
    unfamiliar: bool | None = None  # None for a run that has no novelty

    def sort_key(self) -> tuple[float, str]:
        return -self.score, self.name


class _Pictures(NamedTuple):
    """What the sheet shows of an image, or of one slice of a volume. The cells are those of its panel."""

    title: str
    image: Cell | None
    prediction: Cell
    map: Cell
    is_zero: bool


@dataclass
class Review:
    """Collects each image's score, and keeps pictures only of the worst."""

    scored_by: str
    scoring: Scoring
    entries: list[RankedImage] = field(default_factory=list)
    _shown_map: str = "total"
    _worst: list[tuple[RankedImage, list[_Pictures]]] = field(default_factory=list)

    @property
    def ranked(self) -> list[RankedImage]:
        return sorted(self.entries, key=RankedImage.sort_key)

    def add(self, entry: RankedImage, image: np.ndarray | None, maps: Maps[np.ndarray]) -> None:
        """Add an image to the list, and to the sheet if it is among the worst so far."""
        self.entries.append(entry)
        if len(self._worst) == ON_THE_SHEET and entry.sort_key() > self._worst[-1][0].sort_key():
            return
        self._shown_map = "total" if maps.relative is None else "relative"
        self._worst.append((entry, self._pictures(views_of(image, maps))))
        self._worst = sorted(self._worst, key=lambda shown: shown[0].sort_key())[:ON_THE_SHEET]

    def _pictures(self, views: list[View]) -> list[_Pictures]:
        scoring = self.scoring
        planes = shown_planes(views, self._shown_map, scoring)
        return [
            _Pictures(view.title, image_cell(view, scoring), prediction_cell(view, scoring), cell, not plane.any())
            for view, plane, cell in zip(views, planes, map_cells(views, self._shown_map, planes, scoring), strict=True)
        ]

    def _row(self, entry: RankedImage) -> Row:
        row: Row = {"image": inert(entry.name), "score": f"{entry.score:.6g}", "scored_by": self.scored_by}
        row["unfamiliar"] = "" if entry.unfamiliar is None else str(int(entry.unfamiliar))
        if self.scored_by == BY_DICE:
            row[BY_DICE] = f"{1 - entry.score:.4f}"
        return row

    def write(self, table: Path, sheet: Path) -> None:
        """Write the list to `table`, keeping any notes in it, and the pictures of the worst to `sheet`."""
        ReviewTable.read(table).updated(list(map(self._row, self.ranked))).write(table)
        shown = [pictures for _, views in self._worst for pictures in views]
        has_images = any(pictures.image is not None for pictures in shown)
        has_a_map = not all(pictures.is_zero for pictures in shown)
        cells: list[Cell] = []
        for rank, (entry, views) in enumerate(self._worst, 1):
            notes = f"expected Dice {1 - entry.score:.2f}" if self.scored_by == BY_DICE else f"{entry.score:.3g}"
            if entry.unfamiliar:
                notes += ", unfamiliar"
            # A volume's name stands above the middle one of its slices.
            titles = [pictures.title for pictures in views]
            name = f"{rank}. {_shortened(entry.name)} ({notes})"
            titles[len(views) // 2] = ", ".join(filter(None, [name, titles[len(views) // 2]]))
            for title, pictures in zip(titles, views, strict=True):
                cells += [Cell("", pictures.image.pixels if pictures.image else None)] if has_images else []
                cells.append(replace(pictures.prediction, title=title))
                cells += [replace(pictures.map, title="")] if has_a_map else []
        rows = in_rows(cells, IMAGES_PER_ROW * len(cells) // len(shown))
        contents = ", ".join(["image"] * has_images + ["prediction"] + [f"{self._shown_map} map"] * has_a_map)
        caption = f"The first {len(self._worst)} of {len(self.entries)} by {self.scored_by}: {contents}."
        Grid(rows, caption=caption, legend=self.scoring.legend(), title_every_row=True).save(sheet)


def _shortened(path: str) -> str:
    name = stem_of(Path(path))
    return name if len(name) <= LONGEST_TITLE else "…" + name[1 - LONGEST_TITLE :]
