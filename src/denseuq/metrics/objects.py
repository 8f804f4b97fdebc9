"""An object is a connected part of one class. This module finds each with its chance of being real, and scores them.

An object is a connected part of one predicted class. It is real if at least half of it is true, and a true object is
missed if no object overlaps it.

Scores:
    object_recall: The share of the true objects that is not missed.
    false_objects: The number of objects in a case that are not real.
    object_auroc: The chance that a real object has a higher probability than a false one. The control `size` ranks them
        by their size.
    object_ece: The expected calibration error of the objects' probability.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy

from denseuq.metrics.calibration import reliability_sums
from denseuq.metrics.measurements import Segmentation
from denseuq.metrics.ranking import ranking_auroc
from denseuq.metrics.statistics import ImageStatistics, Sums, scored_images
from denseuq.planes import parts_of, summed_rows
from denseuq.uncertainty.components import Box, box_around, box_within, components_of

# These weights give the logit of being real. They were fitted on 3,800 objects, from salient and camouflaged objects,
# polyps, lung nodules and hippocampi. Most of those images hold one true object.
CONSTANT = 0.15
OF_THE_LOGIT = 0.28
OF_THE_SURE_SHARE = 5.62
OF_THE_LOG_SIZE = -0.18
SUREST = 0.998  # of a mean probability, since an 8-bit picture tells no more
# Faint objects lie outside the prediction. They are looked for at each of these probabilities in turn.
FAINT_LEVELS = (0.25, 0.1, 0.02)
BINS = 64
LOGITS_IN_BINS, DOUBLINGS_IN_BINS = (-6, 10), (0, 26)
PREFIX = "objects."


class Objects(NamedTuple):
    """These are the objects of one class in one case. Each array but `numbers` has an entry for each object."""

    box: Box  # which holds them all
    numbers: np.ndarray  # each pixel's object within the box, from 1
    pixels: np.ndarray
    sizes: np.ndarray  # in the case's unit
    logits: np.ndarray  # of being real
    is_faint: np.ndarray

    def places(self) -> list[Box]:
        """Return the box around each object, in the whole case."""
        starts = [side.start for side in self.box]
        return [
            tuple(slice(start + side.start, start + side.stop) for start, side in zip(starts, own, strict=True))
            for own in (scipy.ndimage.find_objects(self.numbers) if len(self.pixels) else [])
        ]


def objects_of(segmentation: Segmentation, number: int, *, with_faint: bool = False) -> Objects:
    """Return the predicted objects of one class, and after them any faint ones that touch no other."""
    mask = segmentation.labels == number
    box = box_around(mask | (segmentation.probability_of(number) >= FAINT_LEVELS[-1]) if with_faint else mask)
    p = segmentation.probability_of(number, box)
    numbers, predicted = components_of(mask[box])
    count = predicted
    for level in FAINT_LEVELS if with_faint else ():
        count = _add_new_components(numbers, count, p >= level)
    of_rows = np.broadcast_to(segmentation.pixel.size, len(mask))[box[0]]

    def sums_of(own_numbers: np.ndarray, own_p: np.ndarray, own_rows: np.ndarray) -> np.ndarray:
        inside = own_numbers > 0
        owners = own_numbers[inside] - 1
        sizes = own_rows.repeat(np.count_nonzero(inside, tuple(range(1, len(box)))))
        return np.stack([np.bincount(owners, weights, count) for weights in (None, own_p[inside], sizes)])

    pixels, summed_probability, sizes = summed_rows(sums_of, numbers, p, of_rows)
    is_faint = np.arange(count) >= predicted
    return Objects(box, numbers, pixels, sizes, _logits(summed_probability / pixels, pixels, is_faint), is_faint)


def _add_new_components(numbers: np.ndarray, count: int, mask: np.ndarray) -> int:
    """Number the components of a mask that touch no numbered pixel, in place, and return the new count."""
    taken = numbers > 0
    components, found = components_of(mask | taken)
    is_new = np.arange(found + 1) > 0
    is_new[components[taken]] = False
    if is_new.any():
        numbers += np.where(is_new, count + is_new.cumsum(), 0).astype(np.int32)[components]
    return count + int(is_new.sum())


def _logits(mean_probability: np.ndarray, pixels: np.ndarray, is_faint: np.ndarray) -> np.ndarray:
    """Return the logit that each object of one class is real. A sure one that rivals the largest mostly is."""
    own_logit = scipy.special.logit(mean_probability.clip(1 - SUREST, SUREST))
    sure_share = pixels / pixels[~is_faint].max(initial=1) * (2 * mean_probability - 1).clip(0)
    of_predicted = OF_THE_LOGIT * own_logit + OF_THE_SURE_SHARE * sure_share + OF_THE_LOG_SIZE * np.log(pixels)
    return np.where(is_faint, own_logit, CONSTANT + of_predicted)


class Matches(NamedTuple):
    """This is how the objects of one class meet one annotator's."""

    is_real: np.ndarray  # for each object, whether at least half of it is true
    best_logits: np.ndarray  # for each true object, the highest logit among those that overlap it, or else -inf


