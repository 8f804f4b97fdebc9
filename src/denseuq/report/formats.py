"""One table as CSV, Markdown and LaTeX."""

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
from denseuq.metrics.columns import Column

Value = str | int | float | Estimate | None
BEST = "The best value among rows of the same data is bold, whether or not its lead is clear."
SAME_DATA = ("data set", "condition", "training images")
OUT_OF_THE_RUNNING = re.compile(r"^control: true|^truth$| \(outdated\)$")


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


def write_tables(tables: Iterable[Table], folder: Path) -> None:
    with atomic(folder) as partial:
        for table in tables:
            write_text(partial / f"{table.name}.csv", as_csv(table))
            write_text(partial / f"{table.name}.md", as_markdown(table.for_people or table))
            write_text(partial / f"{table.name}.tex", as_latex(table.for_people or table))


def csv_lines(table: Table) -> Lines:
    estimated = [any(isinstance(value, Estimate) for value in column) for column in zip(*table.rows, strict=True)]
    header = [
        f"{column.title}{suffix}"
        for column, wide in zip(table.columns, estimated, strict=True)
        for suffix in (("", " low", " high") if wide else ("",))
    ]
    rows: list[Sequence[object]] = [[*map(inert, header), "notes"]]
    for row in table.rows:
        cells: list[object] = []
        for value, wide in zip(row, estimated, strict=True):
            cells += (
                [f"{x:.6g}" for x in value.numbers]
                if isinstance(value, Estimate)
                else [inert(value)] * (3 if wide else 1)
            )
        rows.append([*cells, ""])
    head, *lines, notes = (csv_text([row]).removesuffix("\n") for row in [*rows, ["", " ".join(table.notes)]])
    return Lines(head, lines, notes.removeprefix(","))


def as_csv(table: Table) -> str:
    head, (first, *rest), notes = csv_lines(table)
    return "\n".join([head, first + notes, *rest, ""])


def as_markdown(table: Table) -> str:
    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(map(_markdown_text, cells))} |"

    rule = "|" + "".join(":--|" if isinstance(value, str) else "--:|" for value in table.rows[0])
    lines = [f"**{_markdown_text(table.title)}**", "", line(column.title for column in table.columns), rule]
    lines += [line(shown(table, row)) for row in table.rows]
    return "\n".join([*lines, "", *(f"- {_markdown_text(note)}" for note in table.notes), ""])


def latex_lines(table: Table) -> Lines:
    def line(cells: Iterable[str]) -> str:
        return " & ".join(cells) + r" \\"

    groups, best = column_groups(table), best_cells(table)
    alignment = "".join("l" if isinstance(value, str) else "r" for value in table.rows[0])
    caption = " ".join([f"{table.title}.", *[BEST] * bool(best), *table.notes])
    head = [
        r"% Needs \usepackage{booktabs,adjustbox}",
        r"\begin{table*}",
        rf"\caption{{{_latex_text(caption)}}}",
        rf"\label{{tab:{table.name}}}",
        r"\centering",
        r"\begin{adjustbox}{max width=\textwidth}",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
    ]
    if len(groups) > 1:
        head.append(line(rf"\multicolumn{{{span}}}{{c}}{{{_latex_text(name)}}}" for name, span in groups))
    head += [line(_latex_text(column.label) for column in table.columns), r"\midrule"]
    rows = [
        line(
            rf"\textbf{{{text}}}" if (number, place) in best else text
            for place, text in enumerate(map(_latex_text, shown(table, row)))
        )
        for number, row in enumerate(table.rows)
    ]
    tail = r"\bottomrule", r"\end{tabular}", r"\end{adjustbox}", r"\end{table*}"
    return Lines("\n".join(head), rows, "\n".join(tail))


def as_latex(table: Table) -> str:
    head, rows, tail = latex_lines(table)
    return "\n".join([head, *rows, tail, ""])


def column_groups(table: Table) -> list[tuple[str, int]]:
    """Each one's name, and its number of columns."""
    return [(name, len(list(members))) for name, members in groupby(column.group for column in table.columns)]


def best_cells(table: Table) -> set[tuple[int, int]]:
    """By row and column: the best as printed, under each heading with an arrow, among rows of the same data."""
    keys = [place for place, column in enumerate(table.columns) if column.label in SAME_DATA]
    rivals: dict[tuple[tuple[Value, ...], int], dict[int, float]] = defaultdict(dict)
    for number, row in enumerate(table.rows):
        if any(isinstance(value, str) and OUT_OF_THE_RUNNING.search(value) for value in row):
            continue
        for place, (column, value) in enumerate(zip(table.columns, row, strict=True)):
            sign = ("↑" in column.title) - ("↓" in column.title)
            if sign and isinstance(value, Estimate):
                rivals[tuple(row[key] for key in keys), place][number] = sign * round(value.value, column.decimals)
    return {
        (number, place)
        for (_, place), values in rivals.items()
        for number, value in values.items()
        if value == max(values.values()) > min(values.values())
    }


def shown(table: Table, row: Sequence[Value]) -> list[str]:
    return [cell_text(*cell, table.show_intervals) for cell in zip(table.columns, row, strict=True)]


def cell_text(column: Column, value: Value, with_interval: bool) -> str:
    places = f".{column.decimals}f"
    if isinstance(value, Estimate):
        return f"{value.value:{places}}" + f" ({value.low:{places}}, {value.high:{places}})" * with_interval
    return "-" if value is None else format(value, places if isinstance(value, float) else "")


def _on_one_line(text: str) -> str:
    """A file's name may hold a line break, which would end a row."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", lambda found: ascii(found[0])[1:-1], text)


def _markdown_text(text: str) -> str:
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
}
_GREEK = (
    *("alpha", "beta", "gamma", "delta", "epsilon", "zeta", "eta", "theta", "iota", "kappa", "lambda", "mu"),
    *("nu", "xi", "pi", "rho", "sigma", "tau", "upsilon", "phi", "chi", "psi", "omega"),
)
_LATEX |= {letter: f"$\\{name}$" for letter, name in zip("αβγδεζηθικλμνξπρστυφχψω", _GREEK, strict=True)}
_TYPESET = "ßæÆøØœŒłŁ°±"


def _latex_text(text: str) -> str:
    return "".join(map(_latex_character, _on_one_line(text)))


def _latex_character(character: str) -> str:
    """pdfLaTeX stops at a character that its fonts lack, so such a one is given by its code point."""
    if character in _LATEX:
        return _LATEX[character]
    parts = unicodedata.normalize("NFD", character)
    accented = character < "\u017f" and parts[0].isascii() and "\N{COMBINING OGONEK}" not in parts
    return character if accented or character in _TYPESET else f"{{[}}U+{ord(character):04X}]"
