"""The Snakefile's rules call this module, which tells Snakemake what each job reads and whether it must run.

Snakemake judges by clocks, which a clone or a `dvc pull` resets, and it reruns all that lies below a job that runs.
So an input is `ancient` unless its job is about to run, and a finished job does not see a cache being rebuilt.
"""

import json
import os
import re
import shlex
import sys
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from snakemake.io import IOFile, ancient, temp, unpack
from snakemake.settings.types import DeploymentMethod

from denseuq.errors import InputError, unknown
from denseuq.study.freshness import Freshness
from denseuq.study.gpu_memory import needed_mb
from denseuq.study.gpus import card_mb, share_mb, usable_cards
from denseuq.study.graph import Graph
from denseuq.study.job import TEMPORARY, Input, Job
from denseuq.study.layout import FOLDERS, HASHER, PARAMS_FILE, STAGES, Layout
from denseuq.study.locking import marked_as_running, unlock_if_abandoned
from denseuq.study.overrides import read_again, require_none_dropped
from denseuq.study.plan import add_summaries, find_job, plan_recorded, plan_runs
from denseuq.study.request import Request, require_inputs
from denseuq.study.resources import NAMES, cluster_resources, needs_gpu
from denseuq.study.settings import load_settings, params_file

if TYPE_CHECKING:
    from snakemake.io import Wildcards
    from snakemake.workflow import Workflow


def _finished_elsewhere(graph: Graph) -> dict[str, Job]:
    """Return the current jobs outside this call that its results rest on: earlier downloads, and other runs."""
    layout = graph.layout
    others = graph.jobs["tables/all"].needs - graph.jobs.keys()
    recorded = plan_recorded(graph.params, filter(None, map(layout.record, sorted(others))))
    for record in layout.records("download"):
        recorded.download(str(record.labels["dataset"]))
    stale = Freshness(recorded, HASHER, check_files=True).reasons
    return {name: job for name, job in recorded.jobs.items() if name not in graph.jobs and name not in stale}


def _shown_inputs(job: Job, jobs: dict[str, Job], to_run: Collection[str], *, executing: bool) -> Iterator[str]:
    """Yield the inputs to show. Absent files are shown freely only while nothing is `executing`, as under --summary."""
    runs = job.id in to_run
    # Snakemake comes upon such a job only if a rule of the user's own reads its output, and then runs it.
    lost = executing and not runs and not all(path.exists() for path in job.outputs.values())
    for used in _inputs(job, jobs):
        if used.producer and used.producer not in jobs:
            continue
        if used.producer in to_run:
            if runs or lost:
                yield str(used.path)
            continue
        only_shown = used.producer and not (runs or executing)
        if _is_usable(used.path) or only_shown or (lost and used.producer in job.needs):
            yield ancient(str(used.path))


def _inputs(job: Job, jobs: dict[str, Job]) -> Iterator[Input]:
    """Yield the files that a job waits for."""
    for role, used in job.inputs.items():
        # The receipt stands for the folder, whose place is not known before it is unpacked.
        raw = job.params.get("photographs", job.labels.get("dataset"))
        download = jobs.get(f"download/{raw}") if role == "data" else None
        yield download.output("receipt") if download else used
    # It starts where the scoring left off, which it can tell only from all that the scoring reads.
    if job.stage == "infer" and (scoring := jobs.get(f"evaluate/{job.name}")):
        yield from (used for role, used in scoring.inputs.items() if role not in ("maps", "prepared"))


def _is_usable(path: Path) -> bool:
    """Return whether a file exists and is not stamped by a clock that runs ahead, for which Snakemake fails a job."""
    stamped = (file for file in (path, path / ".snakemake_timestamp") if file.exists())
    return path.exists() and all(file.stat().st_mtime <= time.time() for file in stamped)


@contextmanager
def without_a_traceback() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        sys.exit(f"error: {error}")


