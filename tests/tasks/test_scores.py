"""Scores of masks and classes, against torchmetrics 1.9.0 and by hand."""

import csv
import json
import tracemalloc

import numpy as np
import pytest
from examples import VOID, classes_example, masks_example
from PIL import Image
from scipy.special import expit
from support import denseuq as command

import denseuq
from denseuq.config.labels import Labels
from denseuq.config.study import Scoring
from denseuq.data.target import Target
from denseuq.evaluation.files import score
from denseuq.metrics.statistics import collect, save_statistics
from denseuq.tasks.registry import task_of
from denseuq.tasks.scoring import ScoringOptions
from denseuq.uncertainty.maps import planes_of


def scores_of(p, true, task, ignore_index=VOID):
    maps = denseuq.decompose(p[None], draw_axes=1, class_axis=-1 if task == "multiclass" else None)
    return denseuq.score([(maps, true)], task=task, ignore_index=ignore_index)


def test_classes_score_as_in_torchmetrics():
    # multiclass_jaccard_index, _accuracy (micro), _f1_score and _calibration_error with 15 bins.
    recorded = {"miou": 0.4103809, "pixel_accuracy": 0.6478261, "dice": 0.5424547, "ece": 0.0813484}
    recorded |= {f"iou_class_{n}": iou for n, iou in enumerate([0.5202822, 0.5121951, 0.5185811, 0.5008460, 0])}
    found = scores_of(*classes_example(), "multiclass")
    assert {name: found[name] for name in recorded} == pytest.approx(recorded, abs=1e-6)
    assert "iou_class_5" not in found
    assert found["error_ap"] == pytest.approx(0.5845082, abs=0.003)  # binary_average_precision, which sorts every pixel


def test_an_ignored_value_among_the_class_numbers_is_no_class():
    p, true = classes_example()
    found = scores_of(p, np.where(true == VOID, 0, true), "multiclass", ignore_index=0)
    assert found["miou"] == pytest.approx(0.4065136, abs=1e-6) and "iou_class_0" not in found


def test_masks_score_as_in_torchmetrics():
    # The means over images of dice_score and binary_jaccard_index; binary_precision, _recall and _calibration_error.
    recorded = {"dice": 0.6670185, "iou": 0.5466793, "precision": 0.7601626, "recall": 0.8448795, "ece": 0.0634113}
    found = scores_of(*masks_example(), "binary")
    assert {name: found[name] for name in recorded} == pytest.approx(recorded, abs=1e-6)


def test_two_empty_masks_agree_and_an_image_without_labels_enters_no_mean():
    p, true = np.full((3, 2, 2), 0.1, np.float32), np.zeros((3, 2, 2), np.uint8)
    p[1, 0], true[2] = 0.9, VOID
    for task in "binary", "sod":
        assert scores_of(p, true, task)["dice"] == 0.5
    assert scores_of(p, true, "sod")["mae"] == pytest.approx(scores_of(p[:2], true[:2], "sod")["mae"])


def test_nll_brier_and_precision_of_classes_by_hand():
    # From the most certain to the least: right, wrong, right, right.
    p = np.float32([[[[0.9, 0.05, 0.05], [0.1, 0.8, 0.1], [0.2, 0.2, 0.6], [0.4, 0.3, 0.3]]]])
    found = scores_of(p, np.uint8([[[0, 0, 2, 0]]]), "multiclass")
    assert found["nll"] == pytest.approx(-np.log([0.9, 0.1, 0.6, 0.4]).mean())
    assert found["brier"] == pytest.approx((0.015 + 1.46 + 0.24 + 0.54) / 4)
    assert [found[f"precision_kept_{percent}"] for percent in (50, 80)] == pytest.approx([1 / 2, 2.2 / 3.2])
    assert found["error_ap"] == pytest.approx(1 / 3)


def saved(folder, p, true):
    for name in "arrays", "pictures", "targets":
        (folder / name).mkdir()
    for name, mean, target in zip(("=a", "b,c", "d"), p, true, strict=True):
        np.savez(folder / f"arrays/{name}.npz", mean=mean)
        Image.fromarray(mean.argmax(2).astype(np.uint8)).save(folder / f"pictures/{name}.png")
        picture = Image.fromarray(target)
        picture.putpalette(np.random.default_rng(0).integers(256, size=768, dtype=np.uint8).tobytes())
        picture.save(folder / f"targets/{name}.png")


