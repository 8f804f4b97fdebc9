"""Masks, however they were saved, as 0 (background) to 255 (object). Grey edges stay grey."""

from pathlib import Path

import numpy as np
from PIL import Image

from denseuq.data.images import eight_bit, open_image
from denseuq.errors import InputError

# Grey masks saved as RGB carry compression noise in their channels: up to 14 levels in DUTS.
LARGEST_COLOUR_NOISE = 32
# Below this a brightest value is a class number; the faintest vote in a graded benchmark mask is 21.
FAINTEST_GREY = 16


def read_target(path: Path) -> np.ndarray:
    return from_grey(_grey(open_image(path), path), path)


def from_grey(grey: np.ndarray, source: object) -> np.ndarray:
    counts = np.bincount(grey.ravel(), minlength=256)
    values = np.flatnonzero(counts).tolist()
    if values[-1] == 1:
        return grey * np.uint8(255)
    with_a_band_to_ignore = values == [0, 1, 255] and counts[1] > counts[255]
    if 1 < values[-1] < FAINTEST_GREY or with_a_band_to_ignore:
        raise InputError(
            f"{source}: holds the values {values}, which look like class numbers; "
            "save the object as 255 and the background as 0"
        )
    return grey


def _grey(image: Image.Image, path: Path) -> np.ndarray:
    if image.mode == "L":
        return np.asarray(image)
    if image.mode.startswith("I") and np.asarray(image).max() <= 255:
        return np.asarray(image).clip(0).astype(np.uint8)
    layers = np.asarray(eight_bit(image, path).convert("RGBA"))
    colour, alpha = layers[..., :3], layers[..., 3]
    if alpha.min() < alpha.max():
        if np.ptp(colour[alpha > 0], axis=0).max() == 0:
            return alpha  # one colour, painted on a transparent layer
        colour = np.where(alpha[..., None] > 0, colour, 0)
    if np.ptp(colour, axis=2).max() <= LARGEST_COLOUR_NOISE:
        return np.asarray(Image.fromarray(colour).convert("L"))
    painted = colour.any(axis=2)
    if np.ptp(colour[painted], axis=0).max() > 0:
        raise InputError(
            f"{path}: holds several colours besides black, so it is unclear which is the object; "
            "save the object as white and the background as black"
        )
    return np.where(painted, 255, 0).astype(np.uint8)
