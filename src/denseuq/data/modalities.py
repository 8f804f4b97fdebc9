"""nnU-Net keeps a file for each modality of a case: case_0000.nii.gz, case_0001.nii.gz and so on."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, Self

from denseuq.data.volumes import volume_suffix
from denseuq.work import grouped

NUMBERED = re.compile(r"(.+)_(\d{4})")


def stem_of(path: Path) -> str:
    """Return a file's name without its format's ending, and a folder's whole name."""
    if suffix := volume_suffix(path):
        return path.name[: -len(suffix)]
    return path.resolve().name if path.is_dir() else path.stem


class ImageFiles(NamedTuple):
    """These files together are one image."""

    stem: str
    files: tuple[Path, ...]

    @classmethod
    def of(cls, path: Path) -> Self:
        return cls(stem_of(path), (path,))

    @property
    def path(self) -> Path:
        """Return the file that stands for the image."""
        return self.files[0]


def by_case(paths: Iterable[Path]) -> list[ImageFiles] | None:
    """Return the files of each case in the order of their numbers, or None unless all are numbered and some 0000."""
    numbered = {path: NUMBERED.fullmatch(stem_of(path)) for path in paths}
    parts = {path: found.groups() for path, found in numbered.items() if found}
    if len(parts) < len(numbered) or not any(int(number) == 0 for _, number in parts.values()):
        return None
    cases = grouped(sorted(parts, key=parts.__getitem__), lambda path: (path.parent, parts[path][0]))
    return [ImageFiles(stem, tuple(files)) for (_, stem), files in cases.items()]


def lacks_a_modality(case: ImageFiles, count: int) -> bool:
    """Return whether a case's files are any others than those numbered from 0000 up to so many."""
    return [stem_of(file)[-4:] for file in case.files] != [f"{number:04}" for number in range(count)]
