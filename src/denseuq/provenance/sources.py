"""This module finds the source files that a job runs by following its imports, and hashes what they say."""

import ast
import hashlib
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import decode_source, resolve_name
from pathlib import Path

from denseuq.errors import InputError

PACKAGE = Path(__file__).parents[1]
INSTALLED = {"site-packages", "dist-packages"}


@dataclass(frozen=True)
class Sources:
    """These are the two hashes of each module."""

    code: dict[str, str]  # of its syntax tree, which comments, docstrings and formatting leave as it is
    text: dict[str, str]  # of its text, which is what version 1 of the records holds


@dataclass(frozen=True)
class _Module:
    code: str
    text: str
    imports: list[str]


def affects_results(module: str) -> bool:
    """Return whether an edit to this module can make a result stale.

    Settings count by their resolved values and not by their schema, so a new option or task retrains nothing.
    """
    parts = module.split(".")
    if parts[0] == "denseuq":
        return len(parts) > 1 and parts[1] not in ("config", "errors") and parts[1:] != ["tasks", "registry"]
    return module.startswith("denseuq_")  # a user's plugin


def source_hashes(modules: Iterable[str]) -> Sources:
    """Return the hashes of `modules` and of all that they import, from this package and from the user's own files."""
    found: dict[str, _Module] = {}
    pending = list(modules)
    while pending:
        name = pending.pop()
        module = _scan(name) if name and name not in found else None
        if module:
            found[name] = module
            pending += [*module.imports, name.rpartition(".")[0]]
    names = sorted(found)
    return Sources({name: found[name].code for name in names}, {name: found[name].text for name in names})


def source_file(module: str) -> Path | None:
    """Return the file of a module, or None if it has none that affects results."""
    return _our_file(module) if module.partition(".")[0] == "denseuq" else _users_file(module)


@cache
def _scan(name: str) -> _Module | None:
    """Return a module's hashes and the imports to follow from it, or None if it does not count as code."""
    ours = name.partition(".")[0] == "denseuq"
    path = source_file(name)
    if path is None:
        return None
    package = name if path.name == "__init__.py" else name.rpartition(".")[0]
    try:
        text = decode_source(path.read_bytes())
        code, used = _parse(text, package)
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{path}: not valid Python: {error}") from None
    # A data file beside a module, such as the paper's scores, counts as a part of any module that names it.
    beside = sorted(file for file in path.parent.glob("*.*") if file.suffix != ".py" and file.is_file())
    return _Module(
        _hash(code, (file for file in beside if ascii(file.name) in code)),
        _hash(text, (file for file in beside if f'"{file.name}"' in text)),
        [module for module in used if affects_results(module) or not ours],
    )


@cache
def _parse(text: str, package: str) -> tuple[str, list[str]]:
    """Return the outline of a module's text, and the names that it imports."""
    tree = ast.parse(text)
    return outline(tree), list(imports(tree.body, package))


def parse_ahead() -> None:
    """Parse all of this package, for the jobs that fork from this process. They still notice a later edit."""
    for path in PACKAGE.rglob("*.py"):
        with suppress(SyntaxError, ValueError):
            _parse(decode_source(path.read_bytes()), ".".join(path.parent.relative_to(PACKAGE.parent).parts))


def _hash(source: str, data_files: Iterable[Path]) -> str:
    content = source.encode() + b"".join(file.read_bytes().replace(b"\r\n", b"\n") for file in data_files)
    return hashlib.sha256(content).hexdigest()[:16]


def _our_file(name: str) -> Path | None:
    stem = PACKAGE.joinpath(*name.split(".")[1:])
    path = stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")
    # Listing the folder tells the module `run` from a class `Run` where file names ignore case.
    return path if affects_results(name) and path.is_file() and path in path.parent.iterdir() else None


def _users_file(name: str) -> Path | None:
    """Return the file of a user's module. Python's own and installed modules have none, unless they are a plugin's."""
    top, *below = name.split(".")
    # Jobs look in the project's folder first.
    spec = None if top in sys.stdlib_module_names else PathFinder.find_spec(top, [str(Path.cwd()), *sys.path])
    if spec is None:
        return None
    places = spec.submodule_search_locations or [spec.origin or ""]
    stem = Path(next(iter(places)).removesuffix(".py"), *below)
    if INSTALLED & set(stem.parts) and not affects_results(name):
        return None
    return next(filter(Path.is_file, (stem / "__init__.py", stem.with_name(f"{stem.name}.py"))), None)


def outline(node: object) -> str:
    """Return the syntax tree without docstrings. Unlike `ast.dump` it is the same in every version of Python."""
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
    """Yield every name that may be a module which these statements load."""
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
