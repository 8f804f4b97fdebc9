"""The targets of a training set with fewer labels. Its validation images keep all of theirs."""

import numpy as np

from denseuq.data.prepared import split_of, subset
from denseuq.data.scribbles import scribbled
from denseuq.data.store import write_store
from denseuq.data.target import Target
from denseuq.engine.batches import Dataset
from denseuq.engine.candidates import assess, suggested
from denseuq.engine.runs import load_model
from denseuq.engine.sampling import inputs_of_dataset
from denseuq.study.job import Work
from denseuq.study.stages.compute import dataset_for, sampling_device_for


def run(work: Work) -> None:
    as_scribbles = work.labels["labels"] == "scribbles"
    with dataset_for(work) as data, write_store(work.outputs["prepared"], "prepared", compress=True) as store:
        fitted, held_out = split_of(data.prepared, work.params["validation_fraction"])
        unlabelled = set() if as_scribbles else set(fitted) - set(_labelled(work, data, fitted))
        for index in range(len(data.prepared.names)):
            target = data.target(index)
            if index in unlabelled:
                target = Target.blank(target.size, target.values.dtype)
            elif as_scribbles and index not in held_out:
                target = _scribbles(data, target.each()[0])
            store.add(index, data.targets.pack(target))
        store.header |= data.prepared.header | {"validation": held_out, "unlabelled": sorted(unlabelled)}


def _labelled(work: Work, data: Dataset, fitted: list[int]) -> list[int]:
    """Each seed has other random images, and all its choices begin with the same `fewest`."""
    labelling, seed, count = (
        work.labels["labels"],
        work.labels["seed"],
        max(round(work.params["share"] * len(fitted)), 2),
    )
    chosen = subset(data.prepared.names, fitted, count if labelling == "few" else count // 2, f"labels {seed}")
    if "run" not in work.inputs:
        return chosen
    model, others = load_model(work.inputs["run"]), sorted(set(fitted) - set(chosen))
    device = sampling_device_for(work, model.settings.training.precision)
    batches = inputs_of_dataset(model, data, others, device)
    found = [candidate for inputs in batches for candidate in assess(model, inputs, device, seed)]
    places = suggested(found, count - len(chosen), by_uncertainty=labelling == "suggested")
    return chosen + [others[place] for place in places]


def _scribbles(data: Dataset, target: Target) -> Target:
    values, labelled = target.only()
    strokes = scribbled(data.targets.classes_of(values), labelled)
    return Target.of(np.where(strokes, values, 0), strokes)
