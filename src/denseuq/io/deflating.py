"""This module writes an .npz, and deflates its arrays much faster than `zipfile` would."""

import io
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from imagecodecs import deflate_crc32, deflate_encode

from denseuq.planes import in_parts

MOST_BYTES_AT_ONCE = 2**27  # libdeflate is the faster library, but it takes an array only as a whole
RAW = -zlib.MAX_WBITS  # a zip archive holds a stream without zlib's header


class Entry(NamedTuple):
    """An entry is an array to be written."""

    array: np.ndarray
    is_deflated: bool = True
    change: Callable[[np.ndarray], np.ndarray] = lambda rows: rows  # applied to some of its rows at a time
    prefers_columns: bool = False  # Fortran's order, unless the array is too large to be turned


class _Part(NamedTuple):
    plain: np.ndarray  # bytes
    written: bytes | bytearray | memoryview


def write_npz(path: Path, entries: Mapping[str, Entry], comment: bytes) -> None:
    """Write the arrays so that `numpy.load` opens them, without ever copying a huge one."""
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


def _write_entry(archive: zipfile.ZipFile, info: zipfile.ZipInfo, entry: Entry) -> None:
    """Write an entry's bytes as they are to lie in the file, and then describe in `info` what they unpack to."""
    checksum = 0
    size = 0
    with archive.open(info, "w", force_zip64=True) as file:
        for part in _parts(entry):
            file.write(part.written)
            checksum = deflate_crc32(part.plain, checksum)  # type: ignore[arg-type]
            size += len(part.plain)
    info.compress_type = zipfile.ZIP_DEFLATED if entry.is_deflated else zipfile.ZIP_STORED
    info.CRC = checksum
    info.file_size = size


def _parts(entry: Entry) -> Iterator[_Part]:
    """Yield the parts of an entry's .npy file. Those of a huge array are deflated apart, on all cores."""
    is_at_once = entry.is_deflated and entry.array.nbytes <= MOST_BYTES_AT_ONCE
    is_in_columns = is_at_once and entry.prefers_columns
    header = _header_of(entry.array, is_in_columns)
    array = np.atleast_1d(entry.array)
    if is_at_once:
        values = entry.change(array)
        whole = np.concatenate([header, _bytes_of(values.T if is_in_columns else values)])
        yield _Part(whole, deflate_encode(whole, 1, raw=True))  # type: ignore[arg-type]
    elif entry.is_deflated:
        yield _deflated(header)
        yield from in_parts(lambda rows: _deflated(_bytes_of(entry.change(array[rows]))), array)
        yield _deflated(header[:0], zlib.Z_FINISH)
    else:
        each = in_parts(lambda rows: _bytes_of(entry.change(array[rows])), array)
        yield from (_Part(plain, plain.data) for plain in chain([header], each))


def _header_of(array: np.ndarray, is_in_columns: bool) -> np.ndarray:
    header = io.BytesIO()
    about = np.lib.format.header_data_from_array_1_0(array) | {"fortran_order": is_in_columns}
    np.lib.format.write_array_header_1_0(header, about)
    return np.frombuffer(header.getvalue(), np.uint8)


def _bytes_of(values: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(values).reshape(-1).view(np.uint8)


def _deflated(plain: np.ndarray, ending: int = zlib.Z_SYNC_FLUSH) -> _Part:
    """Deflate a part so that others may follow it in the same stream, unless its `ending` finishes that."""
    compressor = zlib.compressobj(1, zlib.DEFLATED, RAW)
    return _Part(plain, compressor.compress(plain.data) + compressor.flush(ending))
