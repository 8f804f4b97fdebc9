"""This module plans the controlled experiments, which `snakemake claims` adds to a study."""

from itertools import product
from typing import Any

from denseuq.config.experiments import EXPERIMENTS, LABEL_CONDITIONS, Labelling
from denseuq.config.loading import Selection
from denseuq.config.run import RunSettings
from denseuq.errors import InputError, unknown
from denseuq.study.graph import Graph, job_id, model_plugins, run_labels
from denseuq.study.job import Input, Job
from denseuq.tasks.registry import MASKS, task_of

REFERENCE = "base"  # the method whose trainings on all images say what more data changes


def add_experiments(graph: Graph, selection: Selection) -> None:
    """Add the experiments and the further seeds that the study lists, as far as they are selected."""
    subjects = graph.study.experiments
    repeats = selection.seeds if "seeds" in selection.narrowed else subjects.seeds
    for (task, variant), named in selection.methods.items():
        for experiment in "compared", *EXPERIMENTS:
            methods = getattr(subjects, experiment).get(task, [])
            chosen = [method for method in methods if method in named or "methods" not in selection.narrowed]
            seeds = repeats if experiment in ("compared", "size", "labels", "more_data") else selection.seeds
            for method, seed in product(chosen, seeds):
                for dataset in probed_sets(graph, experiment, task, variant):
                    if experiment == "compared":
                        graph.evaluate(task, variant, method, seed, dataset)
                    else:
                        add_probe(graph, experiment, task, variant, method, seed, dataset)


def probed_sets(graph: Graph, experiment: str, task: str, variant: str) -> list[str]:
    """Return the sets that an experiment runs on. The true label noise is known only for generated scenes."""
    if experiment == "unknown":
        return graph.study.experiments.unknown_in.get(task, [])
    return [name for name in graph.arms[task][variant].test if experiment != "label_noise" or graph.is_drawn(name)]


def add_probe(graph: Graph, experiment: str, task: str, variant: str, method: str, seed: int, dataset: str) -> Job:
    """Add the job that puts one run through one experiment, after all that it needs."""
    run = task, variant, method, seed
    labels = {"experiment": experiment, **run_labels(*run), "dataset": dataset}
    if leaf := graph.published(job_id("probe", labels)):
        return leaf
    settings = graph.params.experiments
    trained_on = graph.arms[task][variant].train
    train = graph.train(*run, **_part_for(graph, experiment, task))
    network = graph.settings(*run)
    about = graph.about(task, trained_on, dataset, trained_on if experiment == "unknown" else dataset)
    params: dict[str, Any] = {"images": settings.images, "about": about, "blocks": graph.study.blocks, **graph.sampling}
    inputs = _images(graph, experiment, network, dataset)
    runs = {"run": train.output("run")}
    plugins = (*model_plugins(network), *task_of(task).modules("scoring"), f"denseuq.study.experiments.{experiment}")
    if experiment == "shift":
        inputs["calibration"] = graph.calibrate(*run).output("calibration")
        plugins += task_of(task).modules("sets")
    elif experiment == "unknown":
        plugins += task_of(MASKS).modules("targets")
    elif experiment == "size":
        params["percents"] = [*sorted(set(settings.percents)), 100]
        runs = {f"run{p}": graph.train(*run, percent=p).output("run") for p in params["percents"][:-1]}
        runs["run100"] = train.output("run")
        if shorter := sorted(set(settings.same_epochs)):
            params["same_epochs"] = shorter
            runs |= {f"run{p}-same-epochs": graph.train(*run, same_epochs=p).output("run") for p in shorter}
    elif experiment == "left_out":
        params["classes"] = graph.study.experiments.left_out_classes[task]
    elif experiment == "more_data":
        if task_of(task).likelihood == "gaussian":
            raise InputError(f"experiments.more_data: is for masks and classes, and not for {task}")
        runs |= {f"reference{each}": graph.train(task, variant, REFERENCE, each).output("run") for each in (0, 1)}
        plugins += model_plugins(graph.settings(task, variant, REFERENCE, 0))
    elif experiment == "labels":
        params["conditions"] = list(LABEL_CONDITIONS)
        runs = {condition: train_under(graph, condition, *run).output("run") for condition in LABEL_CONDITIONS}
    elif experiment == "draws":
        params |= {"draws": sorted(set(settings.draws)), "axis": _drawn_axis(network)}
    elif about["generated"]:
        params["kind"] = graph.params.scenes[dataset].kind
        inputs["truth"] = graph.raw(dataset)
    else:
        raise InputError(f"the true label noise of {dataset} is unknown")
    return graph.add("probe", labels, params, inputs | runs, plugins)


