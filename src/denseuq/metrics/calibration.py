"""How well probabilities match frequencies: ECE, NLL and Brier score, over all labelled pixels of a set."""

import numpy as np

from denseuq.metrics.statistics import ImageStatistics, Sums
from denseuq.planes import summed

BINS = 15
# A float32 probability cannot come much closer to 1, and an exact 0 or 1 must not make the NLL infinite.
SMALLEST_PROBABILITY = 1e-7


def _reliability(p: np.ndarray, happened: np.ndarray) -> np.ndarray:
    """Return each bin's number of pixels, the sum of their probabilities, and how many of them came true."""
    p = p.astype(np.float64, copy=False)
    bins = (p * BINS).astype(np.intp)
    rows = [np.bincount(bins, minlength=BINS), np.bincount(bins, p, BINS), np.bincount(bins[happened], minlength=BINS)]
    sums = np.zeros((3, BINS))
    for row, counted in zip(sums, rows, strict=True):
        row[: BINS - 1] = counted[: BINS - 1]
        row[-1] = counted[BINS - 1 :].sum()  # a probability of 1 belongs to the last bin
    return sums


def _nll(of_the_truth: np.ndarray) -> float:
    return -np.log(of_the_truth.clip(SMALLEST_PROBABILITY)).sum()


def reliability_sums(probability: np.ndarray, mask: np.ndarray) -> ImageStatistics:
    """Return the sums behind the ECE of the foreground's probability."""
    return {"reliability": summed(_reliability, probability, mask)}


def likelihood_sums(probability: np.ndarray, mask: np.ndarray) -> ImageStatistics:
    """Return the sums behind the NLL and the Brier score of the foreground's probability."""

    def sums_of(part: np.ndarray, truth: np.ndarray) -> np.ndarray:
        p = part.astype(np.float64)
        return np.array([_nll(np.where(truth, p, 1 - p)), np.square(p - truth).sum()])

    nll, brier = summed(sums_of, probability, mask)
    return {"nll": nll, "brier": brier}


def top_label_sums(
    probabilities: np.ndarray, predicted: np.ndarray, true: np.ndarray, labelled: np.ndarray
) -> ImageStatistics:
    """Return those sums for classes. The ECE judges the predicted class, and the Brier score sums over all."""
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
    """Return the ECE, the NLL, the Brier score, and how many times the expected number of mistakes were made."""
    if "reliability" not in sums:
        return {}
    count, predicted, observed = np.moveaxis(sums["reliability"], -2, 0)
    totals = {"ece": np.abs(predicted - observed).sum(-1)} | {key: sums[key] for key in ("nll", "brier") if key in sums}
    # A mask's low bins predict the background. The bin around a half predicts neither, and is left out.
    side = np.ones(BINS) if top_label else np.sign(np.arange(BINS) - BINS // 2)

    def mistakes(positives: np.ndarray) -> np.ndarray:
        return (count - positives) @ (side > 0) + positives @ (side < 0)

    with np.errstate(invalid="ignore", divide="ignore"):
        means = {name: total / count.sum(-1) for name, total in totals.items()}
        return means | {"overconfidence": mistakes(observed) / mistakes(predicted)}
