"""These scores tell how a prediction overlaps the truth, for masks image by image and for classes in all."""

from collections.abc import Sequence

import numpy as np

from denseuq.metrics.statistics import ImageStatistics, Sums, means_over_images

CERTAIN_BELOW = 0.5  # bits


def dice_of(predicted: np.ndarray, true: np.ndarray) -> float:
    sizes = np.count_nonzero(predicted) + np.count_nonzero(true)
    return 2 * np.count_nonzero(predicted & true) / sizes if sizes else float(true.size > 0)


def overlap_sums(predicted: np.ndarray, true: np.ndarray) -> ImageStatistics:
    """Measure a row of labelled pixels. Two empty masks agree fully, and no pixels give a Dice of 0."""
    hits, chosen, objects = map(np.count_nonzero, (predicted & true, predicted, true))
    return {
        "dice": dice_of(predicted, true),
        "iou": hits / (chosen + objects - hits) if chosen or objects else float(true.size > 0),
        "overlap": np.array([hits, chosen, objects], np.int32),
    }


def certain_precision_sums(predicted: np.ndarray, true: np.ndarray, total: np.ndarray) -> ImageStatistics:
    certain = predicted & (total < CERTAIN_BELOW)
    counted = predicted & true, predicted, certain & true, certain
    return {"precision": np.array([np.count_nonzero(pixels) for pixels in counted], np.int32)}


def overlap_scores(sums: Sums) -> dict[str, np.ndarray]:
    scores = means_over_images(sums, ("dice", "iou"))
    if "overlap" in sums:
        hits, chosen, objects = sums["overlap"].T
        scores |= {"precision": hits / chosen, "recall": hits / objects}
    if "precision" in sums:
        hits, chosen, certain_hits, certain = sums["precision"].T
        scores |= {"precision": hits / chosen, "precision_certain": certain_hits / certain}
    return scores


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
    iou = hits / (predicted + true - hits)
    dice = 2 * hits / (predicted + true)
    return {
        "miou": np.nansum(iou, 1) / present,
        "pixel_accuracy": hits.sum(1) / true.sum(1),
        "dice": np.nansum(dice, 1) / present,
        **{f"iou_class_{number}": of_class for number, of_class in zip(numbers, iou.T, strict=True)},
    }
