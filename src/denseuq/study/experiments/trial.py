"""What the experiments share: one run, sampled on some test images and scored at the network's size."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from denseuq.data.prepared import subset
from denseuq.engine.batches import Dataset
from denseuq.engine.runs import load_model, read_description
from denseuq.engine.sampling import sample_dataset
from denseuq.metrics.statistics import Statistics, collect
from denseuq.study.job import Work
from denseuq.study.stages.compute import device_for
from denseuq.study.stages.sampled import Stopwatch, about_run
from denseuq.tasks import ScoringOptions, scoring_of
from denseuq.uncertainty.maps import planes_of

# (image name, `mean` and the maps, target) -> statistics
Measure = Callable[[str, dict[str, np.ndarray], np.ndarray], dict[str, Any]]


class Trial:
    def __init__(self, work: Work, data: Dataset, role: str = "run") -> None:
        self.data, self.scoring = data, scoring_of(work.labels["task"])
        self.model = load_model(work.inputs[role])
        self._device = device_for(work, self.model.settings.training.precision)
        self._about = work.labels | about_run(read_description(work.inputs[role])) | work.params["about"]
        self.images = subset(data.prepared.names, range(len(data.prepared.names)), work.params["images"], "experiments")

    def briefly(self, options: ScoringOptions | None = None) -> Measure:
        brief = replace(options or ScoringOptions(), brief=True)
        return lambda name, planes, target: self.scoring.measure_image(name, planes, target, None, brief)

    def measured(self, measure: Measure, indices: Sequence[int] | None = None, *, timed: bool = False) -> Statistics:
        indices, names, watch = indices or self.images, self.data.prepared.names, Stopwatch()
        sampled = watch.over(sample_dataset(self.model, self.data, indices, self._device, self.model.settings.seed))
        statistics = collect(
            (names[index], measure(names[index], planes_of(moments.decompose()), self.data.prepared[index]["target"]))
            for index, moments in zip(indices, sampled, strict=True)
        )
        return replace(statistics, about=self._about | ({"seconds": watch.seconds / len(indices)} if timed else {}))
