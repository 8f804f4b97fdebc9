"""Scores against several annotators, each beside a case that was worked by hand."""

import math

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.stats import entropy, pearsonr

from denseuq import InputError
from denseuq.config.labels import Labels
from denseuq.data.target import Target
from denseuq.metrics.annotators import annotators_entropy, matched_iou
from denseuq.metrics.statistics import Statistics, collect
from denseuq.tasks.registry import task_of
from denseuq.tasks.scoring import ScoringOptions
from denseuq.uncertainty.maps import entropy_bits

BINARY = task_of("binary").scoring
EMPTY, ONE, TWO, THREE, OTHER = np.array(
    [[[0, 0, 0, 0]], [[1, 0, 0, 0]], [[1, 1, 0, 0]], [[1, 1, 1, 0]], [[0, 0, 0, 1]]], np.uint8
)


def masks(*drawn, labelled=None):
    values = 255 * np.stack(drawn)
    return Target(values, np.ones(values.shape, bool) if labelled is None else np.array(labelled, bool))


def scores_of(*images, scoring=BINARY):
    """Each image is (planes, target, samples)."""
    measured = (
        (str(number), scoring.measure("", planes, target, np.zeros(target.size, np.int32), ScoringOptions(), samples))
        for number, (planes, target, samples) in enumerate(images)
    )
    return collect(measured).scores(scoring.summarise)


def sampled(samples, target):
    return {"mean": np.mean(samples, 0, dtype=np.float32)}, target, np.stack(samples)


@pytest.mark.parametrize(
    ("samples", "labels", "ged", "hm_iou"),
    [
        ([ONE, TWO], [TWO, ONE], 0, 1),
        ([EMPTY, EMPTY], [EMPTY, EMPTY], 0, 1),
        # Across: 0 and 1. Among the labels: 0, 1, 1, 0. So 2 x 1/2 - 0 - 1/2.
        ([ONE, ONE], [ONE, EMPTY], 1 / 2, 1 / 2),
        ([OTHER, OTHER], [ONE, ONE], 2, 0),
        # Across: 1/2, 2/3, 0, 1/3. Samples: 1/2 twice. Labels: 1/3 twice. So 3/4 - 1/4 - 1/6.
        # Matching TWO with TWO gives (1 + 1/3) / 2, and the other way (1/2 + 2/3) / 2.
        ([ONE, TWO], [TWO, THREE], 1 / 3, 2 / 3),
        # Three of four samples are empty, and one of two labels: 2 x 1/2 - 3/8 - 1/2. One sample finds no match.
        ([EMPTY, EMPTY, EMPTY, TWO], [EMPTY, TWO], 1 / 8, 3 / 4),
        # Two samples and three labels meet at six each: 2 x 1/2 - 1/2 - 4/9. Five of the six match.
        ([EMPTY, TWO], [EMPTY, TWO, TWO], 1 / 18, 5 / 6),
    ],
)
def test_ged_and_hm_iou_are_as_worked_by_hand(samples, labels, ged, hm_iou):
    scores = scores_of(sampled(samples, masks(*labels)))
    assert (scores["ged"], scores["hm_iou"]) == pytest.approx((ged, hm_iou))


def test_the_matching_is_the_best_and_not_the_greedy_one():
    def run(start, stop):
        return np.isin(np.arange(8), range(start, stop)).astype(np.uint8)[None]

    # The closest pair has 3/5, and leaves 0. Crosswise there are 1/2 and 1/2.
    scores = scores_of(sampled([run(1, 5), run(4, 6)], masks(run(2, 6), run(1, 3))))
    assert scores["hm_iou"] == pytest.approx(1 / 2)


def test_images_count_alike_and_one_with_a_single_annotator_is_left_out():
    alone = sampled([OTHER, OTHER], masks(ONE))
    scores = scores_of(alone, sampled([ONE, ONE], masks(ONE, EMPTY)), sampled([ONE, TWO], masks(TWO, THREE)))
    assert (scores["ged"], scores["hm_iou"]) == pytest.approx(((1 / 2 + 1 / 3) / 2, (1 / 2 + 2 / 3) / 2))
    # Hits, of which the first image has none, over what was chosen: (0 + 1/2 + 1) / (1 + 1 + 1).
    assert scores["precision"] == pytest.approx(1 / 2)
    assert "ged" not in scores_of(alone)


