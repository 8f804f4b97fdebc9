"""Sampling one run on one test set."""

from denseuq.config.labels import Window
from denseuq.data.images import Picture
from denseuq.data.store import write_store
from denseuq.engine.description import read_description
from denseuq.engine.distillation import agreement_with_teacher
from denseuq.engine.sampling import BATCH_SIZE
from denseuq.errors import InputError
from denseuq.predictor import Predictor
from denseuq.study.job import Work
from denseuq.study.stages.compute import dataset_for, sampling_device_for
from denseuq.study.stages.sampled import Stopwatch, about_run
from denseuq.uncertainty.maps import SAMPLES, pack


def run(work: Work) -> None:
    description = read_description(work.inputs["run"])
    seed = description.settings.seed
    device = sampling_device_for(work, description.settings.training.precision)
    predictor = Predictor(work.inputs["run"], device, precision="float32")
    backend = predictor.in_torch
    with dataset_for(work) as data, write_store(work.outputs["moments"], "moments") as store:
        _require_the_window(predictor.window, data.prepared.header.get("window"), work.labels["dataset"])
        names = data.prepared.names
        indices = range(len(names))
        if device.is_gpu:  # CUDA loads its kernels on first use, which is no cost of the method
            list(backend.moments_of(data, indices[:BATCH_SIZE], seed))
        watch = Stopwatch()
        for index, moments in enumerate(watch.over(backend.moments_of(data, indices, seed))):
            store.add(index, pack(moments))
        work.facts["seconds_per_image"] = round(watch.seconds / len(names), 6)
        if data.prepared.header.get("several_annotators") and predictor.of_task.likelihood != "gaussian":
            for index, samples in enumerate(backend.samples_of(data, indices, SAMPLES, seed)):
                store.add(index, {"samples": samples})
        pictures = (Picture(name, data.prepared.array(index, "image")) for index, name in enumerate(names))
        model = backend.model
        store.header |= {
            "names": names,
            "about": work.labels | about_run(description),
            # Statistics that only the model can give, which `evaluate` adds to its own.
            "measured": agreement_with_teacher(model, data, device, seed) if model.one_pass else [{}] * len(names),
            "class_names": predictor.of_task.labels.class_names,
            "seen": [picture.name for picture in pictures if predictor.has_seen(picture)],
        }


def _require_the_window(trained: Window | None, tested: list[float] | None, dataset: str) -> None:
    if trained and tested and list(trained) != tested:
        raise InputError(
            f"{dataset}: its images were read through the window {tested}, and the training images through another; "
            f"add `window: {list(trained)}` to its dataset.yaml"
        )
