import numpy as np
import pytest
from scipy.stats import mannwhitneyu
from support import task_for

from denseuq.config.study import Scenes
from denseuq.data.corruptions import corrupted
from denseuq.data.scenes import draw_scene, read_noise, write_scenes
from denseuq.data.target import Target
from denseuq.metrics.label_noise import recovery_scores, recovery_sums
from denseuq.metrics.masks import accuracy, brief_accuracy
from denseuq.metrics.overlap import certain_precision_sums, overlap_scores
from denseuq.metrics.pooling import as_statistics, best_score, detection_auroc
from denseuq.metrics.ranking import sparsification
from denseuq.metrics.statistics import Statistics, collect
from denseuq.metrics.uncertainty_scores import location_scores, location_sums
from denseuq.tasks.scoring import ScoringOptions

RNG = np.random.default_rng


def test_detection_is_the_mann_whitney_statistic_in_every_resample():
    familiar, shifted = RNG(0).integers(6, size=30), RNG(1).integers(2, 8, size=20)
    of_familiar = RNG(2).integers(3, size=(4, 30))
    of_shifted = RNG(3).integers(3, size=(4, 20))
    found = detection_auroc(familiar, shifted, of_familiar, of_shifted)
    for number, auroc in enumerate(found):
        first = np.repeat(shifted, of_shifted[number])
        second = np.repeat(familiar, of_familiar[number])
        assert auroc == pytest.approx(mannwhitneyu(first, second).statistic / (len(first) * len(second)))
    assert detection_auroc(familiar, familiar, of_familiar, of_familiar) == pytest.approx(0.5)


def test_copies_within_a_group_do_not_narrow_the_interval_of_detection():
    scores = RNG(0).normal([[0], [1]], size=(2, 12))

    def replicates(copies):
        patients = [f"{number:02}" for number in range(12) for _ in range(copies)]
        images = Statistics([str(number) for number in range(len(patients))], {}, {"groups": 12})
        weights = images.in_blocks(None, groups=patients).image_weights(50)
        return detection_auroc(*np.repeat(scores, copies, 1), weights, weights)

    assert replicates(1).std() > 0.05
    assert replicates(5) == pytest.approx(replicates(1))


def test_pooling_by_hand():
    mean, total = np.zeros((2, 64, 64), np.float32)
    mean[16:48, 16:48], total[8:16, 8:16] = 1, 0.8
    scores = task_for("sod").scoring.image_scores({"mean": mean, "total": total})
    expected = {"total_mean": 0.0125, "total_per_area": 0.05, "total_per_outline": 0.00625, "control_size": 0.25}
    assert {name: scores[name] for name in expected} == pytest.approx(expected, rel=5e-3)
    assert 0.7 < scores["total_peak"] <= 0.8


def test_the_review_score_is_the_one_that_follows_the_errors_and_never_a_control():
    rng = RNG(0)
    good = rng.random(40)
    scores = {
        "total_mean": rng.random(40),
        "total_peak": rng.normal(-good, 0.1),
        "latent_mean": good,
        "control_size": -good,
    }
    assert best_score(as_statistics(scores), good) == "total_peak"
    assert best_score(as_statistics({name: x[:5] for name, x in scores.items()}), good[:5]) is None


def test_location_by_hand():
    maps = {"total": [0.9, 0.1, 0.1, 0.9], "aleatoric": [0.3, 0.1, 0, 0], "epistemic": [0.2, 0, 0, 0]}
    predicted, mask, boundary = np.array([[1, 1, 1, 0], [0, 1, 1, 1], [1, 0, 0, 0]], bool)
    maps = {name: np.array(plane) for name, plane in maps.items()}
    row = location_sums(maps, boundary) | certain_precision_sums(predicted, mask, maps["total"])
    assert collect([("x", row)]).scores(lambda sums: location_scores(sums) | overlap_scores(sums)) == pytest.approx(
        {"boundary_area": 0.25, "precision": 2 / 3, "precision_certain": 1}
        | {
            "boundary_share_aleatoric": 0.75,
            "extent_aleatoric": 0.4,
            "boundary_share_epistemic": 1,
            "extent_epistemic": 0.25,
        }
    )


