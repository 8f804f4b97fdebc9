"""A reader turns an image's files into a picture, in the way that one model takes them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from denseuq.config.labels import Window
from denseuq.config.scans import LARGEST_ANISOTROPY, Rule, Scans
from denseuq.data.contents import is_grey
from denseuq.data.findings import Findings
from denseuq.data.geometry import VolumeGeometry, upright
from denseuq.data.images import Picture, as_rgb, read_image
from denseuq.data.intensities import scaled
from denseuq.data.pixels import Pixels, format_of
from denseuq.data.rasters import Region
from denseuq.data.scans import Scan, read_scan, without_transparency
from denseuq.data.surveying import is_a_scan
from denseuq.data.tiffs import tiff_header
from denseuq.errors import FileError

NO_PHOTOGRAPH = "is a volume or has further bands, and this model takes photographs; train one on such images"


@dataclass(frozen=True)
class ImageReader:
    window: Window | None = None  # for photographs of more than 8 bits
    scans: Scans | None = None  # for a network that was trained on scans
    is_for_a_module: bool = False  # which takes arrays of floats as they are
    # Nothing is known of what a wrapped module was trained on, so it gets scans as they are, or under its own rule.
    is_wrapped: bool = False
    normalise: Rule | None = None
    axes_of_arrays: int = 2  # in space

    @property
    def files(self) -> int:
        """Return the number of files that make one image."""
        return self.scans.files if self.scans else 1

    def within(self, window: Window | None) -> "ImageReader":
        """Return the reader with this window, if there is one."""
        return replace(self, window=window) if window else self

    def read(self, name: str, files: Sequence[Path], findings: Findings) -> Picture:
        """Read one image. A plain photograph takes the short way."""
        path = files[0]
        is_plain = not (self.scans or self.normalise or len(files) > 1 or _has_a_place_or_gaps(path))
        if is_plain and not (self.is_wrapped and is_a_scan(path)):
            return Picture(name, read_image(path, self.window, findings))
        return self.of_scan(name, self.scan_in(files), path, findings)

    def scan_in(self, files: Sequence[Path], region: Region | None = None) -> Scan:
        """Return the channels of an image, or of a raster's region, that the model takes."""
        path = files[0]
        scan = read_scan(files, region)
        # A band that happens to be even looks like transparency, so a network's own number of channels decides.
        if len(files) == 1 and not (self.scans and scan.channels == self.scans.stored_channels):
            scan = without_transparency(path, scan)
        return self.chosen(scan, path) if self.scans else scan

    def chosen(self, scan: Scan, source: object) -> Scan:
        """Return the channels that the network was trained on, or raise if the scan is of another kind."""
        scans = self.scans
        assert scans
        if len(scan.size) != scans.axes:
            kinds = ("is a volume", "flat images") if scans.axes == 2 else ("is a flat image", "volumes")
            raise FileError(source, "{}, and this model takes {}".format(*kinds))
        values = scan.values
        if (scan.channels, scans.stored_channels) == (3, 1) and is_grey(values):
            values = values[..., :1]
        if values.shape[-1] != scans.stored_channels:
            wanted = f"must have the {scans.stored_channels} channels of the training images, in their order"
            raise FileError(source, wanted, f"it has {scan.channels}")
        if scans.channels != tuple(range(scans.stored_channels)):
            values = values[..., scans.channels]
        return replace(scan, values=values).without_value(scans.no_data)

    def of_scan(
        self,
        name: str,
        scan: Scan,
        source: object,
        findings: Findings,
        statistics: np.ndarray | None = None,
    ) -> Picture:
        """Return the picture of a scan. For a region, `statistics` are the mean and deviation of the whole."""
        place: dict[str, Any] = {"valid": scan.valid, "geometry": scan.geometry}
        if self.scans:
            _warn_of_other_voxels(scan, self.scans, source, findings)
            values = upright(scaled(scan, self.scans.normalise, statistics), scan.geometry)
            return Picture(name, scan.shown(), scaled=np.ascontiguousarray(values, np.float16), **place)
        is_a_photograph = len(scan.size) == 2 and scan.channels in (1, 3)
        if self.is_wrapped and (self.normalise or not is_a_photograph or scan.values.dtype != np.uint8):
            return Picture(name, scan.shown(), np.moveaxis(self._for_a_module(scan, statistics), -1, 0), **place)
        if not is_a_photograph:
            raise FileError(source, NO_PHOTOGRAPH)
        values = np.nan_to_num(scan.values, posinf=0, neginf=0) if scan.values.dtype.kind == "f" else scan.values
        pixels = Pixels(values if scan.channels == 3 else values[..., 0])
        return Picture(name, as_rgb(pixels, source, self.window, findings), **place)

    def _for_a_module(self, scan: Scan, statistics: np.ndarray | None) -> np.ndarray:
        if rule := self.normalise:
            return scaled(scan, [rule] * scan.channels, statistics, as_a_photograph=False)
        values = scan.values.astype(np.float32)
        return values if scan.valid is None else np.where(scan.valid[..., None], values, np.float32(0))


def _has_a_place_or_gaps(path: Path) -> bool:
    """Return whether a file has a geometry, or marks pixels as no data."""
    if (kind := format_of(path)) != "tiff":
        return kind == "volume"
    header = tiff_header(path)
    return header.is_placed or header.has_mask or header.no_data is not None or not header.is_picture


def _warn_of_other_voxels(scan: Scan, scans: Scans, source: object, findings: Findings) -> None:
    if not (scans.spacing and isinstance(scan.geometry, VolumeGeometry)):
        return
    ratios = np.divide(scan.geometry.upright_spacing, scans.spacing)
    if len(scans.sliced_axes) == 1:  # the thickness of such slices differs in any set
        ratios = np.delete(ratios, scans.sliced_axes)
    if np.abs(np.log(ratios)).max() <= np.log(LARGEST_ANISOTROPY):
        return
    mistake = "has much larger or smaller voxels than the usual training image, so the network may fail; resample it"
    findings.warn(source, mistake, " x ".join(f"{side:.3g}" for side in scan.geometry.spacing))
