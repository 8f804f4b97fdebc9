"""The catalogue describes each benchmark, and finds the folder of a named data set.

A study looks for each set by its name, up to {SEARCH_DEPTH} levels below the data folder, and downloads those that it
does not find. The addresses, sizes and hashes come from published records and **are untried**. The download code has
been tested only on miniature archives from a local server. Each set has its own terms.
"""

from collections.abc import Iterator
from functools import cache
from glob import escape
from pathlib import Path
from typing import Literal, Self

import yaml

from denseuq.config.labels import Labels
from denseuq.config.section import Section
from denseuq.data.layouts import is_laid_out
from denseuq.data.remote import Remote
from denseuq.errors import InputError

SEARCH_DEPTH = 3
Conversion = Literal["lidc", "hippocampus", "road_anomaly", "marigold_nyu"]


class Repack(Section):
    """A repack is someone else's copy of a set, which no hash ties to the original. Its keys are a benchmark's.

    A repack is someone else's copy of a set. None has a known hash, so a study takes one only if an official file is
    gone for good or has the wrong hash, and never because of an outage. You may also put one in the data folder
    yourself. The study warns of it, and marks it in the download's record.

    Their layouts are inferred from the programs that read them. No real repack has been opened, or compared with the
    official pixels.
    """

    archives: list[str]
    keep: str = ""
    conversion: Conversion | None = None


class Benchmark(Labels):
    pairs: int
    archives: list[str]
    licence: str
    citation: str
    note: str  # for the reference: how it is laid out and read
    keep: str = ""  # a pattern for the members of its archives that are unpacked
    listing: str | None = None  # where sets share a folder: the list of its pairs there, or its subfolder
    matlab: dict[Literal["split", "depths"], str] | None = None
    conversion: Conversion | None = None  # of archives that hold no known layout
    splits: tuple[str, ...] = ()  # that its conversion writes
    folders: tuple[str, ...] = ()  # its other usual names
    pair_bytes: int = 200_000  # a guess, for planning disk space
    protocol: str | None = None
    # Its groups are runs of frame numbers, which two sets may share without sharing a scene.
    groups_are_stretches: bool = False
    repack: Repack | None = None

    def repacked(self) -> Self | None:
        """Return this set as its repack holds it, or None if it has no repack."""
        if not self.repack:
            return None
        listing = self.listing if self.listing in self.repack.archives else None
        return self.model_copy(update={**dict(self.repack), "listing": listing, "matlab": None, "repack": None})


class Catalogue(Section):
    archives: list[Remote]
    sets: dict[str, Benchmark]

    def remote(self, file: str) -> Remote:
        return {remote.file: remote for remote in self.archives}[file]

    def remotes(self, name: str) -> list[Remote]:
        """Return a set's official archives."""
        return [self.remote(file) for file in self.sets[name].archives]


@cache
def catalogue() -> Catalogue:
    path = Path(__file__).with_name("catalogue.yaml")
    return Catalogue.read(yaml.safe_load(path.read_bytes()), path)


def official_pairs(name: str) -> int | None:
    return catalogue().sets[name].pairs if name in catalogue().sets else None


def nearby(root: Path, name: str) -> Iterator[Path]:
    """Yield every path called `name` within a few levels of `root`, except hidden ones."""
    for depth in range(SEARCH_DEPTH):
        for path in sorted(root.glob("*/" * depth + escape(name))):
            if not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(root).parts):
                yield path


def locate(root: Path, name: str) -> Path | None:
    """Return the folder that has the set's name, or else one of its other names, or else holds its list of pairs."""
    known = catalogue().sets.get(name)

    def holds_it(path: Path) -> bool:
        parts = (known.splits[:1] or [known.listing]) if known else ()
        return is_laid_out(path) or any(part and is_laid_out(path / part) for part in parts)

    found = list(filter(holds_it, nearby(root, name)))
    if known and not found:
        found = [path for other in known.folders for path in nearby(root, other) if holds_it(path)]
    if known and known.listing and not found:
        found = [path.parent for path in nearby(root, known.listing) if path.is_file() and is_laid_out(path)]
    if len(found) > 1:
        raise InputError(f"{found[0]} and {found[1]} could both be {name}; point data= at just one of them")
    return found[0] if found else None
