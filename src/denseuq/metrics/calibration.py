"""These scores tell how well a prediction is calibrated, over all labelled pixels of a set.

These scores pool all labelled pixels of a set. For depth and deblurring, they judge a Gaussian with the predicted mean
and the total variance.

Scores:
    ece: The expected calibration error in {BINS} equal bins, of the object's probability or of the likeliest class.
    ace: The average calibration error, in which each of those bins counts alike, so that the background cannot hide a
        fault. For classes it is the mean over each class's own probability.
    nll: The negative log-likelihood in nats, with probabilities kept above {SMALLEST_PROBABILITY}.
    brier: The mean squared error of the probability, summed over any classes.
    overconfidence: The number of errors, over the number that the probabilities expect. Pixels in the bin around 0.5
        are left out.
    crps: The continuous ranked probability score, in the target's unit.
    coverage_50, coverage_90, coverage_95: The share of the true values within the central interval of that percentage.
    squared_z: The mean of the squared error over the predicted variance.
"""

import math

import numpy as np
import scipy

from denseuq.metrics.statistics import ImageStatistics, Sums
from denseuq.planes import summed, summed_rows, where
from denseuq.uncertainty.maps import probability_of

BINS = 15
# A float32 probability cannot come much closer to 1, and an exact 0 or 1 must not make the NLL infinite.
SMALLEST_PROBABILITY = 1e-7
COVERAGES = (50, 90, 95)
# A variance of exactly 0 must not make the NLL infinite.
SMALLEST_VARIANCE = 1e-12


def _reliability(p: np.ndarray, happened: np.ndarray) -> np.ndarray:
    """Return each bin's number of pixels, the sum of their probabilities, and how many of them came true.

    `happened` holds booleans, or shares of votes.
    """
    p = p.astype(np.float64, copy=False)
    bins = (p * BINS).astype(np.intp)
    observed = (
        np.bincount(bins[happened], minlength=BINS) if happened.dtype == bool else np.bincount(bins, happened, BINS)
    )
    rows = [np.bincount(bins, minlength=BINS), np.bincount(bins, p, BINS), observed]
    sums = np.zeros((3, BINS))
    for row, counted in zip(sums, rows, strict=True):
        row[: BINS - 1] = counted[: BINS - 1]
        row[-1] = counted[BINS - 1 :].sum()  # a probability of 1 belongs to the last bin
    return sums


def _nll(of_the_truth: np.ndarray, shares: np.ndarray | None = None) -> float:
    logs = np.log(of_the_truth.clip(SMALLEST_PROBABILITY))
    return -(logs if shares is None else shares * logs).sum()


def reliability_sums(probability: np.ndarray, mask: np.ndarray) -> ImageStatistics:
    """Return the sums behind the ECE of the foreground's probability."""
    return {"reliability": summed(_reliability, probability, mask)}


def likelihood_sums(probability: np.ndarray, mask: np.ndarray) -> ImageStatistics:
    """Return the sums behind the NLL and the Brier score of the foreground's probability.

    Against shares of votes, each is the mean of the score against each voter.
    """

    def sums_of(part: np.ndarray, truth: np.ndarray) -> np.ndarray:
        p = part.astype(np.float64)
        if truth.dtype == bool:
            return np.array([_nll(np.where(truth, p, 1 - p)), np.square(p - truth).sum()])
        nll = _nll(p, truth) + _nll(1 - p, 1 - truth)
        return np.array([nll, (np.square(p - truth) + truth * (1 - truth)).sum()])

    nll, brier = summed(sums_of, probability, mask)
    return {"nll": nll, "brier": brier}


def top_label_sums(
    probabilities: np.ndarray, predicted: np.ndarray, true: np.ndarray, labelled: np.ndarray
) -> ImageStatistics:
    """Return those sums for classes. The ECE judges the predicted class, and the Brier score sums over all."""

    def sums_of(p: np.ndarray, chosen: np.ndarray, truth: np.ndarray, counted: np.ndarray) -> np.ndarray:
        known = where(counted)
        confidence = known(probability_of(chosen, p)).astype(np.float64)
        of_the_truth = known(probability_of(truth, p)).astype(np.float64)
        brier = (known(np.einsum("...k,...k->...", p, p)) - 2 * of_the_truth + 1).sum()
        return np.append(_reliability(confidence, known(chosen == truth)), [_nll(of_the_truth), brier])

    sums = summed_rows(sums_of, probabilities, predicted, true, labelled)
    return {"reliability": sums[:-2].reshape(3, BINS), "nll": sums[-2], "brier": sums[-1]}


