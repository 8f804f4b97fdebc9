"""This module reads and writes GeoTIFFs through rasterio, whole or in windows."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from denseuq.data.decoding import decoding, library_for
from denseuq.data.geometry import RasterGeometry

Region = tuple[slice, ...]  # rows and columns
CACHE_BYTES = 2**27  # GDAL would else keep a twentieth of all memory
BLOCK = 256


def raster_geometry(path: Path) -> RasterGeometry:
    with decoding(path), _opened(path) as raster:
        points, crs_of_points = raster.gcps
        crs = raster.crs or crs_of_points
        return RasterGeometry(
            raster.shape,
            crs.to_wkt() if crs else None,
            None if raster.transform.is_identity else tuple(raster.transform)[:6],
            tuple((point.row, point.col, point.x, point.y, point.z) for point in points),
        )


def read_raster(path: Path, region: Region | None = None) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the bands of a raster or of a region, shaped (height, width, bands), and any mask of its valid pixels.

    A palette gives its colours. A last band that only tells the valid pixels becomes the mask.
    """
    with decoding(path), _opened(path) as raster:
        window = _window(region)
        values = np.moveaxis(raster.read(window=window), 0, 2)
        flags = {flag.name for flag in raster.mask_flag_enums[0]}
        if raster.colorinterp[0].name == "palette":
            colours = np.array([colour[:3] for _, colour in sorted(raster.colormap(1).items())], np.uint8)
            return colours[values[..., 0]], raster.read_masks(1, window=window) > 0
        is_masked = "per_dataset" in flags and "alpha" not in flags
        return values, raster.read_masks(1, window=window) > 0 if is_masked else None


@contextmanager
def raster_writer(path: Path, geometry: RasterGeometry, bands: int, dtype: np.dtype) -> Iterator["RasterWriter"]:
    """Open a new GeoTIFF with this geometry, to be written region by region."""
    rasterio = library_for(path, "rasterio", "geo")
    from rasterio.control import GroundControlPoint

    height, width = geometry.size
    profile = {
        "height": height,
        "width": width,
        "count": bands,
        "dtype": dtype,
        "crs": geometry.crs,
        "transform": geometry.transform and rasterio.Affine(*geometry.transform),
        "gcps": [GroundControlPoint(*point) for point in geometry.control_points] or None,
        "nodata": no_data_of(dtype),
    }
    layout = {"tiled": True, "blockxsize": BLOCK, "blockysize": BLOCK, "bigtiff": "if_safer", "interleave": "band"}
    with _opened(path, "w", **profile, **layout, photometric="minisblack", compress="deflate", zlevel=1) as raster:
        yield RasterWriter(raster)


class RasterWriter:
    def __init__(self, raster: Any) -> None:
        self._raster = raster

    def write(self, values: np.ndarray, valid: np.ndarray | None, region: Region | None = None) -> None:
        """Write values, with any bands last. The pixels that are not valid become no data."""
        bands = np.moveaxis(np.atleast_3d(values), 2, 0)
        if valid is not None:
            bands = np.where(valid, bands, np.array(no_data_of(values.dtype), values.dtype))
        self._raster.write(bands, window=_window(region))


def _window(region: Region | None) -> tuple[tuple[int, int], ...] | None:
    return tuple((part.start, part.stop) for part in region) if region else None


def no_data_of(dtype: np.dtype) -> float:
    """Return the value that marks no data in what is written: NaN, or the highest whole number of the type."""
    return np.nan if dtype.kind == "f" else np.iinfo(dtype).max


@contextmanager
def _opened(path: Path, mode: str = "r", **profile: Any) -> Iterator[Any]:
    rasterio = library_for(path, "rasterio", "geo")
    warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)
    # With another driver, a file could make GDAL fetch whatever it names.
    with rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES), rasterio.open(path.absolute(), mode, "GTiff", **profile) as raster:
        yield raster