def _regex_of(pattern: str, wildcards: Mapping[str, str]) -> re.Pattern[str]:
    """Return what matches a path of this pattern. A name in braces that is no wildcard matches anything."""
    texts_and_names = re.split(r"\{(\w+)\}", pattern)
    regex = re.escape(texts_and_names[0])
    for name, text in zip(texts_and_names[1::2], texts_and_names[2::2], strict=True):
        value = wildcards.get(name)
        regex += (".*" if value is None else re.escape(value)) + re.escape(text)
    return re.compile(regex, re.DOTALL)


class StudyRules:
    """This is the Snakefile's `study`. It holds the settings and the plan of one call of Snakemake."""

    def __init__(self, workflow: "Workflow", config: Mapping[str, Any]) -> None:
        self._workflow = workflow
        with without_a_traceback():
            require_none_dropped(sys.argv[1:])
            self._config = read_again(config, workflow.config_settings)
            source = PARAMS_FILE if workflow.is_main_process else params_file()
            self.params_text = source.read_bytes()
            self.settings, self._selection = load_settings(source, self._config)
        self.layout = Layout.of(self.settings)
        self.threads = self.settings.studies[self.settings.study].threads
        self._cards = [] if self.settings.cluster else usable_cards()
        if self.settings.cluster is None and (cores := workflow.resource_settings.cores):
            # Two jobs side by side get more done than one that is twice as wide, on the CPU and on each card.
            self.threads = min(self.threads, max(cores // (2 * max(len(self._cards), 1)), 1))
        if self._cards and "gpu_mb" not in workflow.global_resources:
            workflow.register_resource("gpu_mb", len(self._cards) * card_mb(self._cards))
        self._held = ExitStack()  # until Snakemake ends
        self.running = self._held.enter_context(marked_as_running()) if workflow.is_main_process else None
        deployment = workflow.deployment_settings.deployment_method
        self.in_conda = DeploymentMethod.CONDA in deployment
        self.is_deployed = self.in_conda or DeploymentMethod.APPTAINER in deployment
        python = "python" if self.is_deployed else sys.executable
        self.command = shlex.join([python, "-m", "denseuq.study", "--config", json.dumps(self._config)])
        self._members: dict[str, str] = {}

    @cached_property
    def request(self) -> Request:
        """Plan the call and force its stale jobs. Snakemake tells its targets only after it has read the Snakefile."""
        if self.layout.publication_path.exists():
            print(
                f"{self.layout.study} is published, so its results stay and it runs from its own settings. "
                f"To run it afresh from {PARAMS_FILE}, delete {self.layout.publication_path}.",
                file=sys.stderr,
            )
        if self.running:
            unlock_if_abandoned(self.running, self._unlock)
        dag = self._workflow.dag
        rules = {rule.name for rule in dag.targetrules}
        files = [*dag.targetfiles, *(self._members[name] for name in rules & self._members.keys())]
        named = [self._maker_of(file) for file in files]
        rules -= self._members.keys()
        if None in named:  # a file of the user's own rules, which may read any result
            rules.add("all")
        with without_a_traceback():
            given_data = "data" in self._config
            if given_data and not self.settings.data.is_dir():
                raise InputError(f"data={self.settings.data}: no such folder. To download into it, create it first")
            request = Request(self.settings, self._selection, rules, list(filter(None, named)), self._why_forced)
            require_inputs(request.graph, request.graph.jobs if given_data else request.to_run)
        stale = {str(path) for name in request.to_run for path in request.graph.jobs[name].outputs.values()}
        self.require_members(pending=stale)
        dag.forcefiles.update(stale)
        return request

    def _unlock(self) -> None:
        persistence = self._workflow.persistence
        persistence.cleanup_locks()
        Path(persistence.path, "locks").mkdir(exist_ok=True)  # it removes that folder, and makes it only at its start

    def _why_forced(self, job: Job) -> str | None:
        """Return why Snakemake itself would run a job again, if it would."""
        if not self._workflow.is_rule(job.stage):
            return None
        dag = self._workflow.dag
        rule = self._workflow.get_rule(job.stage)
        outputs = list(map(str, job.outputs.values()))
        forced = {*dag.forcefiles, *(self._members.get(named.name) for named in dag.forcerules)}
        if rule in dag.forcerules or not forced.isdisjoint(outputs):
            return "it was asked for"
        if self._workflow.persistence.code(IOFile(outputs[0], rule)) not in (None, rule.shellcmd):
            return "the rule's shell command changed"
        return None

    def drop_the_default_rate_limit(self) -> None:
        """Remove Snakemake's default limit of 100 jobs a second, which no study comes near.

        Under any limit, each finished job leaves a timer that wakes the scheduler every second from then on. A few
        hundred of them take half a core.
        """
        scheduler = self._workflow.scheduler
        limit = scheduler.job_rate_limiter
        if limit and (limit.max_jobs, limit.timespan) == (100, 1):
            scheduler.job_rate_limiter = None

    @property
    def executor(self) -> Any:
        """Return the executor that runs or submits the jobs."""
        return self._workflow.scheduler._executor

    def asked_for(self, rule: str) -> bool:
        return any(target.name == rule for target in self._workflow.dag.targetrules)

    @cached_property
    def _graph(self) -> Graph:
        if self._workflow.is_main_process:
            return self.request.graph
        graph = plan_runs(self.settings, self._selection)
        add_summaries(graph, HASHER)
        return graph

    @cached_property
    def _jobs(self) -> dict[str, Job]:
        """Return the jobs that Snakemake may see."""
        # Forcing a rule, or deleting outputs, would hit every job that Snakemake sees, chosen or not.
        if self._workflow.dag.forcerules or any(argument.startswith("--delete-") for argument in sys.argv):
            return self._graph.jobs
        return self._graph.jobs | _finished_elsewhere(self._graph)

    @property
    def _stages(self) -> Iterator[str]:
        """Yield the stages that have a rule. A user may have removed those that their study does not need."""
        return filter(self._workflow.is_rule, STAGES)

    def _maker_of(self, file: str) -> str | None:
        """Return the id of the job that writes this file, or None if no rule of ours does."""
        for stage in self._stages:
            rule = self._workflow.get_rule(stage)
            if any(output.match(file) for output in rule.output):
                return self._id(stage, rule.get_wildcards(file))
        return None

    def _id(self, stage: str, wildcards: Mapping[str, str]) -> str:
        output = self._workflow.get_rule(stage).output[0].apply_wildcards(wildcards)
        with without_a_traceback():
            return self.layout.job_writing(stage, Path(output))

    def _job(self, name: str) -> Job:
        """Return a job that Snakemake has come upon, and stop if this call has not chosen it."""
        if leaf := self._graph.published(name):
            return leaf
        if not self._workflow.is_main_process:
            return find_job(self._graph, name)
        if name not in self._jobs:
            sys.exit(f"error: {name} is not among the chosen tasks, methods and seeds; widen them with --config")
        return self._jobs[name]

    def _edges(self, stage: str, wildcards: "Wildcards") -> dict[str, str]:
        """Return each input of a job as Snakemake is shown it, by its path."""
        job = self._job(self._id(stage, wildcards))
        if self._workflow.is_main_process:
            executing = self._workflow.execution_settings is not None
            found = list(_shown_inputs(job, self._jobs, self.request.to_run, executing=executing))
        else:  # the Snakemake inside a cluster job runs what it is told to, and needs only the order
            found = [str(used.path) for used in job.inputs.values() if used.producer in self._graph.jobs]
        return {str(path): path for path in found}

    def reads(self, stage: str, **patterns: str) -> object:
        """Return the rule's inputs: of each pattern, the files that params.yaml gives this job, which may be none.

        A name in braces that is no wildcard of the rule stands for whatever params.yaml says.
        """

        def inputs(wildcards: "Wildcards") -> dict[str, list[str]]:
            if self._graph.published(self._id(stage, wildcards)):
                # Snakemake takes a file as it is if its rule lacks an input, and so never deletes it to make it again.
                return {"published": ["(a published result is not made again)"]}
            left = self._edges(stage, wildcards)
            found = {}
            for role, pattern in patterns.items():
                regex = _regex_of(self._workflow.pathvars.apply(pattern), wildcards)
                found[role] = [left.pop(path) for path in list(left) if regex.fullmatch(path)]
            if left:
                sys.exit(f"error: rule {stage} reads {next(iter(left))}, which none of its input patterns matches")
            return found

        return unpack(inputs)

    def targets(self, wildcards: "Wildcards") -> list[str]:
        """Return all that is kept, and the caches that are stale, so that the study ends up wholly current."""
        jobs = (j for j in self.request.chosen if j.kept or (j.id in self.request.to_run and j.stage not in TEMPORARY))
        return [str(path) for job in jobs for path in job.outputs.values()]

    def fetched(self, wildcards: "Wildcards") -> list[str]:
        """Return the outputs of the jobs that need a network connection, and the generated scenes."""
        jobs = (job for job in self.request.chosen if job.stage in ("download", "generate", "weights"))
        return [str(path) for job in jobs for path in job.outputs.values()]

    def temp_unless_kept(self, path: str, how: Callable[[str], str] = temp) -> str:
        """Return the path of the maps, marked by `pipe` or by `temp` unless they are kept."""
        return path if self.layout.keep_maps else how(path)

    @property
    def scoring_threads(self) -> int:
        """Return the threads that `evaluate` reserves, which are none where it shares those of `infer`."""
        return self.threads if self.layout.keep_maps else 0

    def conda_env(self, wildcards: "Wildcards") -> str | None:
        """Return the environment only if it is used, since Snakemake takes braces in its path for wildcards."""
        return "../envs/denseuq.yaml" if self.in_conda else None

    # Snakemake's notes leave out a param that is made from `output`, so these two never read as changed.
    def job_command(self, wildcards: "Wildcards", output: Sequence[str], threads: int, resources: Any) -> str:
        shared_threads = "" if threads else f"env OMP_NUM_THREADS={self.threads} "
        share = f" --gpu-mb {resources.gpu_mb}" if resources.get("gpu_mb") else ""
        return f"{shared_threads}{self.command} {shlex.quote(str(self._maker_of(output[0])))}{share}"

    def why(self, wildcards: "Wildcards", output: Sequence[str]) -> str:
        """Return the job's message, which says why it runs."""
        name = str(self._maker_of(output[0]))
        return f"{name}: {self.request.to_run.get(name, 'current') if self._workflow.is_main_process else 'running'}"

    def resources(self, stage: str, memory_gb: int, minutes: int | None = None) -> Mapping[str, Callable[..., object]]:
        """Return what a rule asks for, as functions of its wildcards. `minutes` of None is all that the site allows."""

        def job(wildcards: "Wildcards") -> Job:
            return self._job(self._id(stage, wildcards))

        def gpu_share(wildcards: "Wildcards") -> int:
            own = job(wildcards)
            return share_mb(needed_mb(self._graph, own), self._cards) if needs_gpu(own) else 0

        site = self.settings.cluster
        if site is None:
            return {"gpu_mb": gpu_share} if self._cards else {}

        side_by_side = max((self._workflow.resource_settings.cores or 1) // self.threads, 1)

        def lookup(name: str) -> Callable[["Wildcards", int], object]:
            def asked(wildcards: "Wildcards", attempt: int) -> object:
                return cluster_resources(site, job(wildcards), memory_gb, minutes, side_by_side, attempt)[name]

            return asked

        return {name: lookup(name) for name in NAMES}

    def members(self, arguments: Sequence[str]) -> dict[str, str]:
        """Return each argument that names a file inside a rule's output folder, with that folder."""
        folders = [
            self._workflow.get_rule(stage).output[role]
            for stage in self._stages
            for role in self.layout.outputs(stage).keys() & FOLDERS
        ]
        for argument in filter(None, arguments):
            for parent in map(str, Path(os.path.relpath(argument)).parents):
                if any(folder.match(parent) for folder in folders):
                    self._members[argument] = parent
        return self._members

    def require_members(self, pending: Collection[str] = ()) -> None:
        """Stop if a file that was asked for is not in its folder, unless the folder is still `pending`."""
        for name, folder in self._members.items():
            if self.asked_for(name) and folder not in pending and not Path(name).exists():
                sys.exit(
                    f"error: {folder}: {unknown('file', Path(name).name, (p.name for p in Path(folder).iterdir()))}"
                )
