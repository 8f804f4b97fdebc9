import json

import numpy as np
import pytest
from scipy import ndimage
from support import SHARED, denseuq, needs_shared, task_for

from denseuq.data.target import Target
from denseuq.metrics.statistics import collect
from denseuq.metrics.weighted_f import weighted_f
from denseuq.tasks.scoring import ScoringOptions

SCORING = task_for("sod").scoring


def scores(*pairs):
    measured = (
        (
            "x",
            SCORING.measure_image(
                "x", {"mean": np.float32(grey) / 255}, Target.of(np.uint8(mask) * 255), None, ScoringOptions()
            ),
        )
        for grey, mask in pairs
    )
    return collect(measured).scores(SCORING.summarise)


@needs_shared
def test_agrees_with_pysodmetrics():
    folder = SHARED / "scores"
    found = json.loads(denseuq("score", folder / "predictions", folder / "targets", "--task", "sod", "--json").stdout)
    expected = json.loads((folder / "expected.json").read_text())
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-6)
    assert found["n"] == 50


def test_the_two_meanings_of_mean_f():
    found = scores(([[255, 128, 64, 0]], [[1, 1, 0, 0]]))
    assert [found[name] for name in ("mae", "adaptive_f", "mean_f", "max_f")] == pytest.approx(
        [0.1872549020, 0.8125, 0.8358396079, 1]
    )


def test_a_perfect_map():
    mask = np.zeros((2, 5), int)
    mask[0, 1] = 1
    found = scores((mask * 255, mask))
    assert [found[name] for name in ("mae", "mean_f", "s_measure", "weighted_f")] == pytest.approx(
        [0, 0.9965867718, 1, 1]
    )


def test_an_empty_mask_scores_no_f_and_stays_in_the_mean():
    mask = np.eye(4, dtype=int)
    found = scores((mask * 255, mask), (mask * 255, mask * 0))
    assert found["max_f"] == pytest.approx(0.5)
    assert found["weighted_f"] == pytest.approx(0.5)
    assert found["s_measure"] == pytest.approx((1 + 0.75) / 2)


def test_only_accuracy_is_stretched():
    found = scores(([[153, 102]], [[1, 0]]))
    assert found["mae"] == 0
    assert found["brier"] == pytest.approx(0.4**2)


@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (3, 3)])
@pytest.mark.parametrize(("grey", "label"), [(0, 0), (0, 1), (255, 1), (90, 0)])
def test_degenerate_images_have_every_score(shape, grey, label):
    found = scores((np.full(shape, grey), np.full(shape, label)))
    assert len(found.keys() - {"precision", "recall", "overconfidence", "case_dice"}) == 13
    assert found["mae"] == pytest.approx(abs(grey / 255 - label))


@pytest.mark.parametrize("seed", range(12))
def test_weighted_f_is_that_of_the_full_distance_transform_even_where_nearest_pixels_tie(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 60, 2)
    mask, prediction = rng.random(shape) < rng.choice([0.01, 0.05, 0.5]), rng.random(shape, np.float32)
    mask.flat[0] = True
    error = np.abs(prediction.astype(float) - mask)
    distance, nearest = ndimage.distance_transform_edt(~mask, return_indices=True)
    smoothed = ndimage.gaussian_filter(error[tuple(nearest)], sigma=5, radius=3, mode="constant")
    recall = 1 - np.minimum(smoothed, error)[mask].mean()
    precision = 1 / (1 + (error * (2 - 0.5 ** (distance / 5)))[~mask].sum() / (recall * mask.sum()))
    assert weighted_f(prediction, mask) == pytest.approx(2 / (1 / recall + 1 / precision), rel=1e-6)
