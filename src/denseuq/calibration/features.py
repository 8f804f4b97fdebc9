"""What a per-pixel temperature may read besides the logit. None of it depends on the image's size."""

from collections.abc import Iterator

import numpy as np
import scipy

from denseuq.data.images import resize
from denseuq.uncertainty.maps import Planes

# Neighbourhoods are averaged on a grid of this side, with Gaussians this many of its cells wide.
GRID, REACHES = 48, {"near": 1.5, "far": 6}
FAINT = np.float32(1e-3)


def _decades(values: np.ndarray) -> np.ndarray:
    """From -1, for anything under a thousandth, to 1."""
    return np.log10(np.minimum(values, 1) + FAINT) / np.float32(1.5) + 1


def features(planes: Planes) -> Iterator[tuple[str, np.ndarray]]:
    """The total map itself is none of them: it is the entropy of the mean, which the logit all but gives."""
    total = planes["total"]
    for name in "epistemic", "latent":
        if name in planes:
            yield name, _decades(planes[name] / (total + np.float32(1e-12)))
    if "noise" in planes:
        yield "noise", _decades(planes["noise"])
    coarse = resize(total, (GRID, GRID))
    for name, reach in REACHES.items():
        yield name, resize(_decades(scipy.ndimage.gaussian_filter(coarse, reach, mode="nearest")), total.shape)
    whole = coarse.mean() / (planes["mean"].mean() + FAINT)
    yield "image", np.broadcast_to(_decades(whole), total.shape)
