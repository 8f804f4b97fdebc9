"""Each likelihood has its own calibrators, with this interface."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

import numpy as np

from denseuq.calibration.stored import Calibration
from denseuq.data.target import Target
from denseuq.uncertainty.maps import Maps, Planes

Sample = dict[str, np.ndarray]  # each array has a row for each sampled pixel of an image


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
