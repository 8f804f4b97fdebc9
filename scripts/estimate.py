"""Estimate a study's disk space, files and GPU hours from its plan: python scripts/estimate.py paper [RATES]

docs/cluster.md explains the method. RATES is a file like rates.json, which scripts/full_size.py writes for a card. It
holds the seconds for one image of a training step of `base` in `paper`, and of the ten `md` draws of `denseuq bench`.
"""

import math
import sys
from collections import defaultdict
from functools import cache
from pathlib import Path

from operations import sampling_operations, training_operations

from denseuq.benchmark.subjects import PLAIN, settings_of
from denseuq.config.loading import load_study
from denseuq.config.run import RunSettings
from denseuq.data.catalogue import catalogue
from denseuq.engine import distillation
from denseuq.files import read_json
from denseuq.study.disk_space import bytes_by_kind, images_in
from denseuq.study.graph import Graph
from denseuq.study.job import Job
from denseuq.study.layout import PARAMS_FILE
from denseuq.study.plan import plan_runs
from denseuq.training import calibration

RATES = Path(__file__).with_name("rates.json")


@cache
def operations_a_second(rates: Path) -> dict[str, float]:
    """Return the measured speeds of training and of sampling."""
    seconds = read_json(rates)
    return {
        "training": training_operations(settings_of("base", {})) / seconds["training_seconds"],
        "sampling": sampling_operations(settings_of("md", PLAIN)) / seconds["sampling_seconds"],
    }


def operations_of(job: Job, graph: Graph) -> dict[str, float]:
    """Return the operations of a job's training steps and of its sampling."""
    run = graph.settings(*(job.labels[key] for key in ("task", "variant", "method", "seed")))
    images = images_in(graph, graph.jobs[str(job.inputs["prepared"].producer)])
    held_out = round(images * run.training.validation_fraction)
    if job.stage == "train":
        return {"training": _training(run, images - held_out, held_out)}
    if job.stage == "calibrate":
        return {"sampling": min(held_out, calibration.IMAGES) * sampling_operations(run)}
    sampled = images * sampling_operations(run)
    if run.method.kinds.get("taught") == "distilled":  # once more, and twice its teacher
        compared = sampling_operations(run) + 2 * sampling_operations(run, teacher=True)
        sampled += min(images, distillation.IMAGES) * compared
    return {"sampling": sampled}


def _training(run: RunSettings, fitted: int, held_out: int) -> float:
    if run.method.keeps_the_weights:  # it only looks at a few hundred images
        return 0
    epochs = math.ceil(run.training.epochs * (run.method.epoch_share or 1))
    seen = fitted * epochs
    if run.method.of and run.training.follow_up_steps:
        seen = min(seen, run.training.follow_up_steps * run.training.batch_size)
    return seen * training_operations(run) + epochs * held_out * training_operations(run, validating=True)


def tally(graph: Graph, rates: Path) -> dict[str, float]:
    total = defaultdict[str, float](float)
    for job in graph.jobs.values():
        total["result files"] += 1 + job.kept * (2 if job.stage in ("train", "evaluate") else 1)
        if job.stage == "download":
            total["data files"] += 2 * catalogue().sets[job.name].pairs
        elif job.stage in ("train", "calibrate", "infer") and "prepared" in job.inputs:
            for kind, operations in operations_of(job, graph).items():
                hours = operations / operations_a_second(rates)[kind] / 3600
                for name in "GPU hours", f"GPU hours, {kind}", f"GPU hours, {job.labels['task']}":
                    total[name] += hours
                total["EFLOP"] += operations / 1e18
    sizes = bytes_by_kind(graph, graph.jobs.values())
    return total | {f"{kind} GB": size / 1e9 for kind, size in {**sizes, "peak": sizes.total()}.items()}


def estimate(study: str, rates: Path = RATES) -> dict[str, float]:
    # With data that is not there, every download is planned.
    plan = plan_runs(*load_study(PARAMS_FILE, {"study": study, "data": "/nowhere"}))
    return {"jobs": len(plan.jobs), **dict(sorted(tally(plan, rates).items()))}


if __name__ == "__main__":
    for name, value in estimate(sys.argv[1], *map(Path, sys.argv[2:])).items():
        print(f"{name:<24}{value:>12,.1f}")
