"""This module reads and writes medical volumes through SimpleITK: NIfTI, NRRD, MetaImage and DICOM."""

import gzip
import math
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from denseuq.data.decoding import decoding, first_bytes, library_for, require_few_enough
from denseuq.data.geometry import LARGEST_SHIFT, VolumeGeometry
from denseuq.errors import FileError
from denseuq.files import visible_files

# The ending of each format that is read, and that of the files which are written for it.
WRITTEN_AS = {
    ".nii.gz": ".nii.gz",
    ".nii": ".nii",
    ".nrrd": ".nrrd",
    ".mha": ".mha",
    ".mhd": ".mha",
    ".dcm": ".nii.gz",
}
DICOM_MARK, DICOM_MARK_ENDS = b"DICM", 132
GZIP_MARK = b"\x1f\x8b"
MOST_DEFLATED = 2**24  # floats
FILES_TRIED = 5  # to tell a folder of DICOM files, which may hold a few others


class VolumeHeader(NamedTuple):
    geometry: VolumeGeometry
    channels: int


def volume_suffix(path: Path) -> str | None:
    """Return the ending by which a file's name marks it as a volume, or None."""
    return next((suffix for suffix in WRITTEN_AS if path.name.lower().endswith(suffix)), None)


def is_series(path: Path) -> bool:
    """Return whether a path is a folder of DICOM slices, whose names often have no ending."""
    if not path.is_dir():
        return False
    files = [file for file in visible_files(path)[:FILES_TRIED] if file.name != "DICOMDIR"]
    return any(first_bytes(file, DICOM_MARK_ENDS).endswith(DICOM_MARK) for file in files)


def is_volume(path: Path) -> bool:
    return bool(volume_suffix(path)) or is_series(path)


def volume_header(path: Path) -> VolumeHeader:
    """Return a volume's geometry and its number of channels, without reading its voxels."""
    with decoding(path):
        if path.is_dir():
            return _series_header(path, _slices_in(path))
        return _file_header(path)


