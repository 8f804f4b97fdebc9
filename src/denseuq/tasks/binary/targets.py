"""Masks, however they were saved, as 0 (background) to 255 (object). Grey edges stay grey."""

from pathlib import Path

import numpy as np
from PIL import Image

from denseuq.data.images import Size, eight_bit, open_image, resize
from denseuq.data.target import Target
from denseuq.errors import InputError
from denseuq.tasks.targets import Targets, as_bytes, one_plane

# Grey masks saved as RGB carry compression noise in their channels: up to 14 levels in DUTS.
LARGEST_COLOUR_NOISE = 32
# Below this a brightest value is a class number; the faintest vote in a graded benchmark mask is 21.
FAINTEST_GREY = 16


class MaskTargets(Targets):
    def read(self, path: Path) -> Target:
        image = open_image(path)
        if self.labels.ignore_index is None:
            return Target.of(from_grey(_grey(image, path), path))
        return Target.of(*_without_void(image, self.labels.ignore_index, path))

    def from_array(self, values: np.ndarray) -> Target:
        values = one_plane(values, self.task.name)
        labelled = values != self.labels.ignore_index
        values = np.where(labelled, values, values.dtype.type(0))
        is_grey = values.dtype == np.uint8
        return Target.of(from_grey(values, "a target") if is_grey else as_bytes(values, self.task.name), labelled)

    def resize_one(self, values: np.ndarray, labelled: np.ndarray, size: Size) -> tuple[np.ndarray, np.ndarray]:
        if labelled.all():
            return resize(values, size), np.ones(size, bool)
        # The mean of the labelled pixels alone, so that a gap does not count as background.
        share = resize(labelled.astype(np.float32), size)
        mean = resize(values.astype(np.float32), size) / np.maximum(share, np.finfo(np.float32).tiny)
        return np.rint(mean.clip(0, 255)).astype(np.uint8), share > 0

    def dice_after_resizing(self, target: Target, size: Size) -> float:
        back = self.resize(self.resize(target, size), target.size)
        before, after = ((each.values > 128) & target.labelled for each in (target, back))
        return float(2 * (before & after).sum() / (before.sum() + after.sum())) if before.any() else 1.0


def from_grey(grey: np.ndarray, source: object) -> np.ndarray:
    counts = np.bincount(grey.ravel(), minlength=256)
    values = np.flatnonzero(counts).tolist()
    if values[-1] == 1:
        return grey * np.uint8(255)
    with_a_band_to_ignore = values == [0, 1, 255] and counts[1] > counts[255]
    if 1 < values[-1] < FAINTEST_GREY or with_a_band_to_ignore:
        raise InputError(
            f"{source}: holds the values {values}, which look like class numbers; "
            "save the object as 255 and the background as 0, name a void with --ignore-index, or use --task multiclass"
        )
    return grey


def _without_void(image: Image.Image, void: int, path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The mask as if its void were background, and its labelled pixels. In a palette, `void` is an index."""
    if image.mode == "P":
        labelled = np.asarray(image) != void
        image = Image.fromarray(
            np.where(labelled[..., None], np.asarray(image.convert("RGBA")), np.array([0, 0, 0, 255], np.uint8))
        )
    else:
        stored = np.asarray(image) if image.mode.startswith("I") else _grey(image, path)
        labelled = stored != void
        image = Image.fromarray(stored * labelled)
    return from_grey(_grey(image, path), path), labelled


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
