"""A run's int8 model, which is made once and then kept."""

import hashlib
import logging
import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from platformdirs import user_cache_path

from denseuq.engine.description import NOVELTY, model_name, read_description, require_intact
from denseuq.files import atomic, remove
from denseuq.provenance.hashing import digest_of

log = logging.getLogger(__name__)
MOST_CACHED = 10


def int8_model(run: Path) -> bytes:
    """Return the run's int8 model, which is kept under the hashes of its run, of our code and of its own content."""
    about = read_description(run)
    if NOVELTY in (about.sha256 or ()):
        require_intact(run, NOVELTY)
    identity = [model_name(run), about.sha256, about.settings.plain(), about.encoder and about.encoder.summary]
    key = digest_of([*identity, _code_stamps(), version("onnxruntime")])[:16]
    for file in (file for folder in _folders() for file in folder.glob(f"{key}-*.onnx")):
        content = file.read_bytes()
        if file.name == _file_name(key, content):
            return content

    from denseuq.export.recording import exported  # only now, since it needs torch

    log.info("preparing the int8 model, which is done only once")
    assert about.settings.network.size
    content = exported(run, about.settings.network.size, int8=True)
    if not any(_store(folder / _file_name(key, content), content) for folder in _folders()):
        log.warning("the int8 model cannot be kept for next time; set XDG_CACHE_HOME to a folder that you may write to")
    return content


def _folders() -> Iterator[Path]:
    """Yield the user's cache and then, for a home that is read-only, a private folder among the temporary files."""
    yield user_cache_path("denseuq")
    if not hasattr(os, "getuid"):
        return
    with suppress(OSError):
        folder = Path(tempfile.gettempdir(), f"denseuq-{os.getuid()}")
        folder.mkdir(0o700, exist_ok=True)
        status = folder.lstat()
        # Anyone may have made a folder of that name, and left a model in it.
        if stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid() and not status.st_mode & 0o077:
            yield folder


def _store(file: Path, content: bytes) -> bool:
    """Write a model and remove the oldest ones beside it. Return whether that was possible."""
    try:
        with atomic(file) as partial:
            partial.write_bytes(content)
        for old in sorted(file.parent.glob("[!.]*.onnx"), key=lambda other: other.stat().st_mtime)[:-MOST_CACHED]:
            remove(old)
    except OSError:
        return False
    return True


def _code_stamps() -> list[tuple[int, int]]:
    """Return the time and size of each source file, which any edit changes and which are quicker to get than hashes."""
    return sorted(
        (about.st_mtime_ns, about.st_size) for about in map(Path.stat, Path(__file__).parents[1].rglob("*.py"))
    )


def _file_name(key: str, content: bytes) -> str:
    return f"{key}-{hashlib.sha256(content).hexdigest()[:16]}.onnx"
