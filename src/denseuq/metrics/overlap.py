"""These scores tell how a prediction overlaps the truth, for masks image by image and for classes in all.

The predicted object is where the mask is above 0.5. A class that is neither true nor predicted is left out of a mean.

Scores:
    dice: Twice the overlap of prediction and truth, over the sum of their areas. For masks it is the mean over the
        images, and two empty masks score 1. For classes it is the mean over the classes, each on all pixels of the set.
    iou: The overlap over the area that either covers, as the mean over the images.
    precision, recall: The share of the predicted object that is true, and of the true one that is found, on all pixels
        of the set.
    case_dice: The mean over the classes other than 0 of each one's mean Dice over the cases, as nnU-Net reports it. A
        class that is predicted but not true counts as 0, where MONAI leaves it out.
    iou_class_<n>, miou: Each class's IoU on all pixels of the set, and the mean of those.
    pixel_accuracy: The share of the pixels whose predicted class is right.
    precision_certain: The precision on the pixels whose total map is below {CERTAIN_BELOW} bits.
"""

from collections.abc import Sequence

import numpy as np

from denseuq.metrics.statistics import ImageStatistics, Sums, means_over_images
from denseuq.planes import occurrences

BACKGROUND = 0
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
        "case_dice": _dice_of_each_class(*np.array([[hits], [chosen], [objects]])),
    }


def _dice_of_each_class(hits: np.ndarray, predicted: np.ndarray, true: np.ndarray) -> np.ndarray:
    """Return a row with one case's Dice for each class, above a row that says whether it is true or predicted there."""
    sizes = predicted + true
    return np.stack([2 * hits / np.maximum(sizes, 1), sizes > 0])


def _case_dice(sums: Sums, numbers: Sequence[int]) -> dict[str, np.ndarray]:
    """Return the mean over these classes of each one's mean over the cases that have it, as nnU-Net reports it."""
    if "case_dice" not in sums:  # earlier releases did not store it
        return {}
    dice, cases = np.moveaxis(sums["case_dice"][..., numbers], 1, 0)
    return {"case_dice": (dice / np.where(cases > 0, cases, 1)).sum(1) / (cases > 0).sum(1)}


def certain_precision_sums(predicted: np.ndarray, true: np.ndarray, total: np.ndarray) -> ImageStatistics:
    certain = predicted & (total < CERTAIN_BELOW)
    counted = predicted & true, predicted, certain & true, certain
    return {"precision": np.array([np.count_nonzero(pixels) for pixels in counted], np.int32)}


def overlap_scores(sums: Sums) -> dict[str, np.ndarray]:
    scores = means_over_images(sums, ("dice", "iou")) | _case_dice(sums, [0])
    if "overlap" in sums:
        hits, chosen, objects = sums["overlap"].T
        scores |= {"precision": hits / chosen, "recall": hits / objects}
    if "precision" in sums:
        hits, chosen, certain_hits, certain = sums["precision"].T
        scores |= {"precision": hits / chosen, "precision_certain": certain_hits / certain}
    return scores


def class_sums(predicted: np.ndarray, true: np.ndarray, classes: int) -> ImageStatistics:
    """Count each class's hits, predicted pixels and true pixels, among a row of labelled pixels."""
    wrong = predicted != true
    of_the_truth = occurrences(true, classes)
    # Wrong pixels are few, so the other two counts are quicker to get from them.
    hits = of_the_truth - occurrences(true[wrong], classes)
    counts = np.array([hits, hits + occurrences(predicted[wrong], classes), of_the_truth])
    return {
        "classes": counts.astype(np.int32),
        "image_accuracy": hits.sum() / max(true.size, 1),
        "case_dice": _dice_of_each_class(*counts),
    }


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
        **_case_dice(sums, [number for number in numbers if number != BACKGROUND]),
        **{f"iou_class_{number}": of_class for number, of_class in zip(numbers, iou.T, strict=True)},
    }
