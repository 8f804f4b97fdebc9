"""This page holds the signature and the docstring of each public function and class."""

import inspect
import textwrap
from collections.abc import Iterator
from operator import attrgetter

import denseuq

from .docstrings import MissingText, as_markdown, entries, one_line, paragraphs, place_of, section_of
from .markdown import fenced, table

# These are the public names in the order of use, each with its public methods.
SURFACE = {
    "load": (),
    "wrap": (),
    "train": (),
    "Predictor": ("predict", "draws", "calibrate", "conformalize", "review"),
    "Maps": ("draws", "plot", "save", "load"),
    "compare": (),
    "Evaluator": ("update", "compute", "reset"),
    "score": (),
    "decompose": (),
    "sample": (),
    "conformalize": (),
    "Guarantee": ("load", "apply", "save"),
    "InputError": (),
}
WIDTH = 100
HEADINGS = {"Args": "Argument", "Attributes": "Attribute", "Raises": "Error"}


def blocks() -> Iterator[str]:
    if differing := SURFACE.keys() ^ set(denseuq.__all__):
        raise MissingText(f"{min(differing)} must be both in denseuq.__all__ and in the reference's SURFACE")
    yield "This is all that `import denseuq` offers. `help(denseuq.wrap)` and the like print the same text."
    for name, methods in SURFACE.items():
        yield f"## {name}"
        yield from _described(name)
        for method in methods:
            yield f"### {name}.{method}"
            yield from _described(f"{name}.{method}")


def _described(name: str) -> Iterator[str]:
    thing = attrgetter(name)(denseuq)
    sections = [section_of(paragraph) for paragraph in paragraphs(place_of(thing))]
    if not inspect.isclass(thing) or "Args" in dict(sections):  # users make no other class themselves
        yield fenced(_call(name, inspect.signature(thing)), "python")
    for heading, lines in sections:
        if heading == "Examples":
            yield fenced(lines, "pycon")
        elif heading in HEADINGS:
            yield table((HEADINGS[heading], "Meaning"), ((f"`{key}`", text) for key, text in entries(lines).items()))
        else:
            yield f"**{heading}:** {one_line(lines)}" if heading else as_markdown(lines)


def _call(name: str, signature: inspect.Signature) -> str:
    """Return a call with the defaults, and without the types, whose aliases would tell a user nothing."""
    plain = [each.replace(annotation=each.empty) for each in signature.parameters.values() if each.name != "self"]
    return textwrap.fill(f"{name}{inspect.Signature(plain)}", WIDTH, subsequent_indent="    ")
