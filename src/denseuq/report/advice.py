"""Which method to use for which need, from one test set's results."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from denseuq.metrics.columns import Column
from denseuq.report.columns import OF_A_MAP
from denseuq.report.results import BySeed, Result, grouped


@dataclass(frozen=True)
class Advice:
    need: str
    score: Column
    values: dict[str, float]  # by method, and best first: the best, and all that are not clearly behind it
    cheapest: str
    seeds: list[int]
    control: float | None


def advise(results: list[Result]) -> Iterator[Advice]:
    """On the seeds that all methods have, so that none is compared at a disadvantage."""
    methods, shown = grouped(results, lambda r: r.method), results[0].reporting
    seeds = set.intersection(*({r.seed for r in runs} for runs in methods.values()))
    seconds = {name: min(r.seconds or math.inf for r in runs) for name, runs in methods.items()}
    for need, metric, column in (
        ("The most accurate prediction", shown.headline[0], shown.accuracy[shown.headline[0]]),
        ("Finding wrong pixels", "ause", OF_A_MAP["ause"]),
        ("An epistemic map that finds them", "ause_epistemic", OF_A_MAP["ause"]),
        ("Confidence that needs no calibrator", "nll", shown.calibration["nll"]),
    ):
        scores = {name: BySeed.of((r for r in runs if r.seed in seeds), metric) for name, runs in methods.items()}
        values = {name: found.value for name, score in scores.items() if (found := score.estimate)}
        if len(values) < 2:
            continue
        ranked = sorted(values, key=values.__getitem__, reverse="↑" in column.label)
        gaps = {name: (scores[name] - scores[ranked[0]]).estimate for name in ranked}
        level = {name: values[name] for name, gap in gaps.items() if gap and gap.low <= 0 <= gap.high}
        control = BySeed.of(methods[ranked[0]], "ause_control_edge").estimate if metric.startswith("ause") else None
        yield Advice(
            need, column, level, min(level, key=seconds.__getitem__), sorted(seeds), control.value if control else None
        )
