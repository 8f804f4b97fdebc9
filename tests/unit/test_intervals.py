import numpy as np
import pytest
from scipy import stats

from denseuq.metrics.bootstrap import estimate, resampling_weights
from denseuq.metrics.statistics import Statistics

TRIALS = 3000


def mean_of_x(sums):
    return {"x": sums["x"] / sums["images"]}


def replicates(x, resamples=500):
    return Statistics([""] * len(x), {"x": np.asarray(x, float)}).replicates(mean_of_x, resamples)["x"]


def coverage(seeds, images, of_seed, of_image, of_both):
    """A score is the sum of three normal terms with these deviations, so its true mean is 0."""
    rng, weights = np.random.default_rng(0), resampling_weights(images, 1000) / images
    shapes = (TRIALS, seeds, 1), (TRIALS, 1, images), (TRIALS, seeds, images)
    scores = sum(rng.normal(0, size, shape) for size, shape in zip((of_seed, of_image, of_both), shapes, strict=True))
    found = (estimate(trial @ weights.T, images) for trial in scores)
    return np.mean([each.low <= 0 <= each.high for each in found])


@pytest.mark.parametrize("seeds", [3, 5])
@pytest.mark.parametrize(
    "deviations",
    [(1, 0.3, 0.1), (0.01, 1, 0.1), (0.2, 1, 0.1), (0.01, 0.1, 1)],
    ids=["seeds dominate", "images dominate", "both alike", "each seed errs on other images"],
)
def test_the_95_percent_interval_covers(seeds, deviations):
    assert 0.93 <= coverage(seeds, 20, *deviations) <= 0.98


@pytest.mark.parametrize(("images", "tolerance"), [(7, 0.15), (400, 0.05)])
def test_over_images_alone_it_is_students_interval(images, tolerance):
    x = np.random.default_rng(1).normal(3, 2, images)
    found, margin = estimate([replicates(x, 4000)], images), stats.t.ppf(0.975, images - 1) * stats.sem(x)
    assert found.value == pytest.approx(x.mean())
    assert (found.value - found.low, found.high - found.value) == pytest.approx((margin, margin), rel=tolerance)


@pytest.mark.parametrize(("confidence", "t"), [(0.95, 4.302653), (0.99, 9.924843)])
def test_over_seeds_alone_it_is_students_interval(confidence, t):
    found = estimate([np.full(50, score) for score in (1.0, 2.0, 3.0)], 300, confidence)
    assert (found.low, found.value, found.high) == pytest.approx((2 - t / 3**0.5, 2, 2 + t / 3**0.5))


def test_resamples_are_paired():
    x = np.random.default_rng(1).normal(0, 1, 400)
    assert replicates(x + 5) - replicates(x) == pytest.approx(5)


def test_copies_of_one_scene_do_not_narrow_the_interval():
    scenes = np.random.default_rng(1).normal(0, 1, 8)
    frames = Statistics([""] * 80, {"x": scenes.repeat(10)}).in_blocks(None, groups=np.arange(8).repeat(10))
    found, expected = (
        estimate([frames.replicates(mean_of_x, 500)["x"]], frames.units),
        estimate([replicates(scenes)], 8),
    )
    assert vars(found) == pytest.approx(vars(expected), abs=1e-3)


def test_one_unit_bounds_nothing():
    assert vars(estimate([replicates([0.5])], 1)) == {"value": 0.5, "low": -np.inf, "high": np.inf}
