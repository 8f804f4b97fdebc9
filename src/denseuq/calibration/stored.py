"""A calibration holds all that is fitted to a finished run."""

from pathlib import Path
from typing import TypeVar

import numpy as np
from pydantic import Field, PositiveFloat

from denseuq.calibration.temperature import Temperature
from denseuq.config.section import Section
from denseuq.errors import InputError, unknown

FORMAT = "denseuq-calibration"
VERSION = 2
Variance = TypeVar("Variance", float, np.ndarray)


class Calibration(Section):
    run_id: str | None = None
    model: str | None = None  # the name of the run that it was fitted to, which version 1 lacks
    # The variance that PAvPU takes as wholly uncertain. An entropy has a largest value of its own.
    variance_scale: float | None = None
    variance_factor: PositiveFloat | None = None
    variance_offset: PositiveFloat | None = None  # for a module that gives no variance of its own
    # The share of a uniform distribution that is mixed in: what training on smoothed labels converges to.
    smoothing: float | None = None
    temperatures: dict[str, Temperature] = Field(default_factory=dict)
    # The image-level score that best ordered the validation images by their accuracy. Masks need none.
    review_score: str | None = None

    @property
    def names(self) -> list[str]:
        """Return the names of the calibrators that were fitted."""
        if self.variance_factor:
            return ["variance"]
        return [] if self.smoothing is None else ["smoothing", *self.temperatures]

    def calibrated_variance(self, variance: Variance) -> Variance:
        return (self.variance_factor or 1) * variance + (self.variance_offset or 0)

    def require(self, name: str) -> None:
        """Raise unless a calibrator of this name was fitted."""
        if not self.names:
            raise InputError(
                "this model has no calibrators, since it has seen no validation images; from Python, call its calibrate"
            )
        if name not in self.names:
            raise unknown("calibrator", name, self.names)

    def save(self, path: Path) -> None:
        self.store(path, FORMAT, VERSION)


def read_calibration(path: Path) -> Calibration:
    return Calibration.read_stored(path, FORMAT, VERSION)
