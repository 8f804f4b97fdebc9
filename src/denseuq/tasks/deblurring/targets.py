"""Sharp images, as uint8 RGB."""

from pathlib import Path

import numpy as np

from denseuq.data.images import Size, read_image, resize
from denseuq.data.target import Target
from denseuq.errors import InputError
from denseuq.tasks.targets import Targets, as_bytes


class SharpTargets(Targets):
    pixel_for_pixel = True

    def read(self, path: Path) -> Target:
        return Target.of(read_image(path))

    def from_array(self, values: np.ndarray) -> Target:
        if values.ndim == 3 and values.shape[0] == 3 != values.shape[2]:
            values = np.moveaxis(values, 0, 2)
        if values.shape[2:] != (3,):
            raise InputError(f"a sharp target must have a height, a width and 3 channels, not {values.shape}")
        return Target.of(values if values.dtype == np.uint8 else as_bytes(values, self.task.name))

    def resize_one(self, values: np.ndarray, labelled: np.ndarray, size: Size) -> tuple[np.ndarray, np.ndarray]:
        return resize(values, size), resize(labelled, size, nearest=True)
