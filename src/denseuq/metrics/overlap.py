"""How a binary mask overlaps the true one. Dice and IoU are means over images; precision and recall pool the pixels."""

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
    with np.errstate(invalid="ignore"):
        if "overlap" in sums:
            hits, chosen, objects = sums["overlap"].T
            scores |= {"precision": hits / chosen, "recall": hits / objects}
        if "precision" in sums:
            hits, chosen, certain_hits, certain = sums["precision"].T
            scores |= {"precision": hits / chosen, "precision_certain": certain_hits / certain}
    return scores
