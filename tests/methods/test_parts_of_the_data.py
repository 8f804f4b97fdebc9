"""Training on few images, on a bootstrap sample, without some classes, and with labels smoothed by uncertainty."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from support import small_runs, task_for

import denseuq
from denseuq.config.recipe import Training
from denseuq.config.study import Scenes
from denseuq.data.scenes import write_scenes
from denseuq.engine.batches import open_dataset
from denseuq.errors import InputError
from denseuq.training import loop, schedule
from denseuq.training.folder import train_run
from denseuq.training.novelty import _without_left_out
from denseuq.training.sample import chosen_images, resampled

NAMES = [f"image-{number}" for number in range(1000)]


def settings_of(seed, **changes):
    (settings,) = small_runs("base")
    return settings.model_copy(update={"seed": seed}).with_training(**changes)


def test_each_seed_has_its_own_few_images_which_its_ensemble_shares():
    first, member, other = (
        chosen_images(settings_of(seed, few_images=50), NAMES, [*range(900)]) for seed in (0, 2000, 1)
    )
    assert first == member and len(set(first)) == 50 and max(first) < 900 and len(set(first) & set(other)) < 10
    with pytest.raises(InputError, match="only 40 images"):
        chosen_images(settings_of(0, few_images=50), NAMES, [*range(40)])


def test_a_bootstrap_sample_leaves_out_one_image_in_e_and_differs_between_members():
    images = [*range(1000, 5000)]
    first, member = (resampled(settings_of(seed, resample=True), images) for seed in (0, 1000))
    assert len(first) == len(images) and set(first) < set(images) and first != member
    assert len(set(first)) / len(images) == pytest.approx(1 - 1 / np.e, abs=0.02)
    assert resampled(settings_of(0), images) == images


def test_a_training_draws_its_batches_from_the_bootstrap_sample(trained, monkeypatch):
    planned = []

    def batch_plans(settings, indices, *rest):
        planned.append(indices)
        return schedule.batch_plans(settings, indices, *rest)

    monkeypatch.setattr(loop, "batch_plans", batch_plans)
    trained("base", "training={resample: true, epochs: 1}")
    assert len(planned[0]) == 18 > len(set(planned[0]))


def test_few_images_get_the_steps_of_a_set_of_their_size(trained):
    changes = "training={few_images: 8, batch_size: 4, epochs: 2}"
    run = json.loads((trained("base", changes) / "run.json").read_text())
    assert (run["training_images"], run["history"][-1]["step"]) == (8, 4)


def test_a_left_out_class_has_no_label_and_no_patch_in_the_summary(scenes_for):
    with open_dataset(scenes_for("multiclass").parent / "prepared.npz", task_for("multiclass").targets) as whole:
        data = replace(whole, left_out=(1,))
        before, after = (each.batch(range(8)) for each in (whole, data))
        hidden = before.values == 1
        assert hidden.any() and torch.equal(after.labelled, before.labelled & ~hidden)
        side = hidden.shape[1] // 4
        is_touched = hidden.view(8, 4, side, 4, side).any(4).any(2)
        patches = torch.arange(8 * 16).view(8, 4, 4, 1)
        assert torch.equal(_without_left_out(patches, data, range(8)), patches[~is_touched])


def test_a_network_learns_to_rule_out_a_class_that_is_left_out(trained, scenes_for):
    images = sorted((scenes_for("multiclass") / "images").iterdir())

    def probability(*changes):
        model = denseuq.load(trained("base", *changes, task="multiclass"))
        return np.mean([model.predict(image).mean[..., 0].mean() for image in images[:4]])

    assert probability('training.left_out_classes=["0"]') < probability() / 1.2


def test_a_run_whose_every_patch_touches_a_left_out_class_has_no_novelty(trained, caplog):
    run = trained("base", 'training={left_out_classes: ["0", "1", "2"], epochs: 1}', task="multiclass")
    assert not (run / "novelty.safetensors").exists() and "has no novelty" in caplog.text


def test_a_class_that_is_left_out_must_exist(trained):
    with pytest.raises(InputError, match="class 'unicorn'"):
        trained("base", "training.left_out_classes=[unicorn]", task="multiclass")


def test_no_class_is_left_out_of_volumes(tmp_path):
    write_scenes(Scenes(kind="volumes", count=2, seed=0, side=32), tmp_path / "scenes")
    runs = small_runs("base", 'training.left_out_classes=["1"]', task="multiclass")
    with pytest.raises(InputError, match="left_out_classes: is for flat images"):
        train_run(tmp_path / "scenes", tmp_path / "run", runs, task_for("multiclass").labels)


@pytest.mark.parametrize("strength", [0.4, 3])
@pytest.mark.parametrize(("task", "p"), [("binary", [0.8]), ("multiclass", [0.1, 0.7, 0.2])])
def test_a_label_is_smoothed_in_proportion_to_its_entropy_and_stays_a_fixed_target(task, p, strength):
    p = np.array(p)
    of_all = np.append(1 - p, p) if task == "binary" else p
    share = min(strength * -(of_all * np.log(of_all)).sum() / np.log(len(of_all)), 1)
    label = (1 - share) * np.eye(len(of_all))[1] + share / len(of_all)
    logits = torch.tensor(np.log(p / (1 - p) if task == "binary" else p)).view(1, -1, 1, 1).requires_grad_()
    training = Training(epochs=1, batch_size=1, learning_rate=1, guided_smoothing=strength)
    loss = task_for(task).objective.chosen_pixel_loss(training)(logits, torch.ones(1, 1, 1, 1, dtype=logits.dtype))
    assert loss.item() == pytest.approx(-(label * np.log(of_all)).sum())
    np.testing.assert_allclose(torch.autograd.grad(loss, logits)[0].ravel(), (of_all - label)[-len(p) :])
