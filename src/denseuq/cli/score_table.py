"""This module prints scores as a table for people to read."""

import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from denseuq.evaluation.scorecard import COUNTS, PROMISE, Row, Scorecard
from denseuq.evaluation.scores import ENOUGH_UNITS, FEWEST_UNITS, Scores

WIDTH = 80
HEADINGS = ("score", "value", "95% interval", "better", "control", "verdict")
CONTROLS = {
    "input": "the unchanged input",
    "majority": "the commonest class everywhere",
    "hard": "the same prediction, taken as certain",
    "edge": "a map of the prediction's own edges",
    "band": "the best Gaussian band around the predicted outline",
    "object": "the predicted object, taken as a map",
    "random": "a random order",
    "size": "the smallest objects first",
    "constant": "one answer for all cases",
    "levels": "the level sets of the probability",
    PROMISE: "what the guarantee promises",
}


def print_scores(scores: Scores, *, with_all: bool = False) -> None:
    """Print the most useful scores with their controls and, if asked, all the others below them."""
    card = Scorecard(scores)
    first = card.first()
    rest = card.rest() if with_all else []
    for name in (name for name in COUNTS if name in scores):
        print(f"{name}  {scores[name]:.0f}")
    for line in *_table(first), *_table(rest), "", *_legend(first, scores.cases.task.reporting.own_controls):
        print(line)
    for note in _notes(scores, first + rest):
        print(textwrap.fill(note, WIDTH))


def _table(rows: Sequence[Row]) -> Iterator[str]:
    """Yield the rows in columns, under the question that each answers. A column that is empty is left out."""
    if not rows:
        return
    columns = zip(HEADINGS, *map(_cells, rows), strict=True)
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns if any(column[1:])]
    heading, *lines = ("  ".join(cells).rstrip() for cells in zip(*padded, strict=True))
    yield from ("", heading)
    for question, own in groupby(zip(rows, lines, strict=True), lambda each: each[0].question):
        yield from ("", question, *(line for _, line in own))


def _cells(row: Row) -> tuple[str, ...]:
    decimals = _decimals(row.value)
    interval = " to ".join(f"{end:z.{decimals}f}" for end in row.interval or ())
    control = f"{row.control.value:z.{decimals}f} {row.control.kind}" if row.control else ""
    verdict = row.control.verdict if row.control else ""
    return row.name, f"{row.value:z.{decimals}f}", interval, row.better, control, verdict


def _decimals(value: float) -> int:
    """Return 4 for most values, fewer for a large one, and enough to show two digits of a tiny one."""
    magnitude = math.floor(math.log10(abs(value))) if abs(value) > 1e-7 else 0
    return max(4 - magnitude, 0) if magnitude >= 0 else min(max(4, 1 - magnitude), 6)


def _legend(rows: Sequence[Row], own_controls: Mapping[str, str]) -> list[str]:
    meanings = {**CONTROLS, **own_controls}
    kinds = dict.fromkeys(row.control.kind for row in rows if row.control)
    return [f"{kind}: {meanings[kind]}" for kind in kinds if kind in meanings]


def _notes(scores: Scores, rows: Sequence[Row]) -> Iterator[str]:
    units = scores.cases.units
    kind = "groups" if scores.cases.groups else "labelled cases"
    if "aligned" in scores:
        yield "Each prediction was first aligned to its target, which flatters its scores."
    if units < FEWEST_UNITS:
        yield f"A score's interval needs {FEWEST_UNITS} {kind}. With only {units}, others may score very differently."
        return
    yield f"The intervals come from resampling the {units} {kind}."
    if units < ENOUGH_UNITS:
        yield f"With fewer than {ENOUGH_UNITS} they tend to be too narrow, since rare failures may be missing."
    if not all(row.interval for row in rows):
        yield "A score has none if only a few cases define it, or if all cases agree on it."
