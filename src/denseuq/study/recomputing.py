"""This module checks that a study's tables follow from its statistics.

The code that wrote the tables must give the same bytes. Later code must give the same numbers, but may add and drop
columns, and word the tables in its own way.
"""

import csv
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from denseuq.provenance.record import Record
from denseuq.study.stages.tables import write_summary
from denseuq.work import grouped

KEY = ("task", "variant", "method", "seed", "dataset", "condition", "metric")
PRINTED_PRECISION = 2e-5  # the CSV files have six digits
NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?")


@dataclass(frozen=True)
class Comparison:
    """A comparison says how a stored table differs from the one that today's code writes."""

    wrong_line: int | None = None  # the first line that the statistics contradict
    expected: str = ""  # what they give in its place
    reworded: int = 0  # the lines with numbers that have no counterpart


def compare_tables(record: Record, results: Path, scratch: Path, later_code: bool) -> Iterator[tuple[Path, Comparison]]:
    """Write the tables of this record again into `scratch`, and yield each stored one with how it compares."""
    outputs = {role: scratch / Path(output.path).name for role, output in record.outputs.items()}
    write_summary({role: Path(used.path) for role, used in record.inputs.items()}, record.params, outputs)
    for output in record.outputs.values():
        files = [Path(output.path, name) for name in output.files] if output.files is not None else [Path(output.path)]
        for stored in filter(Path.exists, files):
            fresh = scratch / stored.relative_to(results)
            if not later_code:
                yield stored, _compare_lines(stored, fresh)
            elif stored.name == "metrics.csv":
                yield stored, _compare_metrics(stored, fresh, record)
            else:
                yield stored, _compare_numbers(stored, fresh)


def compare_page(stored: Path, today: str) -> Comparison:
    """Compare a study's page with the one that it gets today.

    Only a number in a table can be wrong. The prose also follows the notes, and decisions to keep or publish.
    """
    fresh = today.splitlines()
    by_wording = grouped(fresh, lambda line: NUMBER.sub("#", line))
    others = [(number, line) for number, line in enumerate(_lines(stored), 1) if line not in fresh]
    for number, line in others:
        if line.startswith("|") and (alike := by_wording.get(NUMBER.sub("#", line))):
            return Comparison(number, alike[0])
    return Comparison(reworded=max(len(others), len(set(fresh) - set(_lines(stored)))))


def _lines(path: Path) -> list[str]:
    return path.read_text("utf-8", "replace").splitlines() if path.exists() else []


def _compare_lines(stored: Path, fresh: Path) -> Comparison:
    for number, (found, expected) in enumerate(zip_longest(_lines(stored), _lines(fresh)), 1):
        if found != expected:
            return Comparison(number, expected or "")
    return Comparison()


def _compare_metrics(stored: Path, fresh: Path, record: Record) -> Comparison:
    """Compare metrics.csv score by score. Later code may add rows, but must give every stored one."""
    expected = {tuple(map(row.get, KEY)): row for row in csv.DictReader(_lines(fresh))}
    for number, row in enumerate(csv.DictReader(_lines(stored)), 2):
        today = expected.get(tuple(map(row.get, KEY)))
        if today is None:
            return Comparison(number, "no such score")
        columns = {"value": "value", "n": "n"}  # by stored column, today's
        # Earlier releases wrote a narrower interval as ci_*, and release 0.1 wrote no other.
        if "t_low" in row:
            columns |= {"t_low": "ci_low", "t_high": "ci_high"}
        elif not record.packages.get("denseuq", "").startswith("0.1."):
            columns |= {"ci_low": "ci_low", "ci_high": "ci_high"}
        if not all(_same(row.get(old) or "", today[new]) for old, new in columns.items()):
            return Comparison(number, ",".join(today.values()))
    return Comparison()


def _compare_numbers(stored: Path, fresh: Path) -> Comparison:
    """Compare the lines that have the same words, in the columns that both tables have."""
    stored_rows, stored_titles = _cells(stored)
    fresh_rows, fresh_titles = _cells(fresh)
    shared = set(stored_titles) & set(fresh_titles)
    by_wording = defaultdict(list)
    for cells in fresh_rows:
        line = _shared_cells(cells, fresh_titles, shared)
        by_wording[NUMBER.sub("#", line)].append(line)
    reworded = 0
    for number, cells in enumerate(stored_rows, 1):
        line = _shared_cells(cells, stored_titles, shared)
        candidates = by_wording[NUMBER.sub("#", line)]
        matches = [other for other in candidates if all(map(_same, NUMBER.findall(line), NUMBER.findall(other)))]
        if matches:
            candidates.remove(matches[0])
        elif candidates:
            return Comparison(number, candidates[0])
        elif NUMBER.search(line):
            reworded += 1
    return Comparison(reworded=reworded)


def _cells(path: Path) -> tuple[list[list[str]], list[str]]:
    """Return the cells of each line of a table, and the titles of its columns. A line of prose is a single cell."""
    lines = _lines(path)
    if not lines:
        return [], []
    if path.suffix == ".csv":
        rows = list(csv.reader(lines))
        # The notes end the first row, whose numbers must be checked even if they are reworded.
        return [*(row[:-1] for row in rows), *(row[-1:] for row in rows[1:2])], rows[0][:-1]
    if path.suffix == ".md":
        rows = [line.strip("| ").split(" | ") for line in lines]
        return rows, max(rows, key=len)
    if path.suffix == ".tex":
        rows = [re.sub(r"\\textbf\{(.*?)\}| \\\\$", r"\1", line).split(" & ") for line in lines]
        return rows, rows[lines.index(r"\midrule") - 1] if r"\midrule" in lines else []
    if path.suffix == ".json":
        # In metrics.json a score belongs to the run that heads its block.
        heading = ""
        rows = []
        for line in lines:
            heading = line if line.endswith("{") else heading
            rows.append([heading + line.rstrip(",")])
        return rows, []
    return [[line] for line in lines], []


def _shared_cells(cells: list[str], titles: list[str], shared: set[str]) -> str:
    """Return a line as text, without the columns that the other table lacks."""
    if len(cells) == len(titles):
        cells = [cell for cell, title in zip(cells, titles, strict=True) if title in shared]
    return ", ".join(cells)


def _same(stored: str, fresh: str) -> bool:
    try:
        return stored == fresh or math.isclose(float(stored), float(fresh), rel_tol=PRINTED_PRECISION, abs_tol=1e-12)
    except ValueError:
        return False
