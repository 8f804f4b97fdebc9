"""The source files that a job runs, found by following its imports."""

import ast
import hashlib
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import decode_source
from pathlib import Path

PACKAGE = Path(__file__).parents[1]


def affects_results(module: str) -> bool:
    """Settings count by their resolved values and not by their schema, so a new option retrains nothing."""
    parts = module.split(".")
    if parts[0] == "denseuq":
        return len(parts) > 1 and parts[1] not in ("config", "errors")
    return len(parts) == 1 and module.startswith("denseuq_")  # a user's plugin


def source_hashes(modules: Iterable[str]) -> dict[str, str]:
    """Module name to hash, for `modules` and all that they import from this package."""
    hashes: dict[str, str] = {}
    pending = list(modules)
    while pending:
        module = pending.pop()
        if module not in hashes and affects_results(module) and (scanned := _scan(module)):
            hashes[module] = scanned[0]
            pending += [*scanned[1], module.rpartition(".")[0]]
    return dict(sorted(hashes.items()))


@cache
def _scan(module: str) -> tuple[str, list[str]] | None:
    stem = PACKAGE.joinpath(*module.split(".")[1:])
    path = stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")
    if "." not in module:  # jobs look in the project's folder first
        found = PathFinder.find_spec(module, [str(Path.cwd()), *sys.path])
        path = Path(found.origin) if found and found.origin else Path(module)
    # Listing the folder tells the module `run` from a class `Run` where file names ignore case.
    if not path.parent.is_dir() or path not in path.parent.iterdir():
        return None
    text = decode_source(path.read_bytes())
    # A data file beside a module, such as the paper's scores, counts as a part of any module that names it.
    named = sorted(file for file in path.parent.glob("*.*") if file.suffix != ".py" and f'"{file.name}"' in text)
    content = text.encode() + b"".join(file.read_bytes().replace(b"\r\n", b"\n") for file in named)
    return hashlib.sha256(content).hexdigest()[:16], list(_imports(ast.parse(text).body))


def _imports(nodes: Iterable[ast.AST]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif not isinstance(node, ast.expr) and not _only_for_types(node):
            yield from _imports(ast.iter_child_nodes(node))


def _only_for_types(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
