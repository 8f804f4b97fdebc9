"""From the options of `denseuq train` to the settings of its runs."""

from pathlib import Path
from typing import Any

from denseuq.config.loading import default_params_file, load_params, parse_assignments
from denseuq.config.method import AXES
from denseuq.config.run import RunSettings
from denseuq.config.section import merged
from denseuq.data.folder import holds_scans
from denseuq.errors import InputError, unknown
from denseuq.tasks.registry import task_of

BLOCKS = ("network", "training", "method")


def default_recipe(folder: Path, task: str) -> str:
    """Return the recipe that suits a folder's images."""
    return "scans" if holds_scans(folder) and not task_of(task).targets.pixel_for_pixel else "laptop"


def resolve(
    task: str,
    method: str,
    recipe: str,
    seed: int,
    epochs: int | None,
    changes: dict[str, Any] | list[str],
    variant: str | None = None,
    params_file: Path | None = None,
) -> list[RunSettings]:
    """Return the settings of the runs that the method builds on, and last its own."""
    if isinstance(changes, list):  # of KEY=VALUE
        changes = parse_assignments(changes)
    params = load_params(params_file or default_params_file())
    own = params.run(recipe, task, method, seed, variant)
    changes = merged(changes, {} if epochs is None else {"training": {"epochs": epochs}})
    for key, change in changes.items():
        if key not in BLOCKS:
            raise InputError(f"--set: {unknown('key', key, BLOCKS)}")
        if not isinstance(change, dict):
            raise InputError(f"--set {key}: is a block of settings; name one of them, as in {key}.KEY=VALUE")
    if "epochs" in changes.get("training", {}):  # whoever counts the epochs gets no more
        changes = merged({"training": {"min_steps": None}}, changes)
    if not own.method.of:
        return [RunSettings.read(merged(own.plain(), changes), "options")]

    # A change to an axis that the method takes from its source is a change to that source.
    axes = changes.get("method", {})
    defined = params.methods[method]
    inherited = {axis: value for axis, value in axes.items() if axis in AXES and axis not in defined.kinds}
    source = params.run(recipe, task, own.method.of, seed, variant)
    source = RunSettings.read(merged(source.plain(), changes | {"method": inherited}), "options")
    own = RunSettings.read(merged(own.plain(), changes), "options")
    return [*(source.model_copy(update={"seed": seed}) for seed in own.source_seeds), own]
