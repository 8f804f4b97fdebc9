"""What more data changes, unknown objects by size, and calibration for each class, all against hand calculations."""

import numpy as np
import pytest
from support import ROOT

from denseuq import InputError
from denseuq.config.loading import load_study
from denseuq.metrics.calibration import calibration_scores, classwise_sums, reliability_sums, top_label_sums
from denseuq.metrics.more_data import change_scores, change_sums
from denseuq.metrics.statistics import collect
from denseuq.metrics.uncertainty_scores import levels
from denseuq.metrics.unknown import unknown_scores, unknown_sums, with_joined_map
from denseuq.study.plan import plan_runs
from denseuq.study.probes import add_experiments


def kl(p, q):
    return p * np.log2(p / q) + (1 - p) * np.log2((1 - p) / (1 - q))


def scores_of(images):
    measured = ((str(n), change_sums(maps, *rest) | levels(maps)) for n, (maps, *rest) in enumerate(images))
    return collect(measured).scores(change_scores)


@pytest.mark.parametrize("as_classes", [False, True])
def test_the_change_is_the_references_divergence_less_that_between_them(as_classes):
    own, first, second = np.array([[[0.2, 0.4, 0.9, 0.3]], [[0.8, 0.7, 0.9, 0.3]], [[0.6, 0.4, 0.8, 0.3]]])
    of_the_seed = (kl(first, second) + kl(second, first)) / 2
    change = (kl(first, own) + kl(second, own)) / 2 - of_the_seed
    maps = {"total": np.array([[0.3, 0.4, 0.2, 0.1]]), "epistemic": np.array([[0.2, 0.1, 0.0, 0.1]])}
    given = [np.stack([p, 1 - p], -1) if as_classes else p for p in (own, first, second)]
    scores = scores_of([(maps, *given)])
    assert scores["change"] == pytest.approx(change.mean())
    assert scores["change_of_seed"] == pytest.approx(of_the_seed.mean())
    assert scores["change_share_epistemic"] == pytest.approx(0.1 / change.mean())
    assert scores["change_correlation_total"] == pytest.approx(np.corrcoef(maps["total"][0], change[0])[0, 1])
    # Only the first pixel is overturned, since on the second the references differ. It comes second in the total map.
    assert (scores["overturned"], scores["change_ap_epistemic"], scores["change_ap_total"]) == pytest.approx(
        (0.25, 1, 0.5)
    )


@pytest.mark.parametrize("networks", [1, 5])
def test_where_only_the_seeds_differ_nothing_changes(networks):
    first, second, *members = 0.4 + 0.03 * np.random.default_rng(0).normal(size=(2 + networks, 200, 200))
    scores = scores_of([({"total": first}, np.mean(members, 0), first, second, networks)])
    assert abs(scores["change"]) < 0.02 * scores["change_of_seed"]


def test_the_correlation_over_images_is_that_of_their_means():
    rng = np.random.default_rng(0)
    own, truth, total = rng.uniform(0.1, 0.9, (3, 6, 4, 4))
    scores = scores_of(({"total": t}, o, r, r) for o, r, t in zip(own, truth, total, strict=True))
    expected = np.corrcoef(total.mean((1, 2)), kl(truth, own).mean((1, 2)))[0, 1]
    assert scores["change_image_correlation_total"] == pytest.approx(expected)


def test_each_size_of_unknown_object_is_scored_without_the_others():
    unknown = np.zeros((30, 30), bool)
    # The objects have 2, 3 and 27 pixels among 900. One pixel of the second touches it only at a corner.
    unknown[0, 0] = unknown[1, 1] = unknown[5, :2] = unknown[6, 2] = unknown[10, :27] = True
    novelty = np.zeros((30, 30), np.float32)
    novelty[10, :27] = 4
    novelty[20, 0] = 3  # the one false alarm
    novelty[0, 0] = novelty[1, 1] = 2
    novelty[5, :2] = novelty[6, 2] = 1
    maps = {"novelty": novelty}
    scores = collect([("a", unknown_sums(maps, unknown, np.ones_like(unknown)) | levels(maps))]).scores(unknown_scores)
    found = [scores[f"unknown_ap_{size}_novelty"] for size in ("small", "medium", "large")]
    assert found == pytest.approx([(1 / 2 + 2 / 3) / 2, (1 / 2 + 2 / 3 + 3 / 4) / 3, 1])


def test_the_joined_map_raises_novelty_by_a_quarter_at_the_highest_entropy():
    joined = with_joined_map({"novelty": np.full(3, 2.0), "total": np.array([0.0, 1, 2])}, classes=4)["joined"]
    assert joined.tolist() == [2, 2.25, 2.5]


def test_the_ace_of_a_mask_counts_a_bin_of_two_pixels_like_one_of_many():
    probability = np.array([0.01] * 98 + [0.7, 0.7])
    scores = collect([("a", reliability_sums(probability, np.arange(100) == 99))]).scores(calibration_scores)
    assert (scores["ace"], scores["ece"]) == pytest.approx(((0.01 + 0.2) / 2, 0.0138))


def test_the_ace_of_classes_is_the_mean_over_those_that_occur():
    rng = np.random.default_rng(0)
    p = rng.dirichlet([0.3] * 4, (20, 30)).astype(np.float32)
    true = rng.integers(3, size=(20, 30))
    labelled = rng.random((20, 30)) < 0.8
    gaps = []
    for number in range(3):
        own, is_true = p[labelled][:, number], true[labelled] == number
        bins = np.minimum((own * 15).astype(int), 14)
        gaps.append(np.mean([abs(own[bins == each].mean() - is_true[bins == each].mean()) for each in set(bins)]))
    sums = top_label_sums(p, p.argmax(-1), true, labelled) | classwise_sums(p, true, labelled)
    scores = collect([("a", sums)]).scores(lambda sums: calibration_scores(sums, top_label=True))
    assert scores["ace"] == pytest.approx(np.mean(gaps), rel=1e-5)


@pytest.mark.parametrize("task", ["depth", "deblur"])
def test_more_data_is_refused_for_regression(task, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study = {"experiments": {"more_data": {task: ["md"]}}}
    params, selection = load_study(ROOT / "params.yaml", {"studies": {"demo": study}, "tasks": task, "methods": "md"})
    with pytest.raises(InputError, match=f"more_data: is for masks and classes, and not for {task}"):
        add_experiments(plan_runs(params, selection), selection)
