"""What the experiments share: one run, sampled on some test images and scored at the network's size."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import starmap

import numpy as np

from denseuq.data.prepared import subset
from denseuq.data.target import Target
from denseuq.engine.batches import Dataset
from denseuq.engine.description import read_description
from denseuq.engine.runs import load_model
from denseuq.engine.sampling import sample_dataset
from denseuq.metrics.pooling import WHOLE_IMAGE, as_statistics
from denseuq.metrics.statistics import ImageStatistics, Statistics, collect
from denseuq.study.job import Work
from denseuq.study.stages.compute import sampling_device_for
from denseuq.study.stages.sampled import Stopwatch, about_run
from denseuq.tasks.registry import task_described, with_class_names
from denseuq.tasks.scoring import ScoringOptions
from denseuq.uncertainty.maps import Moments, Planes, planes_of

# (image name, `mean` and the maps, target) -> statistics
Measure = Callable[[str, Planes, Target], ImageStatistics]
BRIEF = ScoringOptions(brief=True)


class Trial:
    def __init__(self, work: Work, data: Dataset, role: str = "run", options: ScoringOptions = BRIEF) -> None:
        self._options = options
        self._blocks = work.params["blocks"]
        self.data = data
        self.model = load_model(work.inputs[role])
        self._device = sampling_device_for(work, self.model.settings.training.precision)
        about = work.labels | about_run(read_description(work.inputs[role])) | work.params["about"]
        self._about = with_class_names(about, self.model.task.labels.class_names)
        self.scoring = task_described(self._about).scoring
        self.images = subset(data.prepared.names, range(len(data.prepared.names)), work.params["images"], "experiments")

    def measure(self, name: str, planes: Planes, target: Target) -> ImageStatistics:
        return self.scoring.measure(name, planes, target, None, self._options)

    def sampled(self, indices: Sequence[int]) -> Iterator[Moments[np.ndarray]]:
        """Yield the run's moments for each of these images."""
        return sample_dataset(self.model, self.data, indices, self._device, self.model.settings.seed)

    def measured(
        self,
        measure: Measure | None = None,
        indices: Sequence[int] | None = None,
        class_names: Sequence[str] | None = None,
        *,
        timed: bool = False,
    ) -> Statistics:
        """Sample and measure these images. `class_names` are those of their targets, if they are not the set's."""
        class_names = class_names or self.data.prepared.header.get("class_names")
        measure = measure or self.measure
        indices = indices or self.images
        names = self.data.prepared.names
        watch = Stopwatch()
        sampled = watch.over(self.sampled(indices))

        def of_image(index: int, moments: Moments[np.ndarray]) -> tuple[str, ImageStatistics]:
            whole = {} if moments.image_novelty is None else {WHOLE_IMAGE: float(moments.image_novelty)}
            target = self.scoring.task.targets.renumbered(self.data.target(index), class_names)
            found = measure(names[index], planes_of(moments.decompose()), target)
            return names[index], found | as_statistics(whole)

        statistics = collect(starmap(of_image, zip(indices, sampled, strict=True)))
        about = self._about | ({"seconds": watch.seconds / len(indices)} if timed else {})
        if groups := self._groups_of(indices):
            about["groups"] = len(set(groups))
        return replace(statistics, about=about).in_blocks(self._blocks, groups=groups)

    def _groups_of(self, indices: Sequence[int]) -> list[str] | None:
        """Return the group of each of these images, such as its patient, or None if their set declares none."""
        declared = self.data.prepared.header.get("declared_groups")
        if not declared or declared[indices[0]] is None:
            return None
        return [declared[index] for index in indices]