def _part_for(graph: Graph, experiment: str, task: str) -> dict[str, str | int]:
    """Return the label of the part of the data on which an experiment's own run trains, if that is not all."""
    if experiment == "more_data":
        return {"few_images": graph.params.experiments.few_images}
    if experiment == "left_out":
        return {"without": "+".join(graph.study.experiments.left_out_classes[task])}
    return {}


def _images(graph: Graph, experiment: str, settings: RunSettings, dataset: str) -> dict[str, Input]:
    if experiment == "shift":
        return _shifted(graph, settings, dataset)
    if experiment == "unknown":
        masks = graph.prepared(MASKS, dataset, settings.network.size)
        return graph.with_features(settings, dataset, masks, for_training=False)
    return graph.image_inputs(settings, dataset, for_training=False)


def _shifted(graph: Graph, settings: RunSettings, dataset: str) -> dict[str, Input]:
    """Return the inputs that hold a set's corrupted images, and those of the sets that it is shifted to."""
    others = graph.study.experiments.shifted_to.get(settings.task, [])
    experiments = graph.params.experiments
    params = {"images": experiments.images, "corruptions": experiments.corruptions, "shifted_to": others}
    task = settings.task
    size = settings.network.size
    inputs = {"prepared": graph.prepared(task, dataset, size)}
    inputs |= {f"to-{other}": graph.prepared(task, other, size) for other in others}
    corrupt = graph.add("corrupt", graph.resized_labels(task, dataset, size), params, inputs)
    return graph.with_features(settings, f"{dataset}/shifted", corrupt.output("prepared"), for_training=False)


def _drawn_axis(settings: RunSettings) -> str:
    """Return the axis whose number of draws is varied. Where there are two, it is dropout's."""
    method = settings.method
    axes = [axis for axis in ("weights", "latent", "refinement") if hasattr(getattr(method, axis), "draws")]
    if not axes or method.kinds.get("taught") == "distilled":
        raise InputError(f"experiments.draws: {settings.method_name} has no number of draws to vary")
    return axes[0]


def train_under(graph: Graph, condition: str, task: str, variant: str, method: str, seed: int) -> Job:
    """Add a training of the experiment `labels`, which is shown only a part of the training set's labels."""
    run = task, variant, method, seed
    if leaf := graph.published(job_id("train", run_labels(*run, labels=condition))):
        return leaf
    settings = graph.settings(*run)
    if "training.pseudo_labels" not in task_of(task).own_settings:
        raise InputError(f"experiments.labels: is for masks and classes, and not for {task}")
    if settings.method.of:
        raise InputError(f"experiments.labels: {method} builds on another method; name one such as base or md")
    if condition not in LABEL_CONDITIONS:
        raise unknown("condition", condition, LABEL_CONDITIONS)
    labelling, pseudo_labels, smoothness = LABEL_CONDITIONS[condition]
    if labelling is None:
        return graph.train(*run)
    inputs = graph.training_inputs(settings) | {"targets": _withhold(graph, labelling, *run).output("prepared")}
    settings = settings.with_training(pseudo_labels=pseudo_labels, smoothness=smoothness)
    return graph.add("train", run_labels(*run, labels=condition), settings, inputs, model_plugins(settings))


def _withhold(graph: Graph, labelling: Labelling, task: str, variant: str, method: str, seed: int) -> Job:
    """Add the job that takes labels away from the training set."""
    run = task, variant, method, seed
    settings = graph.settings(*run)
    params: dict[str, object] = {"validation_fraction": settings.training.validation_fraction}
    if labelling != "scribbles":
        params["share"] = graph.params.experiments.labelled_share
    images = graph.image_inputs(settings, graph.arms[task][variant].train, for_training=True)
    inputs = {"prepared": images["prepared"]}
    plugins = task_of(task).modules("targets", "scoring")
    if labelling in ("diverse", "suggested"):
        inputs = images | {"run": train_under(graph, "fewest", *run).output("run")}
        plugins += model_plugins(settings)
        params |= graph.sampling
    return graph.add("withhold", run_labels(*run, labels=labelling), params, inputs, plugins)
