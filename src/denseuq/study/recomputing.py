"""Do a study's tables follow from its statistics?"""

import csv
import math
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

from denseuq.provenance.record import Record
from denseuq.study.stages.tables import write_summary

KEY = ("task", "variant", "method", "seed", "dataset", "condition", "metric")
NUMBERS = ("value", "ci_low", "ci_high", "n")
ADDED_NUMBERS = ("t_low", "t_high")  # which release fea731d did not write
PRINTED_PRECISION = 2e-5  # metrics.csv has six digits


def recomputed(record: Record, results: Path, scratch: Path) -> Iterator[tuple[Path, Path]]:
    """Each stored table, with the one that today's code writes from the same statistics and settings."""
    outputs = {role: scratch / Path(output.path).name for role, output in record.outputs.items()}
    write_summary({role: Path(used.path) for role, used in record.inputs.items()}, record.params, outputs)
    for fresh in sorted(path for path in scratch.rglob("*") if path.is_file()):
        if (stored := results / fresh.relative_to(scratch)).exists():
            yield stored, fresh


def first_other_line(stored: Path, fresh: Path) -> tuple[int, str] | None:
    lines = zip_longest(fresh.read_bytes().splitlines(), stored.read_bytes().splitlines(), fillvalue=b"")
    return next(((number, ours.decode()) for number, (ours, theirs) in enumerate(lines, 1) if ours != theirs), None)


def first_other_number(stored: Path, fresh: Path) -> tuple[int, str] | None:
    """In metrics.csv, to which later code may add rows and columns."""
    ours = {tuple(map(row.get, KEY)): row for row in _rows(fresh)}
    for number, row in enumerate(_rows(stored), 2):
        found = ours.get(tuple(map(row.get, KEY)))
        columns = [*NUMBERS, *(column for column in ADDED_NUMBERS if column in row)]
        if found is None or not all(_same(row.get(column) or "", found[column]) for column in columns):
            return number, ",".join(found.values()) if found else "no such score"
    return None


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        return list(csv.DictReader(file))


def _same(stored: str, fresh: str) -> bool:
    try:
        return stored == fresh or math.isclose(float(stored), float(fresh), rel_tol=PRINTED_PRECISION, abs_tol=1e-12)
    except ValueError:
        return False
