"""Several annotators' targets of one image, each in a folder of its own: targets/<annotator>/<stem>.png."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol

import numpy as np

from denseuq.data.checking import sizes
from denseuq.data.findings import Findings
from denseuq.data.pairs import ByStem, Pair, list_files, match
from denseuq.data.sources import Source
from denseuq.data.target import Target
from denseuq.errors import FileError


class ReadsTargets(Protocol):
    def read(self, source: Source) -> Target: ...


def annotator_folders(targets: Path) -> list[Path]:
    """Its subfolders that hold targets, if it holds none itself."""
    if not targets.is_dir() or list_files(targets):
        return []
    return [folder for folder in sorted(targets.glob("[!.]*/")) if folder.name != "__MACOSX" and list_files(folder)]


def match_annotators(
    images: ByStem, annotators: Mapping[str, ByStem], findings: Findings, noun: str = "image"
) -> list[Pair]:
    """An image needs a target from at least one of them."""
    findings.read_as.append(f"annotators: {len(annotators)} ({', '.join(annotators)})")
    found: dict[str, list[Pair]] = {name: [] for name in images}
    for targets in annotators.values():
        for pair in match({name: images[name] for name in images.keys() & targets.keys()}, targets, findings, noun):
            found[pair.name].append(pair)
    seen = {name for targets in annotators.values() for name in targets}
    match({name: files for name, files in images.items() if name not in seen}, {}, findings, noun)
    for annotator, targets in annotators.items():
        for name in sorted(images.keys() & seen - targets.keys()):
            cure = "if that annotator saw no object there, save an empty mask"
            findings.warn(images[name][0], f"has no target in {annotator}, and is judged by the others; {cure}")
    return [_as_one(pairs) for _, pairs in sorted(found.items()) if pairs]


def _as_one(pairs: Sequence[Pair]) -> Pair:
    return replace(pairs[0], others=tuple(pair.target for pair in pairs[1:]))


def read_target(pair: Pair, reader: ReadsTargets) -> Target:
    """With a row for each of its annotators."""
    first, *others = each = [reader.read(source) for source in pair.targets]
    for source, other in zip(pair.others, others, strict=True):
        if other.size != first.size:
            both = sizes(other.size, first.size, "first annotator's")
            raise FileError(source, "must be as large as the other annotators' targets of its image", both)
    if not others:
        return first
    return Target(np.concatenate([one.values for one in each]), np.concatenate([one.labelled for one in each]))
