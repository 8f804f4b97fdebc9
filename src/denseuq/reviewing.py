"""This module writes the page on which people look through cases and decide on them, as `denseuq review` does."""

import logging
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from denseuq.data.findings import Findings, messages
from denseuq.errors import InputError
from denseuq.evaluation.inspecting import Inspected, Inspector
from denseuq.evaluation.measurer import classes_in
from denseuq.files import write_text
from denseuq.guarantees.guarantee import as_guarantees
from denseuq.guarantees.in_use import warnings_of
from denseuq.io.predictions import case_files
from denseuq.io.review_cases import ReviewCases, task_named_by
from denseuq.io.review_tables import Queue, read_decisions, read_issues, read_queue
from denseuq.io.sources import ModelCounter
from denseuq.report.templates import filled, require_replaceable
from denseuq.report.viewer import Chunks, ViewerSet, viewer_data
from denseuq.tasks.task import Task
from denseuq.work import map_within, progress, usable_cores

log = logging.getLogger(__name__)
MARK = '<meta name="generator" content="denseuq review">'


class Written(NamedTuple):
    page: Path
    cases: int
    problems: list[str]  # of the cases that it lacks


def review(
    source: Path,
    images: Path,
    out: Path,
    task_called: Callable[[str], Task],
    *,
    task: str | None = None,
    targets: Path | None = None,
    issues: Path | None = None,
    guarantees: Sequence[Path] = (),
) -> Written:
    """Write the page for a folder of predictions, or for a table of `label-issues` alone."""
    page = out / "review.html"
    require_replaceable(page, MARK, "review")
    chunks = Chunks(page)
    decisions = read_decisions(out / "decisions.csv")
    findings = Findings()
    is_a_table = source.suffix.lower() == ".csv"
    if is_a_table and issues:
        raise InputError("--issues goes with a folder of predictions; give the table only once")
    table = source if is_a_table else issues
    suspects = read_issues(table) if table else {}
    if suspects and not targets:
        raise InputError("the labels to review are missing; give --targets the data folder that label-issues read")
    files = {} if is_a_table else case_files(source, findings)
    files = {name: file for name, file in files.items() if not suspects or name in suspects}
    if issues and not files:
        raise InputError(f"{source}: no prediction has the stem of a listed label, such as {next(iter(suspects))}")
    loaded = as_guarantees(list(guarantees))
    own_task = task_called(task or task_named_by(files.values()))
    cases = ReviewCases.open(files, suspects, images, targets, own_task, classes_in(loaded), findings)
    findings.report()
    inspector = Inspector(cases, loaded, findings)
    queue = None if suspects else read_queue(source / "review.csv", files)
    names = list(suspects or (queue.scores if queue else files))

    def attempt(name: str) -> Inspected | None:
        with findings.noting():
            return inspector.inspected(name, suspects.get(name), needs_priority=not queue)
        return None

    def values_of(name: str) -> int:
        return cases.reader.values_in(files[name]) if cases.reader and name in files else 0

    shown = ViewerSet(source.resolve().name, cases.task, chunks)
    models = ModelCounter()
    each = map_within(attempt, names, usable_cores(), values_of)
    for case in filter(None, progress(each, "drawing", len(names), announce=len(names) > 500)):
        flags = {"isUnfamiliar": case.source.is_unfamiliar, "wasSeen": case.source.has_seen}
        numbers = {name: number for name, number in case.numbers.items() if math.isfinite(number)}
        if queue:
            numbers["priority"] = queue.scores[case.name]
        shown.add_case(case.name, case.frame, case.part, case.first_slice, key=case.key, numbers=numbers, **flags)
        if case.name in files:
            models.add(case.source, files[case.name])
    if not shown.cases:
        findings.require_none()
    inspector.checks.numbering.require_agreement()
    order = "label" if suspects else _put_in_order(shown, queue, cases.task)
    warnings = messages(findings.warnings) + models.warnings() + warnings_of(inspector.measurer.in_use)
    for warning in warnings:
        log.warning(warning)
    problems = messages(findings.problems)
    about = {
        "order": order,
        "accuracy": "Dice" if cases.task.scoring.measured_classes() else cases.task.scoring.accuracy,
        "promises": [guarantee.promise for guarantee in loaded],
        "keepsObjects": any(guarantee.of == "objects" for guarantee in loaded),
        "decisions": decisions,
    }
    viewer = viewer_data([shown], chunks)
    notes = [f"Left out: {problem}" for problem in problems] + warnings
    write_text(page, filled("review.html", mark=MARK, viewer=viewer, about=about, warnings=notes))
    chunks.remove_earlier_files()
    return Written(page, len(shown.cases), problems)


def _put_in_order(shown: ViewerSet, queue: Queue | None, task: Task) -> str:
    """Put the likeliest mistakes first, as `predict` has or else would. Return the name of the score that does it."""
    if queue:
        return queue.scored_by
    numbers = {name: case["numbers"] for name, case in shown.cases.items()}
    if all("priority" in own for own in numbers.values()):
        order = sorted(numbers, key=lambda name: -numbers[name]["priority"])
        scored_by = str(task.scoring.review_score)
    else:
        order = sorted(numbers, key=lambda name: numbers[name].get("expected_dice", 1))
        scored_by = "expected_dice" if any("expected_dice" in own for own in numbers.values()) else "name"
    shown.cases = {name: shown.cases[name] for name in order}
    return scored_by
