"""Reading params.yaml, with the changes given on a command line."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from denseuq.config.params import Params
from denseuq.config.section import merged
from denseuq.errors import InputError, unknown


class _Loader(yaml.SafeLoader):
    """PyYAML lets the second of two equal keys win in silence."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key for key, _ in node.value if isinstance(key, yaml.ScalarNode)]
        counts = Counter(key.value for key in keys)
        for key in reversed(keys):
            if counts[key.value] > 1:
                raise yaml.YAMLError(f"line {key.start_mark.line + 1}: '{key.value}' is given twice")
        return super().construct_mapping(node, deep)


# YAML 1.1 would read 1e-4 as text.
_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"^[-+]?\d+\.?\d*[eE][-+]?\d+$"), "-+0123456789")


def _parse(text: str | bytes, source: object) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        raise InputError(f"{source}: not valid YAML: {error}") from None


def template_folder() -> Path:
    """Where params.yaml and the workflow lie: a wheel carries them inside the package, a checkout at its top."""
    package = Path(__file__).parents[1]
    return package / "template" if (package / "template").is_dir() else package.parents[1]


def default_params_file() -> Path:
    return template_folder() / "params.yaml"


def load_params(path: Path, changes: Mapping[str, Any] | None = None) -> Params:
    values = _parse(path.read_bytes(), path)
    if not isinstance(values, dict):
        raise InputError(f"{path}: expected 'key: value' lines")
    return Params.read(merged(values, changes or {}), f"{path.name} with your changes" if changes else path)


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """['a.b=1'] as {'a': {'b': 1}}."""
    changes: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise InputError(f"--set {assignment}: write key=value, such as training.batch_size=4")
        value = _parse(text, f"--set {assignment}")
        for part in reversed(key.strip().split(".")):
            value = {part: value}
        changes = merged(changes, value)
    return changes


@dataclass(frozen=True)
class Selection:
    """The part of a study that one command asks for."""

    methods: dict[tuple[str, str], list[str]]  # by task and variant
    seeds: list[int]
    narrowed: frozenset[str] = frozenset()  # the keys that the command gave


def load_study(path: Path, config: Mapping[str, Any]) -> tuple[Params, Selection]:
    """Apply Snakemake's --config: `tasks`, `variants`, `methods` and `seeds` select; the rest changes params.yaml."""
    chosen = {
        key: _listed(key, config[key])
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


def _listed(key: str, value: Any) -> list[str]:
    parts = value if isinstance(value, list | tuple) else str(value).split(",")
    names = [str(part).strip() for part in parts if part is not None and str(part).strip()]
    if not names:
        raise InputError(f"{key}= is empty: list at least one, or leave it out")
    return names
