"""The stages that run a network get their device, images and encoder here."""

from contextlib import AbstractContextManager

import torch

from denseuq.engine.batches import Dataset, open_dataset
from denseuq.engine.device import Device
from denseuq.files import read_json
from denseuq.networks.encoders.identity import EncoderIdentity
from denseuq.study.job import Work
from denseuq.tasks.registry import task_of


def device_for(work: Work, precision: str) -> Device:
    """Return the device that trains in this precision, and note it for the job's record.

    Only now does the job take a GPU, so it holds none while it reads or checks its inputs.
    """
    torch.set_num_threads(work.site.threads)
    share = work.site.take_gpu()
    device = Device.best(precision)
    if share and device.is_gpu:
        device = device.limited_to(share)
    work.facts["device"] = str(device)
    return device


def sampling_device_for(work: Work, training_precision: str) -> Device:
    """Return the device on which a trained network predicts: that of `denseuq predict`, unless the study says so."""
    if work.params.get("sampling_precision") == "bfloat16":
        return device_for(work, "auto")
    device = device_for(work, training_precision).in_float32()
    work.facts["device"] = str(device)
    return device


def dataset_for(work: Work) -> AbstractContextManager[Dataset]:
    """Open the job's prepared images, with any features and any withheld targets."""
    inputs = work.inputs
    targets = task_of(work.labels["task"]).targets
    return open_dataset(inputs["prepared"], targets, inputs.get("features"), inputs.get("targets"))


def encoder_for(work: Work) -> EncoderIdentity | None:
    """Return the job's pretrained encoder, if it has one, and note it for the job's record."""
    if "encoder" not in work.inputs:
        return None
    identity = EncoderIdentity(**read_json(work.inputs["encoder"]))
    work.facts["pretrained"] = identity.summary
    return identity
