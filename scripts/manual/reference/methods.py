"""This page holds the methods of params.yaml, the kinds on each axis, the tasks and the glossary."""

from collections.abc import Iterator
from pkgutil import iter_modules

import yaml

from denseuq.config.loading import load_params, read_mapping
from denseuq.config.method import AXES
from denseuq.report.glossary import describe_method, glossary
from denseuq.tasks.registry import TASKS, task_of
from denseuq.work import grouped

from .docstrings import PACKAGE, ROOT, MissingText, details, whole
from .markdown import names, table

SHARED = ("base", "sampler")  # the modules of an axis that are no kind
TRAINING = {
    "Calibration during training": ("methods.losses",),
    "Variances": ("tasks.regression", "training.residuals"),
    "Left and right": ("training.mirroring",),
    "Networks for depth and deblurring": ("networks.encoders.midas", "networks.restorers"),
}


def blocks() -> Iterator[str]:
    kinds = {axis: _kinds_of(axis) for axis in AXES}
    yield (
        "A method is one line in `params.yaml`, which makes a choice on up to five axes. With `of`, it starts from the "
        "run of another, and takes its other axes from there. Every method works on every task, unless its training "
        "settings are for some only. [Settings](settings.md) has the keys of each choice. Equation and section numbers "
        "are the paper's."
    )
    yield "## The methods"
    yield table(("Name", "What it does", "Its line"), _methods())
    for axis in AXES:
        yield f"## The axis `{axis}`"
        yield from details(f"methods.{axis}")
        yield table(("Kind", "Definition"), ((f"`{k}`", " ".join(whole(f"methods.{axis}.{k}"))) for k in kinds[axis]))
    yield "## Tasks"
    by_package = grouped(TASKS, lambda name: _module_of(TASKS[name]))
    yield table(("Task", "What it predicts", "Its loss"), map(_task, by_package.values()))
    for heading, places in TRAINING.items():
        yield f"## {heading}"
        yield from details(*places)
    yield "## Glossary"
    yield "A study's report explains its terms in the same words. [Scores](scores.md) defines the scores."
    yield table(("Term", "Meaning"), sorted(glossary()["terms"].items(), key=lambda term: term[0].lower()))


def _kinds_of(axis: str) -> list[str]:
    """Return the kinds of an axis in the glossary's order, or raise if it lacks one."""
    modules = {module.name for module in iter_modules([str(PACKAGE / "methods" / axis)])}
    if lacking := modules - {*glossary()[axis], *SHARED}:
        raise MissingText(f"the kind {min(lacking)} needs a line under {axis} in glossary.yaml")
    return list(glossary()[axis])


def _methods() -> Iterator[tuple[str, str, str]]:
    lines = read_mapping(ROOT / "params.yaml")["methods"]
    methods = load_params(ROOT / "params.yaml").methods
    for name, own in methods.items():
        method = own.completed(methods[own.of]) if own.of else own
        line = yaml.safe_dump(lines[name], default_flow_style=True, sort_keys=False, width=1000).strip()
        yield f"`{name}`", describe_method(method.kinds, lines[name]), f"`{line}`"


def _task(alike: list[str]) -> tuple[str, str, str]:
    """Return the row of the tasks that share one package."""
    package = _module_of(TASKS[alike[0]])
    objective = _module_of(task_of(alike[0]).parts.objective)
    return ", ".join(names(alike)), " ".join(whole(package)), " ".join(whole(objective))


def _module_of(part: str) -> str:
    return part.removeprefix("denseuq.").partition(":")[0]
