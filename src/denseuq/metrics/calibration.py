"""How well foreground probabilities match frequencies: ECE, NLL and Brier score, over all pixels of a set."""

import numpy as np

BINS = 15
# A float32 probability cannot come much closer to 1, and an exact 0 or 1 must not make the NLL infinite.
SMALLEST_PROBABILITY = 1e-7


def calibration_sums(probability: np.ndarray, mask: np.ndarray) -> dict[str, np.ndarray | float]:
    p, truth = probability.ravel().astype(np.float64), mask.ravel()
    bins = np.minimum(p * BINS, BINS - 1).astype(np.intp)
    return {
        "reliability": np.stack([np.bincount(bins, weights, BINS) for weights in (None, p, truth)]),
        "nll": -np.log(np.where(truth, p, 1 - p).clip(SMALLEST_PROBABILITY)).sum(),
        "brier": np.square(p - truth).sum(),
    }


def calibration_scores(sums: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    count, predicted, observed = np.moveaxis(sums["reliability"], -2, 0)
    pixels = count.sum(-1)
    return {
        "ece": np.abs(predicted - observed).sum(-1) / pixels,
        "nll": sums["nll"] / pixels,
        "brier": sums["brier"] / pixels,
    }
