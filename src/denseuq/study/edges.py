"""This module decides which inputs Snakemake is shown for each job.

Snakemake judges by clocks, which a clone or a `dvc pull` resets, and it reruns all that lies below a job that runs.
So an input is `ancient` unless its job is about to run, and a finished job does not see a cache being rebuilt.
"""

import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from denseuq.provenance.hashing import Hasher
from denseuq.study.freshness import Freshness
from denseuq.study.graph import Graph
from denseuq.study.job import Input, Job
from denseuq.study.layout import HASH_MEMO
from denseuq.study.plan import plan_recorded


@dataclass(frozen=True)
class Edge:
    path: Path
    ancient: bool


def finished_elsewhere(graph: Graph) -> dict[str, Job]:
    """Return the current jobs outside this call that its results rest on: earlier downloads, and other runs."""
    layout = graph.layout
    others = graph.jobs["tables/all"].needs - graph.jobs.keys()
    recorded = plan_recorded(graph.params, filter(None, map(layout.record, sorted(others))))
    for record in layout.records("download"):
        recorded.download(str(record.labels["dataset"]))
    stale = Freshness(recorded, Hasher(HASH_MEMO), check_files=True).reasons
    return {name: job for name, job in recorded.jobs.items() if name not in graph.jobs and name not in stale}


def edges(job: Job, jobs: dict[str, Job], to_run: Collection[str], *, executing: bool) -> Iterator[Edge]:
    """Yield the inputs to show. Absent files are shown freely only while nothing is `executing`, as under --summary."""
    runs = job.id in to_run
    # Snakemake comes upon such a job only if a rule of the user's own reads its output, and then runs it.
    lost = executing and not runs and not all(path.exists() for path in job.outputs.values())
    for used in _inputs(job, jobs):
        if used.producer and used.producer not in jobs:
            continue
        if used.producer in to_run:
            if runs or lost:
                yield Edge(used.path, ancient=False)
            continue
        only_shown = used.producer and not (runs or executing)
        if _is_usable(used.path) or only_shown or (lost and used.producer in job.needs):
            yield Edge(used.path, ancient=True)


def _inputs(job: Job, jobs: dict[str, Job]) -> Iterator[Input]:
    """Yield the files that a job waits for."""
    for role, used in job.inputs.items():
        # The receipt stands for the folder, whose place is not known before it is unpacked.
        raw = job.params.get("photographs", job.labels.get("dataset"))
        download = jobs.get(f"download/{raw}") if role == "data" else None
        yield download.output("receipt") if download else used
    # Only once its maps can be scored, or they would pile up.
    if job.stage == "infer" and (scoring := jobs.get(f"evaluate/{job.name}")):
        yield from (used for role, used in scoring.inputs.items() if role not in ("maps", "prepared"))


def _is_usable(path: Path) -> bool:
    """Return whether a file exists and is not stamped by a clock that runs ahead, for which Snakemake fails a job."""
    stamped = (file for file in (path, path / ".snakemake_timestamp") if file.exists())
    return path.exists() and all(file.stat().st_mtime <= time.time() for file in stamped)
