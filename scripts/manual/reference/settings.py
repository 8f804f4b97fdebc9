"""This page holds every key of params.yaml."""

from collections.abc import Iterator
from typing import get_args, get_origin

from denseuq.config.labels import Labels
from denseuq.config.params import Params
from denseuq.config.section import Section

from .docstrings import one_line
from .keys import rows
from .markdown import joined, names, table


def blocks() -> Iterator[str]:
    yield (
        "These are all the keys of `params.yaml`. `NAME` stands for a name of your choice, and an empty default means "
        "that the key may be left out. [Input rules](inputs.md) has the keys of `dataset.yaml`."
    )
    yield from _described(Params, "")


def _described(section: type[Section], path: str) -> Iterator[str]:
    """Yield a block's heading and keys, and then the blocks inside it."""
    heading = f"{'###' if '.' in path.removesuffix('.NAME') else '##'} `{path}`" if path else "## Top level"
    kind = section.model_fields.get("kind")
    if kind and kind.is_required():  # it is one of several blocks that may stand here
        heading += f" of kind {joined(names(get_args(kind.annotation)), 'or')}"
    yield heading
    if path and section.__doc__:
        yield one_line(section.__doc__)
    elsewhere = Labels.model_fields if issubclass(section, Labels) else {}
    if own := [(f"`{key}`", *cells) for key, *cells in rows(section) if key not in elsewhere]:
        yield table(("Key", "Values", "Default", "Meaning"), own)
    for key, field in section.model_fields.items():
        place = f"{path}.{key}".lstrip(".") + ".NAME" * (get_origin(field.annotation) is dict)
        for inner in _sections_in(field.annotation):
            yield from _described(inner, place)


def _sections_in(annotation: object) -> Iterator[type[Section]]:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        yield annotation
    for inner in get_args(annotation):
        yield from _sections_in(inner)
