"""A table is written as CSV, Markdown and LaTeX."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from denseuq.files import atomic, csv_text, inert, write_text
from denseuq.metrics.bootstrap import Estimate
from denseuq.tasks.reporting import Column

Value = str | int | float | Estimate | None
BEST = "The best value among rows of the same data is bold, whether or not its lead is clear."
SAME_DATA = ("data set", "condition", "training images")
OUT_OF_THE_RUNNING = re.compile(r"^control: true|^truth$| \(outdated\)$")
# A page of LaTeX's article class, in 12 points, has room for so many lines beside a table's headings.
LINES_ON_A_PAGE = 33
LETTERS_ON_A_LINE = 65
FEWEST_ROWS = 12


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    columns: list[Column]
    rows: list[list[Value]]
    notes: list[str]
    show_intervals: bool = False  # the CSV always has them
    run_ids: tuple[str, ...] = ()
    for_people: "Table | None" = None  # in place of this one, everywhere but in its CSV file


class Lines(NamedTuple):
    """A table's text, in parts, so that the report can offer some rows in any order."""

    head: str
    rows: list[str]
    tail: str  # in a CSV, the notes, which end the first row
    page_break: str = ""  # in LaTeX, what ends a float and starts the next
    rows_on_a_page: int = 0


def write_tables(tables: Iterable[Table], folder: Path) -> None:
    with atomic(folder) as partial:
        for table in tables:
            write_text(partial / f"{table.name}.csv", as_csv(table))
            write_text(partial / f"{table.name}.md", as_markdown(table.for_people or table))
            write_text(partial / f"{table.name}.tex", as_latex(table.for_people or table))


def csv_lines(table: Table) -> Lines:
    """Return the table as CSV, in which a column of estimates becomes three: the value, low and high."""
    estimated = [any(isinstance(value, Estimate) for value in column) for column in zip(*table.rows, strict=True)]
    header = []
    for column, has_interval in zip(table.columns, estimated, strict=True):
        header += [column.title, f"{column.title} low", f"{column.title} high"] if has_interval else [column.title]
    rows = []
    for row in table.rows:
        cells: list[object] = []
        for value, has_interval in zip(row, estimated, strict=True):
            if isinstance(value, Estimate):
                cells += [f"{number:.6g}" for number in value.numbers]
            else:
                cells += [inert(value)] * (3 if has_interval else 1)
        rows.append(_csv_line([*cells, ""]))
    notes = _csv_line(["", " ".join(table.notes)]).removeprefix(",")
    return Lines(_csv_line([*map(inert, header), "notes"]), rows, notes)


def _csv_line(cells: Sequence[object]) -> str:
    return csv_text([cells]).removesuffix("\n")


def as_csv(table: Table) -> str:
    head, (first, *rest), notes, *_ = csv_lines(table)
    return "\n".join([head, first + notes, *rest, ""])


def as_markdown(table: Table) -> str:
    headings = [markdown_text(column.title) for column in table.columns]
    rows = [list(map(markdown_text, _row_texts(table, row))) for row in table.rows]
    grid = markdown_table(headings, rows, [not isinstance(value, str) for value in table.rows[0]])
    notes = [f"- {markdown_text(note)}" for note in table.notes]
    return "\n".join([f"**{markdown_text(table.title)}**", "", grid, "", *notes, ""])


def markdown_table(headings: Sequence[str], rows: Iterable[Sequence[str]], numeric: Sequence[bool] = ()) -> str:
    """Return a table of cells that are Markdown already. The columns that are `numeric` are aligned to the right."""
    rule = "|" + "".join("--:|" if is_numeric else ":--|" for is_numeric in numeric or [False] * len(headings))
    head, *body = (f"| {' | '.join(cells)} |" for cells in (headings, *rows))
    return "\n".join([head, rule, *body])


