"""Which map recovers the label noise that generated scenes were drawn with?

It runs on the test sets that are generated, under the condition `known-noise`.
"""

from denseuq.data.images import resize
from denseuq.data.scenes import read_noise
from denseuq.data.target import Target
from denseuq.engine.batches import Dataset
from denseuq.metrics.label_noise import recovery_sums
from denseuq.metrics.statistics import ImageStatistics, Statistics
from denseuq.metrics.uncertainty_scores import judged_among
from denseuq.study.experiments.trial import Trial
from denseuq.study.job import Work
from denseuq.uncertainty.maps import Planes


def conditions(work: Work, data: Dataset) -> dict[str, Statistics]:
    trial = Trial(work, data)

    def measure(name: str, planes: Planes, target: Target) -> ImageStatistics:
        truth = resize(read_noise(work.inputs["truth"], name, work.params["kind"]), target.size, nearest=True)
        of_noise = {key: plane for key, plane in judged_among(planes).items() if key != "novelty"}
        return trial.measure(name, planes, target) | recovery_sums(of_noise, truth)

    return {"known-noise": trial.measured(measure)}
