"""Does epistemic uncertainty fall with more training images, while aleatoric uncertainty stays (section 1)?

It trains on nested subsets of each of `experiments.percents`, with the same number of steps and the same validation
images. Those in `experiments.same_epochs` are trained once more, for the same number of epochs. The conditions are
`train-25%`, `train-25%-same-epochs` and the like.
"""

from denseuq.engine.batches import Dataset
from denseuq.metrics.statistics import Statistics
from denseuq.study.experiments.trial import Trial
from denseuq.study.job import Work


def conditions(work: Work, data: Dataset) -> dict[str, Statistics]:
    runs = {f"train-{percent}%": f"run{percent}" for percent in work.params["percents"]}
    runs |= {f"train-{p}%-same-epochs": f"run{p}-same-epochs" for p in work.params.get("same_epochs", ())}
    trials = {condition: Trial(work, data, role) for condition, role in runs.items()}
    return {condition: trial.measured() for condition, trial in trials.items()}
