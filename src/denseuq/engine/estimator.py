"""A model that is ready to give maps for new images, with all that was fitted to it."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain, groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from denseuq.calibration.stored import Calibration
from denseuq.config.labels import Window
from denseuq.data.duplicates import short_digest
from denseuq.data.images import Size, resize
from denseuq.engine.calibration import calibration_of
from denseuq.engine.device import Device
from denseuq.engine.runs import WEIGHTS, Use, load_model, read_description
from denseuq.engine.sampling import BATCH_SIZE, MOST_VALUES, ready_to_predict, sample, whole_samples
from denseuq.errors import InputError
from denseuq.files import sha256_of
from denseuq.methods.configured import ConfiguredModel
from denseuq.methods.modules.building import GivenModule
from denseuq.networks.layers import shrunk
from denseuq.networks.seam import Inputs
from denseuq.provenance.hashing import digest_of
from denseuq.uncertainty.maps import Maps

if TYPE_CHECKING:
    from denseuq.methods.latent.base import LatentModel
    from denseuq.methods.refinement.energy import Refinement
    from denseuq.methods.weights.sampler import WeightSampler


class Picture(NamedTuple):
    name: str
    pixels: np.ndarray  # (height, width, 3) uint8
    values: Tensor | None = None  # (channels, height, width) floats, which a user's module gets in their place

    @property
    def size(self) -> Size:
        return self.pixels.shape[:2]


@dataclass
class Estimator:
    model: ConfiguredModel
    device: Device
    name: str  # which its predictions carry
    calibration: Calibration = field(default_factory=Calibration)
    window: Window | None = None  # of the training images, if they had more than 8 bits
    is_wrapped: bool = False  # and so has no training images that we know of
    depth_scale: float | None = None  # of the training targets, if it was given
    seen: dict[str, Use] = field(default_factory=dict)  # as a run lists its images

    @classmethod
    def of_run(cls, folder: Path, target: torch.device | None = None, module: GivenModule | None = None) -> Self:
        model = load_model(folder, module)
        precision = model.settings.training.precision
        device = Device.of(target, precision) if target else Device.best(precision)
        name = f"{model.settings.method_name} {sha256_of(folder / WEIGHTS)[:12]}"
        about = read_description(folder)
        ready, calibration = ready_to_predict(model, device), calibration_of(folder)
        return cls(ready, device, name, calibration, about.window, depth_scale=about.depth_scale, seen=about.seen or {})

    def image_digest(self, picture: Picture) -> str:
        return short_digest(resize(picture.pixels, self.model.settings.network.size or picture.size))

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
        scoring = self.model.task.scoring
        for batch in self.batches(pictures):
            for picture, moments in zip(batch, sample(self.model, self.inputs(batch), self.device, seed), strict=True):
                maps = scoring.resize_maps(moments.decompose(), picture.size)
                yield picture, scoring.with_relative_maps(maps, self.model.scale_variance)

    def calibrated(self, maps: Maps[np.ndarray], calibrator: str | None) -> Maps[np.ndarray]:
        return maps if calibrator is None else self.model.task.calibrators.apply(self.calibration, calibrator, maps)

    def name_with(self, calibrator: str | None) -> str:
        """It changes with all that changes a prediction: a wrapped module may be trained on, and calibrated again."""
        name = f"{self.name} {_sampled_digest(self.model)}" if self.is_wrapped else self.name
        return f"{name} with {calibrator} {digest_of(self.calibration.plain())[:6]}" if calibrator else name

    def scale_with(self, calibrator: str | None) -> float | None:
        """The variance that counts as wholly uncertain."""
        scale = self.calibration.variance_scale or None
        return self.calibration.calibrated_variance(scale) if scale and calibrator else scale

    def samples(self, picture: Picture, count: int, seed: int) -> np.ndarray:
        return whole_samples(self.model, self.inputs([picture]), self.device, seed, count, picture.size)[0]

    def inputs(self, pictures: list[Picture]) -> Inputs:
        """At the network's size."""
        size = self.model.settings.network.size or pictures[0].size
        if floats := [
            picture.values[None].to(self.device.target) for picture in pictures if picture.values is not None
        ]:
            return Inputs(torch.cat([shrunk(values, size) for values in floats]))
        return Inputs(self.device.image(torch.tensor(np.stack([resize(each.pixels, size) for each in pictures]))))

    def batches(self, pictures: Iterable[Picture]) -> Iterator[list[Picture]]:
        fixed = self.model.settings.network.size
        for (size, _), alike in groupby(pictures, lambda p: (fixed or p.size, p.values is None or len(p.values))):
            fitting = min(max(MOST_VALUES // (math.prod(size) * self.model.task.channels), 1), BATCH_SIZE)
            while batch := list(islice(alike, fitting)):
                yield batch

    def set_draws(self, count: int) -> None:
        """On each axis that draws at random."""
        for axis in self._random_axes():
            axis.settings = axis.settings.model_copy(update={"draws": count})

    @contextmanager
    def drawing(self, count: int | None) -> Iterator[None]:
        before = [] if count is None else [(axis, axis.settings) for axis in self._random_axes()]
        try:
            if count is not None:
                self.set_draws(count)
            yield
        finally:
            for axis, settings in before:
                axis.settings = settings

    def _random_axes(self) -> list["WeightSampler | LatentModel | Refinement"]:
        model = self.model
        is_mixture = model.method.kinds.get("latent") == "mixture"  # which weighs all of its components
        parts = model.weights, None if is_mixture else model.latent, None if model.latent else model.refinement
        axes = [part for part in parts if part and hasattr(part.settings, "draws") and not model.one_pass]
        if not axes:
            raise InputError(f"{model.settings.method_name} has a fixed number of draws; leave draws out")
        return axes


def _sampled_digest(model: ConfiguredModel) -> str:
    """Of its settings and of the first few numbers of each tensor, which is quick enough for every call."""
    parts = [
        tensor.detach().flatten()[:8].float() for tensor in chain(model.networks.parameters(), model.networks.buffers())
    ]
    return digest_of([model.settings.plain(), short_digest(torch.cat(parts).cpu().numpy()) if parts else ""])[:12]
