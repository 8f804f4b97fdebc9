"""These rows time the commands of a study, on one of two small trainings and on a published one."""

import subprocess
from collections.abc import Callable
from functools import cache
from pathlib import Path

import yaml
from inputs import Inputs
from timing import Clock, Costs, Row

from denseuq.config.section import merged

CHECKOUT = Path(__file__).absolute().parents[2]
PUBLISHED = "camouflage"
HASHING = "Hashing its files"
SMALL = "Two trainings"
BOTH = f"Two trainings, and `{PUBLISHED}`"


@cache
def small_study(inputs: Inputs) -> Path:
    """Return a repository in which a study of two small trainings has run."""
    folder = inputs.out()
    Clock().command("init", folder)
    params = yaml.safe_load((folder / "params.yaml").read_text())
    tasks = params["studies"]["demo"]["tasks"]
    params["studies"]["demo"] |= {"methods": ["base", "md"], "tasks": {"sod": tasks["sod"]}}
    scenes = {f"salient-scenes-{part}": {"count": 12, "side": 40} for part in ("train", "test")}
    (folder / "params.yaml").write_text(yaml.safe_dump(merged(params, {"scenes": scenes}), sort_keys=False))
    git = "git", "-c", "user.name=speed", "-c", "user.email=speed@example.org"
    for arguments in ["init"], ["add", "--all"], ["commit", "--message", "Start"]:
        subprocess.run([*git, *arguments], cwd=folder, check=True, capture_output=True)
    Clock().python("-m", "snakemake", "--cores", "all", "--config", "tracking=false", folder=folder)
    return folder


def init(inputs: Inputs, clock: Clock, size: None) -> Costs:
    return clock.command("init", inputs.out()), clock.python("-c", "pass")


def on_a_study(words: str) -> Callable[[Inputs, Clock, str], Costs]:
    """Return the measure of a command, in whose words {} stands for the study's name."""

    def measure(inputs: Inputs, clock: Clock, study: str) -> Costs:
        folder = CHECKOUT if study == PUBLISHED else small_study(inputs)
        ours = clock.command(*words.format(study).split(), folder=folder)
        return ours, clock.plain("digest", folder / "results" / study)

    return measure


ROWS = [
    Row("init", "`init`", init, [None], "", "Starting Python"),
    Row("doctor", "`doctor`", on_a_study("doctor"), ["demo"], SMALL, HASHING),
    Row("track", "`track`", on_a_study("track"), ["demo"], SMALL, HASHING),
    Row("keep", "`keep`", on_a_study("keep --reason timing"), ["demo"], SMALL, HASHING),
    Row("lineage", "`lineage`", on_a_study("lineage results/{}/metrics.csv"), ["demo", PUBLISHED], BOTH, HASHING),
    Row("verify", "`verify`", on_a_study("verify --study {}"), ["demo", PUBLISHED], BOTH, HASHING),
    Row("publish", "`publish`", on_a_study("publish"), ["demo"], SMALL, HASHING),
]
