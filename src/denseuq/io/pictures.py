"""Images in any of the forms that a user holds them in."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Union

import numpy as np
from PIL import Image

from denseuq.config.labels import Window
from denseuq.data.findings import Findings, readable
from denseuq.data.images import Picture, as_rgb
from denseuq.data.pixels import CHANNELS, Pixels, from_array, from_pillow, is_a_band, read_pixels
from denseuq.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

OneImage = Union[str, os.PathLike[str], Image.Image, np.ndarray, "Tensor"]
Images = OneImage | Sequence[OneImage]
ROUNDING = 0.01  # by which resampling may leave the range from 0 to 1
FORMS = (
    "a file, a Pillow image, an array shaped (height, width, 3), a tensor shaped (3, height, width), or a list or "
    "batch of them"
)


def _is_tensor(image: object) -> bool:
    """Return whether it is a torch tensor, without importing torch."""
    return hasattr(image, "detach")


def is_batch(images: Any) -> bool:
    if isinstance(images, np.ndarray) or _is_tensor(images):
        return images.ndim == 4
    return isinstance(images, Iterable) and not isinstance(images, str | bytes | Mapping)


def each_of(images: Any) -> list[object]:
    """Return the images of a batch, or one image, as a list."""
    found = list(images) if is_batch(images) else [images]
    if not found:
        raise InputError("there are no images; check the folder or the pattern that they came from")
    return found


def pictures_of(images: Iterable[object], window: Window | None, *, keep_floats: bool) -> Iterator[Picture]:
    """Yield each image as a picture. With `keep_floats`, floats of any range and channels keep their values."""
    for number, image in enumerate(images):
        name = readable(str(image)) if isinstance(image, str | os.PathLike) else f"image {number}"
        if isinstance(image, np.ndarray) or _is_tensor(image):
            planes = _channels_last(image, any_channels=keep_floats and not window)
            if planes.dtype.kind == "f" and not window:
                yield _of_floats(name, planes, keep=keep_floats)
                continue
            if planes.dtype != np.uint8 and not window:
                raise InputError(f"an image array must be uint8, or floats from 0 to 1, not {planes.dtype}")
            stored = from_array(planes, name)
        else:
            stored = _opened(image)
        findings = Findings()
        pixels = as_rgb(stored, name, window, findings)
        findings.report()
        yield Picture(name, pixels)


def _opened(image: object) -> Pixels:
    if isinstance(image, Image.Image):
        return from_pillow(image)
    if not isinstance(image, str | os.PathLike):
        raise InputError(f"an image must be {FORMS}, not {type(image).__name__}")
    if Path(image).is_dir():
        raise InputError(f'{image}: is a folder; give its files, as in sorted(Path(folder).glob("*.jpg"))')
    return read_pixels(Path(image))


def _channels_last(image: Any, *, any_channels: bool) -> np.ndarray:
    """Return an image as (height, width, channels). An array has its channels last, and a tensor first."""
    planes = image
    if _is_tensor(image):
        values = image.detach().cpu()
        planes = (values.float() if values.is_floating_point() else values).numpy()
        planes = np.moveaxis(planes, 0, 2) if planes.ndim == 3 else planes
    is_free = any_channels and planes.dtype.kind == "f" and planes.ndim == 3 and planes.shape[2] <= min(planes.shape)
    if planes.ndim < 2 or not planes.size or not (is_free or planes.shape[2:] in ((), (1,), (3,), (4,))):
        kind = "a tensor" if _is_tensor(image) else "an array"
        raise InputError(f"an image must be {FORMS}, not {kind} shaped {tuple(image.shape)}")
    return np.atleast_3d(planes)


def _of_floats(name: str, planes: np.ndarray, *, keep: bool) -> Picture:
    """Return floats as a picture. If they are kept for a module, its pixels only show their first three channels."""
    if not np.isfinite(planes).all():
        raise InputError(f"{name} holds NaN or an infinity")
    if not keep and planes.shape[2] == 4 and is_a_band(planes[..., 3]):
        raise InputError(f"{name}: has a last channel that holds a band and no transparency, and {CHANNELS}")
    shown = planes[..., :3] if planes.shape[2] >= 3 else planes[..., [0, 0, 0]]
    if not is_in_range(planes):
        low = float(planes.min())
        high = float(planes.max())
        if not keep:
            raise InputError(
                f"{name}: an image must be uint8, or floats from 0 to 1, and this one runs from {low:.3g} to "
                f"{high:.3g}; leave out any normalisation, which the model does itself"
            )
        shown = (shown - low) / max(high - low, 1e-12)
    values = np.moveaxis(planes, 2, 0).astype(np.float32) if keep else None
    return Picture(name, np.rint(shown.clip(0, 1) * 255).astype(np.uint8), values)


def is_in_range(values: np.ndarray) -> bool:
    return bool(values.min() >= -ROUNDING and values.max() <= 1 + ROUNDING)
