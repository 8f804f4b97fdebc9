"""This stage trains a network, or assembles a run from those that it builds on."""

from dataclasses import replace

from denseuq.config.labels import Labels
from denseuq.config.run import RunSettings
from denseuq.engine.runs import Run, assembled, save_run
from denseuq.files import write_json
from denseuq.study.job import Work
from denseuq.study.node_scratch import reading_from_the_node
from denseuq.study.stages.compute import dataset_for, device_for, encoder_for
from denseuq.training.loop import train
from denseuq.training.resuming import Resumable


def run(work: Work) -> None:
    settings = RunSettings(**work.params)
    sources = [work.inputs[f"source{number}"] for number in range(len(settings.source_seeds))]
    trained = _train(settings, work) if settings.method.trains else assembled(settings, sources)
    description = trained.description.model_copy(update={"run_id": work.run_id})
    save_run(replace(trained, description=description), work.outputs["run"])


def _train(settings: RunSettings, work: Work) -> Run:
    """Train the network, from a checkpoint if there is one, and report each epoch for the tracker."""

    def report(history: list[dict[str, float]]) -> None:
        live = {"run_id": work.run_id, "labels": work.labels, "settings": work.params, "history": history}
        write_json(work.site.live, live)

    # Named after the job's identity, so that other settings, code or data never resume from it.
    checkpoint = work.site.checkpoints / work.run_id / "checkpoint.safetensors"
    with (
        Resumable(checkpoint, work.site.checkpoint_seconds, work.site.deadline, report) as callback,
        reading_from_the_node(work) as nearby,
        dataset_for(nearby) as data,
    ):
        if class_names := data.prepared.header.get("class_names"):  # a COCO file's are known only once it is read
            labels = (settings.labels or Labels()).model_copy(update={"class_names": tuple(class_names)})
            settings = settings.model_copy(update={"labels": labels})
        device = device_for(work, settings.training.precision)
        trained = train(settings, data, encoder_for(work), device, callback, work.inputs.get("source0"))
    work.facts["resumed_at_step"] = callback.resumed_at
    return trained
