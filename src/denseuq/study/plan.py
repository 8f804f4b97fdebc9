"""The plan of one command holds the chosen runs, and summaries over every result that the study has."""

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
from denseuq.study.freshness import Freshness, code_has_moved_on
from denseuq.study.graph import Graph
from denseuq.study.job import TEMPORARY, Input, Job
from denseuq.study.layout import GALLERY, MEASUREMENTS, PARAMS_FILE, History
from denseuq.study.probes import add_probe, probed_sets, train_under
from denseuq.tasks.registry import task_of

OF_A_RUN = ("withhold", "train", "calibrate", *TEMPORARY, *MEASUREMENTS)
RUN_NAME = re.compile(
    r"((?P<experiment>[^/]+)/)??(?P<task>[^/]+)/(?P<variant>[^/]+)/(?P<method>[^/]+)"
    r"(/(?P<percent>[1-9]\d?)percent|/(?P<same_epochs>[1-9]\d?)percent-same-epochs|/labels-(?P<labels>[a-z-]+)"
    r"|/(?P<few_images>[1-9]\d*)images|/without-(?P<without>[^/]+))?"
    r"/seed(?P<seed>\d+)(/(?P<dataset>[^/]+))?"
)
NUMBERED_PARTS = ("percent", "same_epochs", "few_images")
UNPUBLISHED_SEED = 999_999
TODAY = "today"  # the label of the results that the present code gives


def plan_runs(params: Params, selection: Selection) -> Graph:
    """Return the jobs that train and score the selected runs, less those that are published."""
    graph = Graph(params)
    for (task, variant), methods in selection.methods.items():
        for method, seed, dataset in product(methods, selection.seeds, graph.arms[task][variant].test):
            graph.evaluate(task, variant, method, seed, dataset)
    return graph


def plan_recorded(params: Params, records: Iterable[Record]) -> Graph:
    """Return the jobs that would make these trainings and measurements today, as far as the settings have them."""
    graph = Graph(params)
    for record in records:
        with suppress(InputError):
            _add_run(graph, record.stage, record.labels)
    return graph


def find_job(graph: Graph, name: str) -> Job:
    """Return any job that the settings can describe, whether or not the study lists it. It is added if need be."""
    if graph.published(name):
        raise InputError(
            f"{name}: is published, and so never runs again. To renew it, delete {graph.layout.record_path(name)}"
        )
    if name in graph.jobs:
        return graph.jobs[name]
    stage, _, rest = name.partition("/")
    labels = RUN_NAME.fullmatch(rest)
    if stage in OF_A_RUN and labels:
        _add_run(graph, stage, {key: value for key, value in labels.groupdict().items() if value})
    else:
        _add_every_cache(graph)
    if name not in graph.jobs:
        raise InputError(f"{name}: {PARAMS_FILE} has no such job")
    return graph.jobs[name]


def _add_every_cache(graph: Graph) -> None:
    """Add every shared cache and every manifest. No run has one of its own, so any run that needs them will do."""
    for task, arms in graph.arms.items():
        for variant, arm in arms.items():
            run = task, variant, (arm.methods or graph.study.methods)[0], UNPUBLISHED_SEED
            for dataset in arm.test:
                graph.evaluate(*run, dataset)
                add_probe(graph, "shift", *run, dataset)
            for dataset in probed_sets(graph, "unknown", task, variant):
                add_probe(graph, "unknown", *run, dataset)


