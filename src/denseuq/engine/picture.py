"""An image on its way to a model."""

from typing import NamedTuple

import numpy as np

from denseuq.data.images import Size


class Picture(NamedTuple):
    name: str
    pixels: np.ndarray  # (height, width, 3) uint8
    values: np.ndarray | None = None  # (channels, height, width) floats, which a user's module gets in their place

    @property
    def size(self) -> Size:
        return self.pixels.shape[:2]
