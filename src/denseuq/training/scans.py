"""A training on scans takes from its images how they are read, and how large its patches need to be."""

import math
from dataclasses import replace

import numpy as np

from denseuq.config.recipe import OwnModule
from denseuq.config.run import RunSettings
from denseuq.config.scans import Scans
from denseuq.engine.batches import Dataset
from denseuq.engine.parts import MULTIPLE

SMALLEST_PATCH = 32


def for_its_scans(settings: RunSettings, data: Dataset) -> tuple[RunSettings, Dataset]:
    """Return the settings and the data set with all that the images settle. Photographs settle nothing."""
    header = data.prepared.header
    if "scans" not in header:
        return settings.with_network(scans=None), data
    scans = Scans(**header["scans"])
    if isinstance(settings.network.encoder, OwnModule):  # its first layer has the channels of one slice
        scans = scans.model_copy(update={"neighbours": 0})
    settings = settings.with_network(scans=scans)
    patch = settings.training.patch
    # A network whose tiles are larger than its patches takes any size, so a patch need not exceed the images.
    if patch and (settings.network.tile or 0) > max(patch):
        sides = [np.delete(header["usual_size"], axis) for axis in scans.sliced_axes] or [header["usual_size"]]
        enough = max(math.ceil(np.median(sides) / MULTIPLE) * MULTIPLE, SMALLEST_PATCH)
        settings = settings.with_training(patch=tuple(min(side, enough) for side in patch))
    return settings, replace(data, network=settings.network)
