"""This module reads the arrays of an .npz: whole, by their headers alone, in parts or from a scratch file."""

import math
import struct
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from imagecodecs import DeflateError, deflate_crc32, deflate_decode
from numpy.lib.npyio import NpzFile

from denseuq import planes
from denseuq.data.decoding import MOST_VALUES
from denseuq.errors import FileError
from denseuq.work import safe_on_threads

LARGEST_ARRAY_BYTES = 4 * MOST_VALUES + 1000
# An entry starts with 30 bytes that end in the lengths of its name and its extra fields.
ENTRY_START = struct.Struct("<26xHH")
COPIED_BYTES = 2**20
UNREADABLE = OSError, ValueError, TypeError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error, DeflateError


class StoredArray(NamedTuple):
    """This is what an .npz says of one of its arrays, before any of its values."""

    shape: tuple[int, ...]
    is_in_columns: bool  # Fortran's order
    dtype: np.dtype


@safe_on_threads
def stored_arrays(path: Path) -> dict[str, StoredArray]:
    """Return the form of each array in an .npz by its name, from the headers alone."""
    found = {}
    with opened(path) as stored:
        assert stored.zip
        for entry in (name for name in stored.zip.namelist() if name.endswith(".npy")):
            with stored.zip.open(entry) as file:
                found[entry.removesuffix(".npy")] = _read_header(file)
    return found


def stored_bytes(path: Path) -> dict[str, int]:
    """Return how many bytes each array of an .npz unpacks to, by its name. That takes no array's header."""
    with opened(path) as stored:
        assert stored.zip
        return {entry.filename.removesuffix(".npy"): entry.file_size for entry in stored.zip.infolist()}


@safe_on_threads
def _read_header(file: IO[bytes]) -> StoredArray:
    start = file.tell()
    try:
        is_first = np.lib.format.read_magic(file) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if is_first else np.lib.format.read_array_header_2_0
        return StoredArray(*read(file))
    except SystemError:
        file.seek(start)
        raise


def read_in_parts(path: Path, name: str, lengths: Iterable[int]) -> Iterator[np.ndarray]:
    """Yield an array's values as they are stored, so many at a time, without ever holding them all."""
    with opened(path) as stored:
        assert stored.zip
        with stored.zip.open(f"{name}.npy") as file:
            dtype = _read_header(file).dtype
            for length in lengths:
                yield np.frombuffer(file.read(length * dtype.itemsize), dtype, length)


@safe_on_threads
def read_array(path: Path, name: str) -> np.ndarray:
    """Return one array."""
    with opened(path) as stored:
        assert stored.zip
        entry = stored.zip.NameToInfo.get(f"{name}.npy")
        if not entry or entry.compress_type != zipfile.ZIP_DEFLATED or _is_huge(entry):
            return stored[name]
        with stored.zip.open(entry) as file:
            shape, is_in_columns, dtype = _read_header(file)
            start = file.tell()
        values = np.frombuffer(_inflated(path, entry), dtype, math.prod(shape), start)
        return np.asarray(values.reshape(shape, order="F" if is_in_columns else "C"), order="C")


def reader_of(path: Path, stored: NpzFile, name: str) -> Callable[[], np.ndarray]:
    """Return a function that reads one array of an open .npz, and that may be called often for a huge one."""
    assert stored.zip
    entry = stored.zip.NameToInfo.get(f"{name}.npy")
    return _HugeArray(path, name).read if entry and _is_huge(entry) else partial(read_array, path, name)


def _is_huge(entry: zipfile.ZipInfo) -> bool:
    return entry.file_size > np.float32().itemsize * planes.LARGEST_KEPT


def _inflated(path: Path, entry: zipfile.ZipInfo) -> np.ndarray:
    """Return the bytes of a deflated entry, which libdeflate unpacks in half the time of `zipfile`."""
    with path.open("rb") as raw:
        raw.seek(entry.header_offset)
        raw.seek(sum(ENTRY_START.unpack(raw.read(ENTRY_START.size))), 1)
        deflated = raw.read(entry.compress_size)
    plain = np.empty(entry.file_size, np.uint8)
    deflate_decode(deflated, raw=True, out=plain.data)
    if deflate_crc32(plain) != entry.CRC:  # type: ignore[arg-type]
        raise ValueError(f"{entry.filename} is damaged")
    return plain


class _HugeArray:
    """A huge array is read again for each score. So it is unpacked only once, into a scratch file."""

    def __init__(self, path: Path, name: str) -> None:
        self._path = path
        self._name = name
        self._is_tried = False
        self._unpacked: tuple[IO[bytes] | None, StoredArray] | None = None

    def read(self) -> np.ndarray:
        """Return the array, which takes memory only while it is used, and cannot be changed."""
        if not self._is_tried:
            self._unpacked = self._unpack()
            self._is_tried = True
        if not self._unpacked:
            return read_array(self._path, self._name)
        scratch, (shape, is_in_columns, dtype) = self._unpacked
        if not scratch:
            return np.zeros(shape, dtype)
        return np.asarray(np.memmap(scratch, dtype, "r", 0, shape, "F" if is_in_columns else "C"))

    def _unpack(self) -> tuple[IO[bytes] | None, StoredArray] | None:
        """Return the scratch file, of which zeros need none, and the array's form, or None if it is not unpacked."""
        with opened(self._path) as stored:
            assert stored.zip
            entry = stored.zip.getinfo(f"{self._name}.npy")
            with stored.zip.open(entry) as file:
                form = _read_header(file)
                if (
                    form.dtype.kind != "f"
                    or file.tell() + math.prod(form.shape) * form.dtype.itemsize != entry.file_size
                ):
                    return None
                try:
                    return self._copied(file), form
                except OSError:  # there is no room for it, so it is unpacked each time
                    return None

    def _copied(self, file: IO[bytes]) -> IO[bytes] | None:
        """Return a scratch file with the rest of a file's bytes, or None if they are all zero."""
        scratch = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, scratch.close)
        is_zero = True
        while part := file.read(COPIED_BYTES):
            if np.frombuffer(part, np.uint8).any():
                scratch.write(part)
                is_zero = False
            else:
                scratch.seek(len(part), 1)
        scratch.truncate()
        return None if is_zero else scratch


@contextmanager
def opened(path: Path) -> Iterator[NpzFile]:
    """Open an .npz, and turn any failure to read it into a `FileError`."""
    try:
        with np.load(path) as stored:
            if any(entry.file_size > LARGEST_ARRAY_BYTES for entry in stored.zip.infolist()):
                raise ValueError(f"an array unpacks to over {LARGEST_ARRAY_BYTES / 1e9:.1f} GB")
            yield stored
    except UNREADABLE as error:
        raise FileError(path, "not a readable .npz of numbers", str(error)) from error
