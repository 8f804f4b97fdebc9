"""A declared group, such as a patient or a clip, must stay on one side of every split."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from denseuq.data.findings import Findings
from denseuq.data.pairs import Pair, normalised
from denseuq.errors import InputError


def with_groups(pairs: Sequence[Pair], declared: str | Mapping[str, Sequence[str]], findings: Findings) -> list[Pair]:
    """Give each pair its group, and note any image that has none or whose group lies in several splits."""
    if isinstance(declared, str):
        pattern = re.compile(declared)
        matches = (pattern.search(pair.name) for pair in pairs)
        groups = [match and match[1 if pattern.groups else 0] for match in matches]
    else:
        listed = _group_of_each_stem(declared)
        groups = [listed.get(pair.name) for pair in pairs]
    splits = defaultdict(set)
    for pair, group in zip(pairs, groups, strict=True):
        splits[group].add(pair.split)
    for pair, group in zip(pairs, groups, strict=True):
        if not group:
            findings.problem(pair.image, "is in no group; `groups` must cover the stem of every image")
        elif len(splits[group]) > 1:
            findings.problem(pair.image, "its group lies in several splits; keep each in one", f"group {group}")
    findings.read_as.append(f"groups: {len(set(filter(None, groups)))}, each kept on one side of a split")
    return [replace(pair, group=group) for pair, group in zip(pairs, groups, strict=True)]


def _group_of_each_stem(declared: Mapping[str, Sequence[str]]) -> dict[str, str]:
    listed: dict[str, str] = {}
    for group, stems in declared.items():
        for stem in stems:
            if listed.setdefault(normalised(stem), group) != group:
                raise InputError(f"groups: {stem} is in both {listed[normalised(stem)]} and {group}")
    return listed
