"""Does epistemic uncertainty fall with more training images, while aleatoric uncertainty stays (section 1)?"""

from denseuq.engine.batches import Dataset
from denseuq.metrics.statistics import Statistics
from denseuq.study.experiments.trial import Trial
from denseuq.study.job import Work


def conditions(work: Work, data: Dataset) -> dict[str, Statistics]:
    runs = {f"train-{percent}%": f"run{percent}" for percent in work.params["percents"]}
    runs |= {f"train-{p}%-same-epochs": f"run{p}-same-epochs" for p in work.params.get("same_epochs", ())}
    trials = {condition: Trial(work, data, role) for condition, role in runs.items()}
    return {condition: trial.measured() for condition, trial in trials.items()}
