"""This module parses YAML as people mean it, and limits its depth and size."""

import re
from collections import Counter
from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml

from denseuq.config.yaml_slips import FOR_BACKSLASHES, slip_in
from denseuq.errors import InputError

DEEPEST = 32
MOST_VALUES = 100_000
TEXT = "tag:yaml.org,2002:str"
# Text that was copied from a page has these where it shows a space, or nothing. Inside a name, such a space stays.
ODD_SPACES = re.compile(r"(?<!\w)[\u00a0\u2000-\u200a\u202f\u3000]|[\u00a0\u2000-\u200a\u202f\u3000](?!\w)")
INVISIBLE = re.compile(r"[\u200b\ufeff]")
# The cure for each of PyYAML's complaints that does not name its cause.
CURES = {
    "special characters are not allowed|invalid (start|continuation) byte": "Save the file as plain text in UTF-8",
    r"found character '\\t'": "Use spaces in place of tabs",
    "found character '`'": "Remove the lines of backticks",
    "while scanning a double-quoted scalar": f"Close the quotes. {FOR_BACKSLASHES}",
    "while parsing a flow|found character '#'": "Close each bracket, and put quotes around text with # : [ or {",
    "mapping values are not allowed|could not find expected ':'|while parsing a block": (
        "Check the indentation there and just above, and that each key has a colon and a space after it"
    ),
    "expected a single document": "Remove the line of three dashes",
}


class _Loader(yaml.SafeLoader):
    def __init__(self, text: str | bytes) -> None:
        super().__init__(text)
        self.buffer = ODD_SPACES.sub(" ", INVISIBLE.sub("", self.buffer))  # all of the text, which PyYAML has decoded
        self._depth = 0
        # Of each node with its aliases written out: how many values it holds, and how deep they lie.
        self._sizes: dict[yaml.Node, tuple[int, int]] = {}

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        """Compose a node, or raise if it holds a slip, or is too deep or too large with its aliases written out."""
        line = self.peek_event().start_mark.line + 1
        too_deep = yaml.YAMLError(f"line {line}: nested more than {DEEPEST} levels deep")
        self._depth += 1
        if self._depth > DEEPEST:
            raise too_deep
        is_alias = self.check_event(yaml.AliasEvent)
        node = super().compose_node(parent, index)
        self._depth -= 1
        if is_alias and node not in self._sizes:  # it lies inside what it stands for
            raise too_deep
        if not is_alias:
            if slip := slip_in(node, self.buffer):
                raise yaml.YAMLError(f"line {line}: {slip}")
            inner = [self._sizes[child] for child in _children(node)]
            deepest = max((depth for _, depth in inner), default=0)
            self._sizes[node] = (1 + sum(count for count, _ in inner), 1 + deepest)
        count, depth = self._sizes[node]
        if self._depth + depth > DEEPEST:
            raise too_deep
        if count > MOST_VALUES:
            raise yaml.YAMLError(
                f"line {line}: holds more than {MOST_VALUES:,} values once its aliases are written out"
            )
        return node

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """Compose a mapping whose keys are text, such as no and 007. Raise if one is given twice."""
        node = super().compose_mapping_node(anchor)
        keys = [key for key, _ in node.value if isinstance(key, yaml.ScalarNode)]
        counts = Counter(key.value for key in keys)
        for key in reversed(keys):
            if counts[key.value] > 1:
                raise yaml.YAMLError(f"line {key.start_mark.line + 1}: '{key.value}' is given twice")
            if key.value != "<<":
                key.tag = TEXT
        return node

    def construct_number(self, node: yaml.ScalarNode) -> int | float | str:
        """Read 010 as 10, and 1:30 as text. YAML 1.1 would read them as 8 and 90."""
        if ":" in node.value:
            return str(node.value)
        if re.fullmatch(r"[-+]?0[\d_]+", node.value):
            return int(node.value.replace("_", ""))
        return self.construct_yaml_int(node) if node.tag.endswith("int") else self.construct_yaml_float(node)


def _children(node: yaml.Node) -> list[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        return [child for pair in node.value for child in pair]
    return node.value if isinstance(node, yaml.SequenceNode) else []


# YAML 1.1 would read 1e-4 as text.
_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"^[-+]?\d+\.?\d*[eE][-+]?\d+$"), "-+0123456789")
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)  # no setting is a date
_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_number)
_Loader.add_constructor("tag:yaml.org,2002:float", _Loader.construct_number)


@lru_cache(maxsize=32)
def _parsed(text: str | bytes) -> Any:
    """Parse each text once, since params.yaml takes as long as a small job."""
    return yaml.load(text, _Loader)


def parse_yaml(text: str | bytes, source: object) -> Any:
    """Return the values in a text, or raise an error that names its source, the line and the cure."""
    try:
        return deepcopy(_parsed(text))
    except (yaml.YAMLError, ValueError) as error:
        cure = next((f"\n{cure}" for complaint, cure in CURES.items() if re.search(complaint, str(error))), "")
        complaint = re.sub(r'in "<\w+ string>", ', "in ", str(error))
        raise InputError(f"{source}: not valid YAML: {complaint}{cure}") from None


def read_mapping(path: Path) -> dict[str, Any]:
    """Return the keys and values in a file. One that holds only comments has none."""
    values = parse_yaml(path.read_bytes(), path)
    if not isinstance(values, dict | None):
        raise InputError(f"{path}: must hold lines of the form `key: value`, with a space after the colon")
    return values or {}
