"""This module writes an .npz, and deflates its arrays much faster than `zipfile` would."""

import io
import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from isal import isal_zlib

from denseuq.planes import in_parts

MOST_BYTES_AT_ONCE = 2**27  # of an array that is turned into Fortran's order
STREAMED_BYTES = 2**21
LEVEL = 2  # ISA-L's next level is fast only with AVX-512
RAW = -isal_zlib.MAX_WBITS  # a zip archive holds a stream without zlib's header


class Entry(NamedTuple):
    """An entry is an array to be written."""

    array: np.ndarray
    is_deflated: bool = True
    change: Callable[[np.ndarray], np.ndarray] = lambda rows: rows  # applied to some of its rows at a time
    prefers_columns: bool = False  # Fortran's order, unless the array is too large to be turned


class _Part(NamedTuple):
    plain: np.ndarray  # bytes
    written: bytes | memoryview


def write_npz(path: Path, entries: Mapping[str, Entry | Path], comment: bytes) -> None:
    """Write arrays and .npy files so that `numpy.load` opens them, without ever copying a huge one."""
    with path.open("wb") as raw, zipfile.ZipFile(raw, "w") as archive:
        for name, entry in entries.items():
            info = zipfile.ZipInfo(f"{name}.npy")
            _write_entry(archive, info, entry)
            # `zipfile` takes no bytes that are already deflated, so the entry's header is corrected afterwards.
            end = raw.tell()
            raw.seek(info.header_offset)
            raw.write(info.FileHeader(zip64=True))
            raw.seek(end)
        archive.comment = comment


def _write_entry(archive: zipfile.ZipFile, info: zipfile.ZipInfo, entry: Entry | Path) -> None:
    """Write an entry's bytes as they are to lie in the file, and then describe in `info` what they unpack to."""
    checksum = 0
    size = 0
    with archive.open(info, "w", force_zip64=True) as file:
        for part in _parts_of_a_file(entry) if isinstance(entry, Path) else _parts(entry):
            file.write(part.written)
            checksum = isal_zlib.crc32(part.plain.data, checksum)
            size += len(part.plain)
    info.compress_type = zipfile.ZIP_DEFLATED if isinstance(entry, Path) or entry.is_deflated else zipfile.ZIP_STORED
    info.CRC = checksum
    info.file_size = size


def _parts(entry: Entry) -> Iterator[_Part]:
    """Return the parts of an entry's .npy file. Those of a huge array are deflated apart, on all cores."""
    is_in_columns = entry.is_deflated and entry.prefers_columns and entry.array.nbytes <= MOST_BYTES_AT_ONCE
    header = _header_of(entry.array, is_in_columns)
    array = np.atleast_1d(entry.change(entry.array).T if is_in_columns else entry.array)

    def part_of(rows: slice) -> _Part:
        plain = _bytes_of(array[rows] if is_in_columns else entry.change(array[rows]))
        if rows.start == 0:
            plain = np.concatenate([header, plain])
        return _Part(plain, _deflated(plain, is_last=rows.stop >= len(array)) if entry.is_deflated else plain.data)

    return in_parts(part_of, array)


def _parts_of_a_file(path: Path) -> Iterator[_Part]:
    """Yield a file's deflated parts. It is streamed, since mapping it would count it as memory."""
    size = path.stat().st_size
    with path.open("rb") as file:
        while len(plain := np.frombuffer(file.read(STREAMED_BYTES), np.uint8)):
            yield _Part(plain, _deflated(plain, is_last=file.tell() == size))


def _header_of(array: np.ndarray, is_in_columns: bool) -> np.ndarray:
    header = io.BytesIO()
    about = np.lib.format.header_data_from_array_1_0(array) | {"fortran_order": is_in_columns}
    np.lib.format.write_array_header_1_0(header, about)
    return np.frombuffer(header.getvalue(), np.uint8)


def _bytes_of(values: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(values).reshape(-1).view(np.uint8)


def _deflated(plain: np.ndarray, *, is_last: bool) -> bytes:
    """Deflate a part so that others may follow it in the same stream, unless it is the last."""
    compressor = isal_zlib.compressobj(LEVEL, isal_zlib.DEFLATED, RAW)
    return compressor.compress(plain.data) + compressor.flush(isal_zlib.Z_FINISH if is_last else isal_zlib.Z_SYNC_FLUSH)
