"""The promise itself: the risk on new images, over many draws of the calibration images."""

import functools
import math
import os

import numpy as np
import pytest
from PIL import Image
from scipy.special import expit, softmax
from support import SHARED, needs_shared

import denseuq
from denseuq.config.labels import Labels
from denseuq.data.target import Target
from denseuq.guarantees.risk import images_needed, is_controlled, smallest_set
from denseuq.metrics.sets import curve_sums, equal_risk_sizes, fitted_places, shifted_scores
from denseuq.tasks.registry import task_of

PRANET = SHARED / "polyp/pranet"
TRIALS = 1000
SPLITS = int(os.environ.get("DENSEUQ_SPLITS", 20))  # through the public functions, where a thousand take minutes


def polyps():
    for path in sorted((PRANET / "predictions").iterdir()):
        prediction, mask = (np.array(Image.open(file).convert("L")) for file in (path, PRANET / "targets" / path.name))
        yield {"mean": prediction / np.float32(255)}, Target.of(mask)


def classes():
    """Some images are far harder than others, and the model does not know which."""
    rng = np.random.default_rng(0)
    for ease in rng.uniform(0, 4, 200):
        true = rng.integers(5, size=(12, 12))
        logits = rng.normal(size=(12, 12, 5)) + ease * np.eye(5)[true]
        yield {"mean": softmax(3 * logits, 2).astype(np.float32)}, Target.of(true, rng.random((12, 12)) > 0.2)


def depths():
    rng = np.random.default_rng(0)
    for surprise in rng.lognormal(0, 0.7, 200):
        mean, deviation = rng.uniform(5, 9, (12, 12)), rng.uniform(0.02, 0.2, (12, 12))
        true = mean + surprise * deviation * rng.standard_t(4, (12, 12))
        planes = {"mean": mean.astype(np.float32), "total": np.square(deviation, dtype=np.float32)}
        yield planes, Target.of(true, rng.random((12, 12)) > 0.2)


@functools.cache
def losses_of(images, rule):
    task = {polyps: task_of("binary"), classes: task_of("multiclass", Labels(num_classes=5)), depths: task_of("depth")}
    sets = task[images].sets[rule]
    return np.array([sets.curves(planes, target, sets.levels).loss[0] for planes, target in images()])


CASES = [
    pytest.param(polyps, "threshold", marks=needs_shared),
    pytest.param(polyps, "adaptive", marks=needs_shared),
    (classes, "threshold"),
    (depths, "deviation"),
    (depths, "uniform"),
]


def fitted(losses, rows, alpha, delta=None):
    return smallest_set(lambda number: losses[rows, number], losses.shape[1], alpha, delta)


@pytest.mark.parametrize("alpha", [0.05, 0.1])
@pytest.mark.parametrize(("images", "rule"), CASES)
def test_over_random_splits_the_mean_risk_lies_just_below_alpha(images, rule, alpha):
    losses, rng = losses_of(images, rule), np.random.default_rng(0)
    splits = (np.split(rng.permutation(len(losses)), 2) for _ in range(TRIALS))
    risk = np.mean([losses[new, fitted(losses, known, alpha)].mean() for known, new in splits])
    assert alpha - 2 / (len(losses) / 2 + 1) <= risk <= alpha


@pytest.mark.parametrize(("images", "rule"), CASES)
def test_with_delta_the_true_risk_is_seldom_above_alpha(images, rule):
    """Images are drawn from the whole list with replacement, so its mean loss is the true risk."""
    losses, rng = losses_of(images, rule), np.random.default_rng(0)
    true = losses.mean(0)
    sure, plain = (
        true[[fitted(losses, rng.integers(len(losses), size=300), 0.1, delta) for _ in range(TRIALS)]]
        for delta in (0.1, None)
    )
    assert np.mean(sure > 0.1) <= 0.1 < np.mean(plain > 0.1)
    assert sure.mean() > 0.07  # the whole image would pass too


@pytest.mark.parametrize("count", [25, 60, 400])
def test_the_bound_holds_for_losses_of_the_largest_variance(count):
    """Exactly: each loss is 0 or 1, with a mean just above alpha."""
    passing = [ones for ones in range(count) if is_controlled(np.arange(count) < ones, 0.1, 0.1)]
    assert 0 < sum(math.comb(count, ones) * 0.1**ones * 0.9 ** (count - ones) for ones in passing) <= 0.1


@pytest.mark.parametrize("delta", [None, 0.01, 0.1, 0.9])
@pytest.mark.parametrize("alpha", [0.001, 0.05, 0.1, 1 / 3, 0.45])
def test_the_images_needed_are_the_fewest_that_can_pass(alpha, delta):
    needed = images_needed(alpha, delta)
    assert is_controlled(np.zeros(needed), alpha, delta)
    assert needed == 1 or not is_controlled(np.zeros(needed - 1), alpha, delta)