def test_the_control_is_the_level_sets_of_the_mean_whatever_the_samples_are():
    planes = {"mean": np.float32([[1, 0.25, 0, 0]]), "mask": np.float32(OTHER)}
    without = scores_of((planes, masks(ONE, TWO), None))
    # Twelve are ONE and four TWO, at a distance of 1/2. So 2 x 1/4 - 3/16 - 1/4, and four of sixteen match by half.
    assert (without["ged_control_levels"], without["hm_iou_control_levels"]) == pytest.approx((1 / 16, 7 / 8))
    assert "ged" not in without
    with_samples = scores_of((planes, masks(ONE, TWO), np.stack([OTHER])))
    assert with_samples["ged_control_levels"] == pytest.approx(1 / 16) and with_samples["ged"] > 1
    assert "ged_control_levels" not in scores_of((planes, masks(ONE), None))


def test_the_control_of_classes_is_zero_for_the_annotators_shares_and_takes_class_numbers_too():
    scoring = task_of("multiclass", Labels(num_classes=4)).scoring
    labels = np.array([[[0, 0, 1, 1]], [[0, 0, 1, 2]]], np.uint8)
    target = Target(labels, np.ones((2, 1, 4), bool))
    for mean, ged in (np.eye(4, dtype=np.float32)[labels].mean(0), 0), (labels[0], 1 / 4):
        assert scores_of(({"mean": mean}, target, None), scoring=scoring)["ged_control_levels"] == pytest.approx(ged)


def test_a_pixel_that_one_annotator_left_out_enters_no_score_of_the_samples():
    labels = masks(ONE, TWO, labelled=[[[1, 1, 1, 1]], [[1, 1, 1, 0]]])
    assert scores_of(sampled([ONE | OTHER, TWO], labels))["ged"] == pytest.approx(0)


def test_classes_are_compared_by_their_mean_iou():
    scoring = task_of("multiclass", Labels(num_classes=4)).scoring
    first, second = np.array([[[0, 0, 1, 1]], [[0, 0, 1, 2]]], np.uint8)
    target = Target(np.stack([first, second]), np.ones((2, 1, 4), bool))
    planes = {"mean": np.eye(4, dtype=np.float32)[first]}
    # The three classes that either holds have IoUs of 1, 1/2 and 0. So d = 1/2, and 2 x 1/4 - 0 - 1/4 is left.
    scores = scores_of((planes, target, np.stack([first, first])), scoring=scoring)
    assert (scores["ged"], scores["hm_iou"]) == pytest.approx((1 / 4, 3 / 4))
    with pytest.raises(InputError, match="class numbers from 0 to 3"):
        scores_of((planes, target, np.full((2, 1, 4), 0.5)), scoring=scoring)


def test_the_annotators_entropy_is_that_of_their_shares():
    labels = np.random.default_rng(0).integers(3, size=(5, 40))
    counts = [(labels == number).sum(0) for number in range(3)]
    np.testing.assert_allclose(annotators_entropy(labels), entropy(counts, base=2), atol=1e-12)


def test_a_probability_is_judged_against_the_share_of_annotators_and_not_their_majority():
    target, share = masks(ONE, TWO, THREE, THREE), np.array([[1, 0.75, 0.5, 0]], np.float32)
    bits = entropy_bits(share)
    scores = scores_of(({"mean": share, "total": bits, "aleatoric": bits}, target, None))
    assert scores["ece"] == pytest.approx(0)
    assert scores["nll"] == pytest.approx(bits.mean() * math.log(2))
    assert scores["dice"] == pytest.approx((2 / 3 + 1 + 4 / 5 + 4 / 5) / 4)
    assert scores["annotator_correlation_aleatoric"] == pytest.approx(1)
    # The majority is wrong about a quarter of the annotators at one pixel, and about half of them at another.
    assert scores_of(({"mean": TWO.astype(np.float32)}, target, None))["ece"] == pytest.approx((1 / 4 + 1 / 2) / 4)


