"""Corruptions are graded changes to an image that leave its target as it is (section 5.2)."""

import io

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter


def _noise(image: np.ndarray, deviation: float, rng: np.random.Generator) -> np.ndarray:
    return image + rng.normal(0, 255 * deviation, image.shape)


def _blur(image: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    return gaussian_filter(image.astype(np.float32), share * max(image.shape[:2]), axes=(0, 1))


def _jpeg(image: np.ndarray, quality: float, rng: np.random.Generator) -> np.ndarray:
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=int(quality))
    return np.asarray(Image.open(file))


def _contrast(image: np.ndarray, kept: float, rng: np.random.Generator) -> np.ndarray:
    mean = image.mean((0, 1))
    return mean + kept * (image - mean)


CORRUPTIONS = {"noise": _noise, "blur": _blur, "jpeg": _jpeg, "contrast": _contrast}


def corrupted(image: np.ndarray, kind: str, strength: float, seed: int) -> np.ndarray:
    """Return a corrupted copy of a (height, width, 3) uint8 image."""
    changed = CORRUPTIONS[kind](image, strength, np.random.default_rng(seed))
    return np.rint(changed).clip(0, 255).astype(np.uint8)
