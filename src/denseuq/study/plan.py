"""The whole graph for one command: the chosen runs, and summaries over every result that the study holds."""

import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

from denseuq.config.experiments import EXPERIMENTS
from denseuq.config.loading import Selection
from denseuq.config.params import Params
from denseuq.errors import InputError, unknown
from denseuq.provenance.hashing import Hasher
from denseuq.provenance.record import Record
from denseuq.study.fewer_labels import train_under
from denseuq.study.freshness import Freshness, other_settings_or_data
from denseuq.study.graph import Graph
from denseuq.study.job import Input, Job
from denseuq.study.layout import GALLERY, MEASUREMENTS, PARAMS_FILE, TEMPORARY, Layout
from denseuq.study.probes import add_probe, probed_sets
from denseuq.tasks.registry import task_of

OF_A_RUN = ("withhold", "train", "calibrate", *TEMPORARY, *MEASUREMENTS)
RUN_NAME = re.compile(
    r"((?P<experiment>[^/]+)/)??(?P<task>[^/]+)/(?P<variant>[^/]+)/(?P<method>[^/]+)"
    r"(/(?P<percent>[1-9]\d?)percent|/(?P<same_epochs>[1-9]\d?)percent-same-epochs|/labels-(?P<labels>[a-z-]+))?"
    r"/seed(?P<seed>\d+)(/(?P<dataset>[^/]+))?"
)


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
        with suppress(InputError):
            _add_run(graph, record.stage, record.labels)
    return graph


def find_job(graph: Graph, name: str) -> Job:
    """Any job that params.yaml can describe, whether or not the study lists it. It is added if need be."""
    stage, _, rest = name.partition("/")
    if name not in graph.jobs and stage in OF_A_RUN and (labels := RUN_NAME.fullmatch(rest)):
        _add_run(graph, stage, {key: value for key, value in labels.groupdict().items() if value})
    elif name not in graph.jobs:
        _add_every_cache(graph)
    if name not in graph.jobs:
        raise InputError(f"{name}: {PARAMS_FILE} has no such job")
    return graph.jobs[name]


def _add_every_cache(graph: Graph) -> None:
    """And every manifest. No method has one of its own, so any method will do."""
    for task, arms in graph.arms.items():
        for variant, arm in arms.items():
            run = task, variant, (arm.methods or graph.study.methods)[0], 0
            for dataset in arm.test:
                graph.evaluate(*run, dataset)
                add_probe(graph, "shift", *run, dataset)
            for dataset in probed_sets(graph, "unknown", task, variant):
                add_probe(graph, "unknown", *run, dataset)


