"""The scores of the salient-object literature, beside those of any mask."""

from typing import ClassVar

import numpy as np

from denseuq.metrics.masks import MEANS, accuracy, brief_accuracy
from denseuq.metrics.statistics import ImageStatistics, Sums, means_over_images, scored_images
from denseuq.tasks.binary.scoring import MaskScoring
from denseuq.tasks.scoring import ScoreGroups, ScoringOptions


class SaliencyScoring(MaskScoring):
    accuracy = "mean_f"
    score_groups: ClassVar[ScoreGroups] = {**MaskScoring.score_groups, "saliency": (*MEANS, "max_f")}

    def accuracy_sums(
        self, mean: np.ndarray, mask: np.ndarray, labelled: np.ndarray, options: ScoringOptions
    ) -> ImageStatistics:
        if options.brief or mask.ndim > 2:  # the other scores are defined only for pictures
            brief = brief_accuracy(self.to_image(mean)[labelled], mask[labelled])
            return brief if options.brief else brief | super().accuracy_sums(mean, mask, labelled, options)
        of_saliency = accuracy(self.to_image(mean), mask, labelled) if options.wants("saliency") else {}
        return of_saliency | super().accuracy_sums(mean, mask, labelled, options)

    def summarise(self, sums: Sums) -> dict[str, np.ndarray]:
        scores = means_over_images(sums, MEANS)
        if "f_curve" in sums:
            scores["max_f"] = sums["f_curve"].max(1) / scored_images(sums)
        return scores | super().summarise(sums)
