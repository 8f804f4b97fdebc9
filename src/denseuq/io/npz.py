"""This module reads the arrays of an .npz: whole, by their headers alone, in parts or from a scratch file."""

import io
import math
import struct
import tempfile
import weakref
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from tokenize import TokenError
from typing import IO, NamedTuple

import numpy as np
from isal.igzip_lib import IsalError

from denseuq import planes
from denseuq.data.decoding import MOST_VALUES
from denseuq.errors import FileError
from denseuq.io.inflating import Unpacker, unpacking
from denseuq.work import safe_on_threads

LARGEST_ARRAY_BYTES = 4 * MOST_VALUES + 1000
LONGEST_ARRAY_HEADER = 10_000  # bytes, as in `numpy.load`
COPIED_BYTES = 2**20
# These are raised for a damaged archive, a damaged stream or a damaged header.
UNREADABLE = (
    OSError,
    ValueError,
    TypeError,
    MemoryError,
    zipfile.BadZipFile,
    NotImplementedError,
    struct.error,
    IsalError,
    EOFError,
    SyntaxError,
    TokenError,
)


class StoredArray(NamedTuple):
    """This is what an .npz says of one of its arrays, before any of its values."""

    shape: tuple[int, ...]
    is_in_columns: bool  # Fortran's order
    dtype: np.dtype

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


class Npz:
    """An .npz whose directory is read once. It holds no file open, and turns any failure into a `FileError`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with reading(path), zipfile.ZipFile(path) as archive:
            self.comment = archive.comment
            self._entries = {entry.filename.removesuffix(".npy"): entry for entry in archive.infolist()}
            if self.largest_bytes > LARGEST_ARRAY_BYTES:
                raise ValueError(f"an array unpacks to over {LARGEST_ARRAY_BYTES / 1e9:.1f} GB")

    def __contains__(self, name: str) -> bool:
        return name in self._entries

    @property
    def largest_bytes(self) -> int:
        """Return how many bytes the largest array unpacks to."""
        return max((entry.file_size for entry in self._entries.values()), default=0)

    def form(self, name: str) -> StoredArray:
        """Return what an array's header says."""
        with reading(self.path), unpacking(self.path, self._entries[name]) as entry:
            return _read_header(entry)

    def array(self, name: str) -> np.ndarray:
        """Return one array."""
        with self.values_of(name) as (form, values):
            plain = np.empty(form.nbytes, np.uint8)
            for start in range(0, form.nbytes, COPIED_BYTES):
                part = plain.data[start : start + COPIED_BYTES]
                part[:] = values.read(len(part))
            array = plain.view(form.dtype).reshape(form.shape, order="F" if form.is_in_columns else "C")
            return array if self._is_huge(name) else np.asarray(array, order="C")

    def in_parts(self, name: str, lengths: Iterable[int]) -> Iterator[np.ndarray]:
        """Yield an array's values as they are stored, so many at a time, without ever holding them all."""
        with self.values_of(name) as (form, values):
            for length in lengths:
                yield np.frombuffer(values.read(length * form.dtype.itemsize), form.dtype, length)

    def reader_of(self, name: str) -> Callable[[], np.ndarray]:
        """Return a function that reads one array, and that may be called often for a huge one."""
        return _HugeArray(self, name).read if self._is_huge(name) else partial(self.array, name)

    @contextmanager
    def values_of(self, name: str) -> Iterator[tuple[StoredArray, Unpacker]]:
        """Open an array, and give its form with the bytes of its values."""
        with reading(self.path), unpacking(self.path, self._entries[name]) as entry:
            form = _read_header(entry)
            if form.dtype.hasobject:
                raise ValueError(f"`{name}` holds Python objects")
            if form.nbytes != entry.left:
                raise ValueError(f"`{name}` does not have the values that its shape says")
            yield form, entry

    def _is_huge(self, name: str) -> bool:
        return self._entries[name].file_size > np.float32().itemsize * planes.LARGEST_KEPT


def _read_header(entry: Unpacker) -> StoredArray:
    length = entry.read(2 if np.lib.format.read_magic(entry) == (1, 0) else 4)
    header_bytes = int.from_bytes(length, "little")
    if header_bytes > LONGEST_ARRAY_HEADER:
        raise ValueError("an array's header is too long")
    return _form_in(length, entry.read(header_bytes))


@lru_cache(64)
@safe_on_threads
def _form_in(length: bytes, header: bytes) -> StoredArray:
    """Parse an array's header. That takes longer than a small array's values, and a folder's files repeat it."""
    read = np.lib.format.read_array_header_1_0 if len(length) == 2 else np.lib.format.read_array_header_2_0
    return StoredArray(*read(io.BytesIO(length + header)))


class _HugeArray:
    """A huge array is read again for each score. So it is unpacked only once, into a scratch file."""

    def __init__(self, npz: Npz, name: str) -> None:
        self._npz = npz
        self._name = name
        self._is_tried = False
        self._unpacked: tuple[IO[bytes] | None, StoredArray] | None = None

    def read(self) -> np.ndarray:
        """Return the array, which takes memory only while it is used, and cannot be changed."""
        if not self._is_tried:
            self._unpacked = self._unpack()
            self._is_tried = True
        if not self._unpacked:
            return self._npz.array(self._name)
        scratch, (shape, is_in_columns, dtype) = self._unpacked
        if not scratch:
            return np.zeros(shape, dtype)
        return np.asarray(np.memmap(scratch, dtype, "r", 0, shape, "F" if is_in_columns else "C"))

    def _unpack(self) -> tuple[IO[bytes] | None, StoredArray] | None:
        """Return the scratch file, of which zeros need none, and the array's form, or None if it is not unpacked."""
        with self._npz.values_of(self._name) as (form, values):
            if form.dtype.kind != "f":
                return None
            try:
                return self._copied(values), form
            except OSError:  # there is no room for it, so it is unpacked each time
                return None

    def _copied(self, values: Unpacker) -> IO[bytes] | None:
        """Return a scratch file with these bytes, or None if they are all zero."""
        scratch = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, scratch.close)
        is_zero = True
        while part := values.read(min(values.left, COPIED_BYTES)):
            if np.frombuffer(part, np.uint8).max():
                scratch.write(part)
                is_zero = False
            else:
                scratch.seek(len(part), 1)
        scratch.truncate()
        return None if is_zero else scratch


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn any failure to read an .npz into a `FileError`."""
    try:
        yield
    except UNREADABLE as error:  # type: ignore[misc]  # isal declares its error as an instance
        raise FileError(path, "not a readable .npz of numbers", str(error)) from error
