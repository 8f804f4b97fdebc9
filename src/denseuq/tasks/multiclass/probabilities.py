"""What a prediction of classes must look like."""

import numpy as np

from denseuq.errors import InputError
from denseuq.uncertainty.maps import sums_to_one


def check_probabilities(mean: np.ndarray, classes: int) -> None:
    if mean.shape[2:] != (classes,):
        raise InputError(f"`mean` must be probabilities shaped (height, width, {classes}), not {mean.shape}")
    if not (mean.min() >= 0 and sums_to_one(mean, 2)):
        raise InputError("`mean` must be probabilities that sum to 1 over the classes; apply a softmax to logits")
