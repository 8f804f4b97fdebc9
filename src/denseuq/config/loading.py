"""This module reads params.yaml, with the changes that are given on a command line."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from denseuq.config.params import Params
from denseuq.config.section import merged
from denseuq.config.yaml_reading import parse_yaml, read_mapping
from denseuq.errors import InputError, unknown


def template_folder() -> Path:
    """Return the folder of params.yaml and the workflow: inside the package in a wheel, or a checkout's top."""
    package = Path(__file__).parents[1]
    return package / "template" if (package / "template").is_dir() else package.parents[1]


def default_params_file() -> Path:
    return template_folder() / "params.yaml"


def load_params(path: Path, changes: Mapping[str, Any] | None = None) -> Params:
    return Params.read(merged(read_mapping(path), changes or {}), f"{path.name} with your changes" if changes else path)


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Turn assignments into nested changes, as ['a.b=1'] into {'a': {'b': 1}}."""
    changes: dict[str, Any] = {}
    for assignment in assignments:
        key, _, text = assignment.partition("=")
        if not text.strip():
            raise InputError(f"--set {assignment}: write key=value, such as training.batch_size=4, or key=null")
        changes = merged(changes, nested(key, parse_yaml(text, f"--set {assignment}")))
    return changes


def nested(key: str, value: object) -> dict[str, Any]:
    """Return a value under a dotted key as nested mappings, as {'a': {'b': 1}} for 'a.b' and 1."""
    first, dot, rest = key.strip().partition(".")
    return {first: nested(rest, value) if dot else value}


@dataclass(frozen=True)
class Selection:
    """A selection is the part of a study that one command asks for."""

    methods: dict[tuple[str, str], list[str]]  # by task and variant
    seeds: list[int]
    narrowed: frozenset[str] = frozenset()  # the keys that the command gave


def load_study(path: Path, config: Mapping[str, Any]) -> tuple[Params, Selection]:
    """Apply Snakemake's --config: `tasks`, `variants`, `methods` and `seeds` select; the rest changes params.yaml."""
    chosen = {
        key: _as_list(key, config[key])
        for key in ("tasks", "variants", "methods", "seeds")
        if key in config and not isinstance(config[key], Mapping)
    }
    params = load_params(path, {key: value for key, value in config.items() if key not in chosen})
    study = params.studies[params.study]
    arms = {(task, name): arm for task in chosen.get("tasks", study.tasks) for name, arm in params.arms(task).items()}
    for kind, known in ("task", study.tasks), ("variant", {name for _, name in arms}), ("method", params.methods):
        for name in chosen.get(f"{kind}s", []):
            if name not in known:
                raise unknown(kind, name, known)
    if not all(seed.isdecimal() for seed in chosen.get("seeds", [])):
        raise InputError(f"seeds={config['seeds']}: give whole numbers, such as seeds=0,1,2")
    seeds = [int(seed) for seed in chosen.get("seeds", study.seeds)]
    methods = {
        (task, name): chosen.get("methods") or arm.methods or study.methods
        for (task, name), arm in arms.items()
        if name in chosen.get("variants", [name])
    }
    return params, Selection(methods, seeds, frozenset(chosen))


def _as_list(key: str, value: Any) -> list[str]:
    parts = value if isinstance(value, list | tuple) else str(value).split(",")
    names = [str(part).strip() for part in parts if part is not None and str(part).strip()]
    if not names:
        raise InputError(f"{key}= is empty: list at least one, or leave it out")
    return names
