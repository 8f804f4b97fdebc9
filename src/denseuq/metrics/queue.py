"""A mask's expected Dice, or a volume's maps, say which cases to check first. These scores judge that order."""

from collections.abc import Mapping

import numpy as np

from denseuq.metrics.ranking import mean_risk
from denseuq.planes import summed

PREFIX = "queue."
RISK, EXPECTED, SIZE = (PREFIX + name for name in ("risk", "expected_dice", "control_size"))
CASE = "case_order."
STEPS = 1000  # of the threshold
SPECK = 1e-3  # of the image


def expected_dice(probability: np.ndarray, mask: np.ndarray, epistemic: np.ndarray | None = None) -> float:
    """Return the mean Dice of `mask` with the pixels whose probability exceeds a threshold drawn evenly from 0 to 1.

    Each pixel is then foreground as often as its probability says, and a doubtful object is there or not as a whole.
    An empty mask is right unless more than a speck exceeds it. A network is surer than it should be where its weight
    draws differ, so the epistemic map is added to each pixel's chance of being wrong.
    """

    def sums_of(p: np.ndarray, inside: np.ndarray, doubt: np.ndarray | float = 0) -> np.ndarray:
        levels = np.rint(np.where(inside, p - doubt, p + doubt).clip(0, 1) * STEPS).astype(np.intp)
        parts = levels, levels[inside]
        return np.stack([len(part) - np.bincount(part, minlength=STEPS + 1).cumsum()[:-1] for part in parts])

    above, hits = summed(sums_of, probability, mask, *([] if epistemic is None else [epistemic]))
    if not mask.any():
        return float(np.mean(above <= SPECK * mask.size))
    return float(np.mean(2 * hits / (above + np.count_nonzero(mask))))


def queue_sums(expected: float, dice: float, mask: np.ndarray) -> dict[str, np.float32]:
    """Return an image's risk, its expected Dice, and a control that takes a larger object to be the safer."""
    found = {RISK: 1 - dice, EXPECTED: expected, SIZE: mask.sum() / max(mask.size, 1)}
    return {key: np.float32(value) for key, value in found.items()}


def queue_scores(columns: Mapping[str, np.ndarray], weights: np.ndarray) -> dict[str, np.ndarray]:
    """Return how well each confidence orders the images, for each row of (resamples, images) `weights`.

    An `image_aurc` is the mean of 1 - Dice over the images that are not checked, averaged over every number of checks.
    """
    if RISK not in columns:
        return {}
    risk = columns[RISK]
    expected = columns[EXPECTED]
    weights = weights * columns.get("scored", 1)
    confidences = {"": expected, "_control_size": columns[SIZE], "_control_random": 0 * risk, "_control_error": -risk}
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
