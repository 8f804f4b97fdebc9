"""`denseuq.Evaluator`, on bare tensors and on maps."""

import gc
import sys
from types import ModuleType

import numpy as np
import pytest
import torch
from PIL import Image

import denseuq

pytestmark = pytest.mark.filterwarnings("ignore:no images beside", "ignore:PAvPU is left out", "ignore:.*typically")


def computed(task, predictions, targets, **options):
    evaluator = denseuq.Evaluator(task, **options)
    evaluator.update(predictions, targets)
    return evaluator.compute()


def test_masks_by_hand():
    probabilities = torch.tensor([[[0.9, 0.9], [0.25, 0.25]], [[0.9, 0.25], [0.25, 0.25]]])
    targets = torch.tensor([[[1, 0], [0, 0]], [[1, 1], [0, 0]]])
    # The three pixels at 0.9 hold two objects, and the five at 0.25 hold one.
    expected = {"dice": 2 / 3, "ece": (abs(2.7 - 2) + abs(1.25 - 1)) / 8, "n": 2}
    for given in probabilities, probabilities[:, None], torch.stack([1 - probabilities, probabilities], 1):
        assert computed("binary", given, targets, scores=["dice", "ece"]) == pytest.approx(expected)


def test_classes_by_hand_with_a_void():
    predicted = torch.tensor([[[0, 1, 1, 2]]])
    targets = torch.tensor([[[0, 0, 1, 9]]])
    options = {"num_classes": 3, "ignore_index": 9, "scores": ["miou", "pixel_accuracy"]}
    for given in predicted, predicted[:, None], torch.eye(3)[predicted].permute(0, 3, 1, 2):
        assert computed("multiclass", given, targets, **options) == {"miou": 0.5, "pixel_accuracy": 2 / 3, "n": 1}


def test_one_image_with_a_channel_axis_takes_a_target_without_one():
    assert computed("binary", torch.ones(1, 4, 4), torch.ones(4, 4), scores=["dice"]) == {"dice": 1, "n": 1}
    with pytest.raises(denseuq.InputError, match="4 images do not fit 1 targets"):
        computed("binary", torch.ones(4, 4, 4), torch.ones(4, 4))


def test_a_list_of_tensors_is_a_batch():
    outputs = list(torch.ones(2, 1, 4, 4, dtype=torch.bfloat16, requires_grad=True))
    assert computed("binary", outputs, torch.ones(2, 4, 4), scores=["dice"]) == {"dice": 1, "n": 2}
    ragged = [torch.ones(4, 4), torch.ones(4, 5)]
    with pytest.raises(denseuq.InputError, match="one at a time"):
        computed("binary", ragged, ragged)


def test_the_maps_of_another_task_are_refused():
    maps = denseuq.sample(torch.nn.Conv2d(3, 1, 1), torch.rand(1, 3, 8, 8), task="binary", method="base")
    with pytest.raises(denseuq.InputError, match="are for binary, not depth"):
        computed("depth", maps, torch.ones(1, 8, 8))


def test_targets_of_one_name_in_several_folders_are_separate_images_to_a_guarantee(tmp_path):
    probabilities = np.random.default_rng(0).random((12, 8, 8))
    masks = probabilities > 0.3
    files = [tmp_path / f"patient{number // 4}" / f"slice{number % 4}.png" for number in range(12)]
    for file, mask in zip(files, masks, strict=True):
        file.parent.mkdir(exist_ok=True)
        Image.fromarray(mask).save(file)
    of_files = denseuq.conformalize([(probabilities, files)], task="binary", alpha=0.2)
    of_arrays = denseuq.conformalize([(probabilities, masks)], task="binary", alpha=0.2)
    assert (of_files.threshold, of_files.promise) == (of_arrays.threshold, of_arrays.promise)
    assert len(of_files.fitted_on) == 12


def example(task):
    """Return the maps of four images, and their targets."""
    rng = np.random.default_rng(0)
    channels = {"multiclass": 4, "deblur": 3}.get(task, 1)
    draws = rng.random((5, 1, 4, channels, 16, 16), np.float32) * 0.9 + 0.05
    if task == "multiclass":
        maps = denseuq.decompose(draws / draws.sum(3, keepdims=True), class_axis=3)
        return maps, rng.integers(4, size=(4, 16, 16))
    maps = denseuq.decompose(draws, "entropy" if task == "sod" else "variance")
    targets = rng.random((4, channels, 16, 16), np.float32)
    return maps, targets > 0.7 if task == "sod" else targets


@pytest.mark.parametrize("task", ["sod", "multiclass", "depth", "deblur"])
def test_each_score_can_be_asked_for_alone_and_keeps_its_value(task):
    maps, targets = example(task)
    everything = computed(task, maps, targets)
    del everything["n"]
    alone = {name: computed(task, maps, targets, scores=[name]) for name in everything}
    assert len(everything) > 30
    assert alone == {name: pytest.approx({name: value, "n": 4}) for name, value in everything.items()}


def test_scores_that_are_not_asked_for_are_not_computed(monkeypatch):
    for name in "saliency.scoring.accuracy", "binary.scoring.judge_entropies", "binary.scoring.likelihood_sums":
        monkeypatch.setattr(f"denseuq.tasks.{name}", None)
    assert list(computed("sod", *example("sod"), scores=["dice", "ece"])) == ["dice", "ece", "n"]


