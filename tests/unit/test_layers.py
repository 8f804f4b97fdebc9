"""Imports point one way."""

import ast
import subprocess
import sys
from functools import cache
from graphlib import TopologicalSorter

from denseuq.provenance.sources import PACKAGE, imports
from denseuq.tasks.registry import TASKS

LAYERS = [
    ["cli"],
    ["study", "benchmark"],
    [
        "checking",
        "comparison",
        "decomposing",
        "label_issues",
        "measuring",
        "predicting",
        "reviewing",
        "suggesting",
        "trainer",
    ],
    ["wrapping", "blockwise"],
    ["predictor"],
    ["inference"],
    ["training"],
    ["evaluation", "export"],
    ["guarantees"],
    ["io"],
    ["report", "engine", "arguments"],
    ["methods"],
    ["tasks"],
    ["calibration"],
    ["networks", "metrics"],
    ["data"],
    ["provenance", "uncertainty"],
    ["config"],
    ["planes"],
    ["files", "work", "allocator"],
    ["errors"],
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}
MODULES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
    for path in PACKAGE.rglob("*.py")
    if not path.name.startswith("__")
]


@cache
def imports_of(module):
    """Return the modules of the package that this one loads, which leaves out those that it names only as types."""
    tree = ast.parse(PACKAGE.parent.joinpath(*module.split(".")).with_suffix(".py").read_bytes())
    return set(imports(tree.body, module.rpartition(".")[0])) & set(MODULES)


def test_a_package_imports_only_from_the_layers_below_it():
    between = {(module.split(".")[1], used.split(".")[1]) for module in MODULES for used in imports_of(module)}
    upward = {(user, used) for user, used in between if user != used and DEPTH[used] <= DEPTH[user]}
    # A run's settings ask their task whether they suit it. That loads none of its parts.
    assert upward == {("config", "tasks")}


def test_no_modules_import_each_other_in_a_circle():
    assert len(list(TopologicalSorter({module: imports_of(module) for module in MODULES}).static_order())) == len(
        MODULES
    )


def outside_the_tasks():
    for path in sorted(set(PACKAGE.rglob("*.py")) - set(PACKAGE.glob("tasks/**/*.py"))):
        yield from ((path.relative_to(PACKAGE).as_posix(), node) for node in ast.walk(ast.parse(path.read_bytes())))


def test_no_task_is_named_outside_its_package():
    # A kind of generated scene shares its name with a task.
    allowed = {("config/study.py", "depth"), ("data/scenes.py", "depth")}
    strings = {(file, node.value) for file, node in outside_the_tasks() if isinstance(node, ast.Constant)}
    assert {(file, text) for file, text in strings if text in TASKS} == allowed
    families = tuple(place.partition(":")[0] for place in TASKS.values())
    imported = {(file, node.module) for file, node in outside_the_tasks() if isinstance(node, ast.ImportFrom)}
    assert [(file, module) for file, module in imported if module.startswith(families)] == []


def test_no_task_is_guessed_from_the_rank_of_an_array():
    # These check what a user hands in, or tell a histogram from a number.
    allowed = {
        "io/pictures.py",
        "io/in_memory.py",
        "io/unbatching.py",
        "wrapping.py",
        "methods/modules/outputs.py",
        "uncertainty/samples.py",
    }
    # These tell a volume from a flat image, or an array's channels from its axes in space.
    allowed |= {
        f"data/{name}.py" for name in ("contents", "duplicates", "intensities", "pixels", "scans", "target", "volumes")
    }
    allowed |= {f"engine/{name}.py" for name in ("candidates", "parts", "sampling")}
    allowed |= {"methods/modules/volumes.py", "report/slices.py", "training/mirroring.py"}
    asking = {file for file, node in outside_the_tasks() if getattr(node, "attr", None) in ("ndim", "dim")}
    assert asking == allowed | {"metrics/statistics.py", "export/conversion.py"}  # where `dim` is a field of ONNX


def loaded_by(modules):
    script = f"import sys, {', '.join(modules)}; print(*sys.modules)"
    return set(
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    )


def test_the_library_needs_no_workflow_tool():
    library = [module for module in MODULES if DEPTH[module.split(".")[1]] > DEPTH["study"]]
    assert not loaded_by(library) & {"snakemake", "dvc", "mlflow", "transformers"}


def test_planning_and_scoring_need_no_torch():
    light = ["study.plan", "study.stages.evaluate", "study.stages.tables", "tasks.multiclass.scoring", "cli"]
    light += ["label_issues", "reviewing"]
    light += ["decomposing", "measuring", "comparison", "predicting", "evaluation.files", "evaluation.conformalizing"]
    assert "torch" not in loaded_by([f"denseuq.{name}" for name in light])