@needs_shared
@pytest.mark.parametrize(("alpha", "recorded"), [(0.05, 0.01), (0.1, 0.65), (0.2, 0.99)])
def test_the_threshold_is_mapies_to_its_grid(alpha, recorded):
    """MAPIE 1.6.0 keeps what lies above a multiple of 0.01. It was given all 162 images at their own sizes."""
    losses = losses_of(polyps, "threshold")
    threshold = task_of("binary").sets["threshold"].levels[fitted(losses, slice(None), alpha)]
    assert recorded < threshold <= recorded + 0.01


def test_sizes_at_equal_risk_and_the_risk_under_shift_are_as_by_hand():
    def summed(loss):
        curves = np.array([loss]), np.array([[1, 0.5, 0.3, 0]])
        without_an_object = np.full((1, 4), np.nan), curves[1]
        each = [curve_sums("a", own, (1, 4)) for own in (curves, curves, without_an_object, None)]
        return {key: sum(own[key] for own in each)[None] for key in each[0]}

    clean, shifted = summed([0, 0.04, 0.12, 1]), summed([0, 0.2, 0.6, 1])
    assert equal_risk_sizes(clean) == pytest.approx({"set_size_5_a": 0.475, "set_size_10_a": 0.35})
    found = shifted_scores(shifted, fitted_places(clean))
    assert found == pytest.approx({"shifted_risk_a": 0.5, "shifted_set_size_a": 0.35})


def test_each_class_takes_its_own_level_in_a_studys_tables():
    losses = np.array([[0, 0.1, 0.2], [0, 0.05, 0.1], [np.nan] * 3])
    sizes = np.array([[1, 0.6, 0.5], [1, 0.3, 0.2], [1, 0, 0]])
    sums = {key: value[None] for key, value in curve_sums("a", (losses, sizes), (3, 3)).items()}
    with np.errstate(invalid="ignore"):  # as under `Statistics.replicates`
        assert equal_risk_sizes(sums) == pytest.approx({"set_size_5_a": 0.8 + 0.3, "set_size_10_a": 0.6 + 0.2})


def rare_objects(count):
    """Yield masks of which a fifth have an object. The model finds some objects far better than others."""
    rng = np.random.default_rng(0)
    for number in range(count):
        mask = np.zeros((8, 8), bool)
        mask[2:6, 2:6] = number % 5 == 0
        yield expit(rng.normal(size=(8, 8)) + rng.uniform(0, 6) * mask - 3), mask


def small_classes(count):
    """Yield maps of which 95% is background, which the model finds far more easily than the two other classes."""
    rng = np.random.default_rng(0)
    for number in range(count):
        true = np.zeros((10, 10), int)
        true[0, :3], true[1, :2] = 1, 2 - number % 2
        yield softmax(rng.normal(size=(10, 10, 3)) + [3, 0, 0] + rng.uniform(0, 5) * np.eye(3)[true], 2), true


@pytest.mark.parametrize(("images", "task"), [(rare_objects, "binary"), (small_classes, "multiclass")])
def test_each_object_and_each_class_keeps_the_promise_however_rare(images, task):
    """Through the public functions, with the losses counted here from the thresholds alone."""
    probabilities, truth = map(np.array, zip(*images(300), strict=True))
    maps = denseuq.decompose(probabilities[None], draw_axes=1, class_axis=4 if task == "multiclass" else None)
    rng, risks = np.random.default_rng(0), []
    for _ in range(SPLITS):
        known, new = np.split(rng.permutation(300), 2)
        guarantee = denseuq.conformalize([(maps[row], truth[row]) for row in known.tolist()], task=task, alpha=0.1)
        covered = guarantee.apply(maps).covered[new].reshape(*truth[new].shape, -1)
        true = truth[new, ..., None] == (np.arange(3) if task == "multiclass" else True)
        with np.errstate(invalid="ignore"):
            risks.append(np.nanmean((true & ~covered).sum((1, 2)) / true.sum((1, 2)), 0))
    errors = np.std(risks, 0) / math.sqrt(SPLITS)
    assert (np.mean(risks, 0) <= 0.1 + 2 * errors).all() and (np.mean(risks, 0) > 0.05).all()


def test_the_margin_control_grows_the_mask_evenly():
    rows, columns = np.indices((101, 101)) - 50
    sets, radius = task_of("binary").sets["margin"], np.hypot(rows, columns)
    level = expit(-math.sqrt(10 / (0.001 * math.hypot(101, 101))))
    covered = sets.at({"mean": np.where(radius <= 20, 0.9, 0.1).astype(np.float32)}, level)["covered"]
    assert covered[radius < 29].all() and not covered[radius > 31].any()
