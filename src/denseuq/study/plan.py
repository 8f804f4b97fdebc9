"""The whole graph for one command: the chosen runs, and summaries over every result that the study holds."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import product
from pathlib import Path

from denseuq.config.loading import Selection
from denseuq.config.params import Params
from denseuq.errors import InputError
from denseuq.provenance.hashing import Hasher
from denseuq.provenance.record import Record
from denseuq.study.freshness import Freshness
from denseuq.study.graph import Graph
from denseuq.study.job import Input
from denseuq.study.layout import GALLERY, MEASUREMENTS
from denseuq.study.probes import add_probe
from denseuq.tasks import module_name


def plan_runs(params: Params, selection: Selection) -> Graph:
    graph = Graph(params)
    for (task, variant), methods in selection.methods.items():
        for method, seed, dataset in product(methods, selection.seeds, graph.arms[task][variant].test):
            graph.evaluate(task, variant, method, seed, dataset)
    return graph


def plan_recorded(params: Params, records: Iterable[Record]) -> Graph:
    """The jobs that would make these trainings and evaluations today, as far as params.yaml still has them."""
    graph = Graph(params)
    for record in records:
        task, variant, method, dataset = (
            str(record.labels.get(key)) for key in ("task", "variant", "method", "dataset")
        )
        if variant in graph.arms.get(task, ()) and method in params.methods:
            run, arm = (task, variant, method, int(record.labels["seed"])), graph.arms[task][variant]
            graph.train(*run, int(record.labels.get("percent", 0)))
            if record.stage == "evaluate" and dataset in arm.test:
                graph.evaluate(*run, dataset)
            elif record.stage == "probe" and dataset in arm.test:
                with suppress(InputError):  # the method or its data no longer suits the experiment
                    add_probe(graph, str(record.labels["experiment"]), *run, dataset)
    return graph


def add_summaries(
    graph: Graph, hasher: Hasher, *, finished_only: bool = False, pictured: Collection[str] | None = None
) -> None:
    """Results outside a narrowed command stay in the tables, and are marked if they are out of date.

    Published results come without galleries. So the figures take only those that are here and those of the
    `pictured` jobs, by default the chosen ones.
    """
    params, layout = graph.params, graph.layout
    chosen = {job.id: job.labels for job in graph.jobs.values() if job.stage in MEASUREMENTS}
    others = [record for stage in MEASUREMENTS for record in layout.records(stage) if record.job not in chosen]
    if finished_only:
        others = [record for record in others if _outputs(graph, record.job)["statistics"].exists()]
    today = Freshness(plan_recorded(params, others), hasher, check_files=False)
    outdated = [r.job for r in others if r.job not in today.jobs or r.job in today.reasons]
    labels = chosen | {record.job: record.labels for record in others}
    tasks = sorted({str(label["task"]) for label in labels.values()})
    methods = _in_order({str(label["method"]) for label in labels.values()}, params.methods)
    datasets = [name for arms in graph.study.tasks.values() for arm in arms for name in arm.test]
    shared = {
        "study": params.study,
        "outdated": outdated,
        "methods": methods,
        "datasets": _in_order({str(label["dataset"]) for label in labels.values()}, datasets),
    }
    as_run = {
        "methods": methods,
        "seeds": sorted({label["seed"] for label in labels.values()}),
        "tasks": {name: [arm.plain() for arm in arms] for name, arms in graph.study.tasks.items() if name in tasks},
    }
    resolved = {
        "study": params.study,
        "studies": {params.study: graph.study.plain() | as_run},
        "methods": {name: method.plain() for name, method in params.methods.items()},
        "recipes": {params.study: params.recipes[params.study].plain()},
        "scenes": {name: scenes.plain() for name, scenes in params.scenes.items()},
        "scoring": params.scoring.plain(),
        "experiments": params.experiments.plain(),
        "claims": params.claims.plain(),
    }
    plugins = tuple(module_name(task, "scoring") for task in tasks)
    statistics, galleries = (
        {name: Input(paths[role], name) for name in sorted(labels) if role in (paths := _outputs(graph, name))}
        for role in ("statistics", "gallery")
    )
    awaited = chosen if pictured is None else pictured
    galleries = {name: gallery for name, gallery in galleries.items() if name in awaited or gallery.path.exists()}
    both = statistics | {GALLERY + name: gallery for name, gallery in galleries.items()}
    graph.add("tables", {}, shared | {"resolved": resolved}, statistics, plugins)
    graph.add("figures", {}, shared, galleries, plugins)
    graph.add("report", {}, shared | {"resolved": resolved}, both, plugins)


def _outputs(graph: Graph, job_id: str) -> dict[str, Path]:
    return graph.layout.outputs(*job_id.split("/", 1))


def _in_order(names: Collection[str], order: Iterable[str]) -> list[str]:
    return [name for name in dict.fromkeys([*order, *sorted(names)]) if name in names]
