"""A member is one model's stored probabilities for one case, in any of the forms that other tools write.

A member's file for `decompose` | It holds:
    `<stem>.npz` of nnU-Net: `probabilities`, with the classes first. A `dataset.json` beside it names the classes, and
        the `.pkl` is never opened.
    Another `<stem>.npz`: `mean`, with any classes last.
    `<stem>.npy`: Floats, with the classes first or last.
    A volume or a TIFF: Floats, with a channel for each class.

A mask has one channel or two. An array has its axes in SimpleITK's order (z, y, x), and takes its geometry from a
volume or a TIFF of the same stem beside it. Classes that overlap, as nnU-Net's regions do, are refused.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import ClassVar

import numpy as np

from denseuq.data.decathlon import DESCRIPTION, described_in
from denseuq.data.decoding import require_few_enough
from denseuq.data.geometry import Geometry
from denseuq.data.images import Size, describe_sizes
from denseuq.data.modalities import stem_of
from denseuq.data.pairs import ARRAY, by_stem, list_files
from denseuq.data.pixels import is_npy, read_npy
from denseuq.data.scans import geometry_of, read_scan, scan_header
from denseuq.data.tiffs import is_tiff, tiff_header
from denseuq.data.volumes import WRITTEN_AS
from denseuq.errors import FileError, InputError
from denseuq.io.arrays import Arrays, is_arrays, read_arrays, read_plane
from denseuq.io.npz import Npz
from denseuq.planes import OnDemand, parts_of
from denseuq.tasks.task import Task
from denseuq.uncertainty.ensembles import Probabilities
from denseuq.uncertainty.maps import PredictionSource, sums_to_one

NNUNETS = "probabilities"  # the name of nnU-Net's array
SCAN_SUFFIXES = (*WRITTEN_AS, ".tif", ".tiff")
AS_FLOATS = "save floats from 0 to 1 with a channel for each class, as nnU-Net does with --save_probabilities"
NO_FLOATS = f"holds whole numbers, and not probabilities; {AS_FLOATS}"


@dataclass(frozen=True)
class Member(ABC):
    """This is what a file's header says. Nothing else is read until it is needed."""

    path: Path
    size: Size
    channels: int  # 1 for an object's probability alone
    geometry: Geometry | None = None
    placed_by: Path | None = None  # the file that has the geometry
    source: PredictionSource = PredictionSource()  # noqa: RUF009

    is_streamed: ClassVar[bool] = False  # if so, reading it takes next to no memory

    @property
    def classes(self) -> int:
        return max(self.channels, 2)

    @abstractmethod
    def read(self) -> Probabilities: ...

    def _of_values(self, values: np.ndarray, valid: np.ndarray | None = None) -> Probabilities:
        """Return the probabilities in an array that has this member's size, and then its channels."""
        if values.dtype.kind != "f":
            raise FileError(self.path, NO_FLOATS)
        rows = values.reshape(-1, self.channels)
        parts = parts_of(len(rows))
        if self.channels > 1:
            each = (rows[part, number] for number in range(self.channels) for part in parts)
        else:
            each = (rows[part, 0] if is_object else 1 - rows[part, 0] for is_object in (False, True) for part in parts)
        return Probabilities(self.path, each, valid)


class _NnUNets(Member):
    """This member has its classes first, and so can be unpacked in the order in which it is used."""

    is_streamed = True

    def read(self) -> Probabilities:
        stored = Npz(self.path)
        if self.channels == 1 or stored.form(NNUNETS).is_in_columns:
            return self._of_values(self.whole())
        pixels = math.prod(self.size)
        lengths = [len(range(pixels)[part]) for part in parts_of(pixels)]
        return Probabilities(self.path, stored.in_parts(NNUNETS, lengths * self.channels))

    def whole(self) -> np.ndarray:
        """Return the probabilities with the classes last."""
        return np.moveaxis(read_plane(self.path, NNUNETS).reshape(self.channels, *self.size), 0, -1)


class _Maps(Member):
    """This member has `mean`. If it is ours, it also says how much of its entropy is epistemic."""

    def read(self) -> Probabilities:
        arrays = read_arrays(self.path)
        own = self._of_values(arrays.planes["mean"], arrays.valid)
        if {"epistemic", "latent"} & set(arrays.left_out):
            raise FileError(
                self.path, "lacks maps that the ensemble's are made of; name epistemic and latent in --maps"
            )
        return own._replace(maps=arrays.planes) if arrays.task else own


@dataclass(frozen=True)
class _Array(Member):
    has_classes_first: bool = False

    def read(self) -> Probabilities:
        values = read_npy(self.path)
        return self._of_values(np.moveaxis(values, 0, -1) if self.has_classes_first else values)


class _Scan(Member):
    def read(self) -> Probabilities:
        scan = read_scan([self.path])
        return self._of_values(scan.values, valid_in(self.path, scan.values, scan.valid))


def valid_in(path: Path, values: np.ndarray, valid: np.ndarray | None) -> np.ndarray | None:
    """Return where a prediction's raster has data. GIS tools also tag the background of a single band, 0, as none."""
    is_mistagged = valid is not None and values.shape[-1] == 1 and is_tiff(path) and tiff_header(path).no_data == 0
    return None if is_mistagged else valid


def member_files(folder: Path) -> dict[str, Path]:
    """Return each case's file by its name. An .npz goes before an .npy, and both before a volume or a raster."""
    chosen = {}
    for name, files in by_stem(list_files(folder, suffixes=(".npz", ARRAY, *SCAN_SUFFIXES))).items():
        arrays = [file for file in files if is_arrays(file)] or [file for file in files if file.suffix == ARRAY]
        first, *others = arrays or files
        if others:
            raise FileError(first, "two files share one stem; keep one", f"and {others[0]}")
        chosen[name] = first
    if not chosen:
        raise InputError(
            f"{folder}: holds no probabilities, as .npz, .npy, volumes or TIFFs; nnU-Net writes them with "
            "--save_probabilities"
        )
    return chosen


