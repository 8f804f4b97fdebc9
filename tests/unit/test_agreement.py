import numpy as np
import pytest
from scipy.stats import spearmanr

from denseuq.engine.distillation import compare
from denseuq.metrics.agreement import correlation, correlation_scores
from denseuq.metrics.statistics import collect
from denseuq.metrics.uncertainty_scores import judge_maps, map_scores
from denseuq.uncertainty.maps import Maps


def mean_of(*statistics):
    return collect(enumerate(statistics)).scores(correlation_scores)


def test_correlation_is_spearmans_with_ties():
    x, noise = np.random.default_rng(0).integers(6, size=(2, 30, 40))
    assert mean_of(correlation("a", x, x + noise))["correlation_a"] == pytest.approx(
        spearmanr(x.ravel(), (x + noise).ravel()).statistic
    )


def test_a_constant_or_empty_map_leaves_its_image_out():
    x = np.arange(9.0)
    flat, empty = correlation("a", x, 0 * x), correlation("a", x[:0], x[:0])
    assert mean_of(correlation("a", x, -x), flat, empty) == {"correlation_a": pytest.approx(-1)}
    assert mean_of(flat) == {}


def test_a_head_that_only_finds_the_uncertain_pixels_is_found_out():
    total = np.array([0.0, 0.01, 0.02, 0.03, 0.7, 0.8, 0.9])
    epistemic = np.array([0.0, 0.001, 0.002, 0.003, 0.3, 0.2, 0.1])
    teacher, student = Maps(total, total, total, epistemic, total), Maps(total, total, total, total / 2, total)
    assert mean_of(compare(student, teacher, teacher, total)) == pytest.approx(
        {
            "correlation_teacher_total": 1,
            "correlation_teacher_epistemic": 1 - 6 * 8 / (7 * 48),
            "correlation_uncertain_head": -1,
            "correlation_uncertain_stand_in": -1,
            "correlation_uncertain_resampled": 1,
        }
    )


def test_deviation_spans_pixels_and_images():
    wrong, regions = np.array([[True, False]]), np.zeros((1, 2), int)
    heads = np.array([[[0, 2]], [[4, 6]]], np.float32)
    measured = [
        judge_maps("x", {"noise": head, "aleatoric": 6 - head}, wrong, wrong * 1.0, regions, None) for head in heads
    ]
    scores = collect(enumerate(measured)).scores(map_scores)
    assert scores["deviation_noise"] == pytest.approx(5**0.5)
    assert scores["correlation_aleatoric_noise"] == pytest.approx(-1)
