"""How well probabilities match frequencies: ECE, NLL and Brier score, over all labelled pixels of a set."""

import numpy as np

from denseuq.metrics.statistics import ImageStatistics, Sums
from denseuq.planes import summed

BINS = 15
# A float32 probability cannot come much closer to 1, and an exact 0 or 1 must not make the NLL infinite.
SMALLEST_PROBABILITY = 1e-7


def _reliability(p: np.ndarray, happened: np.ndarray) -> np.ndarray:
    bins = np.minimum(p * BINS, BINS - 1).astype(np.intp)
    return np.stack([np.bincount(bins, weights, BINS) for weights in (None, p, happened)])


def _nll(of_the_truth: np.ndarray) -> float:
    return -np.log(of_the_truth.clip(SMALLEST_PROBABILITY)).sum()


def calibration_sums(probability: np.ndarray, mask: np.ndarray) -> ImageStatistics:
    """Of the foreground's probability."""

    def sums_of(part: np.ndarray, truth: np.ndarray) -> np.ndarray:
        p = part.astype(np.float64)
        return np.append(_reliability(p, truth), [_nll(np.where(truth, p, 1 - p)), np.square(p - truth).sum()])

    sums = summed(sums_of, probability, mask)
    return {"reliability": sums[:-2].reshape(3, BINS), "nll": sums[-2], "brier": sums[-1]}


def top_label_sums(
    probabilities: np.ndarray, predicted: np.ndarray, true: np.ndarray, labelled: np.ndarray
) -> ImageStatistics:
    """Of (height, width, classes). The ECE judges the predicted class, and the Brier score sums over all."""
    confidence, of_the_truth = (
        np.take_along_axis(probabilities, numbers[..., None], 2)[..., 0][labelled].astype(np.float64)
        for numbers in (predicted, true)
    )
    squares = np.einsum("ijk,ijk->ij", probabilities, probabilities)[labelled]
    return {
        "reliability": _reliability(confidence, (predicted == true)[labelled]),
        "nll": _nll(of_the_truth),
        "brier": (squares - 2 * of_the_truth + 1).sum(),
    }


def calibration_scores(sums: Sums, *, top_label: bool = False) -> dict[str, np.ndarray]:
    if "reliability" not in sums:
        return {}
    count, predicted, observed = np.moveaxis(sums["reliability"], -2, 0)
    totals = {"ece": np.abs(predicted - observed).sum(-1), "nll": sums["nll"], "brier": sums["brier"]}
    # A mask's low bins predict the background. The bin around a half predicts neither, and is left out.
    side = np.ones(BINS) if top_label else np.sign(np.arange(BINS) - BINS // 2)
    made, expected = ((count - right) @ (side > 0) + right @ (side < 0) for right in (observed, predicted))
    with np.errstate(invalid="ignore", divide="ignore"):
        return {name: total / count.sum(-1) for name, total in totals.items()} | {"overconfidence": made / expected}
