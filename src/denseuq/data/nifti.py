"""This module sees to what ITK loses of a NIfTI file: that it was cut short, its NaNs, and its two placements."""

import gzip
import math
import os
import shutil
import struct
from io import BufferedIOBase
from pathlib import Path

import numpy as np
from isal.igzip import IGzipFile

from denseuq.data.decoding import first_bytes
from denseuq.errors import FileError

SUFFIXES = (".nii", ".nii.gz")
GZIP_MARK = b"\x1f\x8b"
LENGTH, LENGTH_OF_VERSION_2 = 348, 540  # of the header, which starts with this number
# Each field's place in the header and its layout.
SIDES, DATATYPE, BITS, HANDEDNESS, START = (40, "8h"), (70, "h"), (72, "h"), (76, "f"), (108, "f")
FORMS = 252, "2h18f"  # the codes of the qform and of the sform, and then their numbers
FLOATS = {16: "f4", 64: "f8"}
IN_THE_SCANNER = 1


class Nifti:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._is_packed = first_bytes(path, len(GZIP_MARK)) == GZIP_MARK
        with self._opened() as file:
            self._header = file.read(LENGTH)
        if LENGTH_OF_VERSION_2 in (int.from_bytes(self._header[:4], order) for order in ("little", "big")):
            raise FileError(path, "is NIfTI-2, which SimpleITK does not read; save it as NIfTI-1")
        self._order = "<" if int.from_bytes(self._header[:4], "little") == LENGTH else ">"

    @property
    def forms(self) -> tuple[float, ...] | None:
        """Return the qform and the sform, unless they are of the kind that ITK writes and all tools read alike."""
        forms = self._field(FORMS)
        return None if forms[:2] == (IN_THE_SCANNER,) * 2 else (*forms, *self._field(HANDEDNESS))

    def require_whole(self) -> None:
        """Raise if the file was cut short, since ITK fills in what it lacks."""
        axes, *sides = self._field(SIDES)
        length = int(self._field(START)[0]) + math.prod(sides[:axes]) * self._field(BITS)[0] // 8
        found = self._path.stat().st_size
        if self._is_packed:
            with self._path.open("rb") as file:
                file.seek(-4, os.SEEK_END)
                found = int.from_bytes(file.read(), "little")  # gzip's note of the length of its last part
        if found != length:
            with self._opened() as unpacked:
                found = unpacked.seek(0, os.SEEK_END)
        if found < length:
            raise EOFError(f"it ends after {found:,} of {length:,} bytes")

    def restore_nans(self, values: np.ndarray) -> None:
        """Put back the NaNs that ITK has read as 0. The values have their channels last."""
        kind = FLOATS.get(self._field(DATATYPE)[0])
        if not kind or values.all():
            return
        with self._opened() as file:
            file.seek(int(self._field(START)[0]))
            for channel in np.moveaxis(values, -1, 0):
                for row in channel:
                    stored = np.frombuffer(file.read(row.size * np.dtype(kind).itemsize), self._order + kind)
                    row[~np.isfinite(stored).reshape(row.shape)] = np.nan

    def _field(self, field: tuple[int, str]) -> tuple:
        return struct.unpack_from(self._order + field[1], self._header, field[0])

    def _opened(self) -> BufferedIOBase:
        return gzip.open(self._path) if self._is_packed else self._path.open("rb")


def put_forms(plain: Path, forms: tuple[float, ...]) -> None:
    """Give a .nii that ITK has written these `forms`, so that each tool places it where it places their file."""
    with plain.open("r+b") as file:
        for (place, layout), numbers in (FORMS, (*map(int, forms[:2]), *forms[2:-1])), (HANDEDNESS, forms[-1:]):
            file.seek(place)
            file.write(struct.pack("=" + layout, *numbers))


def pack(plain: Path, out: Path) -> None:
    """Write a .nii as .nii.gz, several times as fast as ITK would."""
    with plain.open("rb") as source, out.open("wb") as raw, IGzipFile("", "wb", 2, raw, mtime=0) as packed:
        shutil.copyfileobj(source, packed, 2**20)
