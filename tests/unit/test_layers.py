"""Imports point one way."""

import subprocess
import sys

from denseuq.provenance.sources import PACKAGE, source_hashes

LAYERS = [
    ["cli"],
    ["commands"],
    ["study", "benchmark"],
    ["report"],
    ["engine"],
    ["methods"],
    ["tasks"],
    ["calibration"],
    ["networks", "metrics", "data", "uncertainty"],
    ["provenance", "config", "files", "work", "allocator", "errors"],
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}
MODULES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
    for path in PACKAGE.rglob("*.py")
    if not path.name.startswith("__")
]


def test_no_module_imports_from_a_layer_above_it():
    upward = [
        (module, used)
        for module in MODULES
        for used in source_hashes([module]).code
        if DEPTH[used.split(".")[1]] < DEPTH[module.split(".")[1]]
    ]
    assert upward == []


def loaded_by(modules):
    script = f"import sys, {', '.join(modules)}; print(*sys.modules)"
    return set(
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    )


def test_the_library_needs_no_workflow_tool():
    library = [module for module in MODULES if DEPTH[module.split(".")[1]] >= DEPTH["report"]]
    assert not loaded_by(library) & {"snakemake", "dvc", "mlflow", "transformers"}


def test_planning_and_scoring_need_no_torch():
    light = ["study.plan", "study.stages.evaluate", "study.stages.tables", "tasks.binary.scoring", "cli"]
    assert "torch" not in loaded_by([f"denseuq.{name}" for name in light])
