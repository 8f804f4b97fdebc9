"""This module describes the keys of a block of settings, with the values that each takes."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic.fields import FieldInfo

from denseuq.config.section import Section

from .docstrings import MissingText, of_fields
from .markdown import joined, names, number

KINDS = {
    "integer": "a whole number",
    "number": "a number",
    "boolean": "`true` or `false`",
    "string": "text",
    "array": "a list",
    "object": "a mapping",
}
# pydantic keeps its own name for a bound that follows a validator.
BOUNDS = {
    "at least": ("minimum", "ge"),
    "above": ("exclusiveMinimum", "gt"),
    "at most": ("maximum", "le"),
    "below": ("exclusiveMaximum", "lt"),
}


def rows(section: type[Section]) -> Iterator[tuple[str, str, str, str]]:
    """Yield each key with its values, its default and its meaning, but not a `kind` that only names the block."""
    texts = of_fields(section)
    schemas = section.model_json_schema()["properties"]
    for key, field in section.model_fields.items():
        if key == "kind" and field.is_required():
            continue
        if key not in texts:
            raise MissingText(f"the setting {section.__name__}.{key} needs a docstring")
        values = _values(schemas[key])
        yield key, values[0].upper() + values[1:], _default(field), texts[key]


def _values(schema: Mapping[str, Any]) -> str:
    if options := schema.get("anyOf"):
        return joined(dict.fromkeys(_values(option) for option in options if option.get("type") != "null"), "or")
    if "enum" in schema or "const" in schema:
        return joined(names(schema.get("enum") or [schema["const"]]), "or")
    kind = KINDS.get(schema.get("type", ""), "a block")
    bounds = [f"{words} {number(schema[key])}" for words, keys in BOUNDS.items() for key in keys if key in schema]
    return f"{kind} ({', '.join(bounds)})" if bounds else kind


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "Required"
    if isinstance(field.default, bool | int | float | str | Path | list | tuple):
        return "`{}`".format(json.dumps(field.default, default=str).strip('"'))
    return ""
