"""Does a map find the classes that were hidden from its training, in scenes that are otherwise familiar?

The classes in `left_out_classes` have no label in a further training, and no patch that touches them becomes part of a
prototype of novelty. The network still sees them in the images. The condition is `left-out-classes`.
"""

import numpy as np

from denseuq.data.target import Target
from denseuq.engine.batches import Dataset
from denseuq.metrics.statistics import ImageStatistics, Statistics
from denseuq.metrics.uncertainty_scores import judged_among, levels
from denseuq.metrics.unknown import unknown_sums, with_joined_map
from denseuq.study.experiments.trial import Trial
from denseuq.study.job import Work
from denseuq.uncertainty.maps import Planes


def conditions(work: Work, data: Dataset) -> dict[str, Statistics]:
    """Score each map on finding the hidden classes, in every test image."""
    trial = Trial(work, data)
    # The targets come in the numbering of the model's classes.
    hidden = trial.model.task.labels.numbers_of(work.params["classes"])

    def measure(name: str, planes: Planes, target: Target) -> ImageStatistics:
        classes, labelled = target.each()[0].only()
        maps = with_joined_map(judged_among(planes), trial.model.task.channels)
        return unknown_sums(maps, np.isin(classes, hidden), labelled) | levels(maps)

    return {"left-out-classes": trial.measured(measure, range(len(data.prepared.names)))}
