"""These controls for accuracy and calibration follow from sums that the scores need anyway.

These controls are only in the printed table.

Control | It is:
    `hard`, for `brier`: The same prediction with probabilities of only 0 and 1. Graded masks lack it.
    `majority`, for `pixel_accuracy`: The commonest class everywhere.
    `input`, for `psnr`: The blurred image, unchanged.
    `constant`, for `expected_dice_error`: The median Dice of these cases, guessed for each of them.
"""

from dataclasses import replace

import numpy as np

from denseuq.metrics.queue import RISK
from denseuq.metrics.statistics import Statistics, Sums, means_over_images, scored_images

CONSTANT_DICE = "expected_dice_error_control_constant"


def with_constant_dice(statistics: Statistics) -> Statistics:
    """Add each case's distance from the median Dice, which no other single guess for all cases comes closer to."""
    if RISK not in statistics.columns:
        return statistics
    risk = statistics.columns[RISK]
    is_labelled = statistics.columns["scored"] > 0
    distance = np.abs(risk - np.median(risk[is_labelled])) * is_labelled
    return replace(statistics, columns=statistics.columns | {CONSTANT_DICE: distance})


def simple_controls(sums: Sums, *, is_graded: bool) -> dict[str, np.ndarray]:
    """Return each control that these sums give, named as `<score>_control_<kind>`."""
    controls = means_over_images(sums, [CONSTANT_DICE])
    if "psnr_gain" in sums:
        controls["psnr_control_input"] = (sums["psnr"] - sums["psnr_gain"]) / scored_images(sums)
    if "classes" in sums:
        hits, _, true = np.moveaxis(sums["classes"], 1, 0)
        controls["pixel_accuracy_control_majority"] = true.max(1) / true.sum(1)
        controls["brier_control_hard"] = 2 * (1 - hits.sum(1) / true.sum(1))
    # Graded masks judge a probability by the share of the votes, which the overlap does not count.
    if "overlap" in sums and "reliability" in sums and not is_graded:
        hits, chosen, objects = sums["overlap"].T
        controls["brier_control_hard"] = (chosen + objects - 2 * hits) / sums["reliability"][:, 0].sum(1)
    return controls