def test_a_map_is_correlated_on_the_images_where_the_annotators_differ():
    values, flat = np.array([[0.1, 0.9, 0.3, 0.2]], np.float32), np.full((1, 4), 0.2, np.float32)

    def image(aleatoric, *labels):
        planes = {"mean": TWO.astype(np.float32), "total": aleatoric, "aleatoric": aleatoric, "epistemic": 0 * flat}
        return planes, masks(*labels), None

    scores = scores_of(image(values, ONE, TWO), image(flat, ONE, TWO), image(values, TWO, TWO))
    assert scores["annotator_correlation_aleatoric"] == pytest.approx(pearsonr(values[0], [0, 1, 0, 0])[0] / 2)
    assert scores["annotator_correlation_control_object"] == pytest.approx(1 / math.sqrt(3))
    assert "annotator_correlation_epistemic" not in scores


def test_the_band_control_takes_the_one_width_that_is_best_over_all_images():
    columns = np.arange(200)
    distance = np.abs(columns - 99.5) - 0.5  # from the two pixels of the outline
    predicted = (columns < 100)[None].astype(np.float32)
    planes = {"mean": predicted, "total": predicted}
    reaches = 2, 6
    images = [(planes, masks((columns < 100 - r)[None], (columns < 100 + r)[None]), None) for r in reaches]
    bands = [np.exp(-0.5 * (distance / (0.003 * 1.5**step * math.hypot(1, 200))) ** 2) for step in range(8)]
    each = np.array([[pearsonr(band, distance < reach)[0] for band in bands] for reach in reaches])
    scores = scores_of(*images)
    assert scores["annotator_correlation_control_band"] == pytest.approx(each.mean(0).max(), abs=1e-5)
    assert scores["annotator_correlation_control_edge"] < each.mean(0).max() < each.max(1).mean() - 0.01


def test_accuracy_comes_from_the_mask_and_calibration_from_the_probability():
    mean = np.array([[0.9, 0.3, 0, 0]], np.float32)
    scores = scores_of(({"mean": mean, "mask": TWO.astype(np.float32)}, masks(TWO), None))
    assert (scores["dice"], scores["brier"]) == pytest.approx((1, (0.1**2 + 0.7**2) / 4))
    classes = task_of("multiclass", Labels(num_classes=2)).scoring
    planes = {"mean": np.stack([1 - mean, mean], 2), "mask": TWO}
    scores = scores_of((planes, Target.of(TWO), None), scoring=classes)
    assert (scores["miou"], scores["ece"]) == pytest.approx((1, (0.1 + 0.7) / 4))


@pytest.mark.parametrize("count", [None, 10])
def test_intervals_resample_whole_groups(count):
    """Fifty slices that all score alike tell no more than one."""
    of_patients = np.random.default_rng(0).normal(size=30)
    groups = np.tile(np.arange(30), 50)
    statistics = Statistics(list(map(str, range(1500))), {"score": of_patients[groups]})
    grouped = statistics.in_blocks(count, groups=list(map(str, groups)))
    assert len(set(zip(groups, grouped.blocks, strict=True))) == 30 and len(set(grouped.blocks)) == (count or 30)
    means = grouped.replicates(lambda sums: {"mean": sums["score"] / sums["images"]}, 2000)["mean"]
    of_blocks = np.bincount(grouped.blocks, of_patients[groups]) / np.bincount(grouped.blocks)
    assert means.std() == pytest.approx(of_blocks.std() / math.sqrt(len(of_blocks)), rel=0.05)


@pytest.mark.parametrize("shape", [(1, 3), (3, 2), (16, 4), (16, 13), (5, 7), (132, 4)])
def test_the_matched_iou_is_that_of_samples_and_labels_repeated_to_one_length(shape):
    iou = np.random.default_rng(0).random(shape).round(2)
    repeated = np.tile(iou, [math.lcm(*shape) // side for side in shape])
    assert matched_iou(iou) == pytest.approx(repeated[linear_sum_assignment(repeated, maximize=True)].mean(), abs=1e-12)


def test_many_samples_and_annotators_are_matched_without_being_repeated():
    # Repeated to their least common multiple, these would fill 8 GB. Only one annotator's share of the mass matches.
    iou = np.zeros((1024, 31))
    iou[:, 0] = 1
    assert matched_iou(iou) == pytest.approx(1 / 31)