def _add_run(graph: Graph, stage: str, labels: Mapping[str, str | int]) -> None:
    """Add the job of this stage that has these labels, or raise if the settings lack it."""
    task, variant, method = (str(labels[key]) for key in ("task", "variant", "method"))
    if task not in graph.arms:
        raise unknown("task", task, graph.arms)
    if variant not in graph.arms[task]:
        raise unknown("variant", variant, graph.arms[task])
    run = task, variant, method, int(labels["seed"])
    if "labels" in labels:
        train_under(graph, str(labels["labels"]), *run)
        return
    part: dict[str, str | int] = {key: int(labels[key]) for key in NUMBERED_PARTS if key in labels}
    if "without" in labels:
        part["without"] = labels["without"]
    graph.train(*run, **part)
    if stage == "calibrate":
        graph.calibrate(*run)
    if "dataset" not in labels:
        return
    dataset = str(labels["dataset"])
    experiment = str(labels.get("experiment"))
    tests = probed_sets(graph, experiment, task, variant)
    if dataset not in tests:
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
    """Add the tables, the figures and the report, over the chosen results and all the recorded ones.

    Results outside a narrowed command stay in the tables, and are marked if they are out of date. Published results
    come without galleries. So the figures take only those that are here and those of the `pictured` jobs, by default
    the chosen ones.
    """
    params = graph.params
    chosen = {job.id: job.labels for job in graph.jobs.values() if job.stage in MEASUREMENTS}
    others = [record for record in graph.layout.records(*MEASUREMENTS) if record.job not in chosen]
    if finished_only:
        others = [record for record in others if _outputs(graph, record.job)["statistics"].exists()]
    outdated = _outdated(graph, others, hasher)
    labels = chosen | {record.job: record.labels for record in others}
    tasks = sorted({str(label["task"]) for label in labels.values()})
    datasets = [name for arms in graph.study.tasks.values() for arm in arms for name in arm.test]

    def describing(jobs: Collection[str]) -> dict[str, Any]:
        return {
            "study": params.study,
            "outdated": outdated,
            "methods": _in_order({str(labels[job]["method"]) for job in jobs}, params.methods),
            "datasets": _in_order({str(labels[job]["dataset"]) for job in jobs}, datasets),
        }

    plugins = tuple(module for task in tasks for module in task_of(task).modules("targets", "scoring", "reporting"))
    statistics = {job: Input(_outputs(graph, job)["statistics"], job) for job in sorted(labels)}
    evaluations = [job for job in sorted(labels) if job.startswith("evaluate/")]
    galleries = {job: Input(_outputs(graph, job)["gallery"], job) for job in evaluations}
    awaited = chosen if pictured is None else pictured
    galleries = {job: gallery for job, gallery in galleries.items() if job in awaited or gallery.path.exists()}

    of_tables = describing(labels)
    seeds = sorted({int(label["seed"]) for label in labels.values()})
    of_tables["resolved"] = _resolved(graph, of_tables["methods"], seeds, tasks)
    if code := _code_labels(graph, [job for job in sorted(labels) if job not in outdated]):
        of_tables["code"] = code
    graph.add("tables", {}, of_tables, statistics, plugins)
    # The figures do not wait for the experiments, so they cannot know which of those have run.
    graph.add("figures", {}, describing(evaluations), galleries, plugins)
    graph.add("report", {}, of_tables, statistics | {GALLERY + job: each for job, each in galleries.items()}, plugins)


def _resolved(graph: Graph, methods: list[str], seeds: list[int], tasks: Collection[str]) -> dict[str, Any]:
    """Return the settings of the study as it was run. They become config.yaml, and a published study runs from them."""
    params = graph.params
    arms = {task: arms for task, arms in graph.study.tasks.items() if task in tasks}
    return {
        "study": params.study,
        "studies": {params.study: graph.study.model_copy(update={"methods": methods, "seeds": seeds, "tasks": arms})},
        "methods": params.methods,
        "recipes": {params.recipe: params.recipes[params.recipe]},
        "scenes": params.scenes,
        "scoring": params.scoring,
        "experiments": params.experiments,
        "claims": params.claims,
    }


def _outdated(graph: Graph, records: list[Record], hasher: Hasher) -> list[str]:
    """Return the results among these that are stale. A published one keeps the mark that it was published with."""
    unpublished = [record for record in records if not graph.published(record.job)]
    recorded = plan_recorded(graph.params, unpublished)
    current = recorded.jobs.keys() - Freshness(recorded, hasher, check_files=False).reasons.keys()
    tables = graph.layout.record("tables/all")
    marked = tables.params["outdated"] if tables else []
    stale = {record.job for record in unpublished} - current
    return [r.job for r in records if r.job in stale or (graph.published(r.job) and r.job in marked)]


def _code_labels(graph: Graph, jobs: list[str]) -> dict[str, str]:
    """Return a name for the code behind each of these current or published results, or nothing if none needs one.

    The results that were published together count as one code, even if they are pinned to several commits. Once
    other code has extended them, they stay marked.
    """
    published = [job for job in jobs if graph.published(job)]
    if not published:
        return {}
    history = History(graph.layout)
    is_extended = len(published) < len(jobs)
    if not is_extended and "code" not in history.latest["tables/all"].params:
        return {}
    labels = dict.fromkeys(jobs, TODAY)
    for job in published:
        record = history.latest[job]
        if not is_extended or any(map(code_has_moved_on, history.behind(record))):
            labels[job] = str(graph.publication.commit_of(record))[:7]
    return labels if len(set(labels.values())) > 1 else {}


def _outputs(graph: Graph, job_id: str) -> dict[str, Path]:
    return graph.layout.outputs(*job_id.split("/", 1))


def _in_order(names: Collection[str], order: Iterable[str]) -> list[str]:
    """Return the names in this order, followed by any that it lacks."""
    return [name for name in dict.fromkeys([*order, *sorted(names)]) if name in names]
