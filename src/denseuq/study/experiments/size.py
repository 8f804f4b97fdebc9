"""Does epistemic uncertainty fall with more training images, while aleatoric uncertainty stays (section 1)?"""

from denseuq.engine.batches import Dataset
from denseuq.metrics.statistics import Statistics
from denseuq.study.experiments.trial import Trial
from denseuq.study.job import Work


def conditions(work: Work, data: Dataset) -> dict[str, Statistics]:
    trials = {percent: Trial(work, data, f"run{percent}") for percent in work.params["percents"]}
    return {f"train-{percent}%": trial.measured(trial.briefly()) for percent, trial in trials.items()}
