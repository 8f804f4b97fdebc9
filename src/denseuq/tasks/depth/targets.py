"""Depth maps as float32 metres, with 0 where the depth is missing."""

from pathlib import Path

import numpy as np

from denseuq.data.images import Size, open_image, resize
from denseuq.data.target import Target
from denseuq.errors import InputError
from denseuq.tasks.targets import Targets, one_plane

MILLIMETRES = 1000


class DepthTargets(Targets):
    def read(self, path: Path) -> Target:
        return self.from_array(read_metres(path, self.labels.depth_scale))

    def from_array(self, values: np.ndarray) -> Target:
        if values.dtype.kind != "f":
            raise InputError("depth targets must be floats in metres; divide millimetres by 1000")
        metres = _or_zero(one_plane(values, self.task.name))
        return Target.of(metres, metres > 0)

    def resize_one(self, values: np.ndarray, labelled: np.ndarray, size: Size) -> tuple[np.ndarray, np.ndarray]:
        """A blend with a missing 0 would be a false depth."""
        metres = resize(values, size, nearest=True).clip(0, np.finfo(np.float16).max).astype(np.float16)
        return metres, metres > 0

    def labelled_by_default(self, values: np.ndarray) -> np.ndarray:
        return values > 0


def read_metres(path: Path, scale: float | None = None) -> np.ndarray:
    """`scale` is the stored value of one metre. Only 16-bit files have a usual one."""
    image = open_image(path)
    if not image.mode.startswith("I") and image.mode != "F":
        colours = np.asarray(image.convert("RGB"))
        if np.ptp(colours, axis=2).any():
            raise InputError(f"{path}: a colour picture, not depths; save them as a 16-bit grey PNG in millimetres")
        image = image.convert("L")
    if scale is None and not image.mode.startswith("I"):
        kind, example = ("floating-point", "1 for metres") if image.mode == "F" else ("8-bit", "25.5 if 255 is 10 m")
        raise InputError(
            f"{path}: {kind} depth has no usual unit; give the value of one metre as --depth-scale ({example})"
        )
    return _or_zero(np.asarray(image, np.float32) / np.float32(scale or MILLIMETRES))


def _or_zero(metres: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(metres) & (metres > 0), metres, 0).astype(np.float32)
