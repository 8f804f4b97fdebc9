"""Unpacking the wanted members of a zip or tar archive, and only ever inside the given folder."""

import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PureWindowsPath
from typing import IO

from denseuq.data.download import require_space
from denseuq.errors import InputError

# Images are compressed already, so a benchmark unpacks to about its archive's size.
LARGEST_EXPANSION, ALWAYS_ALLOWED = 50, 10**8


def unpack(archive: Path, folder: Path, wanted: Callable[[str], object]) -> None:
    """Links and devices are left out, so no later member can be led elsewhere."""
    allowance = max(LARGEST_EXPANSION * archive.stat().st_size, ALWAYS_ALLOWED)
    try:
        for name, size, content in _files(archive):
            path = PureWindowsPath(name)  # which takes either kind of slash, and knows drive letters
            if path.anchor or ".." in path.parts:
                raise InputError(
                    f"{archive}: its member '{name}' would land outside the folder; do not trust this file"
                )
            if any(part.startswith((".", "__MACOSX")) for part in path.parts) or not wanted(path.as_posix()):
                continue
            if (allowance := allowance - size) < 0:
                raise InputError(
                    f"{archive}: unpacks to over {LARGEST_EXPANSION} times its size; do not trust this file"
                )
            require_space((folder / path.as_posix()).parent, size, f"unpacking {archive.name}")
            with (folder / path.as_posix()).open("wb") as file:
                shutil.copyfileobj(content, file)
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError) as error:
        raise InputError(f"{archive}: damaged, or not an archive ({error}); remove it and run again") from error


def _files(archive: Path) -> Iterator[tuple[str, int, IO[bytes]]]:
    if zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            for entry in zipped.infolist():
                if not entry.is_dir():
                    with zipped.open(entry) as content:
                        yield entry.filename, entry.file_size, content
        return
    with tarfile.open(archive) as tarred:
        for member in tarred:
            if member.isfile() and (stream := tarred.extractfile(member)):
                yield member.name, member.size, stream
