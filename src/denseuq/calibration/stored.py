"""A calibration holds all that is fitted to a finished run, by the calibrators of its likelihood.

A run's calibrators lie in its folder as `calibration.json`, or in a study beside it as `seed<N>.calibration.json`.
Version 2 names its model, and is refused beside any other.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
from pydantic import Field, PositiveFloat

from denseuq.calibration.temperature import Temperature
from denseuq.config.section import Section
from denseuq.data.target import Target
from denseuq.errors import InputError, unknown
from denseuq.provenance.hashing import digest_of
from denseuq.uncertainty.maps import Maps, Planes

FORMAT = "denseuq-calibration"
VERSION = 2
Variance = TypeVar("Variance", float, np.ndarray)
Sample = dict[str, np.ndarray]  # each array has a row for each sampled pixel of an image


class Calibration(Section):
    run_id: str | None = None
    """The name that a study gave the run."""
    model: str | None = None
    """From version 2, the name of the model that it was fitted to."""
    variance_scale: float | None = None
    """The variance that PAvPU takes as wholly uncertain. An entropy has a largest value of its own."""
    variance_factor: PositiveFloat | None = None
    """The factor on every variance."""
    variance_offset: PositiveFloat | None = None
    """A constant that is added, for a module that gives no variance of its own."""
    smoothing: float | None = None
    """The share of a uniform distribution that is mixed in, which is what training on smoothed labels converges to."""
    temperatures: dict[str, Temperature] = Field(default_factory=dict)
    """Each calibrator that divides the logits, by its name."""
    review_score: str | None = None
    """The pooled map that best ordered the validation images by their accuracy. Only a regression has one."""
    fitted_on: tuple[str, ...] | None = None
    """A digest of each case that `decompose` fitted it to. A run lists its own in its description."""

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

    def label_of(self, name: str) -> str:
        """Return what a model's name gains once this calibrator corrects it, or raise if it was not fitted."""
        self.require(name)
        return f" with {name} {digest_of(self.plain())[:6]}"

    def save(self, path: Path) -> None:
        self.store(path, FORMAT, VERSION)


def read_calibration(path: Path) -> Calibration:
    return Calibration.read_stored(path, FORMAT, VERSION)


class Calibrators(ABC):
    # Whether anything can be fitted to the training images of a run that held none out.
    without_validation = False

    @abstractmethod
    def sample(self, planes: Planes, target: Target, rng: np.random.Generator) -> Sample:
        """Return a sample of an image's labelled pixels, of which it must have some."""

    @abstractmethod
    def fit(self, samples: Sequence[Sample], scores: Mapping[str, float]) -> Calibration:
        """Fit all calibrators to the samples. `scores` are those of the sampled images, if they were held out."""

    @abstractmethod
    def apply(self, calibration: Calibration, name: str, maps: Maps[np.ndarray]) -> Maps[np.ndarray]:
        """Return the maps as the calibrator of that name corrects them."""
