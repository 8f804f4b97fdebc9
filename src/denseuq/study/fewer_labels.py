"""The trainings of the experiment `labels`, each of which is shown only a part of the training set's labels."""

from denseuq.config.experiments import LABEL_CONDITIONS, Labelling
from denseuq.errors import InputError, unknown
from denseuq.study.graph import Graph, model_plugins
from denseuq.study.job import Job
from denseuq.tasks.registry import task_of


def train_under(graph: Graph, condition: str, task: str, variant: str, method: str, seed: int) -> Job:
    run, settings = (task, variant, method, seed), graph.settings(task, variant, method, seed)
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
    return graph.add("train", _labels(condition, *run), settings, inputs, model_plugins(settings))


def _withhold(graph: Graph, labelling: Labelling, task: str, variant: str, method: str, seed: int) -> Job:
    run, settings = (task, variant, method, seed), graph.settings(task, variant, method, seed)
    params: dict[str, object] = {"validation_fraction": settings.training.validation_fraction}
    params |= {} if labelling == "scribbles" else {"share": graph.params.experiments.labelled_share}
    images = graph.images(settings, graph.arms[task][variant].train, True)
    inputs, plugins = {"prepared": images["prepared"]}, task_of(task).modules("targets", "scoring")
    if labelling in ("diverse", "suggested"):
        first = train_under(graph, "fewest", *run)
        inputs, plugins = images | {"run": first.output("run")}, (*plugins, *first.plugins)
        params |= graph.sampling
    return graph.add("withhold", _labels(labelling, *run), params, inputs, plugins)


def _labels(condition: str, task: str, variant: str, method: str, seed: int) -> dict[str, str | int]:
    return {"task": task, "variant": variant, "method": method, "labels": condition, "seed": seed}
