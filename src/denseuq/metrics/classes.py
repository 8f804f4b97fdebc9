"""IoU, Dice and pixel accuracy of classes. They need three counts per class, and no confusion matrix."""

from collections.abc import Sequence

import numpy as np

from denseuq.metrics.statistics import ImageStatistics, Sums


def class_sums(predicted: np.ndarray, true: np.ndarray, classes: int) -> ImageStatistics:
    """Count each class's hits, predicted pixels and true pixels, among a row of labelled pixels."""
    hits = true[predicted == true]
    counts = np.array([np.bincount(numbers, minlength=classes) for numbers in (hits, predicted, true)], np.int32)
    return {"classes": counts, "image_accuracy": hits.size / max(true.size, 1)}


def class_scores(sums: Sums, numbers: Sequence[int]) -> dict[str, np.ndarray]:
    """Return IoU, Dice and accuracy, as means over those of `numbers` that are true or predicted somewhere."""
    if "classes" not in sums:
        return {}
    hits, predicted, true = np.moveaxis(sums["classes"][..., numbers], 1, 0)
    present = (predicted + true > 0).sum(1)
    with np.errstate(invalid="ignore", divide="ignore"):
        iou = hits / (predicted + true - hits)
        dice = 2 * hits / (predicted + true)
        return {
            "miou": np.nansum(iou, 1) / present,
            "pixel_accuracy": hits.sum(1) / true.sum(1),
            "dice": np.nansum(dice, 1) / present,
            **{f"iou_class_{number}": of_class for number, of_class in zip(numbers, iou.T, strict=True)},
        }
