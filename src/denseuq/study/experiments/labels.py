"""What are unlabelled images, scribbles and chosen images worth, and does uncertainty add to that?"""

from denseuq.engine.batches import Dataset
from denseuq.metrics.statistics import Statistics
from denseuq.study.experiments.trial import Trial
from denseuq.study.job import Work
from denseuq.tasks.scoring import ScoringOptions


def conditions(work: Work, data: Dataset) -> dict[str, Statistics]:
    """Score each run on every test image, since the differences are small."""
    every_image = range(len(data.prepared.names))
    return {
        f"labels-{name}": Trial(work, data, name, ScoringOptions()).measured(indices=every_image)
        for name in work.params["conditions"]
    }
