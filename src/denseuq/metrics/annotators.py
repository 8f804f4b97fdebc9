"""These scores tell how well whole samples, and uncertainty maps, match the disagreement of several annotators.

These scores are means over the images that have at least two annotators, on the pixels that all of them labelled.
Graded masks give only the correlation. Two empty masks have an IoU of 1, and for classes it is the mean over those that
either holds. `ged` and `hm_iou` need stored `samples` and depend on their number, so compare them only at the same
number. Their control `levels` is 16 level sets of `mean`.

Scores:
    ged: The generalised energy distance between samples s and labels y, which is 2 mean d(s, y) - mean d(s, s') - mean
        d(y, y') with d = 1 - IoU. The means are over all pairs, each with itself included.
    hm_iou: The greatest mean IoU when samples and labels are repeated until they are equally many, and matched one to
        one.
    annotator_correlation_<map>: Pearson's correlation, within an image, between a map and the entropy of the labels.
        Images on which all agree are left out. The controls are the predicted `edge`, the predicted `object`, and a
        Gaussian `band` around its outline, at the width that correlates best on the scored images.
"""

import math
from collections.abc import Iterable, Mapping

import numpy as np
import scipy

from denseuq.metrics.statistics import ImageStatistics, Occasional, Sums
from denseuq.planes import summed_rows

PREFIX = "annotators."
CORRELATION = f"{PREFIX}annotator_correlation_"
BAND = "control_band"  # it is measured at several widths, whose numbers follow a dot
BAND_WIDTHS = tuple(0.003 * 1.5**step for step in range(8))  # deviations, from 0.3% to 5% of the diagonal
MOST_REPEATED = 128  # up to this many, matching one to one is quicker than starting the solver of a transport problem


def _pairwise(labellings: np.ndarray, classes: Iterable[int], *, of_dice: bool) -> np.ndarray:
    """Return the IoU or the Dice between each two rows of (labellings, pixels), as a mean over these classes.

    Only a class that either row holds counts, and two rows that hold none agree fully.
    """
    total, present = np.zeros((2, len(labellings), len(labellings)))
    for number in classes:
        inside = labellings == number
        intersection = summed_rows(_intersections, inside.T)
        sizes = np.add.outer(intersection.diagonal(), intersection.diagonal())
        total += intersection / np.maximum(sizes / 2 if of_dice else sizes - intersection, 0.5)
        present += sizes > 0
    return np.where(present > 0, total / np.maximum(present, 1), 1)


def _intersections(inside: np.ndarray) -> np.ndarray:
    """Return how many of (pixels, labellings) each two labellings share."""
    somewhere = inside.T[:, inside.T.any(0)].astype(np.float32)
    return (somewhere @ somewhere.T).astype(float)


def pairwise_iou(labellings: np.ndarray, background: int | None) -> np.ndarray:
    """Return the IoU between each two rows of (labellings, pixels), over the classes other than the background."""
    classes = set(np.flatnonzero(np.bincount(labellings.ravel())).tolist()) - {background}
    return _pairwise(labellings, classes, of_dice=False)


def dice_between(samples: np.ndarray, classes: Iterable[int]) -> float:
    """Return the mean Dice between each two of some whole samples, over these classes."""
    dice = _pairwise(samples.reshape(len(samples), -1), classes, of_dice=True)
    return float(dice[np.triu_indices(len(dice), 1)].mean())


def sample_sums(samples: np.ndarray, labels: np.ndarray, background: int | None, suffix: str = "") -> ImageStatistics:
    """Return `ged` and `hm_iou` of (samples, pixels) against (annotators, pixels), both of class numbers."""
    count = len(samples)
    iou = pairwise_iou(np.concatenate([samples, labels]), background)
    across, among_samples, among_labels = iou[:count, count:], iou[:count, :count], iou[count:, count:]
    # 2 d(s, y) - d(s, s') - d(y, y') with d = 1 - IoU, in which the ones cancel.
    ged = among_samples.mean() + among_labels.mean() - 2 * across.mean()
    return {f"{PREFIX}ged{suffix}": Occasional(ged), f"{PREFIX}hm_iou{suffix}": Occasional(matched_iou(across))}


def matched_iou(iou: np.ndarray) -> float:
    """Return the mean of a (samples, annotators) IoU under the best matching, in which all of a kind weigh the same.

    Kohl et al. repeat both to their least common multiple and match them one to one. That equals a transport problem,
    in which each sample sends a unit for each annotator, and each annotator takes a unit for each sample.
    """
    samples, annotators = iou.shape
    common = math.lcm(samples, annotators)
    if common <= MOST_REPEATED:
        repeated = np.tile(iou, (common // samples, common // annotators))
        return repeated[scipy.optimize.linear_sum_assignment(repeated, maximize=True)].mean()
    rows, columns = np.indices(iou.shape).reshape(2, -1)
    ends = np.concatenate([rows, samples + columns])
    routes = scipy.sparse.csr_matrix((np.ones(len(ends)), (ends, np.tile(np.arange(iou.size), 2))))
    units = [annotators] * samples + [samples] * annotators
    flow = scipy.optimize.linprog(-iou.ravel(), A_eq=routes, b_eq=units, method="highs-ds").x
    return np.rint(flow) @ iou.ravel() / iou.size


def annotators_entropy(labels: np.ndarray) -> np.ndarray:
    """Return the entropy in bits of the shares in which (annotators, pixels) give each pixel to each class."""
    agreeing = np.mean([labels == own for own in labels], axis=0)
    return np.log2(1 / agreeing).mean(0)


def correlation_sums(maps: Mapping[str, np.ndarray], entropy: np.ndarray) -> ImageStatistics:
    """Return Pearson's correlation of each map with the annotators' entropy, or nothing if that is constant.

    Ranks would be all ties where the annotators agree. A constant map counts as 0, so that all maps are judged on the
    same images.
    """
    if not np.ptp(entropy):
        return {}
    return {
        f"{CORRELATION}{name}": Occasional(np.corrcoef(values.astype(float), entropy)[0, 1] if np.ptp(values) else 0)
        for name, values in maps.items()
    }


def annotator_scores(sums: Sums) -> dict[str, np.ndarray]:
    """Return the mean of each score over the images that have it, without the maps that are zero throughout."""
    keys = [key for key in sums if key.startswith(PREFIX)]
    keys = [key for key in keys if not key.startswith(CORRELATION) or sums[key][:, 0].any()]
    means = {key: sums[key][:, 0] / sums[key][:, 1] for key in keys}
    # The control gets the one width that suits these images best, so that no other choice could have beaten it.
    bands = [means.pop(key) for key in keys if key.startswith(CORRELATION + BAND)]
    if len(bands) == len(BAND_WIDTHS):
        means[CORRELATION + BAND] = np.max(bands, 0)
    return {key.removeprefix(PREFIX): mean for key, mean in means.items()}