def latex_lines(table: Table) -> Lines:
    """Return the table as a float. A long one goes on in further floats, since longtable cannot shrink a wide one."""

    def line(cells: Iterable[str]) -> str:
        return " & ".join(cells) + r" \\"

    groups = column_groups(table)
    best = best_cells(table)
    alignment = "".join("l" if isinstance(value, str) else "r" for value in table.rows[0])
    caption = " ".join([f"{table.title}.", BEST, *table.notes] if best else [f"{table.title}.", *table.notes])
    opening = [
        r"% Needs \usepackage{booktabs,adjustbox}",
        r"\begin{table*}",
        rf"\caption{{{_latex_text(caption)}}}",
        rf"\label{{tab:{table.name}}}",
    ]
    continuation = [
        r"\extrafloats{1}",  # LaTeX holds only a few dozen that wait for their page
        r"\begin{table*}",
        r"\addtocounter{table}{-1}",
        rf"\caption[]{{{_latex_text(table.title)}, continued.}}",
    ]
    head = [
        r"\centering",
        r"\begin{adjustbox}{max width=\textwidth}",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
    ]
    if len(groups) > 1:
        head.append(line(rf"\multicolumn{{{span}}}{{c}}{{{_latex_text(name)}}}" for name, span in groups))
    head += [line(_latex_text(column.label) for column in table.columns), r"\midrule"]
    rows = []
    for number, row in enumerate(table.rows):
        texts = enumerate(map(_latex_text, _row_texts(table, row)))
        rows.append(line(rf"\textbf{{{text}}}" if (number, place) in best else text for place, text in texts))
    tail = r"\bottomrule", r"\end{tabular}", r"\end{adjustbox}", r"\end{table*}"
    page_break = "\n".join([*tail, *continuation, *head])
    rows_on_a_page = max(LINES_ON_A_PAGE - 1 - len(caption) // LETTERS_ON_A_LINE, FEWEST_ROWS)
    return Lines("\n".join([*opening, *head]), rows, "\n".join(tail), page_break, rows_on_a_page)


def as_latex(table: Table) -> str:
    head, rows, tail, page_break, length = latex_lines(table)
    pages = ("\n".join(rows[start : start + length]) for start in range(0, len(rows), length))
    return "\n".join([head, f"\n{page_break}\n".join(pages), tail, ""])


def column_groups(table: Table) -> list[tuple[str, int]]:
    """Return the name of each group of neighbouring columns, and how many it spans."""
    return [(name, len(list(members))) for name, members in groupby(column.group for column in table.columns)]


def is_out_of_the_running(row: Sequence[Value]) -> bool:
    """Return whether the row knows the truth or is outdated, and so is never the best."""
    return any(isinstance(value, str) and OUT_OF_THE_RUNNING.search(value) for value in row)


def best_cells(table: Table) -> set[tuple[int, int]]:
    """Return the row and column of each best value, as printed, under each arrow and among rows of the same data."""
    data_columns = [place for place, column in enumerate(table.columns) if column.label in SAME_DATA]
    # Cells are rivals if they have the same data and column. A merit is higher for the better value.
    merits: dict[tuple[Value, ...], dict[tuple[int, int], float]] = defaultdict(dict)
    for number, row in enumerate(table.rows):
        if is_out_of_the_running(row):
            continue
        data = [row[place] for place in data_columns]
        for place, (column, value) in enumerate(zip(table.columns, row, strict=True)):
            if isinstance(value, Estimate) and ("↑" in column.title or "↓" in column.title):
                printed = round(value.value, column.decimals)
                merits[*data, place][number, place] = printed if "↑" in column.title else -printed
    contested = [rivals for rivals in merits.values() if len(set(rivals.values())) > 1]
    return {cell for rivals in contested for cell, merit in rivals.items() if merit == max(rivals.values())}


def _row_texts(table: Table, row: Sequence[Value]) -> list[str]:
    return [cell_text(*cell, table.show_intervals) for cell in zip(table.columns, row, strict=True)]


def cell_text(column: Column, value: Value, with_interval: bool) -> str:
    places = f".{column.decimals}f"
    if isinstance(value, Estimate):
        interval = f" ({value.low:{places}}, {value.high:{places}})" if with_interval else ""
        return f"{value.value:{places}}{interval}"
    return "-" if value is None else format(value, places if isinstance(value, float) else "")


def _on_one_line(text: str) -> str:
    """Escape control characters. A file's name may hold a line break, which would end a row."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", lambda found: ascii(found[0])[1:-1], text)


def markdown_text(text: str) -> str:
    """Escape a text, so that Markdown shows it as it is."""
    return re.sub(r"([\\`*_|<>\[\]])", r"\\\1", _on_one_line(text))


_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "[": "{[}",  # after a line break it would open an argument
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "λ": r"$\lambda$",  # Unicode spells it "lamda"
}
_GREEK = {letter: unicodedata.name(letter).split()[-1].lower() for letter in "αβγδεζηθικμνξπρστυφχψω"}
_LATEX |= {letter: f"$\\{name}$" for letter, name in _GREEK.items()}
_TYPESET = "ßæÆøØœŒłŁ°±"


def _latex_text(text: str) -> str:
    return "".join(map(_latex_character, _on_one_line(text)))


def _latex_character(character: str) -> str:
    """Escape a character. pdfLaTeX stops at one that its fonts lack, so that is given by its code point."""
    if character in _LATEX:
        return _LATEX[character]
    parts = unicodedata.normalize("NFD", character)
    # The fonts have the Latin letters with any accent but the ogonek.
    is_latin = character < "\u017f" and parts[0].isascii() and "\N{COMBINING OGONEK}" not in parts
    return character if is_latin or character in _TYPESET else f"{{[}}U+{ord(character):04X}]"
