"""Where `denseuq predict` writes, and what it refuses to write over."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from denseuq.data.pairs import name_of
from denseuq.errors import InputError
from denseuq.files import sha256_of
from denseuq.report.review import COLUMNS

MARK = "denseuq source"


@dataclass(frozen=True)
class Destination:
    folder: Path

    @property
    def review(self) -> tuple[Path, Path]:
        """The sheet lies apart, where no image's name can meet it and `denseuq score` does not look."""
        return self.folder / "review.csv", self.folder / "review" / "sheet.png"

    def of(self, image: Path) -> tuple[Path, Path, Path]:
        """The arrays, the prediction and the panel."""
        out, stem = self.folder, image.stem
        return out / f"{stem}.npz", out / f"{stem}.png", out / "panels" / f"{stem}.png"

    def require_free(self, images: list[Path]) -> None:
        inputs, claimed, problems = {path.resolve() for path in images}, dict[str, Path](), []
        for path in images:
            # Ignoring case, as the file systems of macOS and Windows do.
            if (first := claimed.setdefault(name_of(path).casefold(), path)) is not path:
                problems.append(f"{first} and {path} would both be written as {path.stem}.png; rename one")
            outputs = self.of(path)
            if inputs & {output.resolve() for output in (*outputs, *self.review)}:
                problems.append(f"{path}: its prediction would overwrite an input; give another --out")
            elif (taken := next(filter(Path.exists, outputs), None)) and not _is_prediction_of(outputs[1], path):
                problems.append(f"{taken}: exists, and is not an earlier prediction of {path}; give another --out")
        table, sheet = self.review
        ours = table.exists() and ",".join(COLUMNS).encode() in table.read_bytes()[:100]
        if not ours and (taken := next(filter(Path.exists, (table, sheet)), None)):
            problems.append(f"{taken}: exists, and is not as denseuq wrote it; move it, or give another --out")
        if problems:
            raise InputError("\n".join(problems))


def mark_of(image: Path) -> dict[str, str]:
    """For a prediction's PNG: hashes of its image's place and content. Either one makes it the same image."""
    return {MARK: f"{hashlib.sha256(os.fsencode(image.resolve())).hexdigest()[:16]} {sha256_of(image)[:16]}"}


def _is_prediction_of(prediction: Path, image: Path) -> bool:
    try:
        with Image.open(prediction) as earlier:
            return bool(set(earlier.info.get(MARK, "").split()) & set(mark_of(image)[MARK].split()))
    except (OSError, Image.DecompressionBombError):
        return False
