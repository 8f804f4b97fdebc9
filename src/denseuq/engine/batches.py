"""Batches read from disk as they are needed, so no data set has to fit in memory."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from denseuq.data.images import Size
from denseuq.data.prepared import open_prepared
from denseuq.data.store import Store
from denseuq.engine.device import Device
from denseuq.networks.seam import Inputs
from denseuq.work import map_ahead

GPU_READERS = 4


@dataclass(frozen=True)
class Batch:
    """As stored: channels last, and on the CPU."""

    indices: Tensor
    image: Tensor
    target: Tensor
    encoded: list[Tensor] | None

    def pinned(self) -> "Batch":
        encoded = self.encoded and [level.pin_memory() for level in self.encoded]
        return Batch(self.indices.pin_memory(), self.image.pin_memory(), self.target.pin_memory(), encoded)

    def inputs(self, device: Device) -> Inputs:
        encoded = None if self.encoded is None else [device.channels_last(level) for level in self.encoded]
        return Inputs(device.image(self.image), encoded)


@dataclass(frozen=True)
class Dataset:
    prepared: Store
    features: Store | None = None

    def batch(
        self,
        indices: Sequence[int],
        flips: Sequence[bool] | None = None,
        patch: Size | None = None,
        places: Sequence[Sequence[float]] | None = None,
    ) -> Batch:
        """A view that the feature cache lacks leaves `encoded` empty, for the live encoder to fill.

        `places` says how far down and across, from 0 to 1, each image's `patch` lies: by default in the middle.
        """
        views = [(index, bool(flips and flips[place])) for place, index in enumerate(indices)]
        items = [
            {field: array[:, ::-1] if flip else array for field, array in self.prepared[index].items()}
            for index, flip in views
        ]
        if patch:
            items = [
                {field: _cut(array, patch, place) for field, array in item.items()}
                for item, place in zip(items, places or [(0.5, 0.5)] * len(items), strict=True)
            ]
        keys = [f"{index}/{'flipped' if flip else 'plain'}" for index, flip in views]
        encoded = None
        if self.features is not None and not patch and all(key in self.features for key in keys):
            cached = [self.features[key] for key in keys]
            encoded = [_stacked(cached, level) for level in cached[0]]
        return Batch(torch.tensor(indices), _stacked(items, "image"), _stacked(items, "target"), encoded)

    def ahead(self, plans: Iterable[Sequence[Any]], device: Device) -> Iterator[Batch]:
        """A batch for each set of arguments, read while the device works. For a GPU they lie in pinned memory."""
        if device.is_gpu:
            return map_ahead(lambda plan: self.batch(*plan).pinned(), plans, GPU_READERS)
        return map_ahead(lambda plan: self.batch(*plan), plans, 1)


@contextmanager
def open_dataset(prepared: Path, features: Path | None = None) -> Iterator[Dataset]:
    with ExitStack() as stack:
        yield Dataset(
            stack.enter_context(open_prepared(prepared)),
            stack.enter_context(Store(features, "features")) if features else None,
        )


def chunks(indices: Sequence[int], size: int) -> list[Sequence[int]]:
    return [indices[start : start + size] for start in range(0, len(indices), size)]


def _cut(array: np.ndarray, patch: Size, place: Sequence[float]) -> np.ndarray:
    """A smaller image is mirrored until it fills the patch."""
    top, left = (int(at * (max(side - want, 0) + 1)) for at, side, want in zip(place, array.shape, patch, strict=False))
    part = array[top : top + patch[0], left : left + patch[1]]
    return np.pad(
        part, [(0, want - side) for want, side in zip((*patch, *part.shape[2:]), part.shape, strict=True)], "symmetric"
    )


def _stacked(items: list[dict[str, np.ndarray]], field: str) -> Tensor:
    return torch.from_numpy(np.stack([item[field] for item in items]))
