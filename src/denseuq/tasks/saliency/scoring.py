"""The scores of the salient-object literature, beside those of any mask."""

import numpy as np

from denseuq.metrics.masks import MEANS, accuracy, brief_accuracy
from denseuq.metrics.statistics import ImageStatistics, Sums, means_over_images, scored_images
from denseuq.tasks.binary.scoring import MaskScoring


class SaliencyScoring(MaskScoring):
    accuracy = "mean_f"

    def accuracy_sums(self, mean: np.ndarray, mask: np.ndarray, labelled: np.ndarray, brief: bool) -> ImageStatistics:
        grey = self.to_image(mean)
        if brief:
            return brief_accuracy(grey[labelled], mask[labelled])
        return accuracy(grey, mask, labelled) | super().accuracy_sums(mean, mask, labelled, brief)

    def summarise(self, sums: Sums) -> dict[str, np.ndarray]:
        scores = means_over_images(sums, MEANS)
        if "f_curve" in sums:
            scores["max_f"] = sums["f_curve"].max(1) / scored_images(sums)
        return scores | super().summarise(sums)