def test_the_command_scores_probabilities_or_class_numbers_and_lists_each_image(tmp_path):
    saved(tmp_path, *(example := classes_example()))
    done = command("score", "arrays", "targets", "--task=multiclass", "--json", "--per-image=each.csv", cwd=tmp_path)
    from_arrays = json.loads(done.stdout)
    from_pictures = score(tmp_path / "pictures", tmp_path / "targets", task_of("multiclass"), None, Scoring())
    assert from_arrays["miou"] == from_pictures["miou"] == pytest.approx(0.4103809)
    assert "ece" in from_arrays and "ece" not in from_pictures

    rows = list(csv.DictReader((tmp_path / "each.csv").read_text().splitlines()))
    assert [row["image"] for row in rows] == ["'=a", "b,c", "d"]
    for row, p, true in zip(rows, *example, strict=True):
        alone = scores_of(p[None], true[None], "multiclass")
        assert [float(row[name]) for name in ("miou", "ece")] == pytest.approx([alone["miou"], alone["ece"]], 1e-5)


def test_a_sure_image_among_unsure_ones_is_ranked_by_its_own_pixels(tmp_path):
    rng = np.random.default_rng(0)
    logits = np.concatenate([rng.normal(-9, 2, (1, 48, 48)), rng.normal(0, 1.5, (20, 48, 48))])
    maps, true = (
        denseuq.decompose(np.float32(expit(logits))[None], draw_axes=1),
        rng.random(logits.shape) < expit(logits),
    )
    true[0], true[1] = logits[0] > -4, False  # the first image errs on just its least sure pixels
    (tmp_path / "targets").mkdir()
    for n in range(21):
        np.savez(tmp_path / f"{n:02}.npz", mean=maps.mean[n], total=maps.total[n])
        Image.fromarray(true[n]).save(tmp_path / f"targets/{n:02}.png")
    score(tmp_path, tmp_path / "targets", task_of("binary"), None, Scoring(), per_image=tmp_path / "each.csv")
    sure, empty, *_ = csv.DictReader((tmp_path / "each.csv").read_text().splitlines())
    assert float(sure["error_ap"]) > 0.95 and empty["recall"] == ""


def test_classes_are_found_on_their_axis_even_in_a_cube():
    p = np.random.default_rng(0).dirichlet(np.ones(8), (1, 2, 8, 8))
    first = denseuq.decompose(np.moveaxis(p, -1, 2), class_axis=2, draw_axes=1)
    assert denseuq.score([(first, p[0].argmax(-1))], task="multiclass")["miou"] == 1


def test_a_set_without_any_label_is_refused():
    p, true = masks_example()
    with pytest.raises(denseuq.InputError, match="no target has a labelled pixel"):
        scores_of(p, np.full_like(true, VOID), "binary")


@pytest.mark.parametrize(
    ("change", "labels", "message"),
    [
        (lambda p: np.log(p + 1e-9), {}, "apply a softmax"),
        (lambda p: np.moveaxis(p, -1, 1), {}, "has its classes first"),
        (lambda p: p, {"num_classes": 7}, "7 classes, and the predictions have 6"),
        (lambda p: p, {"ignore_index": 9}, r"holds 255\): the classes run only from 0 to 5.*--ignore-index"),
    ],
)
def test_what_cannot_be_classes_is_named(tmp_path, change, labels, message):
    p, true = classes_example()
    saved(tmp_path, change(p), true)
    with pytest.raises(denseuq.InputError, match=message):
        score(tmp_path / "arrays", tmp_path / "targets", task_of("multiclass", Labels(**labels)), None, Scoring())


def test_two_classes_are_scored_as_a_mask_is():
    p, true = masks_example()
    of_mask, of_classes = scores_of(p, true, "binary"), scores_of(np.stack([1 - p, p], -1), true, "multiclass")
    alike = ("nll", "error_ap", "error_auroc", "ause", "pavpu", "mean_uncertainty", "error_ap_control_edge")
    assert [of_classes[name] for name in alike] == pytest.approx([of_mask[name] for name in alike], rel=1e-3)


def test_150_classes_need_a_few_copies_of_the_probabilities_and_little_storage(tmp_path):
    rng, scoring = np.random.default_rng(0), task_of("multiclass", Labels(num_classes=150)).scoring
    draws = rng.dirichlet(np.full(150, 0.05), (2, 64, 64)).astype(np.float32)
    planes = planes_of(denseuq.decompose(draws, class_axis=-1, draw_axes=1))
    target = Target.of(rng.integers(150, size=(64, 64), dtype=np.uint8), rng.random((64, 64)) < 0.9)
    tracemalloc.start()
    row = scoring.measure_image("x", planes, target, np.zeros((64, 64), int), ScoringOptions())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    statistics = collect([("x", row)])
    save_statistics(tmp_path / "one.npz", {"clean": statistics})
    assert peak < 3 * planes["mean"].nbytes and (tmp_path / "one.npz").stat().st_size < 20_000
    assert statistics.columns["classes"].shape == (1, 3, 150)
