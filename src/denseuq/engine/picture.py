"""An image on its way to a model."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from denseuq.data.images import Size

if TYPE_CHECKING:
    from torch import Tensor


class Picture(NamedTuple):
    name: str
    pixels: np.ndarray  # (height, width, 3) uint8
    values: "Tensor | None" = None  # (channels, height, width) floats, which a user's module gets in their place

    @property
    def size(self) -> Size:
        return self.pixels.shape[:2]
