"""A stream carries a header and then each image's arrays through a pipe, so that no disk has to hold them.

It is a series of frames. Each has its length in eight bytes, a JSON list of its arrays, and then their bytes.
"""

import hashlib
import io
import json
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import IO, Any, Self

import numpy as np

from denseuq.errors import InputError

Arrays = dict[str, np.ndarray]
LENGTH_BYTES = 8
PIPE_BYTES = 2**20  # the most that Linux grants by default


def _json_parts(value: object) -> Iterator[bytes]:
    text = json.dumps(value).encode()
    yield len(text).to_bytes(LENGTH_BYTES) + text


def _frame_parts(arrays: Mapping[str, np.ndarray]) -> Iterator[bytes | memoryview]:
    yield from _json_parts([(name, array.dtype.str, array.shape) for name, array in arrays.items()])
    yield from (np.ravel(array).view(np.uint8).data for array in arrays.values())


def _read_exactly(file: IO[bytes], count: int) -> bytearray:
    content = bytearray(count)
    if file.readinto(content) != count:  # type: ignore[attr-defined]
        raise InputError(f"{file.name}: ended early, since the job that writes it stopped; see that job's log")
    return content


def _read_json(file: IO[bytes]) -> Any:
    return json.loads(_read_exactly(file, int.from_bytes(_read_exactly(file, LENGTH_BYTES))))


def _read_frame(file: IO[bytes]) -> Arrays | None:
    """Return the next frame's arrays, or None at the mark that ends a stream."""
    if (described := _read_json(file)) is None:
        return None
    arrays = {}
    for name, kind, shape in described:
        size = np.dtype(kind).itemsize * int(np.prod(shape))
        arrays[name] = np.frombuffer(_read_exactly(file, size), kind).reshape(shape)
    return arrays


def as_frame(arrays: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return many arrays as one array of bytes, which is much quicker to store."""
    return np.frombuffer(b"".join(_frame_parts(arrays)), np.uint8)


def from_frame(frame: np.ndarray) -> Arrays:
    """Return the arrays that `as_frame` was given."""
    return _read_frame(io.BytesIO(frame.tobytes())) or {}


class StreamWriter:
    """A writer hashes all that it sends. Opening it waits until the reader is there."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.open("wb")
        self._hash = hashlib.sha256()
        if sys.platform == "linux" and path.is_fifo():
            import fcntl

            with suppress(PermissionError):  # the user's pipes hold too much already
                fcntl.fcntl(self._file, fcntl.F_SETPIPE_SZ, PIPE_BYTES)

    @property
    def sha256(self) -> str:
        """Return the hash of the header and the frames so far."""
        return self._hash.hexdigest()

    def write_header(self, header: Mapping[str, Any], first: int = 0) -> None:
        """Send the header, and the number of the image that the first frame will hold."""
        self._send(_json_parts([header, first]))

    def write(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._send(_frame_parts(arrays))

    def finish(self) -> None:
        """Mark the stream as whole, and close it. Without that mark, its reader fails."""
        with self._file:
            self._file.writelines(_json_parts(None))

    def _send(self, parts: Iterator[bytes | memoryview]) -> None:
        for part in parts:
            self._hash.update(part)
            self._file.write(part)
        self._file.flush()


class StreamReader:
    """A reader has the stream's `header`, and yields each frame's arrays once. Opening it waits for the writer."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("rb")
        self.header: dict[str, Any]
        self.header, self.first = _read_json(self._file)

    def __iter__(self) -> Iterator[Arrays]:
        while (arrays := _read_frame(self._file)) is not None:
            yield arrays

    def frames_from(self, number: int) -> Iterator[Arrays]:
        """Return the frames from that of this image on, and raise if the stream begins after it."""
        if number < self.first:
            raise InputError(f"{self._file.name}: begins at image {self.first}, whose forerunners are lost; run again")
        return islice(self, number - self.first, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()