def matches_of(objects: Objects, true: np.ndarray) -> Matches:
    """Compare the objects of one class with the mask of where that class truly is."""
    box = box_around(true)
    true_numbers, count = components_of(true[box])
    best_logits = np.full(count, -np.inf)
    true_pixels = np.zeros(len(objects.pixels))
    in_both = [
        slice(max(one.start, other.start), min(one.stop, other.stop))
        for one, other in zip(box, objects.box, strict=True)
    ]
    if all(side.start < side.stop for side in in_both):
        true_numbers = true_numbers[box_within(in_both, box)]
        numbers = objects.numbers[box_within(in_both, objects.box)]
        for rows in parts_of(len(numbers), numbers[0].size):
            overlap = (numbers[rows] > 0) & (true_numbers[rows] > 0)
            owners = numbers[rows][overlap] - 1
            true_pixels += np.bincount(owners, minlength=len(true_pixels))
            np.maximum.at(best_logits, true_numbers[rows][overlap] - 1, objects.logits[owners])
    return Matches(2 * true_pixels >= objects.pixels, best_logits)


def matched_objects(
    segmentation: Segmentation, true: np.ndarray, *, with_faint: bool = False
) -> Iterator[tuple[int, Objects, Matches]]:
    """Yield the number, the objects and the matches of each class in turn, so that few are in memory at once."""
    true = segmentation.masked(true)
    for number in segmentation.classes:
        objects = objects_of(segmentation, number, with_faint=with_faint)
        yield number, objects, matches_of(objects, true == number)


def object_sums(segmentation: Segmentation, true: np.ndarray) -> ImageStatistics:
    """Return one case's statistics of objects, over all of its classes."""
    rows = [(objects.logits, objects.pixels, *matches) for _, objects, matches in matched_objects(segmentation, true)]
    if not rows:
        return {}
    logits, pixels, is_real, best_logits = map(np.concatenate, zip(*rows, strict=True))

    def histogram(values: np.ndarray, ends: tuple[int, int]) -> np.ndarray:
        bins = np.interp(values, ends, (0, BINS - 1)).astype(np.intp)
        return np.array([np.bincount(bins, minlength=BINS), np.bincount(bins[is_real], minlength=BINS)], np.int32)

    return {
        f"{PREFIX}counts": np.array([np.isfinite(best_logits).sum(), len(best_logits), (~is_real).sum()], np.int32),
        f"{PREFIX}by_probability": histogram(logits, LOGITS_IN_BINS),
        f"{PREFIX}by_size": histogram(np.log2(pixels), DOUBLINGS_IN_BINS),
        f"{PREFIX}reliability": reliability_sums(scipy.special.expit(logits), is_real)["reliability"],
    }


def object_scores(sums: Sums) -> dict[str, np.ndarray]:
    """Return the share of true objects that are found, the false ones in a case, and how well those are told apart."""
    if any(PREFIX + name not in sums for name in ("counts", "by_probability", "by_size", "reliability")):
        return {}
    found, true, false = sums[f"{PREFIX}counts"].T
    count, expected, real = np.moveaxis(sums[f"{PREFIX}reliability"], 1, 0)
    return {
        "object_recall": found / true,
        "false_objects": false / scored_images(sums),
        "object_auroc": ranking_auroc(*np.moveaxis(sums[f"{PREFIX}by_probability"], 1, 0)),
        "object_auroc_control_size": ranking_auroc(*np.moveaxis(sums[f"{PREFIX}by_size"], 1, 0)),
        "object_ece": np.abs(expected - real).sum(1) / count.sum(1),
    }
