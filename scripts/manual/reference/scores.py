"""This page defines each score. A docstring does so in a section `Scores:`, and else the report's glossary does."""

import re
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from functools import cache

from denseuq.evaluation.scorecard import ARROWS, QUESTIONS
from denseuq.metrics.uncertainty_scores import MAPS
from denseuq.metrics.unknown import JOINED
from denseuq.report import columns
from denseuq.report.glossary import terms_in
from denseuq.tasks.registry import TASKS, task_of
from denseuq.tasks.reporting import Column, Reporting

from .docstrings import MissingText, as_markdown, details, entries, paragraphs, section_of
from .markdown import names, table
from .scoring import scores_of

OF_MAPS = "metrics.uncertainty_scores"
SECTIONS = {
    "Masks and classes": ("metrics.overlap",),
    "Salient and camouflaged objects": ("metrics.masks",),
    "Depth": ("tasks.depth.scoring",),
    "Deblurring": ("tasks.deblurring.scoring",),
    "Calibration": ("metrics.calibration",),
    "Finding wrong pixels": ("metrics.ranking:ranking_scores", f"{OF_MAPS}:kept_precision_scores"),
    "Maps and their controls": (OF_MAPS,),
    "PAvPU": (f"{OF_MAPS}:pavpu_scores",),
    "Describing a map": (f"{OF_MAPS}:location_scores", "metrics.agreement"),
    "Whole cases": ("metrics.queue", "metrics.intervals:equal_coverage_scores"),
    "Objects": ("metrics.objects",),
    "Several annotators": ("metrics.annotators",),
    "Guarantees": ("metrics.sets:guarantee_scores", "metrics.intervals:guaranteed_interval_scores"),
    "Shift": ("metrics.pooling:detection_auroc", "metrics.sets:equal_risk_sizes"),
    "Known label noise": ("metrics.label_noise",),
    "Unknown objects": ("metrics.unknown",),
    "What more data changes": ("metrics.more_data", "metrics.more_data:change_scores"),
}
# These sections take a task's remaining scores of accuracy from the glossary.
GLOSSED = {"Salient and camouflaged objects": "sod", "Depth": "depth", "Deblurring": "deblur"}
ANY_MAP = "|".join([*MAPS, JOINED, "truth", "control_[a-z]+"])
PARTS = {"<map>": f"(?:{ANY_MAP})", "<n>": r"\d+", "<rule>": "[a-z]+", "_<pooling>": r"(?:_\w+)?"}


def blocks() -> Iterator[str]:
    by_task = {task: scores_of(task) | set(_reporting(task).accuracy) for task in TASKS}
    defined = definitions()
    # The glossary alone explains the diagnostics of a training, which are no scores.
    of_tables = _columns().keys() - (columns.DIAGNOSTICS.keys() - {"latent_share"})
    require_defined(of_tables.union(*by_task.values()), (key for each in defined.values() for key in each))
    yield from details("tasks.scoring")
    for heading, places in SECTIONS.items():
        yield f"## {heading}"
        notes = (paragraph for place in places for paragraph in paragraphs(place)[1:])
        yield from (as_markdown(note) for note in notes if section_of(note)[0] != "Scores")
        if rows := [_row(key, text, by_task) for key, text in defined[heading].items()]:
            yield table(("Score", "Definition", "Better", "Tasks"), rows)
    yield "## What score prints"
    yield from details("evaluation.scorecard", "evaluation.controls")
    yield "## Intervals"
    yield from details("evaluation.scores", "metrics.bootstrap")


def definitions() -> dict[str, dict[str, str]]:
    """Return the text of each key, by the heading above it. A key lists the names of one or more scores."""
    defined: dict[str, dict[str, str]] = {heading: {} for heading in SECTIONS}
    for heading, places in SECTIONS.items():
        for title, lines in (section_of(paragraph) for place in places for paragraph in paragraphs(place)):
            defined[heading] |= entries(lines) if title == "Scores" else {}
    keys = [key for texts in defined.values() for key in texts]
    for heading, task in GLOSSED.items():
        for name, column in _reporting(task).accuracy.items():
            if not any(defines(key, name) for key in keys) and (terms := terms_in(column.label)):
                defined[heading][name] = " ".join(terms.values())
    return defined


def defines(key: str, score: str) -> bool:
    """Return whether a key covers this score, which may end in the name of a map or of a control."""
    for part, pattern in PARTS.items():
        key = key.replace(part, pattern)
    return bool(re.fullmatch(f"(?:{key.replace(', ', '|')})(?:_(?:{ANY_MAP}))?", score))


def require_defined(scores: Iterable[str], keys: Iterable[str]) -> None:
    """Raise unless each score has exactly one definition."""
    keys = list(keys)
    for score in sorted(scores):
        if (count := sum(defines(key, score) for key in keys)) != 1:
            raise MissingText(f"the score {score} needs one line under `Scores:` in a docstring, and has {count}")


@cache
def _columns() -> dict[str, Column]:
    """Return the columns of the report's tables, by their scores."""
    tables = [each for each in vars(columns).values() if isinstance(each, dict)]
    for task in TASKS:
        tables += [dict(_reporting(task).accuracy), dict(_reporting(task).calibration)]
    return {name: column for each in tables for name, column in each.items() if isinstance(column, Column)}


def _row(key: str, text: str, by_task: Mapping[str, set[str]]) -> tuple[str, str, str, str]:
    own = key.split(", ")
    tasks = [task for task, scores in by_task.items() if any(defines(key, score) for score in scores)]
    where = "All" if len(tasks) == len(TASKS) else ", ".join(names(tasks)) or "Only in a study"
    directions = list(map(_better, own))
    better = directions[0] if len(set(directions)) == 1 else ", ".join(each or "neither" for each in directions)
    return ", ".join(names(own)), text, better.capitalize(), where


def _better(name: str) -> str:
    """Return which values are better, as `denseuq score` says, or else as the report's arrow does."""
    patterns = (pair for each in QUESTIONS.values() for pair in each.items())
    if better := next(better for pattern, better in patterns if fnmatchcase(name, pattern)):
        return better
    titles = [column.title for score, column in _columns().items() if defines(name, score)]
    return next((word for arrow, word in ARROWS.items() if titles and all(arrow in title for title in titles)), "")


def _reporting(task: str) -> Reporting:
    return task_of(task).with_channels(3).reporting
