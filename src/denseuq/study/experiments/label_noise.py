"""Which map recovers the label noise that generated scenes were drawn with?"""

from typing import Any

import numpy as np

from denseuq.data.images import resize
from denseuq.data.scenes import read_noise
from denseuq.engine.batches import Dataset
from denseuq.metrics.uncertainty_scores import JUDGED_MAPS
from denseuq.metrics.recovery import recovery_sums
from denseuq.metrics.statistics import Statistics
from denseuq.study.experiments.trial import Trial
from denseuq.study.job import Work


def conditions(work: Work, data: Dataset) -> dict[str, Statistics]:
    trial = Trial(work, data)
    briefly = trial.briefly()

    def measure(name: str, planes: dict[str, np.ndarray], target: np.ndarray) -> dict[str, Any]:
        truth = resize(read_noise(work.inputs["truth"], name, work.params["kind"]), target.shape[:2], nearest=True)
        maps = {key: planes[key] for key in JUDGED_MAPS if key in planes}
        return briefly(name, planes, target) | recovery_sums(maps, truth)

    return {"known-noise": trial.measured(measure)}
