"""Depth maps as float32 metres, with 0 where the depth is missing."""

from pathlib import Path

import numpy as np

from denseuq.data.images import open_image
from denseuq.errors import InputError

MILLIMETRES = 1000


def read_target(path: Path, scale: float | None = None) -> np.ndarray:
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
    metres = np.asarray(image, np.float32) / np.float32(scale or MILLIMETRES)
    return np.where(np.isfinite(metres) & (metres > 0), metres, np.float32(0))
