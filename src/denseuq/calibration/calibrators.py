"""What the calibrators of a likelihood have to provide."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

import numpy as np

from denseuq.calibration.stored import Calibration
from denseuq.data.target import Target
from denseuq.uncertainty.maps import Maps, Planes

Sample = dict[str, np.ndarray]  # of an image's pixels


class Calibrators(ABC):
    # Whether anything can be fitted to the training images of a run that held none out.
    without_validation = False

    @abstractmethod
    def sample(self, planes: Planes, target: Target, rng: np.random.Generator) -> Sample:
        """Of an image that has labelled pixels."""

    @abstractmethod
    def fit(self, samples: Sequence[Sample], scores: Mapping[str, float]) -> Calibration:
        """`scores` are those of the sampled images, if they are validation images."""

    @abstractmethod
    def apply(self, calibration: Calibration, name: str, maps: Maps[np.ndarray]) -> Maps[np.ndarray]: ...
