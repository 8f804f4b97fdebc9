"""The jobs of the controlled experiments, which `snakemake claims` adds to a study."""

from itertools import product
from typing import Any

from denseuq.config.experiments import EXPERIMENTS, LABEL_CONDITIONS
from denseuq.config.loading import Selection
from denseuq.config.run import RunSettings
from denseuq.errors import InputError
from denseuq.study.fewer_labels import train_under
from denseuq.study.graph import Graph
from denseuq.study.job import Input, Job
from denseuq.tasks.registry import MASKS, task_of


def add_experiments(graph: Graph, selection: Selection) -> None:
    subjects = graph.study.experiments
    repeats = selection.seeds if "seeds" in selection.narrowed else subjects.seeds
    for (task, variant), named in selection.methods.items():
        for experiment in "compared", *EXPERIMENTS:
            methods = getattr(subjects, experiment).get(task, [])
            chosen = [method for method in methods if method in named or "methods" not in selection.narrowed]
            seeds = repeats if experiment in ("compared", "size", "labels") else selection.seeds
            for method, seed in product(chosen, seeds):
                for dataset in probed_sets(graph, experiment, task, variant):
                    if experiment == "compared":
                        graph.evaluate(task, variant, method, seed, dataset)
                    else:
                        add_probe(graph, experiment, task, variant, method, seed, dataset)


def probed_sets(graph: Graph, experiment: str, task: str, variant: str) -> list[str]:
    """The true label noise is known only for generated scenes."""
    if experiment == "unknown":
        return graph.study.experiments.unknown_in.get(task, [])
    return [name for name in graph.arms[task][variant].test if experiment != "label_noise" or graph.is_drawn(name)]


def add_probe(graph: Graph, experiment: str, task: str, variant: str, method: str, seed: int, dataset: str) -> Job:
    run, arm, settings = (task, variant, method, seed), graph.arms[task][variant], graph.params.experiments
    train, network = graph.train(*run), graph.settings(*run)
    about = graph.about(task, arm.train, dataset, arm.train if experiment == "unknown" else dataset)
    params: dict[str, Any] = {"images": settings.images, "about": about, "blocks": graph.study.blocks, **graph.sampling}
    inputs, runs = _images(graph, experiment, network, dataset), {"run": train.output("run")}
    plugins = (*train.plugins, *task_of(task).modules("scoring"), f"denseuq.study.experiments.{experiment}")
    if experiment == "shift":
        inputs["calibration"] = graph.calibrate(*run).output("calibration")
        plugins += task_of(task).modules("sets")
    elif experiment == "unknown":
        plugins += task_of(MASKS).modules("targets")
    elif experiment == "size":
        params["percents"] = [*sorted(set(settings.percents)), 100]
        runs = {f"run{p}": graph.train(*run, p).output("run") for p in params["percents"][:-1]}
        runs["run100"] = train.output("run")
        if shorter := sorted(set(settings.same_epochs)):
            params["same_epochs"] = shorter
            runs |= {f"run{p}-same-epochs": graph.train(*run, p, same_epochs=True).output("run") for p in shorter}
    elif experiment == "labels":
        params["conditions"] = list(LABEL_CONDITIONS)
        runs = {condition: train_under(graph, condition, *run).output("run") for condition in LABEL_CONDITIONS}
    elif experiment == "draws":
        params |= {"draws": sorted(set(settings.draws)), "axis": _drawn_axis(network)}
    elif about["generated"]:
        params["kind"], inputs["truth"] = graph.params.scenes[dataset].kind, graph.raw(dataset)
    else:
        raise InputError(f"the true label noise of {dataset} is unknown")
    labels = {"experiment": experiment, **train.labels, "dataset": dataset}
    return graph.add("probe", labels, params, inputs | runs, plugins)


def _images(graph: Graph, experiment: str, settings: RunSettings, dataset: str) -> dict[str, Input]:
    if experiment == "shift":
        return _shifted(graph, settings, dataset)
    if experiment == "unknown":
        return graph.with_features(settings, dataset, graph.prepared(MASKS, dataset, settings.network.size), False)
    return graph.images(settings, dataset, False)


def _shifted(graph: Graph, settings: RunSettings, dataset: str) -> dict[str, Input]:
    others, experiments = graph.study.experiments.shifted_to.get(settings.task, []), graph.params.experiments
    params = {"images": experiments.images, "corruptions": experiments.corruptions, "shifted_to": others}
    task, size = settings.task, settings.network.size
    inputs = {"prepared": graph.prepared(task, dataset, size)}
    inputs |= {f"to-{other}": graph.prepared(task, other, size) for other in others}
    corrupt = graph.add("corrupt", graph.resized_labels(task, dataset, size), params, inputs)
    return graph.with_features(settings, f"{dataset}/shifted", corrupt.output("prepared"), False)


def _drawn_axis(settings: RunSettings) -> str:
    """Dropout's, where there are two."""
    method = settings.method
    axes = [axis for axis in ("weights", "latent", "refinement") if hasattr(getattr(method, axis), "draws")]
    if not axes or method.kinds.get("taught") == "distilled":
        raise InputError(f"experiments.draws: {settings.method_name} has no number of draws to vary")
    return axes[0]
