"""This stage puts one run through one of the experiments."""

from importlib import import_module

from denseuq.metrics.statistics import save_statistics
from denseuq.study.job import Work
from denseuq.study.stages.compute import dataset_for


def run(work: Work) -> None:
    experiment = import_module(f"denseuq.study.experiments.{work.labels['experiment']}")
    with dataset_for(work) as data:
        found = experiment.conditions(work, data)
    save_statistics(work.outputs["statistics"], found)
