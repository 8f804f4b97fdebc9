"""What do more draws buy, and what do they cost?

It scores each of `experiments.draws`, under the conditions `draws-5` and the like.
"""

import numpy as np

from denseuq.data.target import Target
from denseuq.engine.batches import Dataset
from denseuq.metrics.statistics import ImageStatistics, Statistics
from denseuq.study.experiments.trial import BRIEF, Trial
from denseuq.study.job import Work
from denseuq.uncertainty.maps import Planes

UNUSED = ("pavpu.", "pooled.", "location.", "level.control", "ranking.control_random", "ranking.control_edge")


def conditions(work: Work, data: Dataset) -> dict[str, Statistics]:
    trial = Trial(work, data)
    axis = getattr(trial.model, work.params["axis"])

    def measure(name: str, planes: Planes, target: Target) -> ImageStatistics:
        one_region = np.zeros(target.size, np.int32)
        statistics = trial.scoring.measure(name, planes, target, one_region, BRIEF)
        return {key: value for key, value in statistics.items() if not key.startswith(UNUSED)}

    trial.measured(measure, trial.images[:1])  # so that the first timing includes no warm-up
    found = {}
    for count in work.params["draws"]:
        axis.settings = axis.settings.model_copy(update={"draws": count})
        found[f"draws-{count}"] = trial.measured(measure, timed=True)
    return found
