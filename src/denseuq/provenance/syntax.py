"""What a Python file says, apart from how it is written."""

import ast
from collections.abc import Iterable, Iterator
from importlib.util import resolve_name


def outline(node: object) -> str:
    """The syntax tree without docstrings. Unlike `ast.dump` it is the same in every version of Python."""
    if isinstance(node, list):
        return f"[{','.join(outline(item) for item in node if not _is_docstring(item))}]"
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.AST):
        # Empty fields are left out, since later versions add such fields.
        fields = {name: outline(value) for name, value in ast.iter_fields(node) if value is not None}
        return f"{type(node).__name__}({','.join(f'{name}={text}' for name, text in fields.items() if text != '[]')})"
    return ascii(node)


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str)


def imports(nodes: Iterable[ast.AST], package: str) -> Iterator[str]:
    """Every name that may be a module which these statements load."""
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= len(package.split(".") if package else ()):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield module
            yield from (f"{module}.{alias.name}" for alias in node.names)
        elif not isinstance(node, ast.expr) and not _only_for_types(node):
            yield from imports(ast.iter_child_nodes(node), package)


def _only_for_types(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