def _add_run(graph: Graph, stage: str, labels: Mapping[str, str | int]) -> None:
    task, variant, method = (str(labels[key]) for key in ("task", "variant", "method"))
    if task not in graph.arms:
        raise unknown("task", task, graph.arms)
    if variant not in graph.arms[task]:
        raise unknown("variant", variant, graph.arms[task])
    run = task, variant, method, int(labels["seed"])
    if "labels" in labels:
        train_under(graph, str(labels["labels"]), *run)
        return
    graph.train(*run, int(labels.get("percent", labels.get("same_epochs", 0))), same_epochs="same_epochs" in labels)
    if stage == "calibrate":
        graph.calibrate(*run)
    if "dataset" not in labels:
        return
    dataset, experiment = str(labels["dataset"]), str(labels.get("experiment"))
    if dataset not in (tests := probed_sets(graph, experiment, task, variant)):
        raise unknown("test set", dataset, tests)
    if stage != "probe":
        graph.evaluate(*run, dataset)
    elif experiment in EXPERIMENTS:
        add_probe(graph, experiment, *run, dataset)
    else:
        raise unknown("experiment", experiment, EXPERIMENTS)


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
    published = None if chosen else _tables_as_published(layout, others)
    outdated = published["outdated"] if published else _outdated(params, others, hasher)
    labels = chosen | {record.job: record.labels for record in others}
    tasks = sorted({str(label["task"]) for label in labels.values()})
    datasets = [name for arms in graph.study.tasks.values() for arm in arms for name in arm.test]

    def describing(jobs: Collection[str]) -> dict[str, str | list[str]]:
        return {
            "study": params.study,
            "outdated": outdated,
            "methods": _in_order({str(labels[job]["method"]) for job in jobs}, params.methods),
            "datasets": _in_order({str(labels[job]["dataset"]) for job in jobs}, datasets),
        }

    shared = describing(labels)
    as_run = {
        "methods": shared["methods"],
        "seeds": sorted({label["seed"] for label in labels.values()}),
        "tasks": {name: arms for name, arms in graph.study.tasks.items() if name in tasks},
    }
    resolved = {
        "study": params.study,
        "studies": {params.study: graph.study.model_copy(update=as_run)},
        "methods": params.methods,
        "recipes": {params.recipe: params.recipes[params.recipe]},
        "scenes": params.scenes,
        "scoring": params.scoring,
        "experiments": params.experiments,
        "claims": params.claims,
    }
    if published:
        resolved = published["resolved"] | {"claims": params.claims}
    plugins = tuple(module for task in tasks for module in task_of(task).modules("targets", "scoring", "reporting"))
    statistics, galleries = (
        {name: Input(paths[role], name) for name in sorted(labels) if role in (paths := _outputs(graph, name))}
        for role in ("statistics", "gallery")
    )
    awaited = chosen if pictured is None else pictured
    galleries = {name: gallery for name, gallery in galleries.items() if name in awaited or gallery.path.exists()}
    both = statistics | {GALLERY + name: gallery for name, gallery in galleries.items()}
    graph.add("tables", {}, shared | {"resolved": resolved}, statistics, plugins)
    # The figures do not wait for the experiments, so they cannot know which of those have run.
    graph.add("figures", {}, describing([job for job in labels if job.startswith("evaluate/")]), galleries, plugins)
    graph.add("report", {}, shared | {"resolved": resolved}, both, plugins)


def _tables_as_published(layout: Layout, results: list[Record]) -> dict[str, Any] | None:
    """The settings of the tables, while these hold only published results. Today's settings play no part then."""
    tables, pinned = layout.record("tables/all"), layout.publication().commits_of(results)
    if not tables or not results or not {record.job for record in results} == set(pinned) <= set(tables.inputs):
        return None
    # Some may have been dropped since.
    ((name, study),) = tables.params["resolved"]["studies"].items()
    methods, seeds, tasks = ({record.labels[key] for record in results} for key in ("method", "seed", "task"))
    study = study | {
        "methods": [method for method in study["methods"] if method in methods],
        "seeds": [seed for seed in study["seeds"] if seed in seeds],
        "tasks": {task: arms for task, arms in study["tasks"].items() if task in tasks},
    }
    return {
        "outdated": [job for job in tables.params["outdated"] if job in pinned],
        "resolved": tables.params["resolved"] | {"studies": {name: study}},
    }


def _outdated(params: Params, records: list[Record], hasher: Hasher) -> list[str]:
    """Later code does not outdate a published result, but settings or data that it does not share with the rest do."""
    graph = plan_recorded(params, records)
    published = graph.layout.publication().commits_of(filter(None, map(graph.layout.record, graph.jobs)))
    stale = Freshness(graph, hasher, check_files=False, published=published).reasons.keys()
    unlike = other_settings_or_data(graph) & published.keys() if published else set()
    return [r.job for r in records if r.job not in graph.jobs or r.job in stale or r.job in unlike]


def _outputs(graph: Graph, job_id: str) -> dict[str, Path]:
    return graph.layout.outputs(*job_id.split("/", 1))


def _in_order(names: Collection[str], order: Iterable[str]) -> list[str]:
    return [name for name in dict.fromkeys([*order, *sorted(names)]) if name in names]
