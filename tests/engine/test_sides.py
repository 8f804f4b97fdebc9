"""Labels that tell left from right are never mirrored, and all others still are."""

import json

import numpy as np
import pytest
import torch
from saving import save

import denseuq
from denseuq.training.mirroring import ACROSS, DOWN, has_sides


def two_organs(rng, drift=2, is_sided=True):
    """Return the classes of two like squares side by side, which move together by up to `drift` pixels."""
    classes, (row, column) = np.zeros((32, 32), np.uint8), (rng.integers(8, 16), 10 + rng.integers(-drift, drift + 1))
    left, right = (1, 2) if is_sided or rng.random() < 0.5 else (2, 1)
    classes[row : row + 8, column : column + 5] = left
    classes[row : row + 8, column + 7 : column + 12] = right
    return classes


def sided(labellings, axis=ACROSS):
    return has_sides(((each, np.ones(each.shape, bool)) for each in labellings), 3, axis)


def test_sides_are_found_wherever_the_pair_lies_and_where_only_one_is_labelled():
    rng = np.random.default_rng(0)
    wandering = [two_organs(rng, drift=10) for _ in range(24)]
    assert sided(wandering) and not sided(wandering, DOWN)
    assert sided([each.T for each in wandering], DOWN)
    assert sided([np.uint8(two_organs(rng, drift=1) == 1) for _ in range(24)])


@pytest.mark.parametrize("count", [3, 12, 100])
def test_labels_without_sides_are_seldom_taken_for_some(count):
    rng = np.random.default_rng(0)
    assert sum(sided([two_organs(rng, 10, is_sided=False) for _ in range(count)]) for _ in range(50)) <= 1


@pytest.mark.parametrize("is_sided", [True, False])
def test_a_training_and_its_tta_mirror_only_labels_without_sides(is_sided, tmp_path):
    rng = np.random.default_rng(0)
    for number in range(24):
        classes = two_organs(rng, is_sided=is_sided)
        save(tmp_path / f"data/targets/{number}.png", classes)
        save(tmp_path / f"data/images/{number}.png", np.uint8(150 * (classes > 0) + rng.integers(0, 60, (32, 32))))
    options = {"task": "multiclass", "recipe": "demo", "size": 32, "epochs": 30 if is_sided else 1}
    settings = {"method.weights.scales": [1], "training.precision": "float32"}
    model = denseuq.train(tmp_path / "data", method="tta", out=tmp_path / "run", settings=settings, **options)
    pairs = [(model.predict(tmp_path / f"data/images/{n}.png"), tmp_path / f"data/targets/{n}.png") for n in range(24)]
    if is_sided:
        assert denseuq.score(pairs, task="multiclass")["miou"] > 0.9
    stored = json.loads((tmp_path / "run/run.json").read_text())["settings"]
    assert stored["method"]["weights"]["mirror"] is stored["training"]["augment"]["flip"] is not is_sided
    assert pairs[0][0].epistemic.any() != is_sided


class LeftAndRight(torch.nn.Module):
    def forward(self, image):
        bright, left = image[:, 0] > 0.5, torch.arange(image.shape[-1]) < image.shape[-1] / 2
        return 10.0 * torch.stack([~bright, bright & left, bright & ~left], 1)


def test_a_wrapped_module_is_not_mirrored_where_that_swaps_its_classes():
    both = torch.zeros(3, 16, 16)
    both[:, 4:12, 2:6] = both[:, 4:12, 10:14] = 1
    truth = LeftAndRight()(both[None])[0].argmax(0).numpy()
    with pytest.warns(UserWarning, match="mirroring swaps two"):
        maps = denseuq.wrap(LeftAndRight(), task="multiclass", num_classes=3, method="tta").predict(both)
    assert np.array_equal(maps.mean.argmax(2), truth) and maps.total.max() < 0.01

    only_the_left = both * (torch.arange(16) < 8)
    model = denseuq.wrap(LeftAndRight(), task="multiclass", num_classes=3, method="tta", mirror=False)
    assert model.predict(only_the_left).total.max() < 0.01
