"""What the Snakefile needs: paths for its rules, and inputs that make Snakemake run exactly the due jobs.

Snakemake judges by modification times. So a job that is up to date gets only inputs marked `ancient`, and a
due one gets one more input, a file written just now.
"""

import json
import os
import shlex
import sys
import time
import uuid
from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from snakemake.io import ancient, directory, temp

from denseuq.config.loading import load_study
from denseuq.errors import InputError
from denseuq.files import write_text
from denseuq.provenance.hashing import Hasher
from denseuq.study.freshness import Freshness
from denseuq.study.graph import Graph
from denseuq.study.job import Job
from denseuq.study.layout import HASH_MEMO, PARAMS_FILE, STATE, SUMMARIES, TEMPORARY
from denseuq.study.plan import add_summaries, plan_runs
from denseuq.study.probes import add_experiments
from denseuq.study.resources import NAMES, SCORING_GROUP, cluster_resources, maps_gb

TRIGGER = STATE / "due"
FOLDERS = ("folder", "run", "tables", "figures", "plots")


class Schedule:
    def __init__(self, workflow: Any, config: Mapping[str, Any]) -> None:
        self._params, self._selection = load_study(PARAMS_FILE, config)
        self._workflow, self._config, self._hasher = workflow, config, Hasher(HASH_MEMO)
        self._without_experiments = graph = self._planned(experiments=False)
        self.layout, self.threads = graph.layout, graph.study.threads
        if self._params.cluster is None and (cores := workflow.resource_settings.cores):
            # Two jobs side by side get more done than one that is twice as wide.
            self.threads = min(self.threads, max(cores // 2, 1))
        self.command = shlex.join([sys.executable, "-m", "denseuq.study", "--config", json.dumps(config)])

    def _planned(self, *, experiments: bool) -> Graph:
        graph = plan_runs(self._params, self._selection)
        if experiments:
            add_experiments(graph, self._selection)
        add_summaries(graph, self._hasher)
        if self._workflow.is_main_process:
            self._freshness = Freshness(graph, self._hasher, check_files=True)
            # Finished results need no raw data, but a folder named on the command line must be right.
            if "data" in self._config and not self._params.data.is_dir():
                raise InputError(f"data={self._params.data}: no such folder. To download into it, create it first")
            self._require_given_inputs(graph, graph.jobs if "data" in self._config else self._freshness.due())
        return graph

    def asked_for(self, target: str) -> bool:
        return self._workflow.is_main_process and target in self._workflow.dag_settings.targets

    @cached_property
    def graph(self) -> Graph:
        """Lazy, since Snakemake tells what was asked for only after it has read the Snakefile."""
        if not self.asked_for("claims"):
            return self._without_experiments
        try:
            return self._planned(experiments=True)
        except InputError as error:
            sys.exit(f"error: {error}")

    @cached_property
    def due(self) -> dict[str, str]:
        """Job id to reason."""
        if not self._workflow.is_main_process:
            return {}
        jobs = self.graph.jobs.values()
        request, freshness = self._workflow.dag_settings, self._freshness
        forced = {*request.forcerun, *(request.targets if request.forcetargets else ())}
        fetching = "fetch" in request.targets
        wanted = [job.id for job in jobs if _named(job, request.targets) or (fetching and job.stage == "download")]
        arriving: set[str] = set()
        while True:  # data that arrives may differ from what the results rest on, and so make more jobs due
            if forced or request.forceall or arriving:
                freshness = Freshness(
                    self.graph,
                    self._hasher,
                    check_files=True,
                    forced=lambda job: request.forceall or _named(job, forced),
                    arriving=arriving,
                )
            due = freshness.due(wanted)
            if arriving == (downloads := {name for name in due if self.graph.jobs[name].stage == "download"}):
                break
            arriving = downloads
        if fetching:
            # The model hub's own cache may have been emptied, which no record shows.
            due = {job.id: "fetching" for job in jobs if job.stage == "weights"} | due
        for name in due:
            _undo_future_times(self.graph.jobs[name])
        # New content each time, since Snakemake compares small inputs by checksum.
        write_text(TRIGGER, uuid.uuid4().hex)
        return due

    def _require_given_inputs(self, graph: Graph, names: Collection[str]) -> None:
        """Those that no job of this command will make."""
        inputs = [used for name in names for used in graph.jobs[name].inputs.values() if not used.path.exists()]
        for name, own in self._params.datasets.items():
            if any(used.path == own.path.expanduser() for used in inputs):
                raise InputError(f"datasets.{name}.path: {own.path} is not there")
        if absent := sorted({used.path.name for used in inputs if not (used.producer or used.download)}):
            raise InputError(
                f"{', '.join(absent)}: not found under {graph.params.data}. Unpack each there in a folder "
                "of that name, or say where they are with --config data=DIR (see docs/data.md)"
            )
        for used in inputs:
            if used.producer and used.producer not in graph.jobs:
                raise InputError(
                    f"{used.path}: is absent, and the tables would lose that result. Run dvc pull, or include it in "
                    f"this run, or drop it for good by deleting {graph.layout.record_path(used.producer)}"
                )

    def targets(self, wildcards: Any) -> list[str]:
        return [
            str(path)
            for job in self.graph.jobs.values()
            if job.kept or (job.id in self.due and job.stage not in TEMPORARY)
            for path in job.outputs.values()
        ]

    def fetched(self, wildcards: Any) -> list[str]:
        jobs = (job for job in self.graph.jobs.values() if job.stage in ("download", "generate", "weights"))
        return [str(path) for job in jobs for path in job.outputs.values()]

    def outputs(self, stage: str) -> dict[str, Any]:
        flag = temp if stage in TEMPORARY and not self.layout.is_kept(stage) else str
        paths = self.layout.outputs(stage)
        return {role: (directory if role in FOLDERS else flag)(str(path)) for role, path in paths.items()}

    def log(self, stage: str) -> str:
        return str(self.layout.log(f"{stage}/{'all' if stage in SUMMARIES else '{name}'}"))

    def job(self, stage: str, wildcards: Any) -> Job:
        name = f"{stage}/{wildcards.get('name', 'all')}"
        if name not in self.graph.jobs and not self._workflow.is_main_process:
            add_experiments(self.graph, self._selection)
        if name not in self.graph.jobs:
            raise InputError(f"{name} is not among the chosen tasks, methods and seeds; widen them with --config")
        return self.graph.jobs[name]

    def inputs(self, stage: str) -> Callable[[Any], list[Any]]:
        def of_job(wildcards: Any) -> list[Any]:
            job = self.job(stage, wildcards)
            paths = [used.path for used in job.inputs.values() if used.producer in self.graph.jobs]
            # The Snakemake inside a cluster job runs what it is told to.
            if not self._workflow.is_main_process:
                return list(map(str, paths))
            if job.id in self.due:
                if stage == "infer":  # only once its maps can be scored, or they would pile up
                    scoring = self.graph.jobs[f"evaluate/{job.name}"].inputs
                    paths += [used.path for role, used in scoring.items() if role not in ("maps", "prepared")]
                paths += [
                    self.graph.jobs[used.download].outputs["receipt"] for used in job.inputs.values() if used.download
                ]
                return list(map(str, [*paths, TRIGGER]))
            return [ancient(str(path)) for path in paths if path.exists()]

        return of_job

    def params(self, stage: str) -> dict[str, Callable[[Any], str]]:
        def why(wildcards: Any) -> str:
            job = self.job(stage, wildcards)
            return f"{job.id}: {self.due.get(job.id, 'running')}"

        return {"command": lambda wildcards: f"{self.command} {self.job(stage, wildcards).id}", "why": why}

    def resources(self, stage: str, memory_gb: int, minutes: int | None = None) -> Mapping[str, Callable[[Any], Any]]:
        def scratch(wildcards: Any) -> Any:
            """A job that needs more than the whole budget runs alone."""
            needed, budget = maps_gb(self.graph, self.job(stage, wildcards)), self._workflow.resource_settings.resources
            return min(needed, budget["maps_gb"].value) if "maps_gb" in budget else needed

        site, local = self._params.cluster, {"maps_gb": scratch} if stage in SCORING_GROUP else {}
        if site is None:
            return local

        def lookup(name: str) -> Callable[[Any], Any]:
            return lambda wildcards: cluster_resources(site, self.job(stage, wildcards), memory_gb, minutes)[name]

        return local | {name: lookup(name) for name in NAMES}


def _named(job: Job, names: Collection[str]) -> bool:
    return job.stage in names or any(Path(name) in job.outputs.values() for name in names)


def _undo_future_times(job: Job) -> None:
    """An output stamped by a clock that runs ahead would look newer than the trigger."""
    for output in job.outputs.values():
        for path in output, output / ".snakemake_timestamp":
            if path.exists() and path.stat().st_mtime > time.time():
                os.utime(path, (time.time() - 60,) * 2)
