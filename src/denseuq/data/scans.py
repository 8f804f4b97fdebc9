"""A scan is a volume, a raster or a picture with its values as they are stored, in any number of channels.

NIfTI, NRRD, MetaImage and DICOM need the extra `medical`, and GeoTIFF needs `geo`. A folder that holds one DICOM series
is a volume, and is refused if a slice is missing or the gantry was tilted. The pages of a TIFF are its channels, and a
TIFF that calls them slices or frames is refused. A last channel counts as transparency only if it is constant, or
opaque on most of what it shows.

A pixel has no data if the file's mask or its transparency says so, or if one of its channels is NaN or holds the value
of no data. If that value is {USUAL_VALUES:or}, all of its channels must hold it. Such pixels count for nothing in
scaling, training, scores, calibrators and guarantees. In a target they have no label, unless the value is 0, which GIS
tools also give to the background. If 0 is no class, declare `ignore_index: 0`.

Volumes can only be segmented, and rasters also take the task `depth`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from denseuq.data.decoding import require_few_enough
from denseuq.data.geometry import Geometry, RasterGeometry, VolumeGeometry, grid_difference
from denseuq.data.pixels import format_of, is_a_band, is_npy, read_npy, read_pixels
from denseuq.data.rasters import Region, raster_geometry, raster_writer, read_raster
from denseuq.data.tiffs import is_tiff, read_tiff, tiff_header
from denseuq.data.volumes import WRITTEN_AS, is_volume, read_volume, volume_header, volume_suffix, write_volume
from denseuq.errors import FileError

SHOWN_QUANTILES = (0.005, 0.995)
SAMPLED_PIXELS = 100_000
# A band may well hold these, so a pixel is no data only if all of its bands do.
USUAL_VALUES = (0, 255)
OTHER_GRID = "lies on another grid than its case's first file; resample it"


@dataclass(frozen=True)
class Scan:
    values: np.ndarray  # (height, width, channels), or (z, y, x, channels)
    valid: np.ndarray | None = None  # where it has data, unless that is everywhere
    geometry: Geometry | None = None

    @property
    def size(self) -> tuple[int, ...]:
        return self.values.shape[:-1]

    @property
    def channels(self) -> int:
        return self.values.shape[-1]

    def without(self, missing: np.ndarray) -> "Scan":
        """Return the scan with these pixels as no data too."""
        if not missing.any():
            return self
        return replace(self, valid=~missing if self.valid is None else self.valid & ~missing)

    def without_value(self, no_data: float | None) -> "Scan":
        """Return the scan without the pixels that hold the value of no data, or are not finite."""
        scan = self.without(~np.isfinite(self.values).all(-1)) if self.values.dtype.kind == "f" else self
        if no_data is None:
            return scan
        with np.errstate(over="ignore"):
            marked = self.values == no_data
        return scan.without(marked.all(-1) if no_data in USUAL_VALUES else marked.any(-1))

    def sample(self, among: np.ndarray | None = None, count: int = SAMPLED_PIXELS) -> np.ndarray:
        """Return the values of at most so many valid pixels, shaped (pixels, channels), and the same each time."""
        masks = [mask for mask in (self.valid, among) if mask is not None]
        places = np.flatnonzero(np.logical_and.reduce(masks)) if masks else None
        total = math.prod(self.size) if places is None else len(places)
        chosen = np.random.default_rng(0).integers(total, size=count) if total > count else np.arange(total)
        return self.values[np.unravel_index(chosen if places is None else places[chosen], self.size)]

    def shown(self) -> np.ndarray:
        """Return uint8 RGB to look at: a raster's first three channels, or else the first one as grey."""
        count = 3 if self.channels >= 3 and len(self.size) == 2 else 1
        values = self.values[..., :count]
        sample = self.sample()[:, :count]
        levels = np.zeros(values.shape, np.uint8)
        if values.dtype == np.uint8 and len(self.size) == 2:  # MRI in 8 bits often fills only the darkest levels
            levels[:] = values
        elif sample.size:
            low, high = np.quantile(sample.astype(np.float32), SHOWN_QUANTILES, axis=0).astype(np.float32)
            for level, part in zip(np.array_split(levels, 16), np.array_split(values, 16), strict=True):
                level[:] = np.nan_to_num((part - low) * (255 / np.where(high > low, high - low, 1))).clip(0, 255)
        if self.valid is not None:
            levels *= self.valid[..., None]
        return np.broadcast_to(levels, (*self.size, 3))


class ScanHeader(NamedTuple):
    geometry: Geometry
    channels: int


def scan_header(path: Path) -> ScanHeader | None:
    """Return the geometry and the channels of a volume or a raster from its header, or None for a plain picture."""
    if (kind := format_of(path)) != "tiff":
        return ScanHeader(*volume_header(path)) if kind == "volume" else None
    header = tiff_header(path)
    if header.is_placed:
        return ScanHeader(raster_geometry(path), header.channels)
    return None if header.is_picture else ScanHeader(RasterGeometry(header.size), header.channels)


