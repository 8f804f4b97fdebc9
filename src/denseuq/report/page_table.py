"""A table is prepared here for table.html, which shows it in a page."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

from denseuq.report.formats import (
    SAME_DATA,
    Table,
    best_cells,
    cell_text,
    csv_lines,
    is_out_of_the_running,
    latex_lines,
)
from denseuq.report.glossary import terms_in

# The cells of these columns are our own words. Others may hold a user's.
IN_OUR_WORDS = ("map", "calibrator", "statistic", "role")
# These columns tell the rows of one method apart.
DISTINGUISHING = (*SAME_DATA, "map", "calibrator")


@dataclass(frozen=True)
class TableCell:
    text: str
    interval: str
    is_number: bool
    is_best: bool
    meaning: str


@dataclass(frozen=True)
class PageTable:
    """A table prepared for table.html, with its best cells marked and its names explained."""

    table: Table
    methods: Mapping[str, str]  # the description of each

    @property
    def pinned(self) -> int:
        """Return the column that stays in view while the others scroll."""
        labels = [column.label for column in self.table.columns]
        return labels.index("method") if "method" in labels else 0

    def distinction(self, row: list[TableCell]) -> str:
        """Return the words that tell this row from the method's others. A narrow screen keeps them in view."""
        return ", ".join(row[place].text for place in self._distinguishing_columns)

    @cached_property
    def _distinguishing_columns(self) -> list[int]:
        """Return the numbers of the naming columns, such as the data set's, in which the rows differ."""
        naming = [number for number, column in enumerate(self.table.columns) if column.label in DISTINGUISHING]
        return [number for number in naming if len({row[number] for row in self.table.rows}) > 1]

    @cached_property
    def rows(self) -> list[list[TableCell]]:
        best = best_cells(self.table)
        rows: list[list[TableCell]] = [[] for _ in self.table.rows]
        for number, row in enumerate(self.table.rows):
            for place, (column, value) in enumerate(zip(self.table.columns, row, strict=True)):
                text = cell_text(column, value, with_interval=False)
                interval = cell_text(column, value, self.table.show_intervals).removeprefix(text)
                is_number = not isinstance(value, str)
                meaning = "" if is_number else self.meaning(text, column.label)
                rows[number].append(TableCell(text, interval, is_number, (number, place) in best, meaning))
        return rows

    def meaning(self, text: str, under: str = "") -> str:
        """Explain the names in a cell under that heading or, by default, in a heading."""
        return " ".join(self._names_in(text, under).values())

    def _names_in(self, text: str, under: str) -> dict[str, str]:
        name = text.partition(" ")[0]
        if name in self.methods and under in ("", "method", "noise head", "control"):
            return {name: self.methods[name]}
        return terms_in(text) if under in ("", *IN_OUR_WORDS) else {}

    @property
    def names(self) -> dict[str, str]:
        """Return every name that the table explains, for a reader who has no pointer to hover with."""
        names: dict[str, str] = {}
        for column in self.table.columns:
            names |= self._names_in(column.group, "") | self._names_in(column.label, "")
        for row in self.table.rows:
            for column, value in zip(self.table.columns, row, strict=True):
                if isinstance(value, str):
                    names |= self._names_in(value, column.label)
        return names

    @property
    def downloads(self) -> dict[str, dict[str, object]]:
        return {"csv": csv_lines(self.table)._asdict(), "tex": latex_lines(self.table)._asdict()}

    def sorts_last(self, row: int) -> bool:
        """Return whether this row must not look the best, as that of a control that knows the truth."""
        return is_out_of_the_running(self.table.rows[row])

    def find_cell(self, title: str, cells: Mapping[str, Collection[str]]) -> tuple[int, int] | None:
        """Return the row that has one of these texts under each of these headings, and the column with that title."""
        titles = [column.title for column in self.table.columns]
        wanted = {titles.index(heading): texts for heading, texts in cells.items()}
        rows = (n for n, row in enumerate(self.table.rows) if all(row[at] in texts for at, texts in wanted.items()))
        return next(((row, titles.index(title)) for row in rows), None)
