"""Is the epistemic map of a model with few images what a training on all of them changes (section 1)?

Each seed draws `experiments.few_images` anew. The references are `base` with the seeds 0 and 1 for every seed of the
method, so the intervals leave out their luck. The condition is `few-images`.
"""

from denseuq.data.target import Target
from denseuq.engine.batches import Dataset
from denseuq.metrics.more_data import change_sums
from denseuq.metrics.statistics import ImageStatistics, Statistics
from denseuq.metrics.uncertainty_scores import judged_among
from denseuq.study.experiments.trial import Trial
from denseuq.study.job import Work
from denseuq.uncertainty.maps import Planes


def conditions(work: Work, data: Dataset) -> dict[str, Statistics]:
    """Score the run on every test image, beside the two references' predictions of that image."""
    every_image = range(len(data.prepared.names))
    trial = Trial(work, data)
    references = zip(*(Trial(work, data, f"reference{seed}").sampled(every_image) for seed in (0, 1)), strict=True)

    def measure(name: str, planes: Planes, target: Target) -> ImageStatistics:
        first, second = (moments.mean for moments in next(references))
        change = change_sums(judged_among(planes), planes["mean"], first, second, len(trial.model.networks))
        return trial.measure(name, planes, target) | change

    return {"few-images": trial.measured(measure, every_image)}
