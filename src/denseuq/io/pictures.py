"""Images in any of the forms that a user holds them in."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from glob import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any, Union

import numpy as np
from PIL import Image

from denseuq.data.findings import Findings, readable
from denseuq.data.images import Picture, as_rgb
from denseuq.data.listing import as_cases
from denseuq.data.modalities import stem_of
from denseuq.data.pixels import CHANNELS, from_array, from_pillow, is_a_band
from denseuq.data.reader import ImageReader
from denseuq.data.scans import Scan
from denseuq.data.volumes import is_series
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


def is_batch(images: Any, axes: int = 2) -> bool:
    """Return whether these are several images, of which each has so many axes in space."""
    if isinstance(images, np.ndarray) or _is_tensor(images):
        return images.ndim == axes + 2
    return isinstance(images, Iterable) and not isinstance(images, str | bytes | Mapping)


def each_of(images: Any, axes: int = 2) -> list[object]:
    """Return the images of a batch, or one image, as a list."""
    found = list(images) if is_batch(images, axes) else [images]
    if not found:
        raise InputError("there are no images; check the folder or the pattern that they came from")
    return found


def pictures_of(images: Iterable[object], reader: ImageReader) -> Iterator[Picture]:
    """Yield each image as a picture. For a user's module, floats of any range and channels keep their values."""
    for number, image in enumerate(images):
        findings = Findings()
        if isinstance(image, str | os.PathLike):
            picture = reader.read(readable(str(image)), _files_of(Path(image), reader.files), findings)
        elif reader.scans or reader.normalise or reader.axes_of_arrays == 3:
            picture = _of_a_scan(f"image {number}", image, reader, findings)
        else:
            picture = _of_a_photograph(f"image {number}", image, reader, findings)
        findings.report()
        yield picture


def _files_of(path: Path, count: int) -> tuple[Path, ...]:
    """Return the files of the image that a path stands for. Of a case's modalities, any one stands for all."""
    if path.is_dir() and not is_series(path):
        raise InputError(f'{path}: is a folder; give its files, as in sorted(Path(folder).glob("*.jpg"))')
    if count == 1:
        return (path,)
    findings = Findings()
    stem = stem_of(path)
    beside = path.parent.glob(f"{escape(stem[:-4])}{'[0-9]' * 4}{escape(path.name[len(stem) :])}")
    cases = as_cases(sorted(beside) or [path], count, findings)
    findings.require_none()
    return cases[0].files


def _of_a_scan(name: str, image: Any, reader: ImageReader, findings: Findings) -> Picture:
    """Return the picture of a scan's values. An array has any channels last, and a tensor first."""
    axes = reader.axes_of_arrays
    values = _as_array(image) if _is_tensor(image) or isinstance(image, np.ndarray | Image.Image) else np.empty(0)
    if values.ndim not in (axes, axes + 1) or not values.size or values.dtype.kind not in "biuf":
        sides = "depth, height, width" if axes == 3 else "height, width"
        forms = f"a file, an array shaped ({sides}, channels), or a tensor shaped (channels, {sides})"
        raise InputError(f"an image must be {forms}, not {type(image).__name__} shaped {values.shape}")
    if values.ndim == axes:
        values = values[..., None]
    elif _is_tensor(image):
        values = np.moveaxis(values, 0, -1)
    scan = Scan(values).without_value(None)
    return reader.of_scan(name, reader.chosen(scan, name) if reader.scans else scan, name, findings)


def _of_a_photograph(name: str, image: object, reader: ImageReader, findings: Findings) -> Picture:
    window = reader.window
    if isinstance(image, Image.Image):
        return Picture(name, as_rgb(from_pillow(image), name, window, findings))
    if not (isinstance(image, np.ndarray) or _is_tensor(image)):
        raise InputError(f"an image must be {FORMS}, not {type(image).__name__}")
    planes = _channels_last(image, any_channels=reader.is_for_a_module and not window)
    if planes.dtype.kind == "f" and not window:
        return _of_floats(name, planes, keep=reader.is_for_a_module)
    if planes.dtype != np.uint8 and not window:
        raise InputError(f"an image array must be uint8, or floats from 0 to 1, not {planes.dtype}")
    return Picture(name, as_rgb(from_array(planes, name), name, window, findings))


def _as_array(image: Any) -> np.ndarray:
    if not _is_tensor(image):
        return np.asarray(image)
    values = image.detach().cpu()
    return (values.float() if values.is_floating_point() else values).numpy()


def _channels_last(image: Any, *, any_channels: bool) -> np.ndarray:
    """Return an image as (height, width, channels). An array has its channels last, and a tensor first."""
    planes = _as_array(image)
    if _is_tensor(image) and planes.ndim == 3:
        planes = np.moveaxis(planes, 0, 2)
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
