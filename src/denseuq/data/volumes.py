"""This module reads and writes medical volumes through SimpleITK: NIfTI, NRRD, MetaImage and DICOM."""

import math
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from denseuq.data import nifti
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
FILES_TRIED = 5  # to tell a folder of DICOM files, which may hold a few others


class VolumeHeader(NamedTuple):
    geometry: VolumeGeometry
    channels: int


def volume_suffix(path: Path) -> str | None:
    """Return the ending by which a file's name marks it as a volume, or None."""
    name = path.name.lower()
    return next(filter(name.endswith, WRITTEN_AS), None)


def is_series(path: Path) -> bool:
    """Return whether a path is a folder of DICOM slices, whose names often have no ending."""
    if not path.is_dir():
        return False
    files = [file for file in visible_files(path)[:FILES_TRIED] if file.name != "DICOMDIR"]
    return any(first_bytes(file, DICOM_MARK_ENDS).endswith(DICOM_MARK) for file in files)


def holds_single_images(folder: Path) -> bool:
    """Return whether each DICOM file of a folder is a series by itself, as radiographs are."""
    files = [file for file in visible_files(folder) if volume_suffix(file) == ".dcm"]
    return len(files) > 1 and len(_simpleitk(folder).ImageSeriesReader.GetGDCMSeriesIDs(str(folder))) == len(files)


def is_volume(path: Path) -> bool:
    return bool(volume_suffix(path)) or is_series(path)


def volume_header(path: Path) -> VolumeHeader:
    """Return a volume's geometry and its number of channels, without reading its voxels."""
    with decoding(path):
        if path.is_dir():
            return _series_header(path, _slices_in(path))
        header = _file_header(path)
    if volume_suffix(path) != ".dcm" or header.geometry.size[0] > 1:
        return header
    slab = header.geometry  # a radiograph, or one slice by itself, is a flat image
    return header._replace(
        geometry=VolumeGeometry(slab.size[1:], slab.spacing[:2], slab.origin[:2], (1, 0, 0, 1), slab=slab)
    )


def read_volume(path: Path) -> tuple[np.ndarray, VolumeGeometry]:
    """Return a volume's values as they are stored, shaped (z, y, x, channels), and its geometry."""
    sitk = _simpleitk(path)
    geometry, channels = volume_header(path)
    require_few_enough(path, math.prod(geometry.size), channels)
    with decoding(path):
        image = sitk.ReadImage(_slices_in(path)) if path.is_dir() else _reader_of(path).Execute()
        values = sitk.GetArrayFromImage(image)
        if values.dtype.kind == "c":
            raise FileError(path, "holds complex numbers; save their magnitude")
        if image.GetDimension() == 4:  # the Decathlon keeps its modalities along a fourth axis
            values = np.moveaxis(values, 0, 3)
        values = values.reshape(*geometry.size, channels)
        if volume_suffix(path) in nifti.SUFFIXES:
            stored = nifti.Nifti(path)
            stored.require_whole()
            stored.restore_nans(values)
    return values, geometry


def write_volume(path: Path, values: np.ndarray, geometry: VolumeGeometry) -> None:
    """Write values that have the geometry's size, and any channels last, in the format of the file's ending."""
    if geometry.slab:
        values, geometry = values[None], geometry.slab
    sitk = _simpleitk(path)
    image = sitk.GetImageFromArray(values, isVector=values.ndim > len(geometry.size))
    image.SetSpacing(geometry.spacing)
    image.SetOrigin(geometry.origin)
    image.SetDirection(geometry.direction)
    try:
        if volume_suffix(path) in nifti.SUFFIXES:
            _write_nifti(image, path, geometry)
        else:
            sitk.WriteImage(image, str(path), useCompression=True, compressionLevel=1)
    except RuntimeError as error:
        raise OSError(f"cannot be written ({str(error).splitlines()[-1]})") from None


def _write_nifti(image: Any, path: Path, geometry: VolumeGeometry) -> None:
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as scratch:
        plain = Path(scratch, "volume.nii")
        _simpleitk(path).WriteImage(image, str(plain))
        if geometry.forms:
            nifti.put_forms(plain, geometry.forms)
        if volume_suffix(path) == ".nii":
            plain.replace(path)
        else:
            nifti.pack(plain, path)


def _simpleitk(path: Path) -> Any:
    sitk = library_for(path, "SimpleITK", "medical")
    sitk.ProcessObject.SetGlobalWarningDisplay(False)  # what matters among its warnings is checked here
    if not str(path).isprintable():  # SimpleITK would end the process
        raise FileError(path, "has a name that is not plain text; rename it")
    return sitk


def _reader_of(path: Path) -> Any:
    reader = _simpleitk(path).ImageFileReader()
    path.stat()  # for its error, which says more than ITK's
    reader.SetFileName(str(path))
    if volume_suffix(path) in (".mha", ".mhd"):  # ITK knows these only in lower case
        reader.SetImageIO("MetaImageIO")
    return reader


def _file_header(path: Path) -> VolumeHeader:
    reader = _reader_of(path)
    forms = nifti.Nifti(path).forms if volume_suffix(path) in nifti.SUFFIXES else None
    try:
        reader.ReadImageInformation()
    except RuntimeError as error:
        if "orthonormal" in str(error):
            raise FileError(path, "has sheared axes, which SimpleITK does not read; resample it") from None
        raise
    dimension = reader.GetDimension()
    if dimension > 4:
        raise FileError(path, "has more than three axes and one of channels", f"{dimension} axes")
    axes = min(dimension, 3)
    direction = np.reshape(reader.GetDirection(), (dimension, dimension))[:axes, :axes]
    size = reader.GetSize()
    geometry = VolumeGeometry(
        size[:axes][::-1], reader.GetSpacing()[:axes], reader.GetOrigin()[:axes], tuple(direction.ravel().tolist())
    )
    return VolumeHeader(replace(geometry, forms=forms), reader.GetNumberOfComponents() * math.prod(size[axes:]))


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
