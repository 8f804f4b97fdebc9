"""A fingerprint is a few numbers that stand for a set of arrays. They survive rounding, and little else."""

import math
from collections.abc import Mapping

import numpy as np

# For each array: its size, its length, and its projections on two fixed directions.
Fingerprint = dict[str, list[float]]

# As a share of an array's length. Another CPU moved the arrays by at most 0.00009, and those of a training by 0.006.
TOLERANCE = 2e-3
# Adam takes a whole step along a gradient that is only rounding, which shows in weights and in small terms of a loss.
TOLERANCE_IN_TRAINING = 5e-2
STEADY_IN_TRAINING = ("run.loss", "run.validation_loss", "run.learning_rate", "run.step")
# An array that is zero but for rounding counts as if its values were this large.
FLOOR = 1e-3


def fingerprint_of(arrays: Mapping[str, np.ndarray]) -> Fingerprint:
    return {name: _sketch(array) for name, array in sorted(arrays.items())}


def _sketch(array: np.ndarray) -> list[float]:
    values = np.asarray(array, float).ravel()
    values = np.where(np.isfinite(values), values, -1)
    # With random signs, any change moves a projection by about the change's own length.
    # NumPy keeps a bit generator's raw stream the same in every version.
    bits = np.random.PCG64(0).random_raw(values.size)
    projections = (np.where(bits & np.uint64(bit), values, -values).sum() for bit in (1, 2))
    return [values.size, *(float(f"{number:.7g}") for number in (np.linalg.norm(values), *projections))]


def distances(recorded: Fingerprint, found: Fingerprint) -> dict[str, float]:
    """Return by about what share of its length each array has moved."""
    moved = dict.fromkeys(sorted(recorded | found), math.inf)
    for name in recorded.keys() & found.keys():
        (size, *old), (new_size, *new) = recorded[name], found[name]
        if size == new_size:
            length = max(old[0], FLOOR * math.sqrt(size or 1))
            moved[name] = max(abs(a - b) for a, b in zip(old, new, strict=True)) / length
    return moved


def differences(recorded: Fingerprint, found: Fingerprint) -> list[str]:
    """Return the arrays that differ by more than rounding, the farthest first."""
    moved = distances(recorded, found)
    beyond = (name for name in moved if moved[name] > _tolerance(name))
    return sorted(beyond, key=lambda name: -moved[name])


def _tolerance(name: str) -> float:
    return TOLERANCE_IN_TRAINING if name.startswith("run.") and name not in STEADY_IN_TRAINING else TOLERANCE
