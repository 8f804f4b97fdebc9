"""The targets of deblurring are sharp images, in uint8 RGB.

A sharp image must have the size of its blurred one, and goes through the same window.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np

from denseuq.config.labels import Window
from denseuq.data.coco import CocoImage
from denseuq.data.findings import Findings
from denseuq.data.images import Size, as_rgb, resize
from denseuq.data.pixels import is_deep, read_pixels
from denseuq.data.sources import Source, file_of, survey
from denseuq.data.target import Target
from denseuq.errors import InputError
from denseuq.tasks.targets import Targets, require_numbers


def picture(path: Path, window: Window | None, findings: Findings | None = None) -> np.ndarray:
    """Read an image as RGB. Without a window, floats from 0 to 1 are colours."""
    pixels = read_pixels(path)
    is_colours = pixels.values.dtype.kind == "f" and 0 <= pixels.values.min() <= pixels.values.max() <= 1
    return as_rgb(pixels, path, window or ((0, 1) if is_colours else None), findings)


class SharpTargets(Targets):
    pixel_for_pixel = True

    def settled(self, sources: Sequence[Source], findings: Findings) -> Self:
        """Warn of the sharp images that the blurred images' window does not suit, since they share it."""

        def try_the_window(path: Path) -> None:
            if is_deep(path):
                picture(path, self.labels.window, findings)

        survey([file_of(source) for source in sources], try_the_window, Findings())
        return self

    def read(self, source: Source) -> Target:
        if isinstance(source, CocoImage):
            raise InputError(f"{source.file}: a COCO file holds masks, not sharp images")
        return Target.of(picture(source, self.labels.window))

    def from_array(self, values: np.ndarray) -> Target:
        require_numbers(values, self.task.name)
        if values.ndim == 3 and values.shape[0] == 3 and values.shape[2] != 3:
            values = np.moveaxis(values, 0, 2)
        if values.shape[2:] != (3,):
            raise InputError(f"a sharp target must have a height, a width and 3 channels, not {values.shape}")
        if values.dtype == np.uint8:
            return Target.of(values)
        if not 0 <= values.min() <= values.max() <= 1:
            found = f"these reach {values.max()}"
            raise InputError(f"{self.task.name} targets must run from 0 to 1, or to 255 as uint8; {found}")
        return Target.of(np.rint(values * 255.0).astype(np.uint8))

    def resize_one(self, values: np.ndarray, labelled: np.ndarray, size: Size) -> tuple[np.ndarray, np.ndarray]:
        return resize(values, size), resize(labelled, size, nearest=True)
