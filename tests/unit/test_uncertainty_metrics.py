import numpy as np
import pytest
from scipy.stats import mannwhitneyu
from support import task_for

from denseuq.config.study import Patches
from denseuq.data.patches import regions, squares
from denseuq.data.target import Target
from denseuq.metrics.calibration import calibration_scores, likelihood_sums, reliability_sums
from denseuq.metrics.statistics import collect, packed, read_statistics, rounded, save_statistics, unpacked
from denseuq.metrics.uncertainty_scores import certain_gain, judge_maps, map_scores, patch_counts, pavpu_scores
from denseuq.tasks.scoring import ScoringOptions


def judged(*images):
    """Each image is (uncertainty, error); a pixel is wrong where its error is above a half."""
    rows = []
    for uncertainty, error in images:
        u, e = np.float32([uncertainty]), np.float32([error])
        rows.append(("x", judge_maps(str(len(rows)), {"total": u}, e > 0.5, e, squares(u.shape, 1), None)))
    return collect(rows).scores(map_scores)


def calibration_sums(probability, truth):
    return reliability_sums(probability, truth) | likelihood_sums(probability, truth)


def test_ranking_by_hand():
    # From most to least certain: right, wrong, right, wrong.
    found = judged(([0.1, 0.2, 0.3, 0.4], [0, 1, 0, 1]))
    risk, oracle_risk = (0 + 1 / 2 + 1 / 3 + 2 / 4) / 4, (0 + 0 + 1 / 3 + 2 / 4) / 4
    assert found["error_auroc"] == pytest.approx(3 / 4)
    assert found["error_ap"] == pytest.approx((1 + 2 / 3) / 2)
    assert found["aurc"] == pytest.approx(risk)
    assert found["ause"] == pytest.approx((risk - oracle_risk) / 0.5)
    assert found["error_auroc_control_error"] == 1 and found["ause_control_error"] == 0


def test_ties_take_their_mean_rank():
    found = judged(([0.3] * 4, [1, 0, 0, 0]))
    assert found["error_auroc"] == pytest.approx(0.5)
    assert found["aurc"] == pytest.approx(0.25)
    # The wrong pixel is as likely to come first, second, third or last.
    assert found["error_ap"] == pytest.approx((1 + 1 / 2 + 1 / 3 + 1 / 4) / 4)


def test_pixels_are_ranked_across_images():
    # Each image alone is ranked perfectly.
    assert judged(([0.1, 0.2], [0, 1]), ([0.3, 0.4], [0, 1]))["error_auroc"] == pytest.approx(3 / 4)


def test_auroc_is_left_out_where_nothing_is_wrong():
    assert "error_auroc" not in judged(([0.1, 0.2], [0, 0]))


@pytest.mark.parametrize("scale", [1, 1e-9])
def test_streamed_ranking_equals_a_full_sort_however_faint_the_map(scale):
    rng = np.random.default_rng(0)
    error = rng.beta(0.1, 1.5, (6, 5000))
    uncertainty = scale * error * rng.lognormal(0, 2, error.shape)
    found = judged(*zip(uncertainty, error, strict=True))

    u, e = uncertainty.ravel(), error.ravel()
    wrong, kept = e > 0.5, np.arange(1, e.size + 1)
    auroc = mannwhitneyu(u[wrong], u[~wrong]).statistic / (wrong.sum() * (~wrong).sum())
    ause = ((e[u.argsort()].cumsum() - np.sort(e).cumsum()) / kept).mean() / e.mean()
    assert found["error_auroc"] == pytest.approx(auroc, abs=3e-4)
    assert found["aurc"] == pytest.approx((wrong[u.argsort()].cumsum() / kept).mean(), abs=5e-5)
    assert found["ause"] == pytest.approx(ause, abs=1e-3)
    assert found["error_auroc_control_random"] == pytest.approx(0.5, abs=0.03)


def test_pavpu_on_the_worked_example_of_mukhoti_and_gal():
    patches = squares((4, 4), 2)
    right = np.array([[1, 1, 1, 1], [0, 0, 1, 0], [1, 1, 1, 1], [1, 0, 0, 0]], bool)
    uncertainty = np.array([0.425, 0.3, 0.35, 0.4])[patches]
    found = pavpu_scores(patch_counts(patches, right, uncertainty, (0.5, 0.4)))
    assert list(found.values()) == pytest.approx([2 / 3, 1 / 2, 3 / 4])


def test_certain_patches_gain_on_all_patches_and_a_constant_map_gains_nothing():
    patches, right = np.arange(4), np.array([1, 1, 1, 0], bool)
    # At the four thresholds from 0.25 to 0.55 only accurate patches are certain, at the last four all, and else none.
    assert certain_gain(patch_counts(patches, right, np.array([0.2, 0.2, 0.6, 0.6]), None)) == pytest.approx(
        4 * 0.25 / 8
    )
    for level in 0, 0.5:
        assert certain_gain(patch_counts(patches, right, np.full(4, level), None)) == 0