def classwise_sums(probabilities: np.ndarray, true: np.ndarray, labelled: np.ndarray) -> ImageStatistics:
    """Return the reliability of each class's own probability, as (classes, 3, bins)."""
    classes = probabilities.shape[-1]

    def sums_of(p: np.ndarray, truth: np.ndarray, counted: np.ndarray) -> np.ndarray:
        # Nearly all values lie in the first bin, so that gets what the others leave of the totals.
        *pixels, numbers = np.nonzero((p >= 1 / BINS) & counted[..., None])
        values = p[*pixels, numbers].astype(np.float64)
        bins = numbers * BINS + (values * BINS).astype(np.intp).clip(1, BINS - 1)
        weights = None, values, truth[*pixels] == numbers
        sums = np.stack([np.bincount(bins, each, classes * BINS).reshape(classes, BINS) for each in weights], 1)
        of_all = np.einsum("ik,i->k", p.reshape(-1, classes), counted.ravel(), dtype=np.float64)
        totals = np.full(classes, counted.sum()), of_all, np.bincount(truth[counted], minlength=classes)
        sums[..., 0] = np.stack(totals, 1) - sums.sum(-1)
        return sums

    return {"classwise": summed_rows(sums_of, probabilities, true, labelled)}


def _mean_gap(reliability: np.ndarray) -> np.ndarray:
    """Return the mean gap between probability and truth, over the bins that hold a pixel, from (..., 3, bins) sums."""
    count, predicted, observed = np.moveaxis(reliability, -2, 0)
    return (np.abs(predicted - observed) / np.where(count > 0, count, 1)).sum(-1) / (count > 0).sum(-1)


def calibration_scores(sums: Sums, *, top_label: bool = False) -> dict[str, np.ndarray]:
    """Return the ECE, ACE, NLL and Brier score, and how many times the expected number of mistakes were made."""
    if "reliability" not in sums:
        return {}
    count, predicted, observed = np.moveaxis(sums["reliability"], -2, 0)
    totals = {"ece": np.abs(predicted - observed).sum(-1)} | {key: sums[key] for key in ("nll", "brier") if key in sums}
    # A mask's low bins predict the background. The bin around a half predicts neither, and is left out.
    side = np.ones(BINS) if top_label else np.sign(np.arange(BINS) - BINS // 2)

    def mistakes(positives: np.ndarray) -> np.ndarray:
        return (count - positives) @ (side > 0) + positives @ (side < 0)

    means = {name: total / count.sum(-1) for name, total in totals.items()}
    if not top_label:  # the bins of a mask's object mirror those of its background, so they stand for both
        means["ace"] = _mean_gap(sums["reliability"])
    elif "classwise" in sums:
        occurs = sums["classwise"][..., 2, :].any(-1)
        means["ace"] = np.where(occurs, _mean_gap(sums["classwise"]), 0).sum(-1) / occurs.sum(-1)
    return means | {"overconfidence": mistakes(observed) / mistakes(predicted)}


def interval_sums(residual: np.ndarray, variance: np.ndarray) -> ImageStatistics:
    nll, squared_z, crps, *covered = summed(_gaussian_sums, *np.broadcast_arrays(residual, variance))
    return {"values": residual.size, "nll": nll, "squared_z": squared_z, "crps": crps, "covered": np.array(covered)}


def _gaussian_sums(residual: np.ndarray, variance: np.ndarray) -> np.ndarray:
    deviation = np.sqrt(np.maximum(variance, SMALLEST_VARIANCE, dtype=np.float64))
    z = np.abs(residual) / deviation
    density = np.exp(-z * z / 2) / math.sqrt(2 * math.pi)
    nll = (z * z / 2 + np.log(deviation)).sum() + z.size * math.log(2 * math.pi) / 2
    crps = (deviation * (z * (2 * scipy.special.ndtr(z) - 1) + 2 * density - 1 / math.sqrt(math.pi))).sum()
    covered = [np.count_nonzero(z <= scipy.special.ndtri(0.5 + percent / 200)) for percent in COVERAGES]
    return np.array([nll, np.square(z).sum(), crps, *covered])


def interval_scores(sums: Sums) -> dict[str, np.ndarray]:
    if "values" not in sums:
        return {}
    covered = {f"coverage_{percent}": sums["covered"][:, place] for place, percent in enumerate(COVERAGES)}
    totals = {name: sums[name] for name in ("nll", "crps", "squared_z")} | covered
    return {name: total / sums["values"] for name, total in totals.items()}
