"""One table as CSV, Markdown and LaTeX."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from denseuq.files import atomic, csv_text, inert, write_text
from denseuq.metrics.bootstrap import Estimate
from denseuq.metrics.columns import Column

Value = str | int | float | Estimate | None


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    columns: list[Column]
    rows: list[list[Value]]
    notes: list[str]
    show_intervals: bool = False  # the CSV always has them
    run_ids: tuple[str, ...] = ()


def write_tables(tables: Iterable[Table], folder: Path) -> None:
    with atomic(folder) as partial:
        for table in tables:
            for suffix, render in ("csv", as_csv), ("md", as_markdown), ("tex", as_latex):
                write_text(partial / f"{table.name}.{suffix}", render(table))


def as_csv(table: Table) -> str:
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
            is_estimate = isinstance(value, Estimate)
            cells += [f"{x:.6g}" for x in vars(value).values()] if is_estimate else [inert(value)] * (3 if wide else 1)
        rows.append([*cells, " ".join(table.notes) if row is table.rows[0] else ""])
    return csv_text(rows)


def as_markdown(table: Table) -> str:
    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(map(_markdown_text, cells))} |"

    rule = "|" + "".join(":--|" if isinstance(value, str) else "--:|" for value in table.rows[0])
    lines = [f"**{_markdown_text(table.title)}**", "", line(column.title for column in table.columns), rule]
    lines += [line(shown(table, row)) for row in table.rows]
    return "\n".join([*lines, "", *(f"- {_markdown_text(note)}" for note in table.notes), ""])


def as_latex(table: Table) -> str:
    def line(cells: Iterable[str]) -> str:
        return " & ".join(cells) + r" \\"

    groups = [(name, len(list(members))) for name, members in groupby(column.group for column in table.columns)]
    alignment = "".join("l" if isinstance(value, str) else "r" for value in table.rows[0])
    lines = [
        r"% Needs \usepackage{booktabs,adjustbox}",
        r"\begin{table*}",
        rf"\caption{{{_latex_text(' '.join([f'{table.title}.', *table.notes]))}}}",
        r"\centering",
        r"\begin{adjustbox}{max width=\textwidth}",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
    ]
    if len(groups) > 1:
        lines.append(line(rf"\multicolumn{{{span}}}{{c}}{{{_latex_text(name)}}}" for name, span in groups))
    lines += [line(_latex_text(column.label) for column in table.columns), r"\midrule"]
    lines += [line(map(_latex_text, shown(table, row))) for row in table.rows]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", r"\end{adjustbox}", r"\end{table*}", ""])


def shown(table: Table, row: Sequence[Value]) -> list[str]:
    cells = []
    for column, value in zip(table.columns, row, strict=True):
        places = f".{column.decimals}f"
        if isinstance(value, Estimate):
            interval = f" ({value.low:{places}}, {value.high:{places}})" if table.show_intervals else ""
            cells.append(f"{value.value:{places}}{interval}")
        else:
            cells.append("-" if value is None else format(value, places if isinstance(value, float) else ""))
    return cells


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
