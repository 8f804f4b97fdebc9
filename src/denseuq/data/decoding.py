"""Every reader of files shares these limits, and this way of telling why a file cannot be read.

A file that is too large is refused from its header.

Limit | On:
    {MOST_PIXELS}: The pixels of a photograph
    {MOST_CHANNELS}: The channels of an image
    {MOST_VALUES}: The pixels times the channels of an image that is read whole, and its pixels times the classes
"""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from PIL import Image

from denseuq.errors import FileError, InputError

MOST_PIXELS = 120_000_000
MOST_VALUES = 3 * MOST_PIXELS
MOST_CHANNELS = 256
TOO_LARGE = f"has over {MOST_PIXELS // 10**6} million pixels; scale it down"


@contextmanager
def decoding(path: Path) -> Iterator[None]:
    """Turn any failure to read the file into a `FileError`."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except FileNotFoundError:
        if path.is_symlink():
            raise FileError(path, "is a link to a file that is not there", f"to {path.readlink()}") from None
        raise FileError(path, "no such file") from None
    except Image.DecompressionBombError:
        raise FileError(path, TOO_LARGE) from None
    except Exception as error:  # each decoder has errors of its own for a damaged file
        # ITK's messages start with the place in its own source.
        detail = str(error).replace(repr(str(path)), "").strip().rpartition("\n")[2]
        raise FileError(path, "not a readable image; replace or remove it", detail) from None


def first_bytes(path: Path, count: int) -> bytes:
    with decoding(path), path.open("rb") as file:
        return file.read(count)


def library_for(path: Path, module: str, extra: str) -> Any:
    """Import the library that a file needs, or raise with the extra that installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError:
        raise FileError(path, f'needs {module}; install it with pip install "denseuq[{extra}]"') from None


def require_few_enough(path: Path, pixels: int, channels: int) -> None:
    """Raise if a volume or a raster has too many values to be read whole."""
    if channels > MOST_CHANNELS:
        raise FileError(path, f"has over {MOST_CHANNELS} channels; save those that matter", f"{channels} channels")
    if pixels * channels > MOST_VALUES:
        raise FileError(path, f"its pixels times its channels exceed {MOST_VALUES:,}; crop it, or cut it into parts")
