"""Fitting calibrators to any model's maps and their targets."""

from collections.abc import Iterable

import numpy as np

from denseuq.calibration.stored import Calibration
from denseuq.data.target import Target
from denseuq.metrics.pooling import best_score
from denseuq.metrics.statistics import collect
from denseuq.tasks.scoring import ScoringOptions
from denseuq.tasks.task import Task
from denseuq.uncertainty.maps import Planes

IMAGES = 200  # the most that a calibration is fitted to


def fit_calibration(task: Task, examples: Iterable[tuple[str, Planes, Target]], *, held_out: bool) -> Calibration:
    """Fit the calibrators to each image's name, maps and target, which has the maps' size."""
    scoring = task.scoring
    calibrators = task.calibrators
    rng = np.random.default_rng(0)
    samples = []
    measured = []
    for name, planes, target in examples:
        if target.labelled.any() and planes["total"].any():
            measured.append((name, scoring.measure(name, planes, target, None, ScoringOptions(brief=True))))
            each = [calibrators.sample(planes, annotator, rng) for annotator in target.each()]
            samples.append({key: np.concatenate([one[key] for one in each]) for key in each[0]})

    fitted = Calibration()
    review_score = scoring.review_score
    if samples:
        statistics = collect(measured)
        fitted = calibrators.fit(samples, statistics.scores(scoring.summarise) if held_out else {})
        if held_out and review_score:
            review_score = best_score(statistics.columns, statistics.columns[scoring.accuracy]) or review_score
    return fitted.model_copy(update={"review_score": review_score})
