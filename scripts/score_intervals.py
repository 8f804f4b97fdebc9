"""Measure how often the intervals of `denseuq score` hold: python scripts/score_intervals.py PREDICTIONS TARGETS TASK

All the cases stand for the source. Small sets are drawn from them, and an interval holds if it has the score of all.
"""

import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

from denseuq.config.study import Scoring
from denseuq.evaluation.files import score
from denseuq.evaluation.scorecard import Scorecard
from denseuq.evaluation.scores import Scores
from denseuq.metrics.statistics import Statistics
from denseuq.tasks.registry import task_of

SIZES = (2, 5, 10, 20, 50, 150)
TRIALS = 300


def shares_that_hold(scores: Scores, size: int) -> dict[str, float]:
    rng = np.random.default_rng(size)
    whole = scores.cases.statistics
    held = defaultdict(list)
    for _ in range(TRIALS):
        rows = rng.integers(len(whole.names), size=size)
        drawn = Statistics(list(map(str, range(size))), {key: column[rows] for key, column in whole.columns.items()})
        cases = replace(scores.cases, statistics=drawn, groups={})
        for row in Scorecard(Scores(drawn.scores(cases.summarise), cases)).first():
            if row.interval:
                held[row.name].append(row.interval[0] <= scores[row.name] <= row.interval[1])
    return {name: float(np.mean(each)) for name, each in held.items()}


def main() -> None:
    predictions, targets, task = sys.argv[1:]
    scores = score(Path(predictions), Path(targets), task_of(task), None, Scoring())
    with patch("denseuq.evaluation.scores.FEWEST_UNITS", 2):  # to see why fewer cases get no interval
        for size in SIZES:
            print(size, *(f"{name} {share:.2f}" for name, share in shares_that_hold(scores, size).items()))


if __name__ == "__main__":
    main()
