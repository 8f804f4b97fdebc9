"""What masks and classes share in scoring."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from denseuq.data.images import resize
from denseuq.data.target import Target, filled_from_labelled
from denseuq.metrics.annotators import BAND, BAND_WIDTHS, annotators_entropy, correlation_sums, sample_sums
from denseuq.metrics.distances import distance_from, outline_of
from denseuq.metrics.statistics import ImageStatistics
from denseuq.metrics.uncertainty_scores import judge_maps, judged_among, location_sums
from denseuq.planes import Make, OnDemand, changed, makers_of, where
from denseuq.tasks.scoring import ScoringOptions
from denseuq.uncertainty.maps import Maps, Planes

# The edge control falls to a half at this share of the image's diagonal from the predicted edge.
EDGE_REACH = 0.01
# The boundary reaches this many times as far from the true edge.
BOUNDARY = 2
# Added to an object's extents, so that an empty prediction scores high and not infinite.
SMALLEST_EXTENT = 1e-3


def resized_entropies(
    maps: Maps[np.ndarray],
    mean: np.ndarray,
    mask: np.ndarray | None,
    entropy: Callable[[np.ndarray], np.ndarray],
    most_bits: float,
) -> Maps[np.ndarray]:
    """Return the maps at the size of a resized `mean`. The entropy that resizing adds counts as aleatoric."""
    size = mean.shape[:2]
    # Added to the stored total, which stays exact where a float32 mean has rounded to 1 and lost its entropy.
    added = entropy(mean) - resize(entropy(maps.mean), size)
    total = (resize(maps.total, size) + added.clip(0)).clip(0, most_bits)
    epistemic = np.minimum(resize(maps.epistemic, size), total)
    aleatoric = total - epistemic
    latent = np.minimum(resize(maps.latent, size), aleatoric)
    noise, novelty = (None if plane is None else resize(plane, size) for plane in (maps.noise, maps.novelty))
    return Maps(mean, total, aleatoric, epistemic, latent, noise, mask, novelty, maps.image_novelty)


def near_edge(classes: np.ndarray) -> np.ndarray:
    """Return the edge control, which is 1 on an outline and falls with the distance from it."""
    edge = outline_of(classes)
    if not edge.any():
        return np.zeros(classes.shape, np.float32)
    distance = distance_from(edge)
    distance /= EDGE_REACH * math.hypot(*classes.shape)
    return np.divide(1, np.add(distance, 1, out=distance), out=distance)


def bands_around(classes: np.ndarray) -> dict[str, Make]:
    """Return what makes each band, which is a Gaussian of the distance from an outline, by its name as a control."""
    edge = outline_of(classes)
    distance = distance_from(edge) / math.hypot(*classes.shape) if edge.any() else np.zeros(classes.shape, np.float32)

    def band(width: float) -> np.ndarray:
        return np.exp(np.square(distance / width) / -2)

    return {f"{BAND}.{number}": partial(band, width) for number, width in enumerate(BAND_WIDTHS)}


def outline_length(classes: np.ndarray) -> float:
    """Return the length of the outlines between classes, with the image as a unit square or cube."""
    lines = [classes.size // side for side in classes.shape]  # along each axis
    steps = (np.count_nonzero(np.diff(classes, axis=axis)) / count for axis, count in enumerate(lines))
    return sum(steps) + SMALLEST_EXTENT


def judge_disagreement(
    planes: Planes,
    predicted: np.ndarray,
    labels: Target,
    samples: np.ndarray | None,
    levels_at: Callable[[np.ndarray], np.ndarray],
    background: int | None = None,
    entropy: np.ndarray | None = None,
) -> ImageStatistics:
    """Compare maps and samples of class numbers with the annotators, on the pixels that all labelled.

    `levels_at` gives the samples' control, the level sets of the probability, as (samples, pixels) at a mask's pixels.
    `entropy` is their disagreement, for labels that hold only the outcome of a vote.
    """
    annotators = labels.each()
    shared = np.logical_and.reduce([one.labelled[0] for one in annotators])
    if (len(annotators) < 2 and entropy is None) or not shared.any():
        return {}
    true = np.stack([one.values[0][shared] for one in annotators])
    maps = makers_of(changed(judged_among(planes), lambda plane: resize(plane, labels.size)))
    if maps:
        predicted = filled_from_labelled({"classes": predicted}, shared)["classes"]
        maps |= {"control_edge": partial(near_edge, predicted)} | bands_around(predicted)
    if maps and background is not None:  # annotators often differ on whether there is an object at all
        maps["control_object"] = lambda: (predicted != background).astype(np.float32)
    disagreement = annotators_entropy(true) if entropy is None else entropy[shared]
    statistics = correlation_sums(changed(OnDemand(maps), lambda plane: plane[shared]), disagreement)
    if len(annotators) < 2:
        return statistics
    statistics |= sample_sums(levels_at(shared), true, background, "_control_levels")
    if samples is None:
        return statistics
    drawn = np.stack([resize(sample, labels.size, nearest=True)[shared] for sample in samples])
    return statistics | sample_sums(drawn, true, background)


def judge_entropies(
    name: str,
    maps: Planes,
    classes: tuple[np.ndarray, np.ndarray],
    error: np.ndarray,
    labelled: np.ndarray,
    regions: np.ndarray,
    options: ScoringOptions,
    most_bits: float = 1,
) -> ImageStatistics:
    """Judge each map against the predicted and true `classes`, and the `error`, 1 less the true class's share."""
    predicted, true = classes
    known = where(labelled)
    statistics = location_sums(changed(maps, known), known(near_edge(true) >= 1 / (1 + BOUNDARY)))

    def to_share(map_name: str, values: np.ndarray) -> np.ndarray:
        return values / np.float32(most_bits) if map_name in maps and most_bits != 1 else values

    judged = changed(OnDemand(makers_of(maps) | {"control_edge": lambda: near_edge(predicted)}), known)
    shares = to_share if options.with_pavpu else None
    return statistics | judge_maps(
        name, judged, known(predicted != true), known(error), known(regions), options.thresholds, shares
    )
