"""This module judges uncertainty maps against the errors that they should reveal, whatever the task.

A score's plain name judges the total map, and an ending such as `_epistemic` or `_relative` names another. Most errors
lie near the outline of the prediction, so almost any map seems to find them. Each score is therefore also given for
these controls.

Ending | The map:
    `_control_random`: It holds random numbers.
    `_control_edge`: It is 1 / (1 + the distance to the predicted outline, in hundredths of the diagonal). In a volume,
        a distance beyond {metrics.distances.FARTHEST} voxels counts as that. For depth and deblurring, it is the
        prediction's gradient.
    `_control_depth`: It is the predicted depth, since errors grow with it.
    `_control_error`: It is the true absolute error, which is the best that is possible.
"""

import zlib
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from denseuq.metrics.agreement import correlation, correlation_scores
from denseuq.metrics.ranking import fine_histogram, kept_precision, ranking_scores
from denseuq.metrics.statistics import ImageStatistics, Sums, means_over_images, scored_images
from denseuq.planes import OnDemand, makers_of, summed

BIN_CENTRES = (np.arange(10) + 0.5) / 10  # the thresholds of PAvPU
JUDGED_MAPS = ("total", "aleatoric", "epistemic", "latent", "noise", "novelty")
MAPS = (*JUDGED_MAPS, "relative", "relative_shape")  # all that a prediction may hold
ORACLE = "control_error"
KEPT_PERCENTS = (90, 80, 50)


def patch_counts(
    regions: np.ndarray,
    right: np.ndarray,
    uncertainty: np.ndarray,
    thresholds: tuple[float, float] | None,
    to_share: Callable[[np.ndarray], np.ndarray] = lambda values: values,
) -> np.ndarray:
    """Return n_ac, n_au, n_ic and n_iu, shaped (4, thresholds). Unless fixed, the thresholds sweep ten bin centres."""
    length = int(regions.max(initial=0)) + 1

    def sums_of(part: np.ndarray, is_right: np.ndarray, values: np.ndarray) -> np.ndarray:
        weights = is_right, to_share(values)
        # A region's pixels come in long runs, and adding up a run is much quicker than counting each pixel.
        starts = np.flatnonzero(np.append(part.size > 0, part[1:] != part[:-1]))
        runs = [np.diff(starts, append=part.size), *(np.add.reduceat(each, starts, dtype=float) for each in weights)]
        return np.stack([np.bincount(part[starts], each, length) for each in runs])

    size, *sums = summed(sums_of, regions, right, uncertainty)
    accuracy, doubt = (each[size > 0] / size[size > 0] for each in sums)
    h_a, h_u = (BIN_CENTRES, BIN_CENTRES) if thresholds is None else np.array(thresholds)[:, None]
    accurate, uncertain = accuracy > h_a[:, None], doubt > h_u[:, None]  # the accuracy of Eq. 46
    cells = (accurate & ~uncertain, accurate & uncertain, ~accurate & ~uncertain, ~accurate & uncertain)
    return np.stack(cells).sum(-1).astype(np.int32)


def pavpu_scores(counts: np.ndarray) -> dict[str, np.ndarray]:
    """Return the scores that compare the accuracy of patches with their uncertainty (Eq. 42-46).

    PAvPU counts superpixels, or squares if there are no images, or cubes in a volume. Its thresholds of accuracy and of
    uncertainty move together from 0.05 to 0.95, and one that gives 0/0 is left out. `--square 4 --thresholds 0.5 0.4`
    gives its original form. A variance is first divided by the stored `scale`, which is the 95th percentile of the
    total on the validation images. The relative map counts as a half where the deviation is a quarter of the depth.
    Novelty has no largest value, and so no PAvPU.

    **Do not read PAvPU alone.** It rewards an accurate model that is never uncertain, so a faint map can beat even the
    true error.

    Scores:
        p_accurate_certain: The share of the certain patches that is accurate (Eq. 42).
        p_uncertain_inaccurate: The share of the inaccurate patches that is uncertain (Eq. 43).
        pavpu: The share of the patches that is accurate and certain, or inaccurate and uncertain (Eq. 44).
        p_accurate_gain: `p_accurate_certain` less that of a constant map.
    """
    n_ac, n_au, n_ic, n_iu = np.moveaxis(counts, -2, 0)
    return {
        "p_accurate_certain": _mean_ratio(n_ac, n_ac + n_ic),  # Eq. 42
        "p_uncertain_inaccurate": _mean_ratio(n_iu, n_ic + n_iu),  # Eq. 43
        "pavpu": _mean_ratio(n_ac + n_iu, n_ac + n_au + n_ic + n_iu),  # Eq. 44
    }


def certain_gain(counts: np.ndarray) -> np.ndarray:
    """Return Eq. 42 less the accurate share of all patches at the same thresholds. A constant map gains nothing."""
    n_ac, n_au, n_ic, _ = np.moveaxis(counts, -2, 0)
    certain = n_ac + n_ic
    with np.errstate(invalid="ignore"):
        return _mean_ratio(n_ac - certain * (n_ac + n_au) / counts.sum(-2), certain)


