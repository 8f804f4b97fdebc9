"""The expected Dice, or a volume's maps, say which cases to check first. These scores judge that order.

Scores:
    expected_dice, expected_dice_error: The mean of the Dice that the model itself expects, and its mean distance from
        each case's true Dice.
    image_aurc: The mean of 1 - Dice over the cases that are left unchecked, averaged over every number of checks, if
        those of the lowest expected Dice are checked first. Its controls check the smallest objects first (`size`), in
        a `random` order, and by the true Dice (`error`).
    image_aurc_draws: The same, in the order of the mean Dice between each two draws or stored samples.
    case_aurc: For volumes, the same in the order of a map's sum for each voxel of the predicted objects.
"""

from collections.abc import Mapping

import numpy as np

from denseuq.metrics.ranking import mean_risk

PREFIX = "queue."
RISK, EXPECTED, SIZE = (PREFIX + name for name in ("risk", "expected_dice", "control_size"))
CASE = "case_order."
DRAWS = PREFIX + "dice_between_draws"


def queue_sums(expected: float, dice: float, share: float) -> dict[str, np.float32]:
    """Return a case's risk, its expected Dice, and a control that takes a larger share of objects to be the safer."""
    found = {RISK: 1 - dice, EXPECTED: expected, SIZE: share}
    return {key: np.float32(value) for key, value in found.items()}


def queue_scores(columns: Mapping[str, np.ndarray], weights: np.ndarray) -> dict[str, np.ndarray]:
    """Return how well each confidence orders the images, for each row of (resamples, images) `weights`.

    An `image_aurc` is the mean of 1 - Dice over the images that are not checked, averaged over every number of checks.
    """
    if not {RISK, EXPECTED, SIZE} <= columns.keys():
        return {}
    risk = columns[RISK]
    expected = columns[EXPECTED]
    weights = weights * columns.get("scored", 1)
    confidences = {"": expected, "_control_size": columns[SIZE], "_control_random": 0 * risk, "_control_error": -risk}
    if DRAWS in columns:
        confidences["_draws"] = columns[DRAWS]
    if (expected == 1).all():  # hard masks give no order
        confidences = {}
    scores = {f"image_aurc{name}": _aurc(confidence, risk, weights) for name, confidence in confidences.items()}
    means = {"expected_dice": expected, "expected_dice_error": np.abs(expected - (1 - risk))}
    return scores | {name: weights @ values / weights.sum(1) for name, values in means.items()}


def case_sums(dice: np.ndarray, maps: Mapping[str, np.ndarray], predicted: np.ndarray) -> dict[str, np.float32]:
    """Return a volume's risk, and each map's sum for each voxel of its predicted objects, by which Dice divides too.

    `dice` holds that of each class of objects which is true or predicted there.
    """
    objects = np.count_nonzero(predicted)
    found = {name: plane.sum(dtype=np.float64) / max(objects, 1) for name, plane in maps.items()}
    found |= {"control_size": -objects, "control_error": 1 - dice.mean() if dice.size else 0}
    return {CASE + name: np.float32(value) for name, value in found.items()}


def case_scores(columns: Mapping[str, np.ndarray], weights: np.ndarray) -> dict[str, np.ndarray]:
    """Do as `queue_scores` does, for each map of some volumes that is not zero throughout."""
    doubts = {key.removeprefix(CASE): column for key, column in columns.items() if key.startswith(CASE)}
    if not doubts:
        return {}
    risk = doubts["control_error"]
    weights = weights * columns.get("scored", 1)
    doubts = {name: c for name, c in doubts.items() if c.any() or name.startswith("control")} | {
        "control_random": 0 * risk
    }
    return {f"case_aurc_{name}": _aurc(-doubt, risk, weights) for name, doubt in doubts.items()}


def _aurc(confidence: np.ndarray, risk: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the area under the risk-coverage curve. Images of equal confidence come in a random order."""
    order = np.argsort(-confidence)
    starts = np.unique(-confidence[order], return_index=True)[1]
    return mean_risk(*(np.add.reduceat(values[:, order], starts, 1) for values in (weights, weights * risk)))
