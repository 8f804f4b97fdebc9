"""Error AUROC and AP, AURC and AUSE tell how well a map ranks the errors of a whole test set.

Sorting every pixel of a set would not stream. So each image becomes a fine histogram over the map's value,
and when all are in, neighbouring bins are merged into `BINS` that each hold a like share of the set.
Pixels in one bin are tied, and take their mean rank.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from denseuq.planes import summed

# The leading bits of a float32 order it, and resolve 0.4% of its value however faint it is.
DROPPED_BITS = 15
FINE_BINS = 2 ** (31 - DROPPED_BITS)
BINS = 64


@dataclass(frozen=True)
class FineHistogram:
    bins: np.ndarray  # the occupied ones
    sums: np.ndarray  # (3, bins): pixels, wrong pixels, summed error


def fine_histogram(uncertainty: np.ndarray, wrong: np.ndarray, error: np.ndarray) -> FineHistogram:
    bits = np.ascontiguousarray(uncertainty, np.float32).view(np.int32)
    length = (bits.max(initial=0) >> DROPPED_BITS) + 1

    def sums_of(part: np.ndarray, is_wrong: np.ndarray, errors: np.ndarray) -> np.ndarray:
        bins = (part.clip(0) >> DROPPED_BITS).astype(np.intp)
        counts = [np.bincount(each, minlength=length) for each in (bins, bins[is_wrong])]
        return np.stack([*counts, np.bincount(bins, errors, length)])

    sums = summed(sums_of, bits, wrong.astype(bool, copy=False), error)
    occupied = np.flatnonzero(sums[0])
    return FineHistogram(occupied.astype(np.uint16), sums[:, occupied])


def mean_histogram(histograms: Sequence[FineHistogram]) -> FineHistogram:
    bins, places = np.unique(np.concatenate([each.bins for each in histograms]), return_inverse=True)
    rows = np.concatenate([each.sums for each in histograms], axis=1)
    return FineHistogram(bins, np.stack([np.bincount(places, row) for row in rows]) / len(histograms))


def merged_bins(pooled: np.ndarray) -> np.ndarray:
    """Return the bin that each fine bin joins, from a whole set's (3, FINE_BINS) histogram."""
    shares = np.mean([row / row.sum() for row in pooled if row.any()] or pooled, axis=0)
    return np.minimum((shares.cumsum() - shares / 2) * BINS, BINS - 1).astype(np.intp)


def merge(histogram: FineHistogram, merged: np.ndarray) -> np.ndarray:
    return np.stack([np.bincount(merged[histogram.bins], row, BINS) for row in histogram.sums])


def ranking_scores(histogram: np.ndarray, oracle: np.ndarray) -> dict[str, np.ndarray]:
    """Score (..., 3, bins) sums, most certain first. `oracle` ranks the same pixels by their true error.

    A pixel is wrong if its predicted class is, if its depth is off by a ratio of {metrics.depth.RATIO}, or if its
    colours are off by `scoring.colour_bound` on average. The scores of the ranking pool all pixels of a set, in {BINS}
    bins that are fitted to each map.

    Scores:
        error_auroc: The chance that a wrong pixel is more uncertain than a right one.
        error_ap: The average precision of finding wrong pixels. A random map scores their share, and easy background
            inflates it far less than it does the AUROC.
        aurc: The share of wrong pixels among the k most certain ones, averaged over k.
        ause: The same area for the absolute error, less that of a perfect ranking, and divided by the mean error.
    """
    count, wrong, error = np.moveaxis(histogram, -2, 0)
    scores = {"error_auroc": ranking_auroc(count, wrong), "error_ap": average_precision(count, wrong)}
    excess = mean_risk(count, error) - mean_risk(oracle[..., 0, :], oracle[..., 2, :])
    ause = excess.clip(0) / (error.sum(-1) / count.sum(-1))
    return scores | {"aurc": mean_risk(count, wrong), "ause": ause}


def kept_precision(histogram: np.ndarray, share: float) -> np.ndarray:
    """Return the share that is right among the most certain `share` of the pixels."""
    count, wrong, _ = np.moveaxis(histogram, -2, 0)
    wanted = share * count.sum(-1, keepdims=True)
    taken = (wanted - count.cumsum(-1) + count).clip(0, count)
    return 1 - (wrong * taken / np.maximum(count, 1)).sum(-1) / wanted[..., 0]


def ranking_auroc(count: np.ndarray, wrong: np.ndarray) -> np.ndarray:
    """Return the AUROC from the number of pixels and of wrong pixels in each bin, most certain first."""
    right = count - wrong
    return (wrong * (right.cumsum(-1) - right / 2)).sum(-1) / (wrong.sum(-1) * right.sum(-1))


def false_positive_rate(count: np.ndarray, wrong: np.ndarray, recall: float) -> np.ndarray:
    """Return the share of the right pixels that is flagged along with `recall` of the wrong ones."""
    right = count - wrong
    missed = (1 - recall) * wrong.sum(-1, keepdims=True)
    flagged = np.nan_to_num((wrong.cumsum(-1) - missed) / wrong).clip(0, 1)
    return np.where(wrong.any(-1), (flagged * right).sum(-1) / right.sum(-1), np.nan)


def average_precision(count: np.ndarray, wrong: np.ndarray) -> np.ndarray:
    """Return the mean, over the wrong pixels, of the precision down to each. Ties come in a random order."""
    count, wrong = count[..., ::-1], wrong[..., ::-1]
    before, wrong_before = count.cumsum(-1) - count, wrong.cumsum(-1) - wrong
    # If the k-th pixel of a bin is wrong, so is this share of the k - 1 before it.
    others = (wrong - 1) / np.maximum(count - 1, 1)
    precisions = others * count + (wrong_before + 1 - others * (before + 1)) * _harmonic(count)
    return (wrong / np.maximum(count, 1) * precisions).sum(-1) / wrong.sum(-1)


def sparsification(histogram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the share of pixels removed, most uncertain first, and the rest's mean error over that of all."""
    count, _, error = histogram[:, histogram[0] > 0].cumsum(1)
    return 1 - count / count[-1], error / count / max(error[-1] / count[-1], np.finfo(float).tiny)


def precision_curve(histogram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the share of pixels kept, most certain first, and the share of those that is right."""
    count, wrong, _ = histogram[:, histogram[0] > 0].cumsum(1)
    return count / count[-1], 1 - wrong / count


def mean_risk(count: np.ndarray, loss: np.ndarray) -> np.ndarray:
    """Return the mean, over k = 1 ... n, of the mean loss of the k most certain pixels.

    Within a bin the loss accrues evenly, so the sum over its k is a difference of harmonic numbers.
    """
    before, loss_before = count.cumsum(-1) - count, loss.cumsum(-1) - loss
    return (loss + (loss_before - before * loss / np.maximum(count, 1)) * _harmonic(count)).sum(-1) / count.sum(-1)


def _harmonic(count: np.ndarray) -> np.ndarray:
    """Return the sum of 1 / k over the ranks k in each bin."""
    return np.diff(scipy.special.digamma(count.cumsum(-1) + 1), prepend=scipy.special.digamma(1))
