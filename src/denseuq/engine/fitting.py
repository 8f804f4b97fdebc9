"""What is fitted to a finished run, on the images that were held out of its training."""

from dataclasses import replace

import numpy as np

from denseuq.config.run import REGRESSIONS
from denseuq.data.pairs import pick
from denseuq.engine.batches import Dataset
from denseuq.engine.device import Device
from denseuq.engine.runs import Run, model_of
from denseuq.engine.sampling import sample_dataset

QUANTILE, IMAGES, PIXEL_STRIDE = 0.95, 32, 4


def fitted(run: Run, data: Dataset, device: Device) -> Run:
    """With the variance that PAvPU takes as wholly uncertain. Entropies already lie between 0 and 1."""
    settings, names = run.description.settings, data.prepared.names
    if settings.task not in REGRESSIONS:
        return run
    chosen = pick(run.description.validation_names or names, IMAGES, "scale")
    indices = [index for index, name in enumerate(names) if name in chosen]
    sampled = sample_dataset(model_of(run.description, run.weights), data, indices, device, settings.seed)
    variances = np.concatenate([m.decompose().total[::PIXEL_STRIDE, ::PIXEL_STRIDE].ravel() for m in sampled])
    scale = float(np.quantile(variances, QUANTILE))
    return replace(run, description=run.description.model_copy(update={"variance_scale": scale}))
