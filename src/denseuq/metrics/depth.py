"""The accuracy of one depth map, as Eigen et al. define it."""

import numpy as np

RATIO = 1.25
NAMES = ("delta1", "delta2", "delta3", "abs_rel", "rmse", "silog")


def ratio(predicted: np.ndarray, true: np.ndarray) -> np.ndarray:
    return np.maximum(predicted / true, true / predicted)


def accuracy(predicted: np.ndarray, true: np.ndarray) -> dict[str, float]:
    """Of the valid pixels, in metres. `scored` is 0 if there are none, so that the image enters no mean."""
    if not true.size:
        return dict.fromkeys(("scored", *NAMES), 0.0)
    predicted, true = predicted.astype(np.float64), true.astype(np.float64)
    ratios, error = ratio(predicted, true), predicted - true
    return {
        "scored": 1.0,
        **{f"delta{power}": (ratios < RATIO**power).mean() for power in (1, 2, 3)},
        "abs_rel": (np.abs(error) / true).mean(),
        "rmse": np.sqrt(np.square(error).mean()),
        "silog": 100 * np.log(predicted / true).std(),
    }
