"""This module unpacks zip and tar archives, and never writes outside the given folder.

Unpacking skips links, and refuses a member that would land outside its folder, or over {LARGEST_EXPANSION} times the
archive's size.
"""

import gzip
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import IO

from stream_unzip import UnzipError, stream_unzip

from denseuq.data.download import CHUNK, require_space
from denseuq.errors import FileError

# Images are compressed already, so a benchmark unpacks to about its archive's size.
LARGEST_EXPANSION = 50
ALWAYS_ALLOWED = 10**8
DEFLATE64 = 9
DAMAGE = (zipfile.BadZipFile, gzip.BadGzipFile, NotImplementedError, UnzipError, tarfile.TarError, zlib.error, EOFError)


def unpack(archive: Path, folder: Path, wanted: Callable[[str], object]) -> None:
    """Unpack the wanted files. Links and devices are left out, so that no later member can be led elsewhere."""
    allowance = max(LARGEST_EXPANSION * archive.stat().st_size, ALWAYS_ALLOWED)
    try:
        for name, size, content in _files(archive):
            path = PureWindowsPath(name)  # which takes either kind of slash, and knows drive letters
            if path.anchor or ".." in path.parts:
                raise FileError(archive, f"its member '{name}' would land outside the folder; do not trust this file")
            if any(part.startswith((".", "__MACOSX")) for part in path.parts) or not wanted(path.as_posix()):
                continue
            allowance -= size
            if allowance < 0:
                raise FileError(archive, f"unpacks to over {LARGEST_EXPANSION} times its size; do not trust this file")
            require_space((folder / path.as_posix()).parent, size, f"unpacking {archive.name}")
            with (folder / path.as_posix()).open("wb") as file:
                for chunk in content:
                    file.write(chunk)
                    if file.tell() > size:
                        raise zipfile.BadZipFile(f"{name} is larger than it says")
    except DAMAGE as error:
        raise FileError(archive, f"damaged, or not an archive ({error})") from error


def _files(archive: Path) -> Iterator[tuple[str, int, Iterator[bytes]]]:
    """Yield the name, the size and the chunks of each plain file in an archive."""
    if not zipfile.is_zipfile(archive):
        with tarfile.open(archive) as tarred:
            for member in tarred:
                if member.isfile() and (stream := tarred.extractfile(member)):
                    yield member.name, member.size, _chunks(stream)
        return
    with zipfile.ZipFile(archive) as zipped, archive.open("rb") as raw:
        for entry in (entry for entry in zipped.infolist() if not entry.is_dir()):
            # Windows packs large files with Deflate64, which zipfile cannot read.
            if entry.compress_type == DEFLATE64:
                raw.seek(entry.header_offset)
                _, _, chunks = next(iter(stream_unzip(_chunks(raw))))
                yield entry.filename, entry.file_size, iter(chunks)
            else:
                with zipped.open(entry) as content:
                    yield entry.filename, entry.file_size, _chunks(content)


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(file.read, CHUNK), b"")
