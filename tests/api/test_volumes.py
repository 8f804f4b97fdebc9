"""A volume is one case in Python too, and its scores follow from its voxels in three dimensions."""

import json
import warnings
import zipfile

import numpy as np
import pytest
import scipy
import torch
from folds import SIZE, guess, truth, write_volume

import denseuq
from denseuq.data.geometry import VolumeGeometry
from denseuq.data.patches import squares
from denseuq.metrics.distances import FARTHEST, distance_from, outline_of
from denseuq.report.slices import views_of
from denseuq.uncertainty.maps import Maps, Origin

TRUTHS = [truth(case) for case in range(4)]
FOLDS = [np.stack([guess(true, [case, fold]) for fold in range(2)]) for case, true in enumerate(TRUTHS)]


def of_classes(case):
    return denseuq.decompose(FOLDS[case], class_axis=1, draw_axes=1)


def dice(predicted, true):
    return 2 * (predicted & true).sum() / (predicted.sum() + true.sum())


def test_every_form_of_a_volume_gives_the_same_scores(tmp_path):
    predicted = [folds.mean(0).argmax(0) for folds in FOLDS]
    expected = np.mean([dice(own == n, true == n) for own, true in zip(predicted, TRUTHS, strict=True) for n in (1, 2)])
    each = [(of_classes(case), true) for case, true in enumerate(TRUTHS)]
    for case, (maps, true) in enumerate(each):
        maps.save(tmp_path / f"{case}.npz")
        write_volume(tmp_path / f"targets/{case}.nii.gz", true)
    files = sorted(tmp_path.glob("targets/*"))
    together = np.stack(FOLDS, 1)
    last = [denseuq.decompose(np.moveaxis(folds, 1, -1), class_axis=-1, draw_axes=1) for folds in FOLDS]
    forms = [
        each,
        [(denseuq.decompose(together, class_axis=2, draw_axes=1), np.stack(TRUTHS))],
        [(torch.from_numpy(together.mean(0)), torch.from_numpy(np.stack(TRUTHS))[:, None])],
        [(denseuq.Maps.load(tmp_path / f"{case}.npz"), true) for case, true in enumerate(TRUTHS)],
        list(zip(last, files, strict=True)),
    ]
    for pairs in forms:
        found = denseuq.score(pairs, task="multiclass")
        assert found["n"] == 4 and found["case_dice"] == pytest.approx(expected)
        assert "these 4," in denseuq.conformalize(pairs, task="multiclass", alpha=0.25).promise
    guarantee = denseuq.conformalize(each, task="multiclass", alpha=0.25)
    assert guarantee.apply(of_classes(0)).covered.shape == (*SIZE, 3)
    assert guarantee.apply(of_classes(0)).plot().axes
    with pytest.raises(denseuq.InputError, match=r"needs at least 9 labelled .* and there are 1"):
        denseuq.conformalize(each[:1], task="multiclass", alpha=0.1)


def test_an_evaluator_takes_batches_of_volumes():
    evaluator = denseuq.Evaluator(task="multiclass", num_classes=3, scores=["case_dice", "ece"])
    evaluator.update(of_classes(0), TRUTHS[0])
    evaluator.reset()
    p = 0.1 + 0.7 * torch.nn.functional.one_hot(torch.from_numpy(np.stack(TRUTHS)).long()).movedim(-1, 1)
    evaluator.update(p, np.stack(TRUTHS))
    assert evaluator.compute() == pytest.approx({"case_dice": 1, "ece": 0.2, "n": 4})


def test_three_bare_axes_are_never_taken_for_a_batch_in_silence():
    true = truth(0, (20, 20, 20), 2)
    maps = denseuq.decompose(guess(true, 0, 2)[1:], draw_axes=1)
    with pytest.raises(denseuq.InputError, match=r"slices of one volume.*spatial_axes=3"):
        denseuq.conformalize([(maps, true)], task="binary", alpha=0.1)
    with pytest.warns(UserWarning, match="slices of one volume"):
        denseuq.score([(maps.mean, true)], task="binary")
    with warnings.catch_warnings(action="error"):
        assert denseuq.score([(maps, true)], task="binary", spatial_axes=3)["n"] == 1
        assert denseuq.score([(maps.mean, true)], task="binary", spatial_axes=2)["n"] == 20
        unrelated = np.stack([truth(seed, (20, 20), 2) for seed in range(20)])
        assert denseuq.score([(maps.mean, unrelated)], task="binary")["n"] == 20


