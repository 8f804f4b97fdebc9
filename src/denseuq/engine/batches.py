"""Batches read from disk as they are needed, so no data set has to fit in memory."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from denseuq.config.recipe import NetworkSettings
from denseuq.data.images import Size
from denseuq.data.prepared import Relabelled, open_prepared
from denseuq.data.store import Store
from denseuq.data.target import Target
from denseuq.engine.device import Device
from denseuq.engine.patches import View, mirrored_patch, patch_of_scan
from denseuq.networks.split_network import Inputs
from denseuq.tasks.objective import Objective, TargetBatch
from denseuq.tasks.targets import Targets
from denseuq.work import map_ahead

GPU_READERS = 4


class BatchPlan(NamedTuple):
    indices: Sequence[int]
    views: Sequence[View] | None = None
    patch: Size | None = None


@dataclass(frozen=True)
class Batch:
    """As stored: channels last, and on the CPU."""

    indices: Tensor
    image: Tensor
    values: Tensor
    labelled: Tensor
    encoded: list[Tensor] | None

    def pinned(self) -> "Batch":
        indices, image, values, labelled = (
            p.pin_memory() for p in (self.indices, self.image, self.values, self.labelled)
        )
        return Batch(indices, image, values, labelled, self.encoded and [level.pin_memory() for level in self.encoded])

    def inputs(self, device: Device) -> Inputs:
        encoded = None if self.encoded is None else [device.channels_last(level) for level in self.encoded]
        return Inputs(device.image(self.image), encoded)

    def target(self, objective: Objective, device: Device) -> TargetBatch:
        values, labelled = (part.to(device.target, non_blocking=True) for part in (self.values, self.labelled))
        return TargetBatch(objective.target_values(values), labelled[:, None].float())


@dataclass(frozen=True)
class Dataset:
    prepared: Store
    targets: Targets
    features: Store | None = None
    network: NetworkSettings | None = None  # which a training on scans gives, to say how they are cut
    left_out: tuple[int, ...] = ()  # the classes whose pixels have no label in a batch

    @property
    def holds_volumes(self) -> bool:
        return "spacing" in self.prepared.header.get("scans", ())

    def target(self, index: int) -> Target:
        return self.targets.unpack(self.prepared[index])

    def are_left_out(self, values: Tensor) -> Tensor:
        """Return which pixels of a batch's targets belong to a class that is left out."""
        return torch.from_numpy(np.isin(values.numpy(), self.left_out))

    def batch(self, indices: Sequence[int], views: Sequence[View] | None = None, patch: Size | None = None) -> Batch:
        """Read these images. If the feature cache lacks a view, `encoded` is left for the live encoder to fill."""
        chosen = list(zip(indices, views or map(View.plain, indices), strict=True))
        image, values, labelled = map(_stacked, zip(*(self._read(*each, patch) for each in chosen), strict=True))
        if self.left_out:
            labelled = labelled & ~self.are_left_out(values)
        keys = [f"{index}/{'flipped' if view.flipped else 'plain'}" for index, view in chosen]
        encoded = None
        if self.features is not None and not patch and all(key in self.features for key in keys):
            cached = [self.features[key] for key in keys]
            encoded = [_stacked([levels[name] for levels in cached]) for name in cached[0]]
        return Batch(torch.tensor(indices), image, values, labelled, encoded)

    def _read(self, index: int, view: View, patch: Size | None) -> list[np.ndarray]:
        fields = self.targets.annotator_fields(self.prepared.fields(index), view.annotator)
        if self.network and self.network.scans:
            stored = {name: self.prepared.view(index, field) for name, field in fields.items()}
            image, places = (self.prepared.view(index, field) for field in ("image", "objects"))
            return patch_of_scan(image, stored, places, view, patch, self.network, self.targets)
        target = self.targets.unpack({name: self.prepared.array(index, field) for name, field in fields.items()})
        arrays = [self.prepared.array(index, "image"), *target.only()]
        arrays = [array[:, ::-1] for array in arrays] if view.flipped else arrays
        return [mirrored_patch(array, patch, view.place) for array in arrays] if patch else arrays

    def ahead(self, plans: Iterable[BatchPlan], device: Device) -> Iterator[Batch]:
        """Yield batches that were read while the device worked. For a GPU they lie in pinned memory."""
        if device.is_gpu:
            return map_ahead(lambda plan: self.batch(*plan).pinned(), plans, GPU_READERS)
        return map_ahead(lambda plan: self.batch(*plan), plans, 1)


@contextmanager
def open_dataset(
    prepared: Path, targets: Targets, features: Path | None = None, other_targets: Path | None = None
) -> Iterator[Dataset]:
    with ExitStack() as stack:
        images = stack.enter_context(open_prepared(prepared))
        yield Dataset(
            stack.enter_context(Relabelled(other_targets, images)) if other_targets else images,
            targets,
            stack.enter_context(Store(features, "features")) if features else None,
        )


def _stacked(arrays: Sequence[np.ndarray]) -> Tensor:
    return torch.from_numpy(np.stack(arrays))
