"""How well whole samples, and uncertainty maps, match the way in which several annotators disagree."""

import math
from collections.abc import Mapping

import numpy as np
import scipy

from denseuq.metrics.statistics import ImageStatistics, Occasional, Sums

PREFIX = "annotators."
CORRELATION = f"{PREFIX}annotator_correlation_"


def pairwise_iou(labellings: np.ndarray, background: int | None) -> np.ndarray:
    """Between the rows of (labellings, pixels): the mean IoU of the classes that either holds, less any background.

    Two that hold no such class agree fully.
    """
    total, present = np.zeros((2, len(labellings), len(labellings)))
    for number in set(np.flatnonzero(np.bincount(labellings.ravel())).tolist()) - {background}:
        inside = labellings == number
        inside = inside[:, inside.any(0)].astype(np.float32)
        intersection = (inside @ inside.T).astype(float)
        union = np.add.outer(intersection.diagonal(), intersection.diagonal()) - intersection
        total += intersection / np.maximum(union, 1)
        present += union > 0
    return np.where(present > 0, total / np.maximum(present, 1), 1)


def sample_sums(samples: np.ndarray, labels: np.ndarray, background: int | None) -> ImageStatistics:
    """`ged` and `hm_iou` of (samples, pixels) against (annotators, pixels), both of class numbers."""
    count, iou = len(samples), pairwise_iou(np.concatenate([samples, labels]), background)
    across, among_samples, among_labels = iou[:count, count:], iou[:count, :count], iou[count:, count:]
    # 2 d(s, y) - d(s, s') - d(y, y') with d = 1 - IoU, in which the ones cancel.
    ged = among_samples.mean() + among_labels.mean() - 2 * across.mean()
    common = math.lcm(*across.shape)
    repeated = np.tile(across, (common // count, common // len(labels)))
    matched = repeated[scipy.optimize.linear_sum_assignment(repeated, maximize=True)]
    return {f"{PREFIX}ged": Occasional(ged), f"{PREFIX}hm_iou": Occasional(matched.mean())}


def annotators_entropy(labels: np.ndarray) -> np.ndarray:
    """In bits, of the shares in which (annotators, pixels) give each pixel to each class."""
    agreeing = np.mean([labels == own for own in labels], axis=0)
    return np.log2(1 / agreeing).mean(0)


def correlation_sums(maps: Mapping[str, np.ndarray], entropy: np.ndarray) -> ImageStatistics:
    """Pearson's, since ranks would be all ties where the annotators agree. If they do so everywhere there is none.

    A constant map counts as 0, so that all maps are judged on the same images.
    """
    if not np.ptp(entropy):
        return {}
    return {
        f"{CORRELATION}{name}": Occasional(np.corrcoef(values.astype(float), entropy)[0, 1] if np.ptp(values) else 0)
        for name, values in maps.items()
    }


def annotator_scores(sums: Sums) -> dict[str, np.ndarray]:
    """Means over the images that have them. A part of the uncertainty that is zero throughout is no map."""
    keys = [key for key in sums if key.startswith(PREFIX)]
    keys = [key for key in keys if not key.startswith(CORRELATION) or sums[key][:, 0].any()]
    with np.errstate(invalid="ignore"):
        return {key.removeprefix(PREFIX): sums[key][:, 0] / sums[key][:, 1] for key in keys}
