"""A growing store is written in parts, and another process can carry it on after any stop."""

import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from denseuq.data.store import StoreWriter
from denseuq.files import atomic, remove


class GrowingStore:
    """This store is written in parts, and another process can carry it on after any stop.

    Each part is written over the zip's closing index, so a copy of that index is kept beside it.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file = folder / "store.npz"
        self._index = folder / "index.npz"
        self.parts = 0
        if self._file.exists() and self._index.exists():
            with np.load(self._index) as saved, self._file.open("r+b") as file:
                file.truncate(file.seek(int(saved["start"])))
                file.write(saved["index"].tobytes())
                self.parts = int(saved["parts"])
        else:
            remove(folder)
            folder.mkdir(parents=True)

    @contextmanager
    def part(self) -> Iterator[StoreWriter]:
        with zipfile.ZipFile(self._file, "a") as archive:
            yield StoreWriter(archive)
            start = archive.start_dir
        self.parts += 1
        with atomic(self._index) as partial:
            np.savez(partial, parts=self.parts, start=start, index=np.fromfile(self._file, np.uint8, offset=start))

    def finish(self, out: Path, kind: str) -> None:
        with zipfile.ZipFile(self._file, "a") as archive:
            StoreWriter(archive).write_header(kind)
        out.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(self._file, out)
        remove(self._folder)