def test_pavpu_sweeps_both_thresholds_and_skips_empty_bins():
    # One patch with accuracy 0.5 and uncertainty 0.7. It is accurate and uncertain at 0.05 ... 0.45,
    # inaccurate and uncertain at 0.55 and 0.65, and inaccurate and certain at the last three.
    counts = patch_counts(np.zeros(2, int), np.array([True, False]), np.full(2, 0.7), None)
    assert pavpu_scores(counts) == pytest.approx(
        {"p_accurate_certain": 0, "p_uncertain_inaccurate": 2 / 5, "pavpu": 2 / 10}
    )


def test_superpixels_follow_the_image():
    image = np.zeros((90, 120, 3), np.uint8)
    image[:, 53:] = 200, 30, 30
    labels = regions(image, (90, 120), Patches(superpixels=24))
    assert not set(labels[:, :51].ravel()) & set(labels[:, 55:].ravel())
    assert 12 <= len(np.unique(labels)) <= 48


def test_calibration_by_hand():
    found = calibration_scores(calibration_sums(np.array([0.9, 0.9, 0.25, 1]), np.array([1, 0, 0, 1], bool)))
    assert found["ece"] == pytest.approx((abs(1.8 - 1) + 0.25) / 4)
    assert found["brier"] == pytest.approx((0.01 + 0.81 + 0.0625) / 4)
    assert found["nll"] == pytest.approx(-np.log(0.9 * 0.1 * 0.75) / 4)


def test_overconfidence_is_the_errors_made_over_those_expected():
    sums = calibration_sums(np.array([0.9, 0.9, 0.25, 0.2, 0.5]), np.array([1, 0, 0, 1, 0], bool))
    assert calibration_scores(sums)["overconfidence"] == pytest.approx(2 / (0.1 + 0.1 + 0.25 + 0.2))
    # Among many classes the likeliest may have less than a half.
    assert calibration_scores(sums, top_label=True)["overconfidence"] == pytest.approx(3 / (5 - 2.75))


def test_ece_does_not_drift_over_many_pixels():
    truth = np.arange(1_000_000) % 10 < 7
    sums = calibration_sums(np.full(truth.shape, 0.7, np.float32), truth)
    statistics = collect(("x", sums) for _ in range(40))
    assert statistics.scores(calibration_scores)["ece"] < 1e-7


def test_the_edge_control_finds_only_errors_at_the_edge():
    scoring, mean = task_for("sod").scoring, np.zeros((40, 40), np.float32)
    mean[:, 20:] = 1

    def auroc(target):
        row = scoring.measure_image(
            "x", {"mean": mean, "total": mean}, Target.of(target), squares((40, 40), 4), ScoringOptions()
        )
        return collect([("x", row)]).scores(scoring.summarise)["error_auroc_control_edge"]

    shifted, far = np.uint8(mean) * 255, np.uint8(mean) * 255
    shifted[:, 19], far[:, 0] = 255, 255
    assert auroc(shifted) > 0.98 and auroc(far) < 0.02


def test_blocks_keep_every_score_and_nearly_its_interval_and_leaked_images_can_be_removed(tmp_path):
    rng, sod = np.random.default_rng(0), task_for("sod").scoring

    def measured(name):
        mean, total = rng.random((2, 12, 12), np.float32) ** rng.uniform(0.5, 3)
        target = np.uint8(rng.random((12, 12)) < mean) * 255
        return name, sod.measure_image(
            name,
            {"mean": mean, "total": total},
            Target.of(target),
            np.arange(144).reshape(12, 12) // 9,
            ScoringOptions(),
        )

    whole, leaked = collect(measured(str(number)) for number in range(300)), {"3", "50", "51", "299"}
    save_statistics(tmp_path / "blocks.npz", {"clean": whole.in_blocks(100, leaked)})
    stored = read_statistics(tmp_path / "blocks.npz")["clean"]
    assert (len(stored.columns["ranking.total"]), len(stored.columns["mae"])) == (101, 300)
    for names in set(), leaked:
        assert stored.without(names).scores(sod.summarise) == pytest.approx(
            whole.without(names).scores(sod.summarise), rel=1e-5, abs=1e-6
        )
    exact, coarse = (each.replicates(sod.summarise, 500) for each in (whole, stored))
    assert all(
        coarse[name].std() == pytest.approx(exact[name].std(), rel=0.25) for name in ("mean_f", "nll", "error_auroc")
    )


def test_rounding_keeps_fourteen_bits_at_any_scale_and_packing_keeps_every_value():
    values = np.array([0, 16383, 16385.5, -1 / 3, 2.0**-100 / 3, np.inf, np.nan])
    np.testing.assert_array_equal(rounded(values), [0, 16383, 16386, -10923 / 2**15, 10923 / 2**115, np.inf, np.nan])
    columns = {"each": rounded(values), "histogram": np.random.default_rng(0).random((4, 3, 5), np.float32)}
    np.testing.assert_equal(unpacked(packed(columns), {"each": (7,), "histogram": (4, 3, 5)}), columns)
