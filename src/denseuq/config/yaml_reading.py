"""This module parses YAML as people mean it, and limits its depth and size."""

import re
from collections import Counter
from typing import Any

import yaml

from denseuq.errors import InputError

DEEPEST = 32
MOST_VALUES = 100_000


class _Loader(yaml.SafeLoader):
    def __init__(self, text: str | bytes) -> None:
        super().__init__(text)
        self._depth = 0
        # Of each node with its aliases written out: how many values it holds, and how deep they lie.
        self._sizes: dict[yaml.Node, tuple[int, int]] = {}

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        """Compose a node, or raise if it would be too deep or too large with its aliases written out."""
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

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Construct a mapping, or raise if a key is given twice. PyYAML lets the second win in silence."""
        keys = [key for key, _ in node.value if isinstance(key, yaml.ScalarNode)]
        counts = Counter(key.value for key in keys)
        for key in reversed(keys):
            if counts[key.value] > 1:
                raise yaml.YAMLError(f"line {key.start_mark.line + 1}: '{key.value}' is given twice")
        return super().construct_mapping(node, deep)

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
_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_number)
_Loader.add_constructor("tag:yaml.org,2002:float", _Loader.construct_number)


def parse_yaml(text: str | bytes, source: object) -> Any:
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{source}: not valid YAML: {error}") from None
