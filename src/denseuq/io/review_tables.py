"""This module reads the tables that the review page builds on: the queue, the suspect labels and the decisions."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from denseuq.data.modalities import NUMBERED
from denseuq.data.pairs import name_of, normalised
from denseuq.errors import FileError
from denseuq.files import from_inert, read_rows
from denseuq.io.tables import place_columns
from denseuq.uncertainty.components import Box

DECISIONS = ("", "accepted", "rejected")
ISSUE_WORDS = ("kind", "labelled_as", "predicted_as", "annotator")


class Queue(NamedTuple):
    scored_by: str
    scores: dict[str, float]  # of each case, the likeliest mistake first


class LabelIssue(NamedTuple):
    score: float
    words: dict[str, str]  # by their columns
    box: Box


def _records(path: Path, columns: Collection[str], origin: str) -> Iterator[dict[str, str]]:
    """Yield each row by its headings. Of two columns with one heading the first counts, as the other is a person's."""
    if not (lines := read_rows(path, columns)):
        raise FileError(path, f"lacks some of the columns {', '.join(columns)}; give the table {origin}")
    header, *rows = lines
    for row in filter(any, rows):
        cells = [*map(from_inert, row), *[""] * len(header)]
        yield {name: cells[header.index(name)] for name in header}


def _number(cell: str) -> float:
    return float(cell.replace(",", "."))  # a spreadsheet may have given it a decimal comma


def read_queue(path: Path, names: Collection[str]) -> Queue | None:
    """Return the order in which review.csv lists these cases, or None unless it lists them all by one score."""
    with suppress(OSError, FileError, ValueError):  # the order is then found from the predictions
        rows = {}
        for row in _records(path, ("image", "score", "scored_by"), "that predict wrote"):
            stem = name_of(Path(row["image"]))
            modality = None if stem in names else NUMBERED.fullmatch(stem)
            rows[modality[1] if modality else stem] = row
        scores = {name: _number(row["score"]) for name, row in rows.items() if name in names}
        kinds = {rows[name]["scored_by"] for name in scores}
        if len(scores) == len(names) and len(kinds) == 1:
            return Queue(kinds.pop(), dict(sorted(scores.items(), key=lambda item: -item[1])))
    return None


def read_issues(path: Path) -> dict[str, LabelIssue]:
    """Return the rows of a table of `label-issues` by their image, the most suspect first."""
    if not path.is_file():
        raise FileError(path, "no such file; give the table that label-issues wrote")
    issues = {}
    for row in _records(path, ("image", "score", "kind"), "that label-issues wrote"):
        try:
            ends = [int(row[column]) for column in place_columns(3) if row.get(column)]
            box = tuple(slice(first, last + 1) for first, last in zip(ends[::2], ends[1::2], strict=True))[::-1]
            words = {column: row[column] for column in ISSUE_WORDS if row.get(column)}
            issues[normalised(row["image"])] = LabelIssue(_number(row["score"]), words, box)
        except ValueError:
            raise FileError(path, "a score or a box is not as label-issues wrote it", f"for {row['image']}") from None
    if not issues:
        raise FileError(path, "lists no label")
    return dict(sorted(issues.items(), key=lambda item: -item[1].score))


def read_decisions(path: Path) -> dict[str, dict[str, str]]:
    """Return what a downloaded decisions.csv says, by the key of what was judged. Without the file there is nothing.

    The review page keeps decisions in the browser's local storage, under names that start with `denseuq-decisions/1/`,
    where 1 is the version. Its `decisions.csv` is read by the headings of its columns. A `key` joins `prediction` or
    `label`, a hash of the case's name and its image's file, and a hash of what was judged. For masks and classes that
    is the class of each pixel, so a change of the probabilities alone keeps a decision.
    """
    decisions = {}
    for row in _records(path, ("image", "decision", "note", "key"), "that the page downloads") if path.exists() else ():
        for key, decision in (row.get("earlier_key"), row.get("earlier_decision", "")), (row["key"], row["decision"]):
            if (word := decision.strip().lower()) not in DECISIONS:
                raise FileError(path, "a decision must be accepted, rejected or empty", f"one is {decision!r:.40}")
            if key and (word or row["note"]):
                decisions[key] = {"name": row["image"], "decision": word, "note": row["note"]}
    return decisions
