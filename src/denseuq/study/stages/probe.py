from importlib import import_module

from denseuq.engine.batches import open_dataset
from denseuq.metrics.statistics import save_statistics
from denseuq.study.job import Work


def run(work: Work) -> None:
    experiment = import_module(f"denseuq.study.experiments.{work.labels['experiment']}")
    with open_dataset(work.inputs["prepared"], work.inputs.get("features")) as data:
        found = experiment.conditions(work, data)
    save_statistics(work.outputs["statistics"], {name: s.in_blocks(work.params["blocks"]) for name, s in found.items()})
