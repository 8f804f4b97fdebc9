"""`score` prints a few scores, each with its interval and beside its control."""

import json
import re

import numpy as np
import pytest
import scipy
from saving import declare, save
from scanning import save_volume
from support import denseuq as command

import denseuq
from denseuq.cli.score_table import print_scores
from denseuq.config.study import Scoring
from denseuq.evaluation.conformalizing import conformalize_files
from denseuq.evaluation.files import score
from denseuq.evaluation.scorecard import Scorecard
from denseuq.evaluation.scores import interval_of
from denseuq.guarantees.promise import Promise
from denseuq.metrics.bootstrap import resampling_weights, resampling_weights_in_parts
from denseuq.tasks.registry import task_of

SIDE = 16


def write(root, name, target, **arrays):
    save(root / f"targets/{name}{'.npy' if target.dtype.kind == 'f' else '.png'}", target)
    (root / "predictions").mkdir(exist_ok=True)
    np.savez(root / f"predictions/{name}.npz", **{key: np.float32(values) for key, values in arrays.items()})


def scored(root, task="binary", **options):
    return score(root / "predictions", root / "targets", task_of(task), None, Scoring(), **options)


def first_rows(root, task="binary", **options):
    return {row.name: row for row in Scorecard(scored(root, task, **options)).first()}


def write_masks(root, count, copies=1, *, is_hard=False):
    """Write squares with wrong pixels strewn over them, which the total map knows. Return the masks and the truth."""
    rng = np.random.default_rng(0)
    true = np.zeros((SIDE, SIDE), bool)
    true[4:12, 4:12] = True
    masks = []
    for number in range(count):
        wrong = rng.random(true.shape) < rng.uniform(0.02, 0.2)
        masks.append(true ^ wrong)
        doubt = 0 if is_hard else np.where(wrong, 0.4, rng.uniform(0.01, 0.1))
        mean = np.abs(masks[-1] - doubt)
        for copy in range(copies):
            write(root, f"p{number}_{copy}", np.uint8(255 * true), mean=mean, **({} if is_hard else {"total": doubt}))
    return np.array(masks), true


def test_the_short_table_is_the_same_without_pavpu(tmp_path):
    write_masks(tmp_path, 3)
    whole, short = (scored(tmp_path, with_pavpu=with_pavpu) for with_pavpu in (True, False))
    assert "pavpu" in whole and "pavpu" not in short
    assert short.items() <= whole.items()
    assert Scorecard(short).first() == Scorecard(whole).first()


def write_depths(root, errors):
    """Write depths of 2 m, each predicted with this relative error."""
    for number, error in enumerate(errors):
        true = np.full((SIDE, SIDE), 2, np.float32)
        total = np.linspace(0.01, 0.1, true.size).reshape(true.shape)
        write(root, number, true, mean=true * (1 + error), total=total)


def test_the_table_has_the_values_of_the_json_and_all_has_every_score_once(tmp_path):
    write_masks(tmp_path, 12)
    arguments = "score", tmp_path / "predictions", tmp_path / "targets", "--task", "binary"
    expected = json.loads(command(*arguments, "--json").stdout)
    short, long = (command(*arguments, *more).stdout.splitlines() for more in ([], ["--all"]))
    few, every = ([line.split()[:2] for line in lines if re.match(r"\w+  +-?\d", line)] for lines in (short, long))
    assert [name for name, _ in few] == [
        *("n", "dice", "iou", "ece", "brier", "error_ap", "error_auroc", "image_aurc", "expected_dice_error")
    ]
    assert every[: len(few)] == few and len(every) == len(expected)
    assert {name: float(value) for name, value in every} == pytest.approx(expected, rel=1e-4, abs=5e-5)
    assert max(map(len, short + long)) <= 80
    assert re.search(r"^dice +(\S+)  0\.\d{4} to 0\.\d{4}  higher$", "\n".join(short), re.MULTILINE)


def test_the_interval_of_a_mean_is_students(tmp_path):
    errors = 0.2 + 0.03 * scipy.stats.norm.ppf((np.arange(12) + 0.5) / 12)
    write_depths(tmp_path, errors)
    rows = first_rows(tmp_path, "depth")
    expected = scipy.stats.t.interval(0.95, 11, errors.mean(), scipy.stats.sem(errors))
    assert rows["abs_rel"].interval == pytest.approx(expected, abs=0.08 * np.ptp(expected) / 2)
    assert [(name, row.better) for name, row in rows.items()] == [
        *(("delta1", "higher"), ("abs_rel", "lower"), ("rmse", "lower")),
        *(("coverage_90", "near 0.9"), ("squared_z", "near 1")),
        *(("error_ap_relative", "higher"), ("error_auroc_relative", "higher"), ("ause", "lower")),
    ]
    assert rows["error_auroc_relative"].control


