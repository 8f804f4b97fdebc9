"""What are unlabelled images, scribbles and chosen images worth, and does uncertainty add to that?"""

from denseuq.data.target import Target
from denseuq.engine.batches import Dataset
from denseuq.metrics.statistics import ImageStatistics, Statistics
from denseuq.study.experiments.trial import Trial
from denseuq.study.job import Work
from denseuq.tasks.scoring import ScoringOptions
from denseuq.uncertainty.maps import Planes


def conditions(work: Work, data: Dataset) -> dict[str, Statistics]:
    return {f"labels-{name}": _scored(Trial(work, data, name)) for name in work.params["conditions"]}


def _scored(trial: Trial) -> Statistics:
    """Score a run on every test image, since the differences are small."""

    def measure(name: str, planes: Planes, target: Target) -> ImageStatistics:
        return trial.scoring.measure(name, planes, target, None, ScoringOptions())

    return trial.measured(measure, range(len(trial.data.prepared.names)))
