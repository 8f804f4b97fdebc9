"""A request is what one call of Snakemake asks for, with the jobs that this takes."""

from collections.abc import Callable, Collection, Iterable

from denseuq.config.loading import Selection
from denseuq.config.params import Params
from denseuq.errors import InputError
from denseuq.study.freshness import Freshness
from denseuq.study.graph import Graph
from denseuq.study.job import Job
from denseuq.study.layout import HASHER, MEASUREMENTS
from denseuq.study.plan import add_summaries, find_job, plan_runs
from denseuq.study.probes import add_experiments


class Request:
    """Its `to_run` gives the reason for each job that has to run."""

    def __init__(
        self,
        params: Params,
        selection: Selection,
        rules: Collection[str],
        named: Collection[str],
        forced: Callable[[Job], str | None],
    ) -> None:
        """Plan the targets. `rules` are those that are rules, and `named` the jobs behind those that are files."""
        self.graph = plan_runs(params, selection)
        if "claims" in rules:
            add_experiments(self.graph, selection)
        add_summaries(self.graph, HASHER)
        self.chosen = list(self.graph.jobs.values())
        for name in named:
            find_job(self.graph, name)

        jobs = self.graph.jobs
        fetching = "fetch" in rules
        needs_the_runs = bool(set(rules) - {"summaries"})
        if "summaries" in rules and not needs_the_runs and not self.graph.layout.records(*MEASUREMENTS):
            raise InputError(f"the study {params.study} has no results to summarise; run it first")
        within = self.graph.with_all_they_need([*named, *(job.id for job in self.chosen if needs_the_runs)])
        wanted = [*named, *(job.id for job in self.chosen if fetching and job.stage == "download")]
        arriving: set[str] = set()
        while True:  # data that arrives may differ from what the results rest on, and so make more jobs stale
            freshness = Freshness(self.graph, HASHER, check_files=True, forced=forced, arriving=arriving)
            self.to_run = freshness.to_run(within, wanted)
            downloads = {name for name in self.to_run if jobs[name].stage == "download"}
            if arriving == downloads:
                break
            arriving = downloads
        if fetching:  # the model hub's own cache may have been emptied, which no record shows
            self.to_run = {job.id: "fetching" for job in self.chosen if job.stage == "weights"} | self.to_run
        self._require_own_data(jobs[name] for name in within)

    def _require_own_data(self, jobs: Iterable[Job]) -> None:
        """Raise if a folder that the user named is absent. A benchmark may be absent while its results are finished."""
        paths = {used.path for job in jobs for used in job.inputs.values() if not used.producer}
        for name, own in self.graph.params.datasets.items():
            if own.path in paths and not own.path.exists():
                raise InputError(f"datasets.{name}.path: {own.path} is not there")


def require_inputs(graph: Graph, names: Iterable[str]) -> None:
    """Raise if an input of these jobs is missing and no scheduled job produces it."""
    inputs = [used for name in names for used in graph.jobs[name].inputs.values() if not used.path.exists()]
    if absent := sorted({used.path.name for used in inputs if not (used.producer or used.download)}):
        raise InputError(
            f"{', '.join(absent)}: not found under {graph.params.data}. Unpack each there in a folder "
            "of that name, or say where they are with --config data=DIR"
        )
    for used in inputs:
        if used.producer and used.producer.startswith(("train/", "calibrate/")) and graph.published(used.producer):
            raise InputError(
                f"{used.path}: was published without its weights, and a chosen job needs them. Run dvc pull, or "
                "choose a seed that is not published, or delete that run's records to train it again"
            )
        if used.producer and used.producer not in graph.jobs:
            raise InputError(
                f"{used.path}: is absent, and the tables would lose that result. Run dvc pull, or include it in "
                f"this run, or drop it for good by deleting {graph.layout.record_path(used.producer)}"
            )
