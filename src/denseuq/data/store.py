"""A store holds many named arrays in one file, which are written and read one at a time.

A study keeps its statistics and maps in `.npz` files with a `{HEADER}`, which lists the images' names. Their formats
are `denseuq-statistics`, `denseuq-gallery` and `denseuq-maps`. Equal content gives equal bytes.
"""

import json
import os
import shutil
import struct
import threading
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, Any, Self

import numpy as np

from denseuq.errors import InputError, check_format
from denseuq.files import atomic, remove
from denseuq.work import safe_on_threads

HEADER = "header.json"
GROWING_FILE = "store.npz"
GROWING_INDEX = "index.npz"
VERSION = 1
LENGTHS_OFFSET = 26  # in a zip entry's header: of the lengths of its name and its extra field, which follow


class StoreWriter:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self.header: dict[str, Any] = {}

    def add(self, item: int | str, arrays: Mapping[str, np.ndarray]) -> None:
        for field, array in arrays.items():
            entry = zipfile.ZipInfo(f"{item}/{field}.npy")
            entry.compress_type = self._archive.compression
            with self._archive.open(entry, "w", force_zip64=True) as file:
                np.lib.format.write_array(file, np.asarray(array), allow_pickle=False)

    def write_header(self, kind: str) -> None:
        header = {"format": f"denseuq-{kind}", "version": VERSION, **self.header}
        self._archive.writestr(zipfile.ZipInfo(HEADER), json.dumps(header), self._archive.compression)


@contextmanager
def write_store(path: Path, kind: str, *, compress: bool = False) -> Iterator[StoreWriter]:
    compression = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    with atomic(path) as partial, zipfile.ZipFile(partial, "w", compression) as archive:
        writer = StoreWriter(archive)
        yield writer
        writer.write_header(kind)


class Store:
    def __init__(self, path: Path, kind: str) -> None:
        self.path = path
        self._checked = set[str]()
        self._views = dict[str, np.ndarray]()
        self._lock = threading.Lock()
        with self._reading():
            self._archive = zipfile.ZipFile(path)
            self.header: dict[str, Any] = json.loads(self._archive.read(HEADER))
        check_format(path, self.header, f"denseuq-{kind}", VERSION)
        self._fields: dict[str, list[str]] = {}
        for entry in self._archive.namelist():
            item, _, field = entry.removesuffix(".npy").rpartition("/")
            self._fields.setdefault(item, []).append(field)

    def __contains__(self, item: int | str) -> bool:
        return str(item) in self._fields

    def __getitem__(self, item: int | str) -> dict[str, np.ndarray]:
        return {field: self.array(item, field) for field in self.fields(item)}

    def fields(self, item: int | str) -> list[str]:
        return self._fields[str(item)]

    @safe_on_threads
    def array(self, item: int | str, field: str) -> np.ndarray:
        with self._reading(), self._opened(f"{item}/{field}.npy") as file:
            return np.lib.format.read_array(file, allow_pickle=False)

    @safe_on_threads
    def view(self, item: int | str, field: str) -> np.ndarray:
        """Return an array that stays on the disk, so that a part of it costs only that part."""
        name = f"{item}/{field}.npy"
        if name not in self._views:
            whole = self.array(item, field)  # once, for its checksum
            entry = self._archive.getinfo(name)
            if entry.compress_type != zipfile.ZIP_STORED:
                return whole
            with self._opened(name) as file:
                start = file.tell() + entry.file_size - whole.nbytes
            self._views[name] = np.ndarray(whole.shape, whole.dtype, self._bytes, start, whole.strides)
        return self._views[name]

    @cached_property
    def _bytes(self) -> np.ndarray:
        return np.memmap(self.path, mode="r")

    @property
    def names(self) -> list[str]:
        """Return the names of the images, in the order of their item numbers."""
        return self.header["names"]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._archive.close()

    @contextmanager
    def _opened(self, name: str) -> Iterator[IO[bytes]]:
        """Open an entry. Once its checksum is known, an uncompressed one is read in place, which is much faster."""
        entry = self._archive.getinfo(name)
        if entry.compress_type == zipfile.ZIP_STORED and name in self._checked:
            with self.path.open("rb") as file:
                file.seek(entry.header_offset + LENGTHS_OFFSET)
                file.seek(sum(struct.unpack("<HH", file.read(4))), os.SEEK_CUR)
                yield file
            return
        # In Python 3.12, opening an entry moves the position that other threads read from.
        with self._lock, self._archive.open(entry) as checked:
            yield checked
        self._checked.add(name)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, struct.error) as error:
            raise InputError(f"{self.path}: damaged ({error}); restore or remove it") from error


class GrowingStore:
    """This store is written in parts, and another process can carry it on after any stop.

    Each part is written over the zip's closing index, so a copy of that index is kept beside it. The writer's `notes`
    are saved with that copy.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.path = folder / GROWING_FILE
        self.notes = self.notes_in(folder)
        if self.notes:
            with np.load(folder / GROWING_INDEX) as saved, self.path.open("r+b") as file:
                file.truncate(file.seek(int(saved["start"])))
                file.write(saved["index"].tobytes())
        else:
            remove(folder)
            folder.mkdir(parents=True)

    @staticmethod
    def notes_in(folder: Path) -> dict[str, Any]:
        """Return the notes that were saved with the last whole part, which are empty if there is none."""
        if not ((folder / GROWING_FILE).exists() and (folder / GROWING_INDEX).exists()):
            return {}
        with np.load(folder / GROWING_INDEX) as saved:
            return json.loads(saved["notes"].item())

    @contextmanager
    def part(self) -> Iterator[StoreWriter]:
        with zipfile.ZipFile(self.path, "a") as archive:
            yield StoreWriter(archive)
            start = archive.start_dir
        index = np.fromfile(self.path, np.uint8, offset=start)
        with atomic(self._folder / GROWING_INDEX) as partial:
            np.savez(partial, notes=json.dumps(self.notes), start=start, index=index)

    def arrays(self, field: str, items: Iterable[int]) -> Iterator[np.ndarray]:
        """Yield one field of each of these items, which must lie in whole parts."""
        with np.load(self.path) as saved:
            yield from (saved[f"{item}/{field}"] for item in items)

    def finish(self, out: Path, kind: str, header: Mapping[str, Any] | None = None) -> None:
        """Give the store its header, and move it to its final place."""
        with zipfile.ZipFile(self.path, "a") as archive:
            writer = StoreWriter(archive)
            writer.header |= header or {}
            writer.write_header(kind)
        out.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(self.path, out)
        remove(self._folder)
