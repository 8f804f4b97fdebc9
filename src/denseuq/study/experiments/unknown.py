"""Does a map find objects of a kind that the training set lacks (section 5.2)?

The masks of the sets in `unknown_in` mark those objects. The condition is `unknown-objects`.
"""

from dataclasses import replace

from denseuq.data.target import Target
from denseuq.engine.batches import Dataset
from denseuq.metrics.statistics import ImageStatistics, Statistics
from denseuq.metrics.uncertainty_scores import judged_among, levels
from denseuq.metrics.unknown import unknown_sums, with_joined_map
from denseuq.study.experiments.trial import Trial
from denseuq.study.job import Work
from denseuq.tasks.registry import MASKS, task_of
from denseuq.uncertainty.maps import Planes


def conditions(work: Work, data: Dataset) -> dict[str, Statistics]:
    trial = Trial(work, replace(data, targets=task_of(MASKS).targets))

    def measure(name: str, planes: Planes, target: Target) -> ImageStatistics:
        grey, labelled = target.each()[0].only()
        maps = judged_among(planes)
        if trial.model.task.likelihood != "gaussian":
            maps = with_joined_map(maps, trial.model.task.channels)
        return unknown_sums(maps, grey > 128, labelled) | levels(maps)

    return {"unknown-objects": trial.measured(measure)}
