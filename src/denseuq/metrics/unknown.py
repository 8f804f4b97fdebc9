"""These scores tell how well a map finds objects of a kind that its model never saw.

Scores:
    unknown_auroc, unknown_ap: Under `unknown` and `left_out`, a map's AUROC and average precision for the unknown
        pixels of all images. One control is `constant`, and the other falls with the distance from the `centre`.
    unknown_fpr: Its false positive rate at a recall of {RECALL:%}.
    unknown_ap_small, unknown_ap_medium, unknown_ap_large: The average precision for objects of one size, where the
        others count neither as found nor as false. The bounds are COCO's, a three-hundredth and 3% of the image.
"""

import math

import numpy as np
import scipy

from denseuq.metrics.ranking import average_precision, false_positive_rate, fine_histogram, ranking_auroc
from denseuq.metrics.statistics import ImageStatistics, Sums
from denseuq.metrics.uncertainty_scores import maps_in
from denseuq.uncertainty.maps import Planes

PREFIX = "unknown."
CONTROLS = ("control_constant", "control_centre")
JOINED = "joined"
ENTROPY_WEIGHT = 0.25
RECALL = 0.95
SIZES = ("small", "medium", "large")
# These are COCO's bounds between the sizes, 32 and 96 pixels squared, as shares of its usual 640x480.
SIZE_BOUNDS = (1 / 300, 3 / 100)


def _size_of_objects(unknown: np.ndarray) -> np.ndarray:
    """Return each pixel's place in `SIZES`, by the connected object that it belongs to, or -1 outside any."""
    objects, _ = scipy.ndimage.label(unknown, np.ones([3 for _ in unknown.shape]))
    places = np.digitize(np.bincount(objects.ravel()) / unknown.size, SIZE_BOUNDS)
    return np.where(unknown, places[objects], -1)


def with_joined_map(maps: Planes, classes: int) -> Planes:
    """Return the maps and, if there is novelty, that map raised by up to a quarter where the entropy is high."""
    if "novelty" not in maps:
        return maps
    return {**maps, JOINED: maps["novelty"] * (1 + ENTROPY_WEIGHT * maps["total"] / math.log2(max(classes, 2)))}


def unknown_sums(maps: Planes, unknown: np.ndarray, labelled: np.ndarray) -> ImageStatistics:
    """Return the histograms of each map and of two controls, for all unknown objects and for those of each size.

    One control is constant, and the other knows that photographers centre their subject. For one size, the objects of
    other sizes count neither as found nor as false.
    """
    from_centre = np.linalg.norm(
        np.meshgrid(*(np.linspace(-1, 1, side) for side in unknown.shape), indexing="ij"), axis=0
    )
    controls = dict(zip(CONTROLS, (np.ones(unknown.shape), 2 - from_centre), strict=True))
    sizes = _size_of_objects(unknown & labelled)
    counted = {"": labelled} | {f"{size}.": labelled & np.isin(sizes, (-1, place)) for place, size in enumerate(SIZES)}
    return {
        f"{PREFIX}{size}{name}": fine_histogram(plane[pixels], unknown[pixels], unknown[pixels])
        for name, plane in {**maps, **controls}.items()
        for size, pixels in counted.items()
    }


def unknown_scores(sums: Sums) -> dict[str, np.ndarray]:
    """Return each map's AUROC, average precision and false positive rate, and its average precision by size."""
    scores = {}
    for name in (name for name in (*maps_in(sums), *CONTROLS) if PREFIX + name in sums):
        count, unknown, _ = np.moveaxis(sums[PREFIX + name], -2, 0)
        scores[f"unknown_auroc_{name}"] = ranking_auroc(count, unknown)
        scores[f"unknown_ap_{name}"] = average_precision(count, unknown)
        scores[f"unknown_fpr_{name}"] = false_positive_rate(count, unknown, RECALL)
        for size in (size for size in SIZES if f"{PREFIX}{size}.{name}" in sums):
            count, unknown, _ = np.moveaxis(sums[f"{PREFIX}{size}.{name}"], -2, 0)
            scores[f"unknown_ap_{size}_{name}"] = average_precision(count, unknown)
    return scores
