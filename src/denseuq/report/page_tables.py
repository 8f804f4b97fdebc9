"""A table as the report shows it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from denseuq.metrics.bootstrap import Estimate
from denseuq.report.formats import SAME_DATA, Table, best_cells, cell_text, column_groups, csv_lines, latex_lines
from denseuq.report.glossary import terms_in

# The columns whose cells are our own words. Others may hold a user's.
IN_OUR_WORDS = ("map", "calibrator", "statistic", "role")
TELLING = (*SAME_DATA, "map", "calibrator")


@dataclass(frozen=True)
class Cell:
    text: str
    interval: str
    is_number: bool
    is_best: bool
    meaning: str


@dataclass(frozen=True)
class PageTable:
    table: Table
    methods: Mapping[str, str]  # what each is

    @property
    def groups(self) -> list[tuple[str, int]]:
        return column_groups(self.table)

    @property
    def pinned(self) -> int:
        """The column that stays in view while the others scroll."""
        labels = [column.label for column in self.table.columns]
        return labels.index("method") if "method" in labels else 0

    def beside(self, row: list[Cell]) -> str:
        """What tells a method's rows apart. A narrow screen keeps it in view."""
        return ", ".join(row[place].text for place in self._telling)

    @cached_property
    def _telling(self) -> list[int]:
        columns = enumerate(zip(self.table.columns, zip(*self.table.rows, strict=True), strict=True))
        return [place for place, (column, cells) in columns if column.label in TELLING and len(set(cells)) > 1]

    @cached_property
    def rows(self) -> list[list[Cell]]:
        best, rows = best_cells(self.table), list[list[Cell]]()
        for number, row in enumerate(self.table.rows):
            rows.append([])
            for place, (column, value) in enumerate(zip(self.table.columns, row, strict=True)):
                text, whole = (cell_text(column, value, wide) for wide in (False, self.table.show_intervals))
                meaning = self.meaning(text, column.label) if isinstance(value, str) else ""
                is_number = value is None or isinstance(value, Estimate | int | float)
                rows[-1].append(Cell(text, whole.removeprefix(text), is_number, (number, place) in best, meaning))
        return rows

    def meaning(self, text: str, under: str = "") -> str:
        """Of a cell under that heading, or of a heading."""
        return " ".join(self._names_in(text, under).values())

    def _names_in(self, text: str, under: str) -> dict[str, str]:
        name = text.partition(" ")[0]
        if name in self.methods and under in ("", "method", "noise head", "control"):
            return {name: self.methods[name]}
        return terms_in(text) if under in ("", *IN_OUR_WORDS) else {}

    @property
    def names(self) -> dict[str, str]:
        """All that it explains, for a reader who has no pointer to hover with."""
        columns = self.table.columns
        texts = dict.fromkeys((text, "") for column in columns for text in (column.group, column.label))
        for row in self.table.rows:
            texts |= {(value, c.label): None for c, value in zip(columns, row, strict=True) if isinstance(value, str)}
        return {name: meaning for text in texts for name, meaning in self._names_in(*text).items()}

    @property
    def downloads(self) -> dict[str, dict[str, str | list[str]]]:
        return {"csv": csv_lines(self.table)._asdict(), "tex": latex_lines(self.table)._asdict()}

    def find_cell(self, heading: str, cells: Mapping[str, str]) -> tuple[int, int]:
        """The row with these `cells` under their headings, and the column of that `heading`."""
        labels = [column.label for column in self.table.columns]
        wanted = {labels.index(label): text for label, text in cells.items()}
        rows = (n for n, row in enumerate(self.table.rows) if all(row[place] == text for place, text in wanted.items()))
        return next(rows), labels.index(heading)
