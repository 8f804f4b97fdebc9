"""A model in torch, on its device."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import torch

from denseuq.data.duplicates import short_digest
from denseuq.data.images import resize
from denseuq.engine.device import Device
from denseuq.engine.picture import Picture
from denseuq.engine.runs import load_model
from denseuq.engine.sampling import BATCH_SIZE, MOST_VALUES, ready_to_predict, sample, whole_samples
from denseuq.errors import InputError
from denseuq.methods.configured import ConfiguredModel
from denseuq.methods.modules.building import GivenModule
from denseuq.networks.layers import shrunk
from denseuq.networks.split_network import Inputs
from denseuq.provenance.hashing import digest_of
from denseuq.uncertainty.maps import Maps

if TYPE_CHECKING:
    from denseuq.methods.latent.base import LatentModel
    from denseuq.methods.refinement.energy import Refinement
    from denseuq.methods.weights.sampler import WeightSampler


@dataclass
class Loaded:
    model: ConfiguredModel
    device: Device
    draws: int | None = None  # if it is not its method's own number

    @classmethod
    def of_run(cls, folder: Path, target: torch.device | None, module: GivenModule | None, precision: str) -> Self:
        """Load a stored run to predict in float32."""
        model = load_model(folder, module)
        device = Device(target, bfloat16=False) if target else Device.best().in_float32()
        if device.is_gpu and "float32" in (precision, model.settings.training.precision):
            device = Device.of(device.target, "float32")
        return cls(ready_to_predict(model, device), device)

    def maps(self, pictures: Iterable[Picture], seed: int) -> Iterator[tuple[Picture, Maps[np.ndarray]]]:
        """At the network's size."""
        for batch in self.batches(pictures):
            moments = sample(self.model, self.inputs(batch), self.device, seed)
            yield from zip(batch, (each.decompose() for each in moments), strict=True)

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
        self.draws = count

    @contextmanager
    def drawing(self, count: int | None) -> Iterator[None]:
        before = [] if count is None else [(axis, axis.settings) for axis in self._random_axes()]
        draws = self.draws
        try:
            if count is not None:
                self.set_draws(count)
            yield
        finally:
            self.draws = draws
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

    def digest(self) -> str:
        """Hash the settings and the first numbers of each tensor. Stored guarantees know a wrapped module by this."""
        networks = self.model.networks
        parts = [tensor.detach().flatten()[:8].float() for tensor in chain(networks.parameters(), networks.buffers())]
        numbers = short_digest(torch.cat(parts).cpu().numpy()) if parts else ""
        return digest_of([self.model.settings.plain(), numbers])[:12]