def test_computing_on_the_way_and_the_size_of_the_batches_change_nothing():
    maps, targets = example("sod")
    evaluator = denseuq.Evaluator("sod")
    for row in range(4):
        evaluator.update(maps[row], targets[row])
        assert evaluator.compute()["n"] == row + 1
    assert evaluator.compute() == computed("sod", maps, targets)


def test_a_refused_batch_counts_for_nothing():
    evaluator = denseuq.Evaluator("binary", scores=["dice"])
    with pytest.raises(denseuq.InputError, match="nothing to score yet"):
        evaluator.compute()
    evaluator.update(torch.ones(1, 4, 4), torch.ones(1, 4, 4))
    with pytest.raises(denseuq.InputError, match="apply a sigmoid"):
        evaluator.update(torch.stack([torch.zeros(4, 4), torch.full((4, 4), 3.0)]), torch.ones(2, 4, 4))
    assert evaluator.compute() == {"dice": 1, "n": 1}


@pytest.mark.filterwarnings("error")
def test_a_refused_batch_leaves_no_warning():
    evaluator = denseuq.Evaluator("binary", scores=["dice"])
    with pytest.raises(denseuq.InputError, match="apply a sigmoid"):
        evaluator.update(torch.full((1, 4, 4), 3.0), torch.ones(1, 4, 16))
    evaluator.update(torch.ones(1, 4, 4), torch.ones(1, 4, 4))
    assert evaluator.compute() == {"dice": 1, "n": 1}


def test_a_misspelt_or_undefined_score_is_named():
    with pytest.raises(denseuq.InputError, match="did you mean 'dice'"):
        denseuq.Evaluator("binary", scores=["dise"])
    with pytest.warns(UserWarning, match="do not define ause"):
        assert computed("binary", torch.ones(1, 4, 4), torch.ones(1, 4, 4), scores=["ause"]) == {"n": 1}


def bytes_held_by(root):
    """Return the size of all the data that can be reached from an object."""
    found = {}
    pending = [root]
    while pending:
        item = pending.pop()
        if id(item) not in found and not callable(item) and not isinstance(item, ModuleType):
            found[id(item)] = item
            pending += gc.get_referents(item)
    return sum(map(sys.getsizeof, found.values()))


@pytest.mark.parametrize(("scores", "grows"), [(["dice", "ece"], False), (["expected_dice"], True)])
def test_accuracy_and_calibration_take_no_memory_for_each_image(scores, grows):
    evaluator = denseuq.Evaluator("binary", scores=scores)
    probabilities = torch.linspace(0, 1, 100 * 8 * 8).view(100, 8, 8)
    held = []
    for _ in range(2):
        evaluator.update(probabilities, torch.zeros(100, 8, 8))
        held.append(bytes_held_by(evaluator))
    assert (held[1] - held[0] > 200) == grows


def test_saved_maps_load_whole(trained, tmp_path):
    maps = denseuq.load(trained("md", task="depth", count=10)).predict(np.full((20, 24, 3), 99, np.uint8))
    maps.save(tmp_path / "maps.npz")
    loaded = denseuq.Maps.load(tmp_path / "maps.npz")
    for name in "mean", "total", "aleatoric", "epistemic", "latent", "relative":
        np.testing.assert_array_equal(getattr(loaded, name), getattr(maps, name))
    assert loaded.source == maps.source and loaded.origin.scale == pytest.approx(maps.origin.scale)
    np.savez(tmp_path / "bare.npz", mean=maps.mean)
    with pytest.raises(denseuq.InputError, match="no array called `total`"):
        denseuq.Maps.load(tmp_path / "bare.npz")


def test_another_programs_maps_add_up_once_they_are_loaded(tmp_path):
    file = tmp_path / "theirs.npz"
    ones = np.ones((4, 4))
    for given, other in ("aleatoric", "epistemic"), ("epistemic", "aleatoric"):
        np.savez(file, mean=ones, total=ones, **{given: ones / 4})
        assert (getattr(denseuq.Maps.load(file), other) == 0.75).all()
        np.savez(file, mean=ones, total=ones, **{given: ones[:3]})
        with pytest.raises(denseuq.InputError, match="shaped like `total`"):
            denseuq.Maps.load(file)


@pytest.mark.parametrize(("task", "classes"), [("binary", None), ("multiclass", 2), ("depth", None)])
@pytest.mark.parametrize(
    ("size", "true_size"), [((77, 128), (144, 256)), ((60, 60), (96, 120)), ((128, 96), (60, 42)), ((80, 64), (75, 64))]
)
def test_a_prediction_that_may_have_bars_is_named(task, classes, size, true_size):
    with pytest.warns(UserWarning, match="is stretched over it. If the image was letterboxed"):
        computed(task, torch.ones(1, *size).long(), torch.ones(1, *true_size), num_classes=classes)


@pytest.mark.filterwarnings("error:.*another shape")
@pytest.mark.parametrize("size", [(38, 50), (10, 13), (9, 12), (19, 25), (299, 400)])
def test_a_scaled_prediction_with_rounded_sides_is_not(size):
    assert computed("binary", torch.ones(1, *size), torch.ones(1, 75, 100))["dice"] == 1
