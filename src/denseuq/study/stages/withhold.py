"""This stage takes labels away from a training set. Its validation images keep all of theirs."""

import numpy as np

from denseuq.data.prepared import split_of, subset
from denseuq.data.scribbles import scribbled
from denseuq.data.store import write_store
from denseuq.data.target import Target
from denseuq.engine.batches import Dataset
from denseuq.engine.candidates import assess, suggested
from denseuq.engine.runs import load_model
from denseuq.engine.sampling import inputs_of_dataset
from denseuq.errors import InputError
from denseuq.study.job import Work
from denseuq.study.stages.compute import dataset_for, sampling_device_for


def run(work: Work) -> None:
    as_scribbles = work.labels["labels"] == "scribbles"
    with dataset_for(work) as data, write_store(work.outputs["prepared"], "prepared", compress=True) as store:
        if "scans" in data.prepared.header:
            raise InputError("the labels experiment is for photographs; leave scans and rasters out of it")
        train_indices, validation_indices = split_of(data.prepared, work.params["validation_fraction"])
        unlabelled = set() if as_scribbles else set(train_indices) - set(_labelled_indices(work, data, train_indices))
        for index in range(len(data.prepared.names)):
            target = data.target(index)
            if index in unlabelled:
                target = Target.blank(target.size, target.values.dtype)
            elif as_scribbles and index not in validation_indices:
                target = _scribbles(data, target.each()[0])
            store.add(index, data.targets.pack(target))
        store.header |= data.prepared.header | {"validation": validation_indices, "unlabelled": sorted(unlabelled)}


def _labelled_indices(work: Work, data: Dataset, train_indices: list[int]) -> list[int]:
    """Return the images that keep their labels. Each seed has others, and all its choices begin with its `fewest`."""
    labelling = work.labels["labels"]
    seed = work.labels["seed"]
    count = max(round(work.params["share"] * len(train_indices)), 2)
    chosen = subset(data.prepared.names, train_indices, count if labelling == "few" else count // 2, f"labels {seed}")
    if "run" not in work.inputs:
        return chosen
    model = load_model(work.inputs["run"])
    others = sorted(set(train_indices) - set(chosen))
    device = sampling_device_for(work, model.settings.training.precision)
    batches = inputs_of_dataset(model, data, others, device)
    found = [candidate for inputs in batches for candidate in assess(model, inputs, device, seed)]
    places = suggested(found, count - len(chosen), by_uncertainty=labelling == "suggested")
    return chosen + [others[place] for place in places]


def _scribbles(data: Dataset, target: Target) -> Target:
    values, labelled = target.only()
    strokes = scribbled(data.targets.classes_of(values), labelled)
    return Target.of(np.where(strokes, values, 0), strokes)
