"""This module reads the package's docstrings, and turns them into Markdown.

A place is a module below `denseuq`, such as `data.pairs`, or something in it, such as `predictor:Predictor.predict`.
A docstring's first paragraph is for maintainers, and the manual takes those that follow it. There, `{NAME}` stands for
a constant of the module, and `{data.images.NAME}` for that of another. `{NAME:%}` is a percentage, and `{NAME:or}` a
list. A paragraph of indented `key: text` lines under a heading, as in Google's style, becomes a table.
"""

import ast
import re
import textwrap
from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from pkgutil import resolve_name
from string import Formatter

from .markdown import fenced, joined, number, table

ROOT = Path(__file__).parents[3]
PACKAGE = ROOT / "src/denseuq"
CONSTANT = re.compile(r"\{((?:[a-z_]+\.)*[A-Z][\w.\[\]]+)(?::(%|or))?\}")
Definition = ast.Module | ast.ClassDef | ast.FunctionDef


class MissingText(Exception):
    """Something that the reference lists has no explanation, or an explanation has lost its subject."""


def place_of(thing: Callable[..., object]) -> str:
    """Return the place of a class or a function."""
    return f"{thing.__module__.removeprefix('denseuq.')}:{thing.__qualname__}"


@cache
def definition(place: str) -> Definition:
    """Return the syntax tree of a place. Unlike an import, this needs no torch and keeps the docstrings of fields."""
    module, _, inner = place.partition(":")
    path = PACKAGE / module.replace(".", "/")
    file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    node: Definition = ast.parse(file.read_bytes())
    for name in filter(None, inner.split(".")):
        found = [each for each in node.body if isinstance(each, ast.ClassDef | ast.FunctionDef) and each.name == name]
        if not found:
            raise MissingText(f"{place} is gone, and the reference takes its docstring")
        node = found[-1]  # which follows any overloads
    return node


def paragraphs(place: str) -> list[str]:
    """Return the paragraphs of a docstring, with the values of the constants that it names."""
    if not (text := ast.get_docstring(definition(place))):
        raise MissingText(f"{place} needs a docstring")
    module = place.partition(":")[0]
    return re.split(r"\n\n(?=\S)", CONSTANT.sub(lambda match: _constant(module, match[1], match[2]), text))


def _constant(module: str, name: str, style: str | None) -> str:
    if name[0].islower():
        value = resolve_name(f"denseuq.{name}")
    else:
        value, _ = Formatter().get_field(name, (), vars(import_module(f"denseuq.{module}")))
    if style == "%":
        return f"{100 * value:g}%"
    if style == "or":
        return joined(map(str, value), "or")
    return value if isinstance(value, str) else number(value)


def of_fields(owner: type) -> dict[str, str]:
    """Return the docstring of each field that has one, in a class or in its bases."""
    texts = {}
    for base in reversed(owner.__mro__):
        statements = definition(place_of(base)).body if base.__module__.startswith("denseuq.") else []
        for field, after in pairwise(statements):
            if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr):
                texts[ast.unparse(field.target)] = one_line(ast.literal_eval(after.value))
    return texts


def one_line(text: str) -> str:
    """Return a text without its line breaks."""
    return " ".join(text.split())


def section_of(paragraph: str) -> tuple[str, str]:
    """Return the heading of a paragraph and its indented lines, or no heading and the whole paragraph."""
    first, _, rest = paragraph.partition("\n")
    if first.endswith(":") and rest.startswith("    "):
        return first.removesuffix(":"), textwrap.dedent(rest)
    return "", paragraph


def entries(lines: str) -> dict[str, str]:
    """Return the text of each key in a section."""
    parts = (one_line(entry).partition(": ") for entry in re.split(r"\n(?=\S)", lines))
    return {key: text for key, _, text in parts}


def as_markdown(paragraph: str) -> str:
    """Return a paragraph as a block of YAML, a table, a list or one line."""
    heading, lines = section_of(paragraph)
    if heading == "For example":
        return fenced(lines, "yaml")
    if heading:
        return table(heading.split(" | "), entries(lines).items())
    return "\n".join(map(one_line, re.split(r"\n(?=- )", lines)))


def details(*places: str) -> Iterator[str]:
    """Yield what each docstring says after its first paragraph."""
    for place in places:
        _, *rest = paragraphs(place)
        if not rest:
            raise MissingText(f"the docstring of {place} needs a second paragraph, for the reference")
        yield from map(as_markdown, rest)


def whole(place: str) -> Iterator[str]:
    """Yield all of a docstring."""
    return map(as_markdown, paragraphs(place))
