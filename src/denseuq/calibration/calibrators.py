"""What the calibrators of a likelihood have to provide."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace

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
    def mean_and_total(
        self, calibration: Calibration, name: str, maps: Maps[np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]: ...

    def apply(self, calibration: Calibration, name: str, maps: Maps[np.ndarray]) -> Maps[np.ndarray]:
        """The total follows the correction, and each of its parts keeps its share."""
        calibration.require(name)
        mean, total = self.mean_and_total(calibration, name, maps)
        epistemic, latent = (total * (part / maps.total.clip(1e-30)) for part in (maps.epistemic, maps.latent))
        return replace(maps, mean=mean, total=total, aleatoric=total - epistemic, epistemic=epistemic, latent=latent)
