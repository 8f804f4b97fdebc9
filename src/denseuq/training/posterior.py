"""The run of a method that fits a distribution around another run's weights."""

from pathlib import Path

import torch

from denseuq.config.run import RunSettings
from denseuq.data.prepared import split_of, subset
from denseuq.engine.batches import Dataset
from denseuq.engine.description import read_description
from denseuq.engine.device import Device
from denseuq.engine.runs import Run, copied, read_summary, read_weights
from denseuq.methods.configured import ConfiguredModel
from denseuq.methods.weights.sampler import FittedSampler
from denseuq.work import chunks, progress

IMAGES, BATCH_SIZE = 256, 4


@torch.no_grad()
def with_a_posterior(settings: RunSettings, data: Dataset, source: Path, device: Device) -> Run:
    description = read_description(source)
    names = data.prepared.names
    with torch.random.fork_rng(devices=[]):
        model = ConfiguredModel(settings, description.encoder, len(names))
    model.start_from(read_weights(source))
    device.place(model).eval()
    trained_on, _ = split_of(data.prepared, settings.training.validation_fraction)
    parts = chunks(subset(names, trained_on, IMAGES, "posterior"), BATCH_SIZE)
    read = (data.batch(part, patch=settings.training.patch).inputs(device) for part in parts)
    assert isinstance(model.weights, FittedSampler)
    with device.autocast():
        model.weights.fit(model, progress(read, "fitting", len(parts)), description.training_images)
    changed = description.model_copy(update={"settings": settings})
    return Run(changed, copied(model.state_dict()), novelty=read_summary(source))