def test_the_interval_of_a_pooled_score_is_that_of_a_plain_bootstrap_over_the_groups(tmp_path):
    masks, true = write_masks(tmp_path, 25, copies=3, is_hard=True)
    hits = (masks & true).sum((1, 2))
    chosen = masks.sum((1, 2))
    picks = np.random.default_rng(1).integers(25, size=(20_000, 25))
    value = hits.sum() / chosen.sum()
    percentiles = np.percentile(hits[picks].sum(1) / chosen[picks].sum(1), [2.5, 97.5])
    expected = value + (percentiles - value) * np.sqrt(25 / 24) * scipy.stats.t.ppf(0.975, 24) / 1.96
    one_by_one = first_rows(tmp_path)["precision"].interval
    declare(tmp_path / "targets", {"groups": r"p\d+"})
    assert first_rows(tmp_path)["precision"].interval == pytest.approx(expected, abs=0.05 * np.ptp(expected))
    assert np.ptp(one_by_one) == pytest.approx(np.ptp(expected) / np.sqrt(3), rel=0.15)


@pytest.mark.parametrize(("count", "copies"), [(1, 1), (2, 1), (5, 1), (4, 3)])
def test_few_cases_or_groups_get_no_interval_and_no_verdict(tmp_path, capsys, count, copies):
    write_masks(tmp_path, count, copies)
    if copies > 1:
        declare(tmp_path / "targets", {"groups": r"p\d+"})
    print_scores(scored(tmp_path), with_all=True)
    printed = capsys.readouterr().out
    assert f"With only {count}," in printed and not re.search(r"\d to |ahead|behind|unclear", printed)


def test_a_case_without_a_label_does_not_count_towards_an_interval(tmp_path):
    write_depths(tmp_path, np.linspace(0.1, 0.2, 9))
    write(tmp_path, "blank", np.zeros((SIDE, SIDE), np.float32), mean=np.ones((SIDE, SIDE)))
    row = first_rows(tmp_path, "depth")["abs_rel"]
    assert (row.value, row.interval) == (pytest.approx(0.15), None)


def test_classes_have_their_controls_and_a_rare_one_has_no_interval(tmp_path):
    for number in range(12):
        true = np.zeros((SIDE, SIDE), np.uint8)
        true[:4] = 1
        true[-1] = 2 * (number < 2)
        predicted = true.copy()
        predicted[-3:, : number + 1] = 1
        write(tmp_path, number, true, mean=0.1 + 0.7 * np.eye(3)[predicted])
    card = Scorecard(scored(tmp_path, "multiclass"))
    rows = {row.name: row for row in card.first() + card.rest()}
    assert rows["iou_class_1"].interval and rows["iou_class_2"].interval is None
    assert rows["pixel_accuracy"].control == ("majority", pytest.approx(1 - 4 / 16 - 2 / 12 / 16), "ahead")
    assert rows["brier"].control[:2] == ("hard", pytest.approx(2 * 3 * 6.5 / SIDE**2))


def test_an_interval_holds_only_possible_values_and_is_never_one_point():
    weights = resampling_weights(10, 1000) / 10
    low, high = interval_of(weights @ np.array([0.2, 0.9, *[1] * 8]), 10)
    assert low < 0.8 and 0.99 < high <= 1 + 1e-12
    assert interval_of(weights @ np.ones(10), 10) is None


def test_the_interval_of_the_ece_of_calibrated_probabilities_reaches_down_to_about_zero(tmp_path):
    rng = np.random.default_rng(0)
    for number in range(30):
        mean = rng.random((SIDE, SIDE))
        write(tmp_path, number, np.uint8(255 * (rng.random(mean.shape) < mean)), mean=mean)
    row = first_rows(tmp_path)["ece"]
    assert 0 <= row.interval[0] < row.value / 10


def test_each_mask_score_stands_beside_its_best_control(tmp_path):
    masks, true = write_masks(tmp_path, 12)
    scores = scored(tmp_path)
    rows = first_rows(tmp_path)
    dice = 2 * (masks & true).sum((1, 2)) / (masks.sum((1, 2)) + true.sum())
    assert rows["brier"].control == ("hard", pytest.approx((masks != true).mean()), "ahead")
    assert rows["expected_dice_error"].control[:2] == ("constant", pytest.approx(np.abs(dice - np.median(dice)).mean()))
    for name, best, kinds in ("error_ap", max, ("edge", "random")), ("image_aurc", min, ("size", "random")):
        value, kind = best((scores[f"{name}_control_{kind}"], kind) for kind in kinds)
        assert rows[name].control[:2] == (kind, pytest.approx(value))
    assert rows["error_ap"].control.verdict == "ahead"
    declare(tmp_path / "targets", {"graded": True})
    assert first_rows(tmp_path)["brier"].control is None


