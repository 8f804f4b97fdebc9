"""This stage trains a network, or assembles a run from those that it builds on."""

import logging
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from denseuq.config.labels import Labels
from denseuq.config.run import RunSettings
from denseuq.engine.runs import Run, assembled, save_run
from denseuq.errors import InputError
from denseuq.files import write_json
from denseuq.study.job import Work
from denseuq.study.stages.compute import dataset_for, device_for, encoder_for
from denseuq.training.loop import train
from denseuq.training.resuming import Resumable

log = logging.getLogger(__name__)

COPIED = ("prepared", "features")


def scratch_folder(setting: str) -> Path:
    """Return the folder that `cluster.node_scratch` names on this node."""
    folder = Path(os.path.expandvars(setting))
    if not folder.is_dir():
        raise InputError(f"cluster.node_scratch: {folder} is no folder on this node")
    return folder


@contextmanager
def _reading_from_the_node(work: Work) -> Iterator[Work]:
    """Yield the work with its images copied to the node's disk, or as it is if there is no such disk or no room.

    A training reads its images in every epoch, so the copy spares the shared disk.
    """
    shared = {role: work.inputs[role] for role in COPIED if role in work.inputs}
    folder = work.site.node_scratch and scratch_folder(work.site.node_scratch)
    if folder and shutil.disk_usage(folder).free < sum(path.stat().st_size for path in shared.values()):
        log.warning("%s has no room for the images, so they are read from the shared disk", folder)
        folder = None
    if not folder:
        yield work
        return
    with tempfile.TemporaryDirectory(prefix="denseuq-", dir=folder) as own:
        copies = {role: shutil.copyfile(path, Path(own, f"{role}.npz")) for role, path in shared.items()}
        log.debug("reading the images from %s", own)
        yield replace(work, inputs=work.inputs | copies)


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

    checkpoint = work.progress / "checkpoint.safetensors"
    with (
        Resumable(checkpoint, work.site.checkpoint_seconds, work.site.deadline, report) as callback,
        _reading_from_the_node(work) as nearby,
        dataset_for(nearby) as data,
    ):
        if class_names := data.prepared.header.get("class_names"):  # a COCO file's are known only once it is read
            labels = (settings.labels or Labels()).model_copy(update={"class_names": tuple(class_names)})
            settings = settings.model_copy(update={"labels": labels})
        device = device_for(work, settings.training.precision)
        trained = train(settings, data, encoder_for(work), device, callback, work.inputs.get("source0"))
    work.facts["resumed_at_step"] = callback.resumed_at
    return trained