def test_case_dice_leaves_out_a_class_only_where_it_is_neither_true_nor_predicted():
    true = np.array([[[0, 1, 1, 2]], [[0, 1, 0, 0]], [[0, 0, 0, 0]], [[0, 0, 0, 0]]])
    predicted = np.array([[[0, 1, 0, 2]], [[0, 1, 0, 0]], [[0, 0, 0, 2]], [[0, 0, 0, 0]]])
    evaluator = denseuq.Evaluator(task="multiclass", num_classes=4, scores=["case_dice"], spatial_axes=2)
    evaluator.update(predicted, true)
    assert evaluator.compute()["case_dice"] == pytest.approx(((2 / 3 + 1) / 2 + (1 + 0) / 2) / 2)
    found = denseuq.score([((predicted == 1) * 1.0, true == 1)], task="binary", spatial_axes=2)
    assert (found["case_dice"], found["dice"]) == pytest.approx(((2 / 3 + 1) / 2, (2 / 3 + 3) / 4))


@pytest.mark.parametrize("size", [(9, 14, 11), (150, 5, 90)])
def test_distances_in_a_volume_are_scipys(size):
    mask = np.zeros(size, bool)
    mask[2, 3, 4] = mask[7, 1, 0] = True
    expected = scipy.ndimage.distance_transform_edt(~mask).clip(max=FARTHEST)
    assert np.allclose(distance_from(mask), expected)
    assert np.array_equal(outline_of(mask), scipy.ndimage.binary_dilation(mask))


def test_the_regions_of_a_volume_are_cubes():
    numbers = squares((4, 6, 5), 2)
    assert np.bincount(numbers.ravel()).tolist() == [8, 8, 4] * 6 and (numbers[2:, :2, :2] == numbers[2, 0, 0]).all()


def test_a_picture_shows_the_most_uncertain_slices_upright_and_in_proportion():
    """The array's first axis runs to the left, its second downwards, and its third backwards."""
    geometry = VolumeGeometry((4, 6, 8), (1, 2, 6), (0, 0, 0), (0, 0, 1, 1, 0, 0, 0, -1, 0))
    total = np.zeros(geometry.size, np.float32)
    total[3, 0, 1] = 1  # on the left, at the top, and near the front
    views = views_of(None, Maps(total, total, total, total, total).with_origin(Origin(geometry=geometry, axes=3)))
    assert [view.title for view in views] == ["axial, 1 of 6", "coronal, 2 of 8", "sagittal, 4 of 4"]
    assert [view.maps.total.shape for view in views] == [(80, 240), (120, 240), (180, 120)]
    corners = [tuple(np.argwhere(view.maps.total)[0]) for view in views]
    assert corners == [(10, 180), (0, 180), (0, 15)]


def test_a_prediction_of_version_1_still_opens(tmp_path):
    plane = np.full((4, 5), 0.5, np.float32)
    np.savez(tmp_path / "a.npz", mean=plane, total=2 * plane)
    with zipfile.ZipFile(tmp_path / "a.npz", "a") as archive:
        archive.comment = json.dumps({"format": "denseuq-prediction", "version": 1, "task": "binary"}).encode()
    maps = denseuq.Maps.load(tmp_path / "a.npz")
    assert not maps.is_batch and maps.origin.geometry is None


def test_failed_cases_are_found_by_their_maps_sum_for_each_predicted_voxel():
    """Of 8 true voxels, three cases predict 8, 4 and 2. Their risks are 0, 1/3 and 3/5."""
    truth = np.zeros((4, 4, 4), np.uint8)
    truth.flat[:8] = 1
    pairs = []
    for found, bits in (8, 0.4), (4, 0.1), (2, 0.2):  # for each predicted voxel, the second has the least
        p = np.where(np.arange(64) < found, 0.9, 0.1).reshape(truth.shape).astype(np.float32)
        total = np.full(truth.shape, bits, np.float32)
        pairs.append((denseuq.Maps(np.stack([1 - p, p], 3), total, total, 0 * total, 0 * total), truth))
    scores = denseuq.score(pairs, task="multiclass", spatial_axes=3)

    def aurc(*risks):
        return np.mean(np.cumsum(risks) / [1, 2, 3])

    assert scores["case_aurc_total"] == pytest.approx(aurc(1 / 3, 0, 0.6), abs=1e-6)
    assert (
        scores["case_aurc_control_size"]
        == scores["case_aurc_control_error"]
        == pytest.approx(aurc(0, 1 / 3, 0.6), abs=1e-6)
    )
    assert scores["case_aurc_control_random"] == pytest.approx((1 / 3 + 0.6) / 3)
    assert "case_aurc_epistemic" not in scores