def test_the_boundary_lies_around_the_true_outline_and_not_the_predicted_one():
    target, aleatoric = np.zeros((120, 160), np.uint8), np.zeros((120, 160), np.float32)
    target[:, 80:], aleatoric[:, 78:90] = 255, 1
    planes, sod = {"mean": np.zeros_like(aleatoric), "aleatoric": aleatoric}, task_for("sod").scoring
    scores = collect([("x", sod.measure_image("x", planes, Target.of(target), target * 0, ScoringOptions()))]).scores(
        sod.summarise
    )
    # The two columns of the outline, and four more on each side.
    assert (scores["boundary_area"], scores["boundary_share_aleatoric"]) == pytest.approx((10 / 160, 7 / 12))


def test_recovery_by_hand():
    truth = np.float32([1, 0, 0, 0])
    row = recovery_sums({"total": np.float32([0.5, 0.6, 0, 0]), "latent": 0 * truth}, truth)
    scores = collect([("x", row)]).scores(recovery_scores)
    found = [scores[f"{name}_total"] for name in ("noisy_level", "quiet_level", "recovery_error", "noise_auroc")]
    assert found == pytest.approx([0.5, 0.2, (0.25 + 0.36 / 3) ** 0.5, 2 / 3])
    assert (scores["recovery_error_truth"], scores["noise_auroc_truth"]) == (
        0,
        1,
    ) and "quiet_level_latent" not in scores


@pytest.mark.parametrize(("kind", "level"), [("masks", 0.8813), ("blur", (15 / 255) ** 2)])
def test_the_true_noise_is_read_in_the_unit_of_the_maps(kind, level, tmp_path):
    settings = Scenes(kind=kind, count=1, seed=3, ambiguous=1, label_rate=0.3)
    write_scenes(settings, tmp_path / "scenes")
    found = read_noise(tmp_path / "scenes", "scene-3-00000", kind)
    np.testing.assert_allclose(found, level * draw_scene(settings, 0).doubtful, rtol=5e-3)


def test_brief_accuracy_is_the_full_one():
    grey, mask = RNG(0).integers(20, 200, (30, 40), np.uint8), RNG(1).random((30, 40)) < 0.3
    full = accuracy(grey, mask)
    expected = {"mean_f": full["f_curve"].mean(), "adaptive_f": full["adaptive_f"], "mae": full["mae"]}
    assert brief_accuracy(grey, mask) == pytest.approx(expected)


def test_sparsification_by_hand():
    removed, error = sparsification(np.array([[2, 0, 2], [0, 0, 2], [0.2, 0, 1.8]]))
    assert (removed.tolist(), error.tolist()) == ([0.5, 0], pytest.approx([0.2, 1]))


def test_corruptions_have_the_stated_strength():
    grey, dot = np.full((100, 200, 3), 128, np.uint8), np.zeros((100, 200, 3), np.uint8)
    dot[:, 100] = 255
    assert corrupted(grey, "noise", 0.1, 0).std() == pytest.approx(25.5, rel=0.02)
    row = corrupted(dot, "blur", 0.02, 0)[50, :, 0]
    assert np.average((np.arange(200) - 100) ** 2, weights=row) ** 0.5 == pytest.approx(4, rel=0.05)
    photo = draw_scene(Scenes(count=1, seed=0), 0).image
    assert corrupted(photo, "contrast", 0.25, 0).std((0, 1)) == pytest.approx(photo.std((0, 1)) / 4, rel=0.02)
    errors = [np.abs(corrupted(photo, "jpeg", quality, 0).astype(int) - photo).mean() for quality in (90, 25, 4)]
    assert errors == sorted(set(errors))
