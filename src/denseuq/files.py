"""Files and folders. Writing never leaves a half-finished file under its final name."""

import csv
import hashlib
import io
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from glob import escape
from itertools import count
from pathlib import Path
from typing import Any

from denseuq.errors import FileError, InputError


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden sibling of `path`, to be made a file or a folder; it takes the name on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{os.getpid()}-{_token(path)}")
    try:
        yield partial
        partial.replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)  # a full disk names no file
        raise
    finally:
        remove(partial)


def _token(path: Path) -> str:
    """Return a short name with the same ending, since a name may already be as long as names can be."""
    return hashlib.sha256(os.fsencode(path.name)).hexdigest()[:16] + "".join(path.suffixes[-2:])[-8:]


def remove_partial(path: Path) -> None:
    """Remove what a killed writer of `path` left behind."""
    for leftover in path.parent.glob(f".partial-*-{escape(_token(path))}"):
        remove(leftover)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def set_aside(path: Path) -> Path:
    """Give a file the first free name of scores.1.csv, scores.2.csv and so on, and return that name."""
    names = (path.with_stem(f"{path.stem}.{number}") for number in count(1))
    return path.rename(next(name for name in names if not name.exists()))


def visible_files(folder: Path) -> list[Path]:
    """Return the files of `folder`, less those that operating systems leave behind."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    litter = ("thumbs.db", "desktop.ini")
    with os.scandir(folder) as entries:  # which knows a file without asking the disk again
        names = sorted(entry.name for entry in entries if entry.is_file())
    return [folder / name for name in names if not name.startswith(".") and name.lower() not in litter]


def sha256_of(path: Path) -> str:
    """Return the hash of a file, or of the files in a folder, such as the slices of a scan."""
    if path.is_dir():
        return hashlib.sha256("".join(map(sha256_of, visible_files(path))).encode()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: damaged, not valid JSON ({error}); restore or remove it") from error


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    lines = []
    for row in rows:
        # With a bare newline as the terminator, Python 3.11 leaves a carriage return in a cell unquoted.
        csv.writer(line := io.StringIO()).writerow(row)
        lines.append(line.getvalue().removesuffix("\r\n") + "\n")
    return "".join(lines)


def read_rows(path: Path, columns: Iterable[str]) -> list[list[str]] | None:
    """Return a table's lines, with whichever separator a spreadsheet saved it, or None if it lacks these columns."""
    try:
        text = path.read_bytes().decode("utf-8-sig")
        for separator in ",;\t":
            lines = list(csv.reader(io.StringIO(text, newline=""), delimiter=separator))
            if lines and set(columns) <= set(lines[0]):
                return lines
    except (UnicodeDecodeError, csv.Error):
        raise FileError(path, "is no CSV in UTF-8; save it as one") from None
    return None


def from_inert(cell: str) -> str:
    """Return the text that `inert` made this cell of."""
    return cell[1:] if inert(cell[1:]) == cell else cell


def inert(cell: Any) -> Any:
    """Return a text as a CSV cell that no spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
