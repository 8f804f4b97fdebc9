"""This MkDocs hook writes the reference of the commands and of the settings, and the glossary, from the code."""

import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Literal, get_args, get_origin

import griffe
import typer
import yaml
from pydantic.fields import FieldInfo

from denseuq.cli import app
from denseuq.config.params import Params
from denseuq.config.section import Section
from denseuq.report.glossary import describe_method

log = logging.getLogger("mkdocs.reference")
ROOT = Path(__file__).parents[2]


def on_page_markdown(markdown: str, **_: object) -> str:
    for name, blocks in {"commands": commands, "settings": settings, "glossary": glossary}.items():
        if (mark := f"<!-- {name} -->") in markdown:
            markdown = markdown.replace(mark, "\n\n".join(blocks()))
    return markdown


def commands() -> Iterator[str]:
    group = typer.main.get_group(app)
    for name, command in group.commands.items():
        context = command.context_class(command, info_name=f"denseuq {name}", terminal_width=90)
        yield from (f"## {name}", f"```text\n{command.get_help(context)}\n```")


def settings(section: type[Section] = Params, path: str = "") -> Iterator[str]:
    fields = dict(section.model_fields)
    if "kind" in fields and fields["kind"].is_required():  # it is one of several blocks that may stand here
        yield f"## `{path}` of kind {_choices(fields.pop('kind').annotation)}"
    else:
        yield f"## `{path}`" if path else "## Top level"
    if path and section.__doc__:
        yield section.__doc__
    if fields:
        yield _table(("Key", "Default", "Meaning"), (_setting(section, *each) for each in fields.items()))
    for key, field in fields.items():
        place = f"{path}.{key}".lstrip(".") + ".NAME" * (get_origin(field.annotation) is dict)
        for inner in _sections_in(field.annotation):
            yield from settings(inner, place)


def glossary() -> Iterator[str]:
    methods = yaml.safe_load((ROOT / "params.yaml").read_bytes())["methods"]
    described = []
    for name, line in methods.items():
        axes = methods.get(line.get("of"), {}) | line
        kinds = {axis: choice["kind"] for axis, choice in axes.items() if isinstance(choice, dict) and "kind" in choice}
        described.append((f"`{name}`", describe_method(kinds, line)))
    yield from ("## Methods", _table(("Name", "What it does"), described))
    terms = yaml.safe_load((ROOT / "src/denseuq/report/glossary.yaml").read_bytes())["terms"]
    rows = sorted(terms.items(), key=lambda term: term[0].lower())
    yield from ("## Scores and other terms", _table(("Term", "Meaning"), rows))


def _setting(section: type[Section], key: str, field: FieldInfo) -> tuple[str, str, str]:
    meaning = _meaning(section, key)
    if choices := _choices(field.annotation):
        meaning += f" It is {choices}."
    if field.is_required():
        return f"`{key}`", "Required", meaning
    is_shown = isinstance(field.default, bool | int | float | str | Path | list | tuple)
    default = json.dumps(field.default, default=str).strip('"') if is_shown else None
    return f"`{key}`", f"`{default}`" if default else "", meaning


def _meaning(section: type[Section], key: str) -> str:
    owner = next(each for each in section.__mro__ if key in vars(each).get("__annotations__", ()))
    docstring = _package()[owner.__module__.removeprefix("denseuq.")][owner.__name__][key].docstring
    if not docstring:
        log.warning("the setting %s.%s has no docstring", owner.__name__, key)
    return " ".join(docstring.value.split()) if docstring else ""


@cache
def _package() -> griffe.Object | griffe.Alias:
    return griffe.load("denseuq", search_paths=[ROOT / "src"])


def _sections_in(annotation: object) -> Iterator[type[Section]]:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        yield annotation
    for inner in get_args(annotation):
        yield from _sections_in(inner)


def _choices(annotation: object) -> str:
    """Return the values that a literal type, or an optional one, allows."""
    literals = [each for each in (annotation, *get_args(annotation)) if get_origin(each) is Literal]
    if not literals or get_origin(annotation) is dict:
        return ""
    *others, last = (f"`{choice}`" for choice in get_args(literals[0]))
    return f"{', '.join(others)} or {last}" if others else last


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = headings, ["---"] * len(headings), *rows
    return "\n".join(f"| {' | '.join(cell.replace('|', '&#124;') for cell in cells)} |" for cells in lines)
