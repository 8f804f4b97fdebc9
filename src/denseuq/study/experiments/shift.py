"""Accuracy, calibration and uncertainty on corrupted images, and on those of another data set (section 5.2)."""

from denseuq.calibration.stored import read_calibration
from denseuq.engine.batches import Dataset
from denseuq.metrics.statistics import Statistics
from denseuq.study.experiments.trial import Trial
from denseuq.study.job import Work
from denseuq.tasks.scoring import ScoringOptions


def conditions(work: Work, data: Dataset) -> dict[str, Statistics]:
    trial = Trial(work, data)
    measure = trial.briefly(ScoringOptions(calibration=read_calibration(work.inputs["calibration"])))
    return {name: trial.measured(measure, range(*span)) for name, span in data.prepared.header["conditions"].items()}