def open_member(path: Path, task: Task) -> Member:
    """Return what a file's header says, or raise if it is too large or cannot hold this task's probabilities."""
    if is_arrays(path):
        member = _nnunets(path, task) if is_nnunets(Npz(path)) else _maps(path, task)
    else:
        member = _array(path, task) if is_npy(path) else _scan(path)
    require_few_enough(path, math.prod(member.size), member.classes)
    if len(member.size) not in (2, 3) or not all((*member.size, member.channels)):
        raise FileError(path, "must hold one image or one volume, with a probability for each class at each place")
    if member.geometry and member.geometry.size != member.size:
        both = describe_sizes(member.size, member.geometry.size, f"file {(member.placed_by or path).name}")
        raise FileError(path, "does not fit the volume or the raster of its name; store the axes as z, y, x", both)
    if task.likelihood == "bernoulli" and member.channels > 2:
        raise FileError(path, f"has more than the two classes of {task.name}", f"{member.channels} classes")
    if task.likelihood == "categorical" and member.channels == 1:
        raise FileError(path, f"has one channel, and {task.name} needs probabilities; {AS_FLOATS}")
    return member


def is_nnunets(stored: Npz) -> bool:
    """Return whether an .npz has its probabilities as nnU-Net writes them."""
    return NNUNETS in stored and "mean" not in stored


def holds_each_class(path: Path, task: Task) -> bool:
    """Return whether a prediction is nnU-Net's .npz, or a volume or a raster with a channel for each class."""
    if task.likelihood == "gaussian":
        return False
    try:
        if is_arrays(path):
            return is_nnunets(Npz(path))
        header = scan_header(path)
        return bool(header and header.channels > 1 and (not is_tiff(path) or tiff_header(path).dtype.kind == "f"))
    except InputError:  # it is named once it is read
        return False


def as_prediction(member: Member, task: Task) -> Arrays:
    """Return the prediction in a file that `holds_each_class`."""
    is_mask = task.likelihood == "bernoulli"
    if not isinstance(member, _NnUNets):
        scan = read_scan([member.path])
        if scan.values.dtype.kind != "f":
            raise FileError(member.path, NO_FLOATS)
        mean = (scan.values[..., -1] if is_mask else scan.values).astype(np.float32, copy=False)
        if scan.valid is not None:
            mean[~scan.valid] = 1 / member.channels
        return Arrays({"mean": mean}, geometry=member.geometry, valid=scan.valid, axes=len(member.size))
    whole = cache(member.whole)  # however large it is, since unpacking it takes longer than all scores
    planes = OnDemand({"mean": lambda: whole()[..., -1] if is_mask else whole()})
    return Arrays(planes, member.source, geometry=member.geometry, axes=len(member.size))


def _nnunets(path: Path, task: Task) -> Member:
    shape, _, dtype = Npz(path).form(NNUNETS)
    if dtype.kind != "f" or not shape:
        raise FileError(path, NO_FLOATS)
    geometry, beside = _placing(path)
    size = shape[1:]
    if len(size) == 3 and size[0] == 1 and not (geometry and len(geometry.size) == 3):  # it gives a picture one slice
        size = size[1:]
    description = path.with_name(DESCRIPTION)
    names = described_in(description, None).get("class_names", ()) if description.is_file() else ()
    is_named = task.likelihood == "categorical" and len(names) == shape[0]
    source = PredictionSource(class_names=tuple(names) if is_named else None)
    return _NnUNets(path, size, shape[0], geometry, beside, source)


def _maps(path: Path, task: Task) -> Member:
    arrays = read_arrays(path, task)
    shape = Npz(path).form("mean").shape
    size, channels = (shape[:-1], shape[-1]) if task.likelihood == "categorical" and shape else (shape, 1)
    geometry, beside = _placing(path)
    return _Maps(path, size, channels, arrays.geometry or geometry, beside or path, arrays.source)


def _array(path: Path, task: Task) -> Member:
    """Return the member of an .npy, whose classes come first or last, or for a mask may be left out."""
    values = read_npy(path)
    shape = values.shape
    placing = _placing(path)
    if len(shape) < 3 or not values.size or values.dtype.kind != "f":
        return _Array(path, shape, 1, *placing)
    are_last = shape[-1] == 1 or sums_to_one(values[:1], -1)
    are_first = shape[0] == 1 or sums_to_one(values[:, :1], 0)
    if task.likelihood == "bernoulli":
        is_a_volume = placing[0].size == shape if placing[0] else len(shape) == 3 and not (are_first or are_last)
        if is_a_volume:
            return _Array(path, shape, 1, *placing)
    if are_first == are_last:  # the values cannot tell, and classes are fewer than pixels
        are_first = shape[0] < shape[-1]
    size, channels = (shape[1:], shape[0]) if are_first else (shape[:-1], shape[-1])
    return _Array(path, size, channels, *placing, has_classes_first=are_first)


def _scan(path: Path) -> Member:
    if header := scan_header(path):
        return _Scan(path, header.geometry.size, header.channels, header.geometry, path)
    plain = tiff_header(path)
    return _Scan(path, plain.size, plain.channels)


def _placing(path: Path) -> tuple[Geometry | None, Path | None]:
    """Return the geometry of the volume or the raster that lies beside an array under its name, and that file."""
    for suffix in SCAN_SUFFIXES:
        beside = path.with_name(stem_of(path) + suffix)
        if beside.is_file() and (geometry := geometry_of(beside)):
            return geometry, beside
    return None, None
