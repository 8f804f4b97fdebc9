"""The source files that a job runs, found by following its imports."""

import ast
import hashlib
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import decode_source
from pathlib import Path

from denseuq.errors import InputError
from denseuq.provenance.syntax import imports, outline

PACKAGE = Path(__file__).parents[1]
INSTALLED = {"site-packages", "dist-packages"}


@dataclass(frozen=True)
class Sources:
    """Two hashes of each module."""

    code: dict[str, str]  # of its syntax tree, which comments, docstrings and formatting leave as it is
    text: dict[str, str]  # of its text, which is what version 1 of the records holds


@dataclass(frozen=True)
class _Module:
    code: str
    text: str
    imports: list[str]


def affects_results(module: str) -> bool:
    """Settings count by their resolved values and not by their schema, so a new option or task retrains nothing."""
    parts = module.split(".")
    if parts[0] == "denseuq":
        return len(parts) > 1 and parts[1] not in ("config", "errors") and parts[1:] != ["tasks", "registry"]
    return module.startswith("denseuq_")  # a user's plugin


def source_hashes(modules: Iterable[str]) -> Sources:
    """Of `modules` and all that they import, from this package and from the user's own files."""
    found: dict[str, _Module] = {}
    pending = list(modules)
    while pending:
        name = pending.pop()
        if name and name not in found and (module := _scan(name)):
            found[name] = module
            pending += [*module.imports, name.rpartition(".")[0]]
    names = sorted(found)
    return Sources({name: found[name].code for name in names}, {name: found[name].text for name in names})


def source_file(module: str) -> Path | None:
    """Return the file of a module, or None if it has none that affects results."""
    return _our_file(module) if module.partition(".")[0] == "denseuq" else _users_file(module)


@cache
def _scan(name: str) -> _Module | None:
    ours = name.partition(".")[0] == "denseuq"
    path = source_file(name)
    if path is None:
        return None
    try:
        text = decode_source(path.read_bytes())
        tree = ast.parse(text)
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{path}: not valid Python: {error}") from None
    code = outline(tree)
    # A data file beside a module, such as the paper's scores, counts as a part of any module that names it.
    beside = sorted(file for file in path.parent.glob("*.*") if file.suffix != ".py" and file.is_file())
    used = imports(tree.body, name if path.name == "__init__.py" else name.rpartition(".")[0])
    return _Module(
        _hash(code, (file for file in beside if ascii(file.name) in code)),
        _hash(text, (file for file in beside if f'"{file.name}"' in text)),
        [module for module in used if affects_results(module) or not ours],
    )


def _hash(source: str, data_files: Iterable[Path]) -> str:
    content = source.encode() + b"".join(file.read_bytes().replace(b"\r\n", b"\n") for file in data_files)
    return hashlib.sha256(content).hexdigest()[:16]


def _our_file(name: str) -> Path | None:
    stem = PACKAGE.joinpath(*name.split(".")[1:])
    path = stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")
    # Listing the folder tells the module `run` from a class `Run` where file names ignore case.
    return path if affects_results(name) and path.is_file() and path in path.parent.iterdir() else None


def _users_file(name: str) -> Path | None:
    """None for Python's own modules and for installed ones, unless they belong to a plugin."""
    top, *below = name.split(".")
    # Jobs look in the project's folder first.
    spec = None if top in sys.stdlib_module_names else PathFinder.find_spec(top, [str(Path.cwd()), *sys.path])
    if spec is None:
        return None
    stem = Path(next(iter(spec.submodule_search_locations or [spec.origin or ""])).removesuffix(".py"), *below)
    if INSTALLED & set(stem.parts) and not affects_results(name):
        return None
    return next(filter(Path.is_file, (stem / "__init__.py", stem.with_name(f"{stem.name}.py"))), None)
