"""A study's page shows the main columns of its stored tables, and a few short tables whole."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from denseuq.report.captions import by_set_and_method
from denseuq.report.columns import MAPS, OF_A_MAP
from denseuq.report.formats import markdown_table, markdown_text
from denseuq.report.results import Result
from denseuq.tasks.reporting import Column

CALIBRATION = ("ece", "nll", "coverage_90")  # a task has two of these
# These tables answer a question that the main scores do not, as does any that has the paper's scores.
SHOWN_WHOLE = ("annotators", "cases", "size", "change", "moredata", "labels", "unknown", "leftout")
MOST_ROWS = 20


@dataclass(frozen=True)
class StoredTable:
    """A table as its Markdown file has it. All of its texts are already escaped."""

    title: str
    lines: list[str]  # the headings, the rule and the rows
    notes: list[str]

    @classmethod
    def read(cls, path: Path) -> Self:
        title, *lines = path.read_text("utf-8").splitlines()
        notes = [line.removeprefix("- ") for line in lines if line.startswith("- ")]
        return cls(title.strip("*"), [line for line in lines if line.startswith("|")], notes)

    @property
    def rows(self) -> list[dict[str, str]]:
        """Return each row's cells by their headings."""
        headings, _, *rows = (line[2:-2].split(" | ") for line in self.lines)
        return [dict(zip(headings, row, strict=True)) for row in rows]

    @property
    def quotes_the_paper(self) -> bool:
        return any("paper's" in heading and cell != "-" for row in self.rows for heading, cell in row.items())

    def column(self, column: Column, of_map: str | None = None) -> dict[tuple[str, str], str]:
        """Return the filled cells of a column by data set and method. In a table of maps, it takes one map's rows."""
        rows = (row for row in self.rows if row.get("map") == of_map)
        cells = {(row["data set"], row["method"]): row.get(markdown_text(column.title), "-") for row in rows}
        return {key: cell for key, cell in cells.items() if cell != "-"}


def task_section(results: list[Result], tables: dict[str, StoredTable]) -> Iterator[str]:
    """Yield the paragraphs on one task. `results` are its plain ones, and `tables` go by their names without it."""
    reporting = results[0].reporting
    yield f"## Scores in {reporting.title}"
    yield " ".join(filter(None, ["Brackets hold 95% intervals, and a row is the mean of its seeds.", reporting.note]))
    yield _main_table(results, tables)
    usual_notes = tables["accuracy"].notes
    for name, table in tables.items():
        if (name in SHOWN_WHOLE or table.quotes_the_paper) and len(table.rows) <= MOST_ROWS:
            yield f"### {table.title}"
            yield "\n".join(table.lines)
            if notes := [note for note in table.notes if note not in usual_notes]:
                yield " ".join(notes)


def _main_table(results: list[Result], tables: dict[str, StoredTable]) -> str:
    """Return each method's accuracy, its calibration, and how well its total map and the control find the errors."""
    reporting = results[0].reporting
    calibration = [reporting.calibration[name] for name in CALIBRATION if name in reporting.calibration]
    wanted: list[tuple[str, Column, str | None]] = [
        *(("accuracy", column, None) for column in reporting.headline_columns.values()),
        *(("calibration", column, None) for column in calibration),
        ("uncertainty", OF_A_MAP["error_auroc"], MAPS[""]),
        *(("uncertainty", OF_A_MAP["error_ap"], MAPS[suffix]) for suffix in ("", "_epistemic", "_control_edge")),
    ]
    columns = {}
    for name, column, of_map in wanted:
        if name in tables and (cells := tables[name].column(column, of_map)):
            columns[markdown_text(f"{column.title} ({of_map})" if of_map else column.title)] = cells
    rows = []
    for dataset, method, seeds in by_set_and_method(results):
        key = markdown_text(dataset), markdown_text(method)
        rows.append([*key, str(len(seeds)), *(cells.get(key, "-") for cells in columns.values())])
    return markdown_table(["data set", "method", "seeds", *columns], rows, [False, False] + [True] * (1 + len(columns)))
