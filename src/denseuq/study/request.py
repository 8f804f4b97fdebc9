"""What one call of Snakemake asks for, and which jobs that takes."""

from collections.abc import Callable, Collection, Iterable

from denseuq.config.loading import Selection
from denseuq.config.params import Params
from denseuq.errors import InputError
from denseuq.provenance.hashing import Hasher
from denseuq.study.freshness import Freshness
from denseuq.study.graph import Graph
from denseuq.study.job import Job
from denseuq.study.layout import HASH_MEMO
from denseuq.study.plan import add_summaries, find_job, plan_runs
from denseuq.study.probes import add_experiments


class Request:
    """`to_run` gives the reason for each job that has to run."""

    def __init__(
        self,
        params: Params,
        selection: Selection,
        rules: Collection[str],
        named: Collection[str],
        forced: Callable[[Job], str | None],
    ) -> None:
        """`rules` are the targets that are rules, and `named` the jobs behind those that are files."""
        self.graph, hasher = plan_runs(params, selection), Hasher(HASH_MEMO)
        if "claims" in rules:
            add_experiments(self.graph, selection)
        add_summaries(self.graph, hasher)
        self.chosen = list(self.graph.jobs.values())
        for name in named:
            find_job(self.graph, name)

        jobs, fetching = self.graph.jobs, "fetch" in rules
        within = self.graph.with_all_they_need([*named, *(job.id for job in self.chosen if rules)])
        wanted = [*named, *(job.id for job in self.chosen if fetching and job.stage == "download")]
        arriving: set[str] = set()
        while True:  # data that arrives may differ from what the results rest on, and so make more jobs stale
            freshness = Freshness(self.graph, hasher, check_files=True, forced=forced, arriving=arriving)
            self.to_run = freshness.to_run(within, wanted)
            if arriving == (downloads := {name for name in self.to_run if jobs[name].stage == "download"}):
                break
            arriving = downloads
        if fetching:  # the model hub's own cache may have been emptied, which no record shows
            self.to_run = {job.id: "fetching" for job in self.chosen if job.stage == "weights"} | self.to_run
        self._require_own_data(jobs[name] for name in within)

    def _require_own_data(self, jobs: Iterable[Job]) -> None:
        """Finished results need no benchmark, which is known by name. A folder that a user names must be right."""
        paths = {used.path for job in jobs for used in job.inputs.values() if not used.producer}
        for name, own in self.graph.params.datasets.items():
            if (path := own.path.expanduser()) in paths and not path.exists():
                raise InputError(f"datasets.{name}.path: {own.path} is not there")


def require_inputs(graph: Graph, names: Iterable[str]) -> None:
    """Those of these jobs that no job of this call will make."""
    inputs = [used for name in names for used in graph.jobs[name].inputs.values() if not used.path.exists()]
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
