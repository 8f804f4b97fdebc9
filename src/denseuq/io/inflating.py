"""This module reads an entry of a zip archive, and inflates it much faster than `zipfile` would."""

import struct
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from isal import igzip_lib, isal_zlib

# An entry starts with 30 bytes that end in the lengths of its name and its extra fields.
ENTRY_START = struct.Struct("<26xHH")
READ_BYTES = 2**16


class Unpacker:
    """An unpacker gives an entry's plain bytes in order, and checks them once it has given the last."""

    def __init__(self, file: IO[bytes], entry: zipfile.ZipInfo, *, is_deflated: bool) -> None:
        self.left = entry.file_size
        self._file = file
        self._entry = entry
        self._inflater = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_DEFLATE) if is_deflated else None
        self._checksum = 0

    def read(self, size: int = -1) -> bytes:
        """Return just so many bytes, by default all the rest, or raise if the entry does not have them."""
        size = self.left if size < 0 else size
        if size > self.left:
            raise EOFError(f"{self._entry.filename} ends too early")
        parts = []
        while size:
            part = self._at_most(size)
            self._checksum = isal_zlib.crc32(part, self._checksum)
            self.left -= len(part)
            size -= len(part)
            parts.append(part)
        if not self.left and self._checksum != self._entry.CRC:
            raise ValueError(f"{self._entry.filename} is damaged")
        return b"".join(parts)

    def _at_most(self, size: int) -> bytes:
        if self._inflater and not self._inflater.needs_input:
            return self._inflater.decompress(b"", size)
        if not (stored := self._file.read(max(size // 8, READ_BYTES) if self._inflater else size)):
            raise EOFError(f"{self._entry.filename} ends too early")
        return self._inflater.decompress(stored, size) if self._inflater else stored


@contextmanager
def unpacking(path: Path, entry: zipfile.ZipInfo) -> Iterator[Unpacker]:
    """Open an entry of an archive whose directory has already been read."""
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        with zipfile.ZipFile(path) as archive, archive.open(entry) as file:
            yield Unpacker(file, entry, is_deflated=False)
        return
    with path.open("rb") as raw:
        raw.seek(entry.header_offset)
        raw.seek(sum(ENTRY_START.unpack(raw.read(ENTRY_START.size))), 1)
        yield Unpacker(raw, entry, is_deflated=entry.compress_type == zipfile.ZIP_DEFLATED)
