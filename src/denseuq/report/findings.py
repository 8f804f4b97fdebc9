"""The report opens with the answers to the first few of a fixed list of questions.

Which questions are answered depends on what a study ran. It never depends on how the scores came out, except that no
answer is given twice.
"""

from collections.abc import Iterator
from itertools import chain, zip_longest

from denseuq.config.experiments import Claims
from denseuq.report.questions import QUESTIONS, Finding
from denseuq.report.results import Result
from denseuq.report.scoreboard import Scoreboard
from denseuq.work import grouped

COUNT = 3


def main_findings(results: list[Result], bounds: Claims) -> list[Finding]:
    """Return the study's first findings, or fewer if it can answer no more questions. Its tasks take turns."""
    current = (r for r in results if not r.outdated and not r.calibrator)
    by_task = [_answers(of_task, bounds) for of_task in grouped(current, lambda r: r.task).values()]
    findings: dict[str, Finding] = {}
    for finding in filter(None, chain.from_iterable(zip_longest(*by_task))):
        findings.setdefault(finding.headline, finding)
    return list(findings.values())[:COUNT]


def _answers(results: list[Result], bounds: Claims) -> Iterator[Finding]:
    """Answer each question on the network and test set that have the most runs, among those that can answer it."""
    boards = [Scoreboard(of_place, bounds) for of_place in grouped(results, lambda r: r.place).values()]
    boards.sort(key=lambda board: -sum(map(len, board.methods)))
    for question in QUESTIONS:
        if finding := next(filter(None, map(question, boards)), None):
            yield finding
