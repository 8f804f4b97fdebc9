"""This module chooses the images that a run trains on, where that is not each of them once."""

import math

import numpy as np

from denseuq.config.run import MEMBER_SEED_STEP, RunSettings
from denseuq.data.prepared import subset
from denseuq.errors import InputError
from denseuq.training.schedule import RESAMPLING


def chosen_images(settings: RunSettings, names: list[str], available: list[int]) -> list[int]:
    """Return the part of the available images that `training.percent` or `training.few_images` leaves."""
    training = settings.training
    if not training.few_images:
        return subset(names, available, math.ceil(len(available) * (training.percent or 100) / 100), "percent")
    if training.few_images >= len(available):
        raise InputError(f"few_images: there are only {len(available)} images to train on; give fewer than that")
    return subset(names, available, training.few_images, f"few images {settings.seed % MEMBER_SEED_STEP}")


def resampled(settings: RunSettings, chosen: list[int]) -> list[int]:
    """Return a bootstrap sample of the images under `training.resample`, and else the images themselves."""
    if not settings.training.resample:
        return chosen
    return sorted(np.random.default_rng([settings.seed, RESAMPLING]).choice(chosen, len(chosen)).tolist())
