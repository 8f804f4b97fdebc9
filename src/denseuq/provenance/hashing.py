"""This module hashes files and folders, and remembers the hashes so that an unchanged file is not read twice."""

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from denseuq.files import sha256_of, visible_files, write_text


def digest_of(value: Any) -> str:
    """Return the SHA-256 of a JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class Content:
    sha256: str  # of a file's bytes, or of a folder's `files`
    files: dict[str, str] | None = None


@dataclass(frozen=True)
class Hasher:
    """A hasher with a `memo` folder reads a file again only if its size or either of its two times has changed."""

    memo: Path | None = None

    def content(self, path: Path) -> Content | None:
        """Return the hashes of a file or a folder, or None if it is absent."""
        if not path.exists():
            return None
        # One small note per path: jobs on many machines can then share them without locks.
        note = self.memo / f"{digest_of(os.path.relpath(path))[:32]}.json" if self.memo else None
        known: dict[str, list[Any]] = {}
        with suppress(OSError, ValueError):  # a note that is lost or damaged is only written again
            known = json.loads(note.read_bytes()) if note else {}
        seen: dict[str, list[Any]] = {}
        for name, file in (files_below(path) if path.is_dir() else {"": path}).items():
            status = file.stat()
            stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
            seen[name] = known[name] if known.get(name, [])[:3] == stamp else [*stamp, sha256_of(file)]
        if note and seen != known:
            with suppress(OSError):  # results can still be read where nothing may be written
                write_text(note, json.dumps(seen))
        hashes = {name: entry[-1] for name, entry in seen.items()}
        return Content(digest_of(hashes), hashes) if path.is_dir() else Content(hashes[""])


def files_below(folder: Path) -> dict[str, Path]:
    """Return every visible file below a folder, by its relative path."""
    found: dict[str, Path] = {}
    for parent, folders, _ in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(".")]
        prefix = Path(parent).relative_to(folder)
        found |= {(prefix / file.name).as_posix(): file for file in visible_files(Path(parent))}
    return dict(sorted(found.items()))