def read_volume(path: Path) -> tuple[np.ndarray, VolumeGeometry]:
    """Return a volume's values as they are stored, shaped (z, y, x, channels), and its geometry."""
    sitk = _simpleitk(path)
    geometry, channels = volume_header(path)
    require_few_enough(path, math.prod(geometry.size), channels)
    with decoding(path):
        image = sitk.ReadImage(_slices_in(path) if path.is_dir() else str(path))
        if image.HasMetaDataKey("vox_offset"):
            start, bits = (int(float(image.GetMetaData(key))) for key in ("vox_offset", "bitpix"))
            _require_whole_nifti(path, start + image.GetNumberOfPixels() * bits // 8)
        values = sitk.GetArrayFromImage(image)
    if values.dtype.kind == "c":
        raise FileError(path, "holds complex numbers; save their magnitude")
    if image.GetDimension() == 4:  # the Decathlon keeps its modalities along a fourth axis
        values = np.moveaxis(values, 0, 3)
    return values.reshape(*geometry.size, channels), geometry


def _require_whole_nifti(path: Path, length: int) -> None:
    """Raise if a file was cut short of so many bytes, since ITK fills in what a NIfTI file lacks."""
    found = path.stat().st_size
    if first_bytes(path, len(GZIP_MARK)) == GZIP_MARK:
        with path.open("rb") as file:
            file.seek(-4, os.SEEK_END)
            found = int.from_bytes(file.read(), "little")  # gzip's note of the length of its last part
        if found != length:
            with gzip.open(path) as unpacked:
                found = unpacked.seek(0, os.SEEK_END)
    if found < length:
        raise EOFError(f"it ends after {found:,} of {length:,} bytes")


def write_volume(path: Path, values: np.ndarray, geometry: VolumeGeometry) -> None:
    """Write values that have the geometry's size, and any channels last, in the format of the file's ending."""
    sitk = _simpleitk(path)
    image = sitk.GetImageFromArray(values, isVector=values.ndim > len(geometry.size))
    image.SetSpacing(geometry.spacing)
    image.SetOrigin(geometry.origin)
    image.SetDirection(geometry.direction)
    # Deflating a large map would take longer than making it did, and save only a fifth.
    is_deflated = values.dtype.kind != "f" or values.size <= MOST_DEFLATED
    try:
        if is_deflated or volume_suffix(path) != ".nii.gz":
            sitk.WriteImage(image, str(path), useCompression=is_deflated, compressionLevel=1)
        else:
            _write_in_plain_gzip(sitk, image, path)
    except RuntimeError as error:
        raise OSError(f"cannot be written ({str(error).splitlines()[-1]})") from None


def _write_in_plain_gzip(sitk: Any, image: Any, path: Path) -> None:
    """Write a .nii.gz at level 0, since SimpleITK heeds no level for NIfTI."""
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as scratch:
        plain = Path(scratch, "volume.nii")
        sitk.WriteImage(image, str(plain))
        with plain.open("rb") as source, path.open("wb") as raw, gzip.GzipFile("", "wb", 0, raw, mtime=0) as packed:
            shutil.copyfileobj(source, packed, 2**20)


def _simpleitk(path: Path) -> Any:
    sitk = library_for(path, "SimpleITK", "medical")
    sitk.ProcessObject.SetGlobalWarningDisplay(False)  # what matters among its warnings is checked here
    if not str(path).isprintable():  # SimpleITK would end the process
        raise FileError(path, "has a name that is not plain text; rename it")
    return sitk


def _file_header(path: Path) -> VolumeHeader:
    reader = _simpleitk(path).ImageFileReader()
    path.stat()  # for its error, which says more than ITK's
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    dimension = reader.GetDimension()
    if dimension > 4:
        raise FileError(path, "has more than three axes and one of channels", f"{dimension} axes")
    axes = min(dimension, 3)
    direction = np.reshape(reader.GetDirection(), (dimension, dimension))[:axes, :axes]
    size = reader.GetSize()
    geometry = VolumeGeometry(
        size[:axes][::-1], reader.GetSpacing()[:axes], reader.GetOrigin()[:axes], tuple(direction.ravel().tolist())
    )
    return VolumeHeader(geometry, reader.GetNumberOfComponents() * math.prod(size[axes:]))


def _slices_in(folder: Path) -> tuple[str, ...]:
    """Return the files of a folder's only series, in the order of their positions."""
    reader = _simpleitk(folder).ImageSeriesReader
    series = reader.GetGDCMSeriesIDs(str(folder))
    if len(series) != 1:
        raise FileError(folder, "must hold one DICOM series; give each a folder of its own", f"it holds {len(series)}")
    return reader.GetGDCMSeriesFileNames(str(folder), series[0])


def _series_header(folder: Path, files: tuple[str, ...]) -> VolumeHeader:
    """Return the header of a series. The slices' positions give their spacing, since its tag is often wrong."""
    headers = [_file_header(Path(file)) for file in files]
    first, channels = headers[0]
    if len(files) == 1:
        return headers[0]
    positions = np.array([header.geometry.origin for header in headers])
    normal = np.reshape(first.direction, (3, 3))[:, 2]
    step = float((positions[-1] - positions[0]) @ normal) / (len(files) - 1)
    on_a_grid = positions[0] + step * np.arange(len(files))[:, None] * normal
    are_alike = all(header.geometry.size == (1, *first.size[1:]) for header in headers)
    if not are_alike or step <= 0 or np.abs(positions - on_a_grid).max() > LARGEST_SHIFT * step:
        mistake = "its slices lie on no grid, as when one is missing or doubled, or the gantry was tilted"
        raise FileError(folder, f"{mistake}; restore the series, or resample it to NIfTI")
    size = (len(files), *first.size[1:])
    return VolumeHeader(VolumeGeometry(size, (*first.spacing[:2], step), first.origin, first.direction), channels)
