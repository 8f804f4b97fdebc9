"""This module brings each channel of a scan to the scale of a photograph, by a rule that suits the channel."""

from collections.abc import Iterable, Sequence

import numpy as np

from denseuq.config.labels import Window
from denseuq.config.scans import Rule
from denseuq.data.scans import Scan

# The mean and the deviation of a photograph's values, which run from 0 to 1.
GREY, CONTRAST = 0.45, 0.225
OUTLYING = 0.005  # the share of the pixels, at either end, that a fitted window leaves out
FARTHEST = 1000  # deviations from the mean, so that a hot pixel stays within half precision


def mean_and_deviation(parts: Iterable[Scan]) -> np.ndarray:
    """Return each channel's mean and deviation over the valid pixels of all parts of a scan, as two rows."""
    counts, means, variances = [], [], []
    for scan in parts:
        valid = np.ones(scan.size, bool) if scan.valid is None else scan.valid
        for values, chosen in zip(np.array_split(scan.values, 16), np.array_split(valid, 16), strict=True):
            if chosen.any():
                pixels = values.reshape(-1, scan.channels) if chosen.all() else values[chosen]
                planes = np.ascontiguousarray(pixels.T, np.float64)
                counts.append(len(pixels))
                means.append(planes.mean(1))
                variances.append(planes.var(1))
    if not counts:
        return np.array([[0.0], [1.0]]).repeat(scan.channels, 1)
    mean = np.average(means, 0, counts)
    deviation = np.sqrt(np.average(np.add(variances, np.square(means - mean)), 0, counts))
    return np.stack([mean, np.where(deviation > 0, deviation, 1)])


def scaled(
    scan: Scan, rules: Sequence[Rule], statistics: np.ndarray | None = None, *, as_a_photograph: bool = True
) -> np.ndarray:
    """Return float32 values, with each window from 0 to 1, and a plain grey where there is no data.

    A channel under `scan` gets the mean and the deviation of a photograph, or else 0 and 1. For a part of a scan,
    `statistics` are the `mean_and_deviation` of the whole.
    """
    grey, contrast = (GREY, CONTRAST) if as_a_photograph else (0, 1)
    if statistics is None and "scan" in rules:
        statistics = mean_and_deviation([scan])
    planes = np.empty((len(rules), *scan.size), np.float32)
    for channel, (plane, rule) in enumerate(zip(planes, rules, strict=True)):
        plane[:] = scan.values[..., channel]
        if rule == "scan":
            assert statistics is not None
            start, width = statistics[:, channel].tolist()
        else:
            start, width = rule[0], rule[1] - rule[0]
        with np.errstate(over="ignore"):  # the value of no data may be the lowest that there is
            plane -= start
            plane /= width
        plane.clip(*((-FARTHEST, FARTHEST) if rule == "scan" else (0, 1)), out=plane)
        if rule == "scan":
            plane *= contrast
            plane += grey
        if scan.valid is not None:
            plane[~scan.valid] = grey
    return np.moveaxis(planes, 0, -1)


def fitted_window(everywhere: np.ndarray, on_objects: np.ndarray, *, is_ct: bool) -> Window:
    """Return the window for a channel with these samples of its values.

    It spans all that is usual and all that objects show. In CT it spans the objects alone, as nnU-Net's does, since
    air and bone would leave soft tissue no contrast.
    """
    samples = [on_objects] if is_ct and on_objects.size and np.ptp(on_objects) else [everywhere, on_objects]
    ends = [np.quantile(each, (OUTLYING, 1 - OUTLYING)) for each in samples if each.size] or [np.arange(2.0)]
    low, high = np.min(ends), np.max(ends)
    if low == high and everywhere.size:  # a rare signal on an even ground
        low, high = everywhere.min(), everywhere.max()
    # Rounded, so that the window which is printed is the one that is used.
    low, high = (float(f"{end:.7g}") for end in (low, high))
    return low, high if high > low else low + max(abs(low), 1)


def as_grey_levels(image: np.ndarray) -> np.ndarray:
    """Return uint8 RGB for an image as networks get it, which for a photograph is the image itself."""
    if image.dtype == np.uint8:
        return image
    shown = image[..., :3] if image.shape[-1] >= 3 and image.ndim == 3 else image[..., [0, 0, 0]]
    return np.rint(shown.astype(np.float32).clip(0, 1) * 255).astype(np.uint8)
