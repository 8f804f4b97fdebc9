"""Where `denseuq predict` writes, and what it refuses to write over."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from denseuq.data.findings import Findings
from denseuq.data.pairs import name_of
from denseuq.errors import InputError
from denseuq.files import remove, sha256_of
from denseuq.report.review_table import ReviewTable
from denseuq.work import grouped

MARK = "denseuq source"


class Files(NamedTuple):
    arrays: Path
    prediction: Path
    panel: Path
    binary_mask: Path


@dataclass(frozen=True)
class Destination:
    folder: Path

    @property
    def review(self) -> tuple[Path, Path]:
        """The sheet lies apart, where no image's name can meet it and `denseuq score` does not look."""
        return self.folder / "review.csv", self.folder / "review" / "sheet.png"

    def of(self, image: Path) -> Files:
        out, picture = self.folder, f"{image.stem}.png"
        return Files(out / f"{image.stem}.npz", out / picture, out / "panels" / picture, out / "binary_masks" / picture)

    def require_free(self, images: list[Path]) -> None:
        if self.folder.is_file():
            raise InputError(f"{self.folder}: is a file; name a folder to write to")
        inputs, findings = {path.resolve() for path in images}, Findings()
        for path in images:
            outputs = self.of(path)
            if inputs & {output.resolve() for output in (*outputs, *self.review)}:
                findings.problem(path, "its prediction would overwrite an input; give another --out")
            elif taken := _not_ours(outputs, path):
                findings.problem(
                    taken, "exists, and is not an earlier prediction of the same image; give another --out"
                )
        table, sheet = self.review
        with findings.noting():
            ReviewTable.read(table)
        if sheet.exists() and not table.exists():
            findings.problem(sheet, "exists, and is not as denseuq wrote it; move it, or give another --out")
        findings.require_none()

    def remove_the_earlier_review(self) -> None:
        """Remove the list and the sheet, which would pass for those of the new predictions. A list with notes stays."""
        table, sheet = self.review
        remove(sheet)  # first, since the table marks it as ours
        if not ReviewTable.read(table).note_titles:
            remove(table)


def _not_ours(files: Files, image: Path) -> Path | None:
    """The prediction's mark vouches for the arrays and the panel. The mask has its own."""
    marks = Files(files.prediction, files.prediction, files.prediction, files.binary_mask)
    return next(
        (f for f, mark in zip(files, marks, strict=True) if f.exists() and not _is_prediction_of(mark, image)), None
    )


def drop_duplicate_stems(images: list[Path]) -> tuple[list[Path], list[str]]:
    """The others would be written over one another. Case is ignored, as on macOS and Windows."""
    groups = grouped(images, lambda path: name_of(path).casefold()).values()
    clashes = (group for group in groups if len(group) > 1)
    problems = [
        f"{' and '.join(map(str, group))} would both be written as {group[0].stem}.png; rename one" for group in clashes
    ]
    return [group[0] for group in groups if len(group) == 1], problems


def mark_of(image: Path) -> dict[str, str]:
    """For a prediction's PNG: hashes of its image's place and content. Either one makes it the same image."""
    return {MARK: f"{hashlib.sha256(os.fsencode(image.resolve())).hexdigest()[:16]} {sha256_of(image)[:16]}"}


def notes_in(file: Path) -> dict[str, str]:
    """The text that a picture carries, if the file is one."""
    try:
        with Image.open(file) as opened:
            return {str(key): note for key, note in opened.info.items() if isinstance(note, str)}
    except (OSError, Image.DecompressionBombError):
        return {}


def mark_in(file: Path) -> set[str]:
    """Empty unless the file is a prediction's PNG."""
    return set(notes_in(file).get(MARK, "").split())


def _is_prediction_of(prediction: Path, image: Path) -> bool:
    mark = mark_in(prediction)
    return bool(mark and image.exists() and mark & set(mark_of(image)[MARK].split()))
