"""What are unlabelled images, scribbles and chosen images worth, and does uncertainty add to that?

It trains for the same number of steps under each of these conditions, whose names start with `labels-`.

Condition | Labels:
    `all`: Every mask.
    `few`, `fewest`: Those of a random share `experiments.labelled_share` of the images, and half of those.
    `few-weighted`, `few-equal`: Those of `few`, with pseudo-labels on all other images. The second is the control
        without uncertainty.
    `suggested`, `diverse`: Those of `fewest`, and as many again that its run suggests. The second is the control that
        reads only novelty and diversity.
    `scribbles`, `scribbles-smooth`: Generated scribbles on every image, without and with the smoothness loss.
    `scribbles-weighted`, `scribbles-equal`: The same, with that loss and pseudo-labels.

The scribbles are centre lines of each class, and cover at most {data.scribbles.MOST_PIXELS:%} of an image. They follow
a shape more closely than a person would, so they flatter the result.
"""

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
