"""These slips are valid YAML, but mean something else than the person who typed them did."""

import re
from itertools import pairwise

import yaml

FOLDING_COLUMN = 80  # beyond it, PyYAML itself continues a value on the next line
FOR_BACKSLASHES = "Put text that has a backslash in single quotes, not in double ones"


def slip_in(node: yaml.Node, text: str) -> str | None:
    """Return what is probably not meant in a node of this text, with its cure."""
    if isinstance(node, yaml.ScalarNode):
        return _in_value(node, text[node.start_mark.index : node.end_mark.index])
    if isinstance(node, yaml.SequenceNode):
        return _in_list(node, text)
    return _in_mapping(node, text) if isinstance(node, yaml.MappingNode) else None


def _in_value(node: yaml.ScalarNode, typed: str) -> str | None:
    if node.style == '"' and re.search(r"\\[0abefnrtvLNP_]", typed.replace("\\\\", "")):
        return f"{typed} holds a control character. {FOR_BACKSLASHES}"
    if node.style:
        return None
    first_line, *further_lines = typed.splitlines() or [""]
    if further_lines and node.start_mark.column + len(first_line) < FOLDING_COLUMN:
        return (
            f"'{node.value}' runs over several lines. Check their indentation, and that no comma is missing, "
            "nor a space after a colon or a dash"
        )
    if re.search("^[\u2018-\u201f«»]|[\N{FULLWIDTH COMMA}\N{IDEOGRAPHIC COMMA}]", typed):
        return f"{typed} has curly quotes or a wide comma; type plain ones"
    if re.fullmatch(r"[-+]?[1-9]\d{0,2}\.000", typed):
        return f"{typed} could be read in two ways; write {typed.removesuffix('.000')} or {typed.replace('.', '')}"
    return None


def _in_list(node: yaml.SequenceNode, text: str) -> str | None:
    """Find a comma inside a number. It shows only where other commas of the list have a space after them."""
    neighbours = list(pairwise(node.value)) if node.flow_style else []
    gaps = [text[left.end_mark.index : right.start_mark.index] for left, right in neighbours]
    if ", " not in gaps:
        return None
    for (left, right), gap in zip(neighbours, gaps, strict=True):
        joined = text[left.start_mark.index : right.end_mark.index]
        if gap == "," and re.fullmatch(r"[-+]?\d+,\d+(\.\d+)?([eE][-+]?\d+)?", joined):
            return (
                f"{joined} could be one number or two. Write one with a decimal point and no comma, "
                "or two with a space after the comma"
            )
    return None


def _in_mapping(node: yaml.MappingNode, text: str) -> str | None:
    """Find a key in braces that has no colon, to which YAML gives no value."""
    for key, value in node.value if node.flow_style else ():
        if value.value == "" and not text[key.end_mark.index : value.start_mark.index].strip():
            return f"'{key.value}' has no value. A colon needs a space after it, and a number a decimal point"
    return None
