"""A study runs from params.yaml or, once it is published, from the settings that it was published with.

params.yaml then still says what to run: the methods, seeds, test sets and experiments. It also defines whatever the
publication never used, such as a new method.
"""

import hashlib
import os
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from denseuq.config.loading import Selection, load_study
from denseuq.config.method import migrated_method
from denseuq.config.params import Params
from denseuq.config.section import merged
from denseuq.errors import InputError
from denseuq.files import atomic
from denseuq.study.layout import PARAMS_FILE, STATE, Layout

# This names the copy of params.yaml that jobs read. Local and SLURM jobs both inherit the environment.
SNAPSHOT_VARIABLE = "DENSEUQ_PARAMS"


def take_snapshot(text: bytes) -> None:
    """Have every job of this run of Snakemake read params.yaml as it was when the run started."""
    path = STATE / "settings" / hashlib.sha256(text).hexdigest()[:16] / PARAMS_FILE.name
    with atomic(path) as partial:
        partial.write_bytes(text)
    os.environ[SNAPSHOT_VARIABLE] = str(path)


def params_file() -> Path:
    """Return the snapshot of params.yaml inside a job, and else the file itself."""
    return Path(os.environ.get(SNAPSHOT_VARIABLE, PARAMS_FILE))


def load_settings(path: Path, config: Mapping[str, Any]) -> tuple[Params, Selection]:
    """Return the settings that the chosen study runs from, and the part of it that `config` asks for."""
    today, selection = load_study(path, config)
    layout = Layout(today.study)
    published_jobs = layout.publication().jobs
    if not published_jobs:
        return today, selection
    params = _as_published(today, layout, published_jobs)
    # A network is named after its encoder, which today's recipe may have replaced.
    names = {(task, arm.variant): name for task, _ in selection.methods for name, arm in params.arms(task).items()}
    methods = {
        (task, names[task, today.arms(task)[name].variant]): chosen
        for (task, name), chosen in selection.methods.items()
    }
    return params, replace(selection, methods=methods)


class _Run(NamedTuple):
    task: str
    variant: str | None
    method: str


def _as_published(today: Params, layout: Layout, jobs: Collection[str]) -> Params:
    """Return today's settings, with the published ones in place of all that these published jobs depend on."""
    tables = layout.record("tables/all")
    if tables is None:
        raise InputError(
            f"missing: {layout.record_path('tables/all')}, which holds the settings of the published study; "
            f"restore it, or delete {layout.publication_path} to run from {PARAMS_FILE}"
        )
    stored = tables.params["resolved"]
    ((recipe_name, recipe),) = stored["recipes"].items()
    variants = recipe.get("variants", {})
    names = (job.split("/")[1:4] for job in jobs if job.startswith("train/"))
    runs = {_Run(task, network if network in variants else None, method) for task, network, method in names}

    values = today.plain()
    methods = {name: migrated_method(method) for name, method in stored["methods"].items()}
    scenes = {name: each for name, each in stored["scenes"].items() if f"generate/{name}" in jobs}
    published_variants = {run.variant: variants[run.variant] for run in runs if run.variant}
    recipe = recipe | {"variants": values["recipes"][today.recipe]["variants"] | published_variants}
    (study,) = stored["studies"].values()
    if "sampling_precision" not in study:
        study["sampling_precision"] = _sampling_precision(layout)
    values |= {
        "studies": {today.study: _study(values["studies"][today.study], study, runs) | {"recipe": recipe_name}},
        "recipes": {recipe_name: _with_published_readouts(recipe, layout, jobs)},
        "methods": methods | values["methods"] | {run.method: methods[run.method] for run in runs},
        "scenes": values["scenes"] | scenes,
        "scoring": stored["scoring"],
        "experiments": {"few_images": today.experiments.few_images} | stored["experiments"],
    }
    return Params.read(values, f"{layout.outputs('tables')['settings']} with {PARAMS_FILE}")


def _study(today: dict[str, Any], stored: dict[str, Any], runs: Collection[_Run]) -> dict[str, Any]:
    """Return today's entry under `studies`, with the data and the precision of the published one."""
    tasks = dict(today["tasks"])
    networks = {(run.task, run.variant) for run in runs}
    for task, stored_arms in stored["tasks"].items():
        arms = {arm.get("variant"): arm for arm in tasks.get(task, [])}
        for published in stored_arms:
            variant = published.get("variant")
            if (task, variant) in networks:
                arm = arms.get(variant, published)
                tests = list(dict.fromkeys([*published["test"], *arm["test"]]))
                arms[variant] = arm | {"train": published["train"], "test": tests}
                tasks[task] = list(arms.values())
    return today | {"tasks": tasks} | {key: stored.get(key) for key in ("limit", "blocks", "sampling_precision")}


def _sampling_precision(layout: Layout) -> str:
    """Return the precision in which a study predicted before that was a setting. Its records name their device."""
    return "bfloat16" if all("bfloat16" in record.device for record in layout.records("infer")) else "float32"


def _with_published_readouts(recipe: dict[str, Any], layout: Layout, jobs: Collection[str]) -> dict[str, Any]:
    """Return the recipe with a single readout for each task that was published before it had two by default."""
    if "probability_readout" in recipe["training"]:
        return recipe
    trainings = [record for record in layout.records("train") if record.job in jobs]
    tasks = {record.params["task"] for record in trainings}
    tasks -= {record.params["task"] for record in trainings if record.params["training"].get("probability_readout")}
    single = {task: {"training": {"probability_readout": False}} for task in sorted(tasks)}
    return recipe | {"tasks": merged(single, recipe.get("tasks", {}))}
