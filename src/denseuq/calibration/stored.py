"""All that is fitted to a finished run, and how it is applied."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import Field, PositiveFloat

from denseuq.calibration.features import Planes, cues
from denseuq.calibration.temperature import Temperature, on_its_side
from denseuq.config.section import Section
from denseuq.errors import InputError, unknown
from denseuq.uncertainty.maps import Maps, entropy_bits, planes_of

FORMAT, VERSION = "denseuq-calibration", 1


class Calibration(Section):
    run_id: str | None = None
    # The variance that PAvPU takes as wholly uncertain. Entropies already lie between 0 and 1.
    variance_scale: float | None = None
    variance_factor: PositiveFloat | None = None
    # The share of a uniform distribution that is mixed in: what training on smoothed labels converges to.
    smoothing: float | None = None
    temperatures: dict[str, Temperature] = Field(default_factory=dict)
    # The image-level score that best ordered the validation images by their accuracy.
    review_score: str | None = None

    @property
    def names(self) -> list[str]:
        if self.variance_factor:
            return ["variance"]
        return [] if self.smoothing is None else ["smoothing", *self.temperatures]

    def require(self, name: str) -> None:
        if not self.names:
            raise InputError("this run has no calibrators, since it was trained with no validation images")
        if name not in self.names:
            raise unknown("calibrator", name, self.names)

    def probabilities(self, planes: Planes, names: Iterable[str]) -> Iterator[tuple[str, np.ndarray]]:
        mean = planes["mean"]
        for name in names:
            if name == "smoothing":
                yield name, on_its_side(mean + np.float32(self.smoothing) * (0.5 - mean), mean)
            else:
                temperature = self.temperatures[name]
                yield name, temperature.apply(mean, cues(planes) if temperature.by_cue else ())

    def apply(self, name: str, maps: Maps[np.ndarray]) -> Maps[np.ndarray]:
        """The total follows the correction, and each of its parts keeps its share."""
        self.require(name)
        if name == "variance":
            mean, total = maps.mean, maps.total * np.float32(self.variance_factor)
        else:
            ((_, mean),) = self.probabilities(planes_of(maps), [name])
            total = entropy_bits(mean)
        epistemic, latent = (total * (part / maps.total.clip(1e-30)) for part in (maps.epistemic, maps.latent))
        return replace(maps, mean=mean, total=total, aleatoric=total - epistemic, epistemic=epistemic, latent=latent)

    def save(self, path: Path) -> None:
        self.store(path, FORMAT, VERSION)


def read_calibration(path: Path) -> Calibration:
    return Calibration.read_stored(path, FORMAT, VERSION)
