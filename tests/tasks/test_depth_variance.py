"""Depth's variance from residuals out of fold, and its two relative maps."""

from contextlib import suppress

import numpy as np
import pytest
import torch
from PIL import Image
from support import dataset, prepare_folder, small_runs, task_for

import denseuq
from denseuq.data.findings import Findings
from denseuq.data.target import Target
from denseuq.engine.device import Device
from denseuq.errors import OutOfTime
from denseuq.methods.configured import ConfiguredModel
from denseuq.tasks.scoring import ScoringOptions
from denseuq.training.folder import train_run
from denseuq.training.loop import train
from denseuq.training.residuals import fit_variance, folds_of
from denseuq.training.resuming import Resumable
from denseuq.training.settings import resolve

CPU = Device(torch.device("cpu"), bfloat16=False)
FOLDS = "training.variance_folds=2"


def test_folds_are_stretches_that_part_no_group():
    assert folds_of([0, 1, 2, 3, 5, 6], [0, 1, 2, 2, 4, 5, 0], 2) == [[0, 1, 2, 3, 6], [5]]
    assert folds_of([0, 1, 2], [7, 7, 7], 2) == [[0, 1, 2]]


def predicting_three_metres():
    model = ConfiguredModel(small_runs("base", FOLDS, task="depth")[-1], None, 0)
    for weight in model.networks[0].heads[0].readout.parameters():
        torch.nn.init.zeros_(weight)
    return model.eval()


def test_known_errors_of_scale_and_of_shape_are_told_apart(tmp_path):
    """Each image is off by 20% one way or the other, and its bright half has three times the noise of its dark one."""
    rng, bright = np.random.default_rng(0), np.broadcast_to(np.arange(32) >= 16, (32, 32))
    for side in "images", "targets":
        (tmp_path / side).mkdir()
    for number in range(48):
        image = 60 + 130 * bright[..., None] + rng.integers(-20, 20, (32, 32, 3))
        errors = 0.2 * (-1) ** number + np.where(bright, 0.15, 0.05) * rng.normal(size=(32, 32))
        Image.fromarray(image.astype(np.uint8)).save(tmp_path / f"images/{number}.png")
        Image.fromarray((3000 * np.exp(errors)).astype(np.uint16)).save(tmp_path / f"targets/{number}.png")
    torch.manual_seed(0)
    model, folds, asked = predicting_three_metres(), [[*range(20)], [*range(20, 40)]], []

    def trained_on(indices):
        asked.append(indices)
        return predicting_three_metres()

    with dataset(prepare_folder(tmp_path, tmp_path / "prepared.npz", "depth"), task="depth") as data:
        fit_variance(model, data, folds, [*range(40, 48)], trained_on, CPU, lambda: None)
        with torch.no_grad():
            maps = model(data.batch([47]).inputs(CPU)).decompose()
    assert asked == folds[::-1]
    assert model.scale_variance**0.5 == pytest.approx(0.2, rel=0.1)
    shape = (maps.total[0] / 9 - model.scale_variance).sqrt()
    assert [shape[:, :12].mean(), shape[:, 20:].mean()] == pytest.approx([0.05, 0.15], rel=0.2)


def test_the_folds_change_the_variance_and_not_the_depth(trained, scenes_for):
    image = min((scenes_for("depth") / "images").iterdir())
    model = denseuq.load(trained("base", FOLDS, task="depth"))
    plain, folded = denseuq.load(trained("base", task="depth")).predict(image), model.predict(image)
    np.testing.assert_array_equal(folded.mean, plain.mean)
    assert plain.relative_shape is None and not np.allclose(folded.total, plain.total)
    for maps in plain, folded, (calibrated := model.predict(image, calibrator="variance")):
        np.testing.assert_allclose(maps.relative, np.sqrt(maps.total) / maps.mean, rtol=1e-5)
    for maps in folded, calibrated:
        of_the_scale = maps.relative**2 - maps.relative_shape**2
        assert of_the_scale.min() > 0 and np.ptp(of_the_scale) < 1e-5


@pytest.mark.parametrize("method", ["se", "ecvae", "laplace", "dual_head"])
def test_other_methods_take_the_folds_or_pass_over_them(method, scenes_for, tmp_path):
    train_run(scenes_for("depth", 10), tmp_path / "run", small_runs(method, FOLDS, task="depth"))
    maps = denseuq.load(tmp_path / "run").predict(min((scenes_for("depth", 10) / "images").iterdir()))
    assert np.isfinite(maps.relative).all() and (maps.relative_shape is None) == (method in ("se", "dual_head"))


def test_only_depth_has_folds():
    with pytest.raises(denseuq.InputError, match="variance_folds does not apply to sod"):
        small_runs("base", FOLDS)


def test_a_network_that_takes_tiles_passes_over_the_folds():
    (settings,) = resolve("depth", "base", "laptop", 0, None, [], "patches")
    assert settings.training.variance_folds == 2 and settings.variance_folds is None


def test_a_training_that_is_stopped_at_every_step_ends_with_the_same_weights(scenes_for, tmp_path):
    (settings,), attempts = small_runs("base", FOLDS, task="depth", epochs=1), 0

    class Impatient(Resumable):
        """It lets the variance's own fit run, which repeats the last step's number."""

        def after_step(self, state):
            if (state.step, self.checkpoint) not in stopped:
                stopped.add((state.step, self.checkpoint))
                self.deadline = 0
            super().after_step(state)

    stopped, resumed = set(), None
    with dataset(scenes_for("depth", 10).parent / "prepared.npz", task="depth") as data:
        whole = train(settings, data, None, CPU)
        while resumed is None:
            attempts += 1
            with suppress(OutOfTime):
                resumed = train(settings, data, None, CPU, Impatient(tmp_path / "a.checkpoint", 1e9))
    assert attempts == 1 + 3 + 1 + 2  # the steps of nine, four and five images
    torch.testing.assert_close(resumed.weights, whole.weights)


def test_alignment_leaves_the_novelty_as_it_is():
    depths = np.linspace(1, 8, 12, dtype=np.float32).reshape(3, 4)
    planes, target = {"mean": 1 / depths, "total": np.ones((3, 4)), "novelty": np.ones((3, 4))}, Target.of(depths)
    aligned = task_for("depth").scoring.alignment([(planes["mean"], target)], ScoringOptions(), Findings())(
        planes, target
    )
    np.testing.assert_allclose(aligned["total"], depths**4, rtol=1e-3)
    assert (aligned["novelty"] == 1).all()