def case_header(files: Sequence[Path]) -> ScanHeader | None:
    """Return the header of all of a case's files together, or raise if they lie on different grids."""
    first, *others = map(scan_header, files)
    if not first:
        return None
    for file, other in zip(files[1:], others, strict=True):
        if difference := grid_difference(first.geometry, other.geometry if other else None):
            raise FileError(file, OTHER_GRID, difference)
    return first._replace(channels=sum(header.channels if header else 1 for header in (first, *others)))


def geometry_of(path: Path) -> Geometry | None:
    """Return the geometry of a volume or a raster from its header, or None for a plain picture."""
    header = scan_header(path)
    return header.geometry if header else None


def read_scan(files: Sequence[Path], region: Region | None = None) -> Scan:
    """Read one case from its files, each of which adds its channels. Of a raster, a region may be read alone."""
    header = case_header(files) if len(files) > 1 else None
    if header and not region:
        require_few_enough(files[0], math.prod(header.geometry.size), header.channels)
    first, *others = (_read_file(file, region) for file in files)
    for file, other in zip(files[1:], others, strict=True):
        if other.size != first.size:
            raise FileError(file, OTHER_GRID)
        if other.valid is not None:
            first = first.without(~other.valid)
    return replace(first, values=np.concatenate([scan.values for scan in (first, *others)], -1)) if others else first


def _read_file(path: Path, region: Region | None) -> Scan:
    if is_volume(path):
        values, geometry = read_volume(path)
        return Scan(values, None, geometry).without_value(None)
    if is_tiff(path):
        return _read_tiff(path, region)
    return (
        Scan(np.array(bands)).without_value(None)
        if (bands := bands_in_array(path)) is not None
        else _read_picture(path)
    )


def bands_in_array(path: Path) -> np.ndarray | None:
    """Return an .npy with its channels last, unless it is a plain picture. They are its first axis or its last."""
    values = read_npy(path) if is_npy(path) else None
    if values is None or values.ndim != 3 or values.dtype.kind not in "iuf" or {1, 3} & {*values.shape[::2]}:
        return None
    return np.moveaxis(values, 0, 2) if values.shape[0] < values.shape[2] else values


def _read_picture(path: Path) -> Scan:
    pixels = read_pixels(path).as_shown()
    values = np.atleast_3d(pixels.values)
    return Scan(values * np.uint8(255) if values.dtype == np.bool_ else values).without_value(None)


def _read_tiff(path: Path, region: Region | None) -> Scan:
    header = tiff_header(path)
    if not region:
        require_few_enough(path, math.prod(header.size), header.channels)
    if region or header.is_placed or header.has_mask:
        values, valid = read_raster(path, region)
    elif header.suits_pillow and not header.has_alpha:
        values, valid = _read_picture(path).values, None
    else:
        values, valid = read_tiff(path), None
    scan = Scan(values, None, None if region else geometry_of(path))
    if valid is not None:
        scan = scan.without(~valid)
    return scan.without_value(header.no_data)


def has_transparency(path: Path, scan: Scan) -> bool:
    """Return whether the last channel of a TIFF or an array is transparency. TIFF writers call any fourth one so."""
    may_have = tiff_header(path).has_alpha if is_tiff(path) else is_npy(path) and scan.channels == 4
    return may_have and not is_a_band(scan.values[..., -1])


def without_transparency(path: Path, scan: Scan) -> Scan:
    """Return a file's scan without any last channel that is transparency. What that hides has no data."""
    if not has_transparency(path, scan):
        return scan
    return replace(scan, values=scan.values[..., :-1]).without(scan.values[..., -1] == 0)


def written_suffix(path: Path) -> str:
    """Return the ending of the files that are written for a volume or a raster. DICOM gets NIfTI."""
    if is_volume(path):
        return WRITTEN_AS[volume_suffix(path) or ".dcm"]
    return path.suffix if path.suffix.lower() in (".tif", ".tiff") else ".tif"


def write_scan(path: Path, values: np.ndarray, geometry: Geometry, valid: np.ndarray | None = None) -> None:
    """Write values with this geometry, and any channels last. A placed raster marks its no data, and others hold 0."""
    values = values.view(np.uint8) if values.dtype == np.bool_ else values
    if isinstance(geometry, RasterGeometry) and geometry.is_placed:
        with raster_writer(path, geometry, np.atleast_3d(values).shape[2], values.dtype) as writer:
            writer.write(values, valid)
        return
    if valid is not None:
        values = values * np.expand_dims(valid, tuple(range(valid.ndim, values.ndim)))
    if isinstance(geometry, VolumeGeometry):
        write_volume(path, values, geometry)
    else:
        from tifffile import imwrite

        imwrite(path, values, photometric="minisblack", planarconfig="contig", compression="zlib")
