"""The inputs that Snakemake is shown for each job.

Snakemake judges by clocks, which a clone or a `dvc pull` resets, and it reruns all that lies below a job that runs.
So an input is `ancient` unless its job is about to run, and a finished job does not see a cache being rebuilt.
"""

import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from denseuq.study.graph import Graph
from denseuq.study.job import Input, Job
from denseuq.study.plan import plan_recorded


@dataclass(frozen=True)
class Edge:
    path: Path
    ancient: bool


def finished_elsewhere(graph: Graph) -> dict[str, Job]:
    """The jobs outside this call that its results rest on: earlier downloads, and other runs in the tables."""
    layout = graph.layout
    others = graph.jobs["tables/all"].needs - graph.jobs.keys()
    recorded = plan_recorded(graph.params, filter(None, map(layout.record, sorted(others))))
    for record in layout.records("download"):
        recorded.download(str(record.labels["dataset"]))
    return {name: job for name, job in recorded.jobs.items() if name not in graph.jobs}


def edges(job: Job, jobs: dict[str, Job], to_run: Collection[str]) -> Iterator[Edge]:
    for used in _inputs(job, jobs):
        if used.producer in to_run:
            if job.id in to_run:
                yield Edge(used.path, ancient=False)
        elif used.producer and used.producer not in jobs:
            continue
        elif _is_usable(used.path) or (used.producer and job.id not in to_run):
            yield Edge(used.path, ancient=True)


def _inputs(job: Job, jobs: dict[str, Job]) -> Iterator[Input]:
    yield from job.inputs.values()
    if "data" in job.inputs and (download := jobs.get(f"download/{job.labels['dataset']}")):
        yield download.output("receipt")
    if job.stage == "infer":  # only once its maps can be scored, or they would pile up
        scoring = jobs[f"evaluate/{job.name}"].inputs
        yield from (used for role, used in scoring.items() if role not in ("maps", "prepared"))


def _is_usable(path: Path) -> bool:
    """Snakemake fails a job whose input was stamped by a clock that runs ahead."""
    stamped = (file for file in (path, path / ".snakemake_timestamp") if file.exists())
    return path.exists() and all(file.stat().st_mtime <= time.time() for file in stamped)