def _mean_ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Return the mean of a ratio over the thresholds, without those at which it is 0/0."""
    with np.errstate(invalid="ignore"):
        return np.nansum(part / whole, axis=-1) / (whole > 0).sum(-1)


def judged_among(planes: Mapping[str, np.ndarray]) -> Mapping[str, np.ndarray]:
    return OnDemand(makers_of(planes, JUDGED_MAPS))


def judge_maps(
    image_name: str,
    maps: Mapping[str, np.ndarray],
    wrong: np.ndarray,
    error: np.ndarray,
    regions: np.ndarray,
    thresholds: tuple[float, float] | None,
    to_share: Callable[[str, np.ndarray], np.ndarray] | None = lambda name, values: values,
) -> ImageStatistics:
    """Return the statistics of each map, and of two controls: a random map, and the true error.

    `to_share` brings a map between 0 and 1 for PAvPU, which is left out without it.
    """
    rng = np.random.default_rng(zlib.crc32(image_name.encode(errors="replace")))
    right = ~wrong
    statistics: ImageStatistics = {}
    controls = {"control_random": lambda: rng.random(error.shape, np.float32), ORACLE: lambda: error}
    for name, make in (makers_of(maps) | controls).items():
        values = make()
        statistics[f"level.{name}"] = _mean(values)
        statistics[f"ranking.{name}"] = fine_histogram(values, wrong, error)
        if to_share and name != "novelty":  # which has no largest value
            statistics[f"pavpu.{name}"] = patch_counts(regions, right, values, thresholds, partial(to_share, name))
        del values  # before the next is made
    for name in sorted({"epistemic", "noise"} & maps.keys()) if "aleatoric" in maps else ():
        statistics |= correlation(f"aleatoric_{name}", maps["aleatoric"], maps[name])
    for name in sorted({"aleatoric", "noise"} & maps.keys()):
        statistics[f"square.{name}"] = summed(_squares, maps[name]) / max(error.size, 1)
    return statistics


def levels(maps: Mapping[str, np.ndarray]) -> ImageStatistics:
    """Return only those statistics of `judge_maps` that give each map's mean."""
    return {f"level.{name}": _mean(values) for name, values in maps.items()}


def _squares(values: np.ndarray) -> np.ndarray:
    return np.square(values, dtype=np.float64).sum()


def _mean(values: np.ndarray) -> float:
    return float(values.sum(dtype=np.float64) / max(values.size, 1))


def map_scores(sums: Sums) -> dict[str, np.ndarray]:
    """Return the scores of every map. A bare name, such as `ause`, judges the total map; `ause_epistemic` another."""
    scores: dict[str, np.ndarray] = {}
    images = scored_images(sums)
    for name in maps_in(sums):
        found = pavpu_scores(sums[f"pavpu.{name}"]) if f"pavpu.{name}" in sums else {}
        if found and name in JUDGED_MAPS:
            found["p_accurate_gain"] = certain_gain(sums[f"pavpu.{name}"])
        if f"ranking.{name}" in sums:
            found |= ranking_scores(sums[f"ranking.{name}"], sums[f"ranking.{ORACLE}"])
        if name in JUDGED_MAPS:
            found["mean_uncertainty"] = sums[f"level.{name}"] / images
        if f"square.{name}" in sums:  # how far the map is from a constant
            found["deviation"] = np.sqrt((sums[f"square.{name}"] / images - found["mean_uncertainty"] ** 2).clip(0))
        scores |= {_score_name(metric, name): value for metric, value in found.items()}
    return scores | correlation_scores(sums)


def kept_precision_scores(sums: Sums) -> dict[str, np.ndarray]:
    """Return Kendall and Gal's precision: the share that is right among the pixels that a map is surest of.

    Scores:
        precision_kept_<n>: The pixel accuracy on n percent of the set's pixels, the most certain first. n is
            {KEPT_PERCENTS:or}.
    """
    return {
        _score_name(f"precision_kept_{percent}", name): kept_precision(sums[f"ranking.{name}"], percent / 100)
        for name in maps_in(sums)
        if f"ranking.{name}" in sums
        for percent in KEPT_PERCENTS
    }


def maps_in(sums: Sums) -> list[str]:
    """Return the names of the maps that have sums, without any part of the total that is zero throughout."""
    names = (key.removeprefix("level.") for key in sums if key.startswith("level."))
    return [name for name in names if name == "total" or name not in JUDGED_MAPS or sums[f"level.{name}"].any()]


def _score_name(metric: str, name: str) -> str:
    return metric if name == "total" else f"{metric}_{name}"


def location_sums(maps: Mapping[str, np.ndarray], boundary: np.ndarray) -> ImageStatistics:
    """Return where the maps lie (section 4.4.1), on labelled pixels of which `boundary` marks those at an outline."""
    pixels = max(boundary.size, 1)
    statistics: ImageStatistics = {"boundary_area": np.float32(boundary.sum() / pixels)}
    for name in sorted({"aleatoric", "epistemic"} & maps.keys()):
        near, mean, square = summed(_moments, maps[name], boundary) / pixels
        # The share of the image that a flat map of the same mean and mean square would cover.
        extent = mean**2 / square if square else 0
        statistics[f"location.{name}"] = np.array([near, mean, extent, square > 0], np.float32)
    return statistics


def _moments(part: np.ndarray, boundary: np.ndarray) -> np.ndarray:
    values = part.astype(np.float64)
    return np.array([values[boundary].sum(), values.sum(), np.square(values).sum()])


def location_scores(sums: Sums) -> dict[str, np.ndarray]:
    """Return the scores that say where each map lies.

    Scores:
        mean_uncertainty: The mean of a map.
        deviation_<map>: Its standard deviation over all pixels.
        extent_<map>: Its squared mean over its mean square, which is the share of the image that it covers, whatever
            its scale.
        boundary_share_<map>, boundary_area: The share of a map, and of the pixels, within 2% of the diagonal from the
            true outline.
        latent_share, latent_collapsed: In a study, the share of the total map that comes from z, and whether that is
            below {report.results.COLLAPSED_BELOW:%}.
    """
    scores = means_over_images(sums, ["boundary_area"])
    for name in (key.removeprefix("location.") for key in sums if key.startswith("location.")):
        near, everywhere, extent, defined = sums[f"location.{name}"].T
        scores |= {f"boundary_share_{name}": near / everywhere, f"extent_{name}": extent / defined}
    return scores
