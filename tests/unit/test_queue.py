"""The expected Dice, the risk over whole images, and the scores for unknown objects, against hand calculations."""

from itertools import permutations

import numpy as np
import pytest

from denseuq.metrics.measurements import Segmentation
from denseuq.metrics.queue import queue_sums
from denseuq.metrics.statistics import collect
from denseuq.metrics.uncertainty_scores import levels
from denseuq.metrics.unknown import unknown_scores, unknown_sums


def expected_dice(p, mask, epistemic=None):
    return Segmentation(mask.view(np.uint8), p, (1,), epistemic).expected_dice


def expected(*probabilities, epistemic=None):
    p = np.array(probabilities)
    return expected_dice(p, p > 0.5, epistemic)


def test_expected_dice_by_hand():
    assert expected(1, 1, 0, 0) == 1
    # The truth has three pixels for thresholds up to 0.2, two up to 0.7, and then one.
    assert expected(1, 0.7, 0.2, 0) == pytest.approx(0.2 * 4 / 5 + 0.5 * 1 + 0.3 * 2 / 3)
    assert expected(0.6, 0.6, 0, 0) == pytest.approx(0.6)  # the object is there or not
    assert expected(0.1, 0.05, 0, 0) == pytest.approx(0.9)  # an empty mask is right if there is none
    assert expected(1, 0.8, 0.1, 0, epistemic=np.array([0, 0.1, 0.1, 0])) == expected(1, 0.7, 0.2, 0)


def test_expected_dice_is_the_mean_dice_of_masks_drawn_from_the_probabilities():
    rng = np.random.default_rng(0)
    p, mask = rng.random((9, 9)), rng.random((9, 9)) > 0.6
    truths = p > rng.random((20_000, 1, 1))
    drawn = 2 * (truths & mask).sum((1, 2)) / (truths.sum((1, 2)) + mask.sum())
    assert expected_dice(p, mask) == pytest.approx(drawn.mean(), abs=3e-3)


def test_a_false_positive_comes_before_a_mask_that_is_rightly_empty():
    false, empty, missed = np.full((3, 100, 100), 0.01)
    false[:20, :20], empty[:3, :3], missed[:20, :20] = 0.9, 0.45, 0.45
    assert [expected_dice(p, p > 0.5) for p in (missed, false, empty)] == pytest.approx([0.55, 0.891, 0.99], abs=1e-3)


def test_the_risk_over_whole_images_by_hand():
    dice, guessed, sizes = [1, 0.8, 0.4], [0.7, 0.9, 0.5], [1, 1, 3]
    rows = [queue_sums(guess, true, size / 4) for guess, true, size in zip(guessed, dice, sizes, strict=True)]
    scores = collect(zip("abc", rows, strict=True)).scores(lambda sums: {})

    def aurc(*risks):
        return np.mean(np.cumsum(risks) / [1, 2, 3])

    assert scores == pytest.approx(
        {
            "image_aurc": aurc(0.2, 0, 0.6),
            "image_aurc_control_error": aurc(0, 0.2, 0.6),
            "image_aurc_control_size": (aurc(0.6, 0, 0.2) + aurc(0.6, 0.2, 0)) / 2,
            "image_aurc_control_random": np.mean([aurc(*order) for order in permutations([0, 0.2, 0.6])]),
            "expected_dice": 0.7,
            "expected_dice_error": 0.5 / 3,
        }
    )


def test_the_scores_for_unknown_objects_by_hand():
    # From the highest value down, the pixels are: unknown, known, unknown, known, known. The last has no label.
    maps = {"novelty": np.array([[5, 4, 3, 2, 1, 9]], np.float32), "epistemic": np.zeros((1, 6), np.float32)}
    unknown, labelled = np.array([[1, 0, 1, 0, 0, 0]], bool), np.arange(6)[None] < 5
    scores = collect([("a", unknown_sums(maps, unknown, labelled) | levels(maps))]).scores(unknown_scores)
    assert [scores[f"unknown_{name}_novelty"] for name in ("auroc", "ap", "fpr")] == pytest.approx(
        [5 / 6, 5 / 6, 1 / 3]
    )
    assert [scores[f"unknown_{name}_control_constant"] for name in ("auroc", "fpr")] == pytest.approx([0.5, 0.95])
    assert scores["unknown_auroc_control_centre"] == pytest.approx(2.5 / 6)
    assert "unknown_ap_epistemic" not in scores
