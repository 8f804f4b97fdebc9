"""What becomes of accuracy, calibration and uncertainty on corrupted images, and on another set (section 5.2)?

It takes each strength of `experiments.corruptions`, and the sets in `shifted_to`. The conditions are `uncorrupted`,
`blur-2`, `shifted-to-CAMO` and the like.
"""

from denseuq.calibration.stored import read_calibration
from denseuq.data.target import Target
from denseuq.engine.batches import Dataset
from denseuq.metrics.sets import curve_sums
from denseuq.metrics.statistics import ImageStatistics, Statistics
from denseuq.study.experiments.trial import Trial
from denseuq.study.job import Work
from denseuq.tasks.scoring import ScoringOptions
from denseuq.uncertainty.maps import Planes


def conditions(work: Work, data: Dataset) -> dict[str, Statistics]:
    options = ScoringOptions(calibration=read_calibration(work.inputs["calibration"]), brief=True)
    trial = Trial(work, data, options=options)

    def measure(name: str, planes: Planes, target: Target) -> ImageStatistics:
        statistics = trial.measure(name, planes, target)
        for rule, sets in trial.scoring.task.sets.items():
            if sets.suits(planes):
                statistics |= curve_sums(
                    rule, sets.curves(planes, target, sets.coarse_levels), (sets.parts, len(sets.coarse_levels))
                )
        return statistics

    spans = data.prepared.header["conditions"]
    class_names = data.prepared.header.get("class_names_by_condition", {})
    return {name: trial.measured(measure, range(*span), class_names.get(name)) for name, span in spans.items()}
