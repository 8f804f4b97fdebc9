"""This module writes the pieces of Markdown that the pages share."""

from collections.abc import Iterable, Sequence


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a table, in whose cells a bar stays text."""
    lines = headings, ["---"] * len(headings), *rows
    return "\n".join(f"| {' | '.join(cell.replace('|', '&#124;') for cell in cells)} |" for cells in lines)


def fenced(text: str, language: str) -> str:
    """Return a block of code."""
    return f"```{language}\n{text}\n```"


def joined(words: Iterable[str], conjunction: str = "and") -> str:
    """Return the words as a sentence lists them."""
    *others, last = words
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def names(each: Iterable[object]) -> list[str]:
    """Return each name as code."""
    return [f"`{name}`" for name in each]


def number(value: float) -> str:
    """Return a number as prose has it, such as 1,000 or 120 million."""
    for unit, word in (10**9, "billion"), (10**6, "million"):
        if value >= unit and value % unit == 0:
            return f"{value // unit:g} {word}"
    return f"{int(value):,}" if value == int(value) else f"{value:g}"
