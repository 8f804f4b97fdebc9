"""A model that is ready to give maps for new images, with all that was fitted to it.

Torch is imported only once it is needed, and a run that predicts in int8 may never need it.
"""

import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from denseuq.calibration.stored import Calibration
from denseuq.config.labels import Window
from denseuq.config.run import RunSettings
from denseuq.data.duplicates import short_digest
from denseuq.data.images import resize
from denseuq.engine.description import Use, calibration_of, model_name, read_description
from denseuq.engine.picture import Picture
from denseuq.errors import InputError
from denseuq.export.precision import is_int8
from denseuq.export.runtime import SEED, Compiled
from denseuq.provenance.hashing import digest_of
from denseuq.tasks.registry import task_of
from denseuq.tasks.task import Task
from denseuq.uncertainty.maps import Maps

if TYPE_CHECKING:
    import torch

    from denseuq.engine.loaded import Loaded
    from denseuq.methods.modules.building import GivenModule


class Source(NamedTuple):
    folder: Path
    target: "torch.device | None"
    module: "GivenModule | None"
    precision: str


@dataclass
class Estimator:
    settings: RunSettings
    source: "Source | Loaded"
    name: str  # which its predictions carry
    calibration: Calibration = field(default_factory=Calibration)
    window: Window | None = None  # of the training images, if they had more than 8 bits
    is_wrapped: bool = False  # and so has no training images that we know of
    depth_scale: float | None = None  # of the training targets, if it was given
    seen: dict[str, Use] = field(default_factory=dict)  # as a run lists its images
    int8_run: Path | None = None  # its folder, if it predicts in int8

    @classmethod
    def of_run(
        cls,
        folder: Path,
        target: "torch.device | None" = None,
        module: "GivenModule | None" = None,
        precision: str = "auto",
    ) -> Self:
        about = read_description(folder)
        if precision == "int8" and target and target.type != "cpu":
            raise InputError(f"int8 runs on the CPU, and not on {target}; leave the device or the precision out")
        int8 = is_int8(folder, precision) and (precision == "int8" or not _has_a_gpu(target))
        return cls(
            about.settings,
            Source(folder, target, module, precision),
            model_name(folder),
            calibration_of(folder),
            about.window,
            depth_scale=about.depth_scale,
            seen=about.seen or {},
            int8_run=folder.absolute() if int8 else None,
        )

    @cached_property
    def task(self) -> Task:
        return task_of(self.settings.task, self.settings.labels)

    @cached_property
    def loaded(self) -> "Loaded":
        from denseuq.engine.loaded import Loaded

        return Loaded.of_run(*self.source) if isinstance(self.source, Source) else self.source

    @cached_property
    def _compiled(self) -> Compiled | None:
        return Compiled.of_run(self.int8_run) if self.int8_run else None

    @property
    def _other_draws(self) -> int | None:
        return self.loaded.draws if "loaded" in vars(self) else None

    def compiled_for(self, seed: int) -> Compiled | None:
        """It holds one set of draws, so any other comes from torch."""
        if seed == SEED and not self._other_draws:
            return self._compiled
        if isinstance(self.source, Source) and self.source.precision == "int8":
            raise InputError(f"int8 has only the method's own draws, of seed {SEED}; leave the precision out")
        return None

    def image_digest(self, picture: Picture) -> str:
        return short_digest(self._shrunk(picture))

    def _shrunk(self, picture: Picture) -> np.ndarray:
        return resize(picture.pixels, self.settings.network.size or picture.size)

    def use_of(self, picture: Picture) -> Use | None:
        """What this very image served for, as far as that is known."""
        return self.seen.get(self.image_digest(picture)) if self.seen else None

    def has_seen(self, picture: Picture) -> bool | None:
        """None if that cannot be told."""
        if self.use_of(picture):
            return True
        return False if "training" in self.seen.values() else None

    def maps(self, pictures: Iterable[Picture], seed: int) -> Iterator[tuple[Picture, Maps[np.ndarray]]]:
        """Uncalibrated, and at each picture's size."""
        if compiled := self.compiled_for(seed):
            found: Iterable[tuple[Picture, Maps[np.ndarray]]] = ((p, compiled.maps(self._shrunk(p))) for p in pictures)
        else:
            found = self.loaded.maps(pictures, seed)
        scoring, scale_variance = self.task.scoring, (compiled or self.loaded.model).scale_variance
        for picture, maps in found:
            yield picture, scoring.with_relative_maps(scoring.resize_maps(maps, picture.size), scale_variance)

    def calibrated(self, maps: Maps[np.ndarray], calibrator: str | None) -> Maps[np.ndarray]:
        return maps if calibrator is None else self.task.calibrators.apply(self.calibration, calibrator, maps)

    def name_with(self, calibrator: str | None, seed: int) -> str:
        """Return the name that predictions store. It changes with the weights, precision, draws and calibrator."""
        if self.is_wrapped:  # it may have been trained or pruned since the last call
            from denseuq.engine.checksum import checksum_of

            name = f"{self.name} {self.loaded.digest()}"
            details = f"weights {checksum_of(self.loaded.model.networks)}"
        else:
            name = self.name
            details = "int8" if self.compiled_for(seed) else "float32"
        if calibrator:
            name += f" with {calibrator} {digest_of(self.calibration.plain())[:6]}"
        if self._other_draws:
            details += f", {self._other_draws} draws"
        return f"{name} ({details})"

    def scale_with(self, calibrator: str | None) -> float | None:
        """The variance that counts as wholly uncertain."""
        scale = self.calibration.variance_scale or None
        return self.calibration.calibrated_variance(scale) if scale and calibrator else scale


def _has_a_gpu(target: "torch.device | None") -> bool:
    if target or not shutil.which("nvidia-smi"):
        return bool(target and target.type != "cpu")
    import torch

    return torch.cuda.is_available()
