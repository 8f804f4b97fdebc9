from denseuq.config.labels import Window
from denseuq.data.store import write_store
from denseuq.engine.description import read_description
from denseuq.engine.distillation import agreement_with_teacher
from denseuq.engine.runs import load_model
from denseuq.engine.sampling import BATCH_SIZE, sample_dataset, whole_samples_of_dataset
from denseuq.errors import InputError
from denseuq.study.job import Work
from denseuq.study.stages.compute import dataset_for, sampling_device_for
from denseuq.study.stages.sampled import Stopwatch, about_run
from denseuq.uncertainty.maps import SAMPLES, pack


def run(work: Work) -> None:
    description, model = read_description(work.inputs["run"]), load_model(work.inputs["run"])
    device = sampling_device_for(work, model.settings.training.precision)
    with (
        dataset_for(work) as data,
        write_store(work.outputs["moments"], "moments") as store,
    ):
        _require_the_window(description.window, data.prepared.header.get("window"), work.labels["dataset"])
        names, watch = data.prepared.names, Stopwatch()
        if device.is_gpu:  # CUDA loads its kernels on first use, which is no cost of the method
            list(sample_dataset(model, data, range(len(names))[:BATCH_SIZE], device, model.settings.seed))
        sampled = watch.over(sample_dataset(model, data, range(len(names)), device, model.settings.seed))
        for index, moments in enumerate(sampled):
            store.add(index, pack(moments))
        if data.prepared.header.get("several_annotators") and model.task.likelihood != "gaussian":
            drawn = whole_samples_of_dataset(model, data, range(len(names)), device, model.settings.seed, SAMPLES)
            for index, samples in enumerate(drawn):
                store.add(index, {"samples": samples})
        work.facts["seconds_per_image"] = round(watch.seconds / len(names), 6)
        # Statistics that only the model can give, which `evaluate` adds to its own.
        seed = model.settings.seed
        measured = agreement_with_teacher(model, data, device, seed) if model.one_pass else [{}] * len(names)
        store.header |= {
            "names": names,
            "about": work.labels | about_run(description),
            "measured": measured,
            "class_names": model.task.labels.class_names,
        }


def _require_the_window(trained: Window | None, tested: list[float] | None, dataset: str) -> None:
    if trained and tested and list(trained) != tested:
        raise InputError(
            f"{dataset}: its images were read through the window {tested}, and the training images through another; "
            f"add `window: {list(trained)}` to its dataset.yaml"
        )
