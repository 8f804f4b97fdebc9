"""This page holds each claim with the bounds that the code puts on it, the verdicts and the experiments."""

from collections.abc import Iterator
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from denseuq.config.experiments import EXPERIMENTS
from denseuq.config.loading import load_params
from denseuq.report.claims import SUBJECTS
from denseuq.report.questions import QUESTIONS
from denseuq.report.results import BySeed
from denseuq.report.verdicts import Claim, Scores
from denseuq.tasks.registry import task_of

from .docstrings import ROOT, MissingText, details, place_of, whole
from .markdown import table

TITLES = {
    "accuracy": "accuracy",
    "maps": "the maps",
    "data": "training size and shift",
    "more_data": "what more data changes",
    "heads": "the heads",
    "calibration": "calibration",
    "labels": "labels",
    "cases": "whole cases",
}
ANY_VALUE = BySeed({0: np.ones(2)}, units=2)
CONDITIONS = {"size": ["train-25%"], "shift": ["blur-1", "shifted-to-another set"]}


class AnyMethod(list[str]):
    """This list holds every method, and shows one name for all of them."""

    def __contains__(self, method: object) -> bool:
        return True


@dataclass
class EveryScore(Scores):
    """These stand for a study that has every score, so that a claim makes all of its comparisons."""

    def __call__(self, metric: str, method: str = "", condition: str = "clean", calibrator: str = "") -> BySeed:
        return ANY_VALUE

    def in_training(self, diagnostic: str, method: str) -> BySeed:
        return ANY_VALUE

    def conditions(self, experiment: str, method: str) -> list[str]:
        return CONDITIONS.get(experiment, [experiment])

    def methods_with(self, metric: str) -> list[str]:
        return AnyMethod(["METHOD"])


def blocks() -> Iterator[str]:
    yield "A study tests each claim against a control, which is something simple that could pass for the method."
    yield "## Verdicts"
    yield from details("report.judgements", "report.verdicts")
    yield "## Bounds"
    yield "The bounds below follow from the block `claims` of `params.yaml`. [Scores](scores.md) defines the scores."
    yield from details("config.experiments")
    yield "In the tables, METHOD stands for each method of a study that has the score."
    result: Any = SimpleNamespace(place=("sod", "", ""), reporting=task_of("sod").reporting)
    scores = EveryScore([result], load_params(ROOT / "params.yaml").claims)
    for subject in SUBJECTS:
        name = subject.__name__.rpartition(".")[2]
        yield f"## Claims about {TITLES.get(name, name)}"
        yield from whole(f"report.claims.{name}")
        for claim in subject.CLAIMS:
            yield from _described(claim, scores)
    yield "## Experiments"
    yield from details("study.experiments")
    for experiment in EXPERIMENTS:
        yield f"### `{experiment}`"
        yield from whole(f"study.experiments.{experiment}")
    yield "## The report"
    yield from details("report.viewer", "report.questions")
    yield "\n".join(f"1. {next(whole(place_of(question))).replace('Say', 'It says', 1)}" for question in QUESTIONS)
    yield from details("report.advice")
    yield "## Results from other code"
    yield from details("report.captions:describe_other_code")


def _described(claim: Claim, scores: Scores) -> Iterator[str]:
    rows = [
        ("Control" if comparison.is_control else "Claim", reading.statistic, reading.requirement)
        for comparison in claim.comparisons(scores)
        for reading in comparison.readings
    ]
    if not rows:
        raise MissingText(f'the claim "{claim.text}" makes no comparison, even where a study has every score')
    seeds = f" It compares trainings, and so needs {scores.bounds.seeds} seeds." if claim.compares_runs else ""
    yield f"### {claim.text}"
    yield f"**Source:** {claim.source}. **Control:** {claim.control}.{seeds}"
    yield table(("Role", "Statistic", "Must be"), rows)
