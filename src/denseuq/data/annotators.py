"""Several annotators may label one image, each in a folder of their own: targets/<annotator>/<stem>.png."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Protocol

import numpy as np

from denseuq.data.findings import Findings
from denseuq.data.images import sizes
from denseuq.data.pairs import ByStem, Pair, list_files, match
from denseuq.data.sources import Source
from denseuq.data.target import Target
from denseuq.errors import FileError


class ReadsTargets(Protocol):
    def read(self, source: Source) -> Target: ...


def annotator_folders(targets: Path) -> list[Path]:
    """Return the subfolders that hold targets, or none if the folder holds targets itself."""
    if not targets.is_dir() or list_files(targets):
        return []
    return [folder for folder in sorted(targets.glob("[!.]*/")) if folder.name != "__MACOSX" and list_files(folder)]


def match_annotators(
    images: ByStem, annotators: Mapping[str, ByStem], findings: Findings, noun: str = "image"
) -> list[Pair]:
    """Pair each image with its annotators' targets. An image needs a target from at least one of them."""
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
    of_each_image = [pairs for _, pairs in sorted(found.items()) if pairs]
    return [replace(first, others=tuple(pair.target for pair in rest)) for first, *rest in of_each_image]


def read_target(pair: Pair, reader: ReadsTargets) -> Target:
    """Read a pair's target, with a row for each of its annotators."""
    each = [reader.read(source) for source in pair.targets]
    first, *others = each
    for source, other in zip(pair.others, others, strict=True):
        if other.size != first.size:
            both = sizes(other.size, first.size, "first annotator's")
            raise FileError(source, "must be as large as the other annotators' targets of its image", both)
    if not others:
        return first
    return Target(np.concatenate([one.values for one in each]), np.concatenate([one.labelled for one in each]))
