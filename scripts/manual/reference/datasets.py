"""This page holds the catalogue of benchmarks, and says how they are fetched, split and audited."""

from collections.abc import Iterator

from denseuq.data.catalogue import catalogue
from denseuq.data.remote import Remote
from denseuq.work import grouped

from .docstrings import details
from .markdown import joined, names, number, table

RULES = {
    "Repacks": ("data.catalogue:Repack",),
    "Splits and limits": ("data.prepared",),
    "Copies in test sets": ("study.stages.leaks", "data.duplicates"),
    "Generated scenes": ("data.scenes", "data.shaking"),
}


def blocks() -> Iterator[str]:
    sets = catalogue().sets
    yield "## Benchmarks"
    yield from details("data.catalogue")
    credits = ((f"`{name}`", number(known.pairs), known.licence, known.citation) for name, known in sets.items())
    yield table(("Set", "Pairs", "Terms", "Created by"), credits)
    yield "## How each set is read"
    yield "Any set may also lie in a folder of its name, in [a layout for your own data](inputs.md)."
    notes = grouped(sets, lambda name: sets[name].note)
    yield table(("Set", "How it is read"), ((", ".join(names(each)), note) for note, each in notes.items()))
    yield "## Downloads"
    yield table(("Set", "Archives", "Repack", "Also found as"), map(_sources, sets))
    yield from details("data.fetch", "data.retries", "data.archives")
    for heading, places in RULES.items():
        yield f"## {heading}"
        yield from details(*places)


def _sources(name: str) -> tuple[str, str, str, str]:
    known = catalogue().sets[name]
    repacks = [file for file in known.repack.archives if file not in known.archives] if known.repack else []
    archives = joined(map(_archive, catalogue().remotes(name)))
    return f"`{name}`", archives, ", ".join(names(repacks)), ", ".join(names(known.folders))


def _archive(remote: Remote) -> str:
    """Return an archive's name and size, with a link unless it stands for many."""
    name = f"`{remote.file}`" if "{" in remote.file else f"[`{remote.file}`]({remote.addresses[0]})"
    megabytes = round((remote.bytes or 0) / 10**6)
    return f"{name} ({number(megabytes)} MB)" if megabytes else name
