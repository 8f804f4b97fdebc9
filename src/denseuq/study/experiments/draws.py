"""What do more draws buy, and what do they cost?"""

from typing import Any

import numpy as np

from denseuq.engine.batches import Dataset
from denseuq.metrics.statistics import Statistics
from denseuq.study.experiments.trial import Trial
from denseuq.study.job import Work
from denseuq.tasks import ScoringOptions

UNUSED = ("pavpu.", "pooled.", "location.", "level.control", "ranking.control_random", "ranking.control_edge")


def conditions(work: Work, data: Dataset) -> dict[str, Statistics]:
    trial = Trial(work, data)
    axis = getattr(trial.model, work.params["axis"])

    def measure(name: str, planes: dict[str, np.ndarray], target: np.ndarray) -> dict[str, Any]:
        one_region = np.zeros(target.shape[:2], np.int32)
        statistics = trial.scoring.measure_image(name, planes, target, one_region, ScoringOptions(brief=True))
        return {key: value for key, value in statistics.items() if not key.startswith(UNUSED)}

    trial.measured(measure, trial.images[:1])  # so that the first timing includes no warm-up
    found = {}
    for count in work.params["draws"]:
        axis.settings = axis.settings.model_copy(update={"draws": count})
        found[f"draws-{count}"] = trial.measured(measure, timed=True)
    return found