@pytest.mark.parametrize(("offsets", "verdict"), [((5, 6), "ahead"), ((5, 20), "unclear"), ((11, 12), "behind")])
def test_a_deblurred_image_stands_beside_the_unchanged_input(tmp_path, offsets, verdict):
    true = np.full((SIDE, SIDE, 3), 100, np.uint8)
    for number in range(10):
        scale = 1 + number // 2  # so that only a paired interval can tell the two apart
        write(tmp_path, number, true, mean=(true + scale * offsets[number % 2]) / 255)
        save(tmp_path / f"images/{number}.png", true + 10 * scale)
    expected = np.mean(20 * np.log10(255 / (10 * np.arange(1, 6))))
    assert first_rows(tmp_path, "deblur")["psnr"].control == ("input", pytest.approx(expected), verdict)


def test_hard_masks_show_their_accuracy_and_nothing_of_probabilities(tmp_path):
    write_masks(tmp_path, 3, is_hard=True)
    assert list(first_rows(tmp_path)) == ["dice", "iou", "precision", "recall", "object_recall", "false_objects"]


def test_a_volume_has_the_dice_of_a_case_first(tmp_path):
    classes = np.zeros((6, 8, 8), np.uint8)
    classes[1:3] = 1
    classes[4] = 2
    for side in "predictions", "targets":
        save_volume(tmp_path / side / "a.nii.gz", classes)
    assert list(first_rows(tmp_path, "multiclass"))[:2] == ["case_dice", "miou"]


def test_several_annotators_bring_their_scores_into_the_eight(tmp_path, capsys):
    (tmp_path / "predictions").mkdir()
    rng = np.random.default_rng(0)
    for number in range(10):
        mean = np.tile(np.linspace(0, 1, SIDE, dtype=np.float32) ** rng.uniform(0.5, 2), (SIDE, 1))
        maps = denseuq.decompose(mean[None, None])
        samples = np.uint8([mean > level for level in rng.random(16)])
        np.savez(tmp_path / f"predictions/{number}.npz", mean=mean, total=maps.total, samples=samples)
        for annotator in "ab":
            save(tmp_path / f"targets/{annotator}/{number}.png", np.uint8(255 * (mean > rng.random())))
    rows = first_rows(tmp_path)
    assert list(rows)[-2:] == ["ged", "annotator_correlation_total"] and len(rows) == 8
    assert rows["ged"].control.kind == "levels" and rows["annotator_correlation_total"].control
    print_scores(scored(tmp_path), with_all=True)
    assert max(map(len, capsys.readouterr().out.splitlines())) <= 100


def test_every_guarantee_is_shown_beside_its_promise(tmp_path):
    write_masks(tmp_path, 20)
    task = task_of("binary")
    alphas = {"pixels": 0.3, "size": 0.2, "dice": 0.25, "objects": 0.4}
    for of, alpha in alphas.items():
        promise = Promise.of(alpha, None, False, task, of)
        conformalize_files(tmp_path / "predictions", tmp_path / "targets", task, promise, tmp_path / f"{of}.json")
    guarantees = [tmp_path / f"{of}.json" for of in alphas]
    rows = first_rows(tmp_path, guarantee=guarantees)
    added = scored(tmp_path, guarantee=guarantees).keys() - scored(tmp_path).keys()
    assert rows.keys() == first_rows(tmp_path).keys() | {name for name in added if "_control_" not in name}
    promised = {name: row.control.value for name, row in rows.items() if row.control and row.control.kind == "promise"}
    assert promised == {"risk": 0.3, "size_coverage": 0.8, "dice_coverage": 0.75, "missed_objects": 0.4}
    assert rows["size_width"].control.kind == rows["dice_low"].control.kind == "constant"


def test_resamples_in_parts_are_those_of_the_report():
    parts = list(resampling_weights_in_parts(7, 50, 20))
    assert [len(part) for part in parts] == [21, 21, 11] and all((part[0] == 1).all() for part in parts)
    assert np.array_equal(np.vstack([part[1:] for part in parts]), resampling_weights(7, 50)[1:])


def test_the_ace_is_listed_with_calibration(tmp_path):
    write_masks(tmp_path, 2)
    printed = command("score", tmp_path / "predictions", tmp_path / "targets", "--task", "binary", "--all").stdout
    question = next(part for part in printed.split("\n\n") if re.search(r"(?m)^ace .* lower$", part))
    assert "Is it calibrated?" in question
