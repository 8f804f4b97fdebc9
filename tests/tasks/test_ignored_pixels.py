"""What is predicted under a pixel without a label changes no score, no calibrator and no gradient."""

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.special import expit, softmax
from support import small_runs, task_for, training

from denseuq import decompose
from denseuq.config.labels import Labels
from denseuq.config.recipe import Augment
from denseuq.data.target import Target
from denseuq.methods.configured import ConfiguredModel
from denseuq.methods.losses import losses
from denseuq.methods.passes import TrainingBatch
from denseuq.metrics.statistics import collect
from denseuq.networks.split_network import Inputs
from denseuq.tasks.objective import TargetBatch
from denseuq.tasks.registry import task_of
from denseuq.tasks.scoring import ScoringOptions
from denseuq.training.augmentation import augmented
from denseuq.uncertainty.maps import planes_of

LABELLED = np.random.default_rng(0).random((32, 32)) < 0.9
LABELLED[8:20, 10:] = False


def planes_for(task, logits):
    if task.channels == 1:
        return planes_of(decompose(np.float32(expit(logits[..., 0]))))
    return planes_of(decompose(np.float32(softmax(logits, -1)), class_axis=-1))


@pytest.mark.parametrize("name", ["binary", "sod", "multiclass"])
def test_no_score_and_no_calibrator_changes(name):
    task, rng = task_for(name), np.random.default_rng(1)
    logits, others = rng.normal(size=(2, 2, 2, 32, 32, task.channels))
    values = rng.integers(max(task.channels, 2), size=(32, 32)) * (255 if task.channels == 1 else 1)
    target = Target.of(np.uint8(values * LABELLED), LABELLED)

    def everything(of_logits):
        planes = planes_for(task, of_logits)
        calibration = task.calibrators.fit([task.calibrators.sample(planes, target, np.random.default_rng(0))], {})
        found = {"calibration": calibration}
        for brief in False, True:
            options = ScoringOptions(calibration=calibration, brief=brief)
            row = task.scoring.measure_image("x", planes, target, np.arange(1024).reshape(32, 32) // 64, options)
            found |= {(brief, key): column.tolist() for key, column in collect([("x", row)]).columns.items()}
        return found

    before = everything(logits)
    assert len(before) > 60
    assert everything(np.where(LABELLED[..., None], logits, 20 * others)) == before
    assert everything(np.where(LABELLED[..., None], 2 * logits, logits)) != before


def test_a_void_beside_an_image_scores_as_the_image_alone():
    scoring, rng = task_for("sod").scoring, np.random.default_rng(0)
    mean, grey = rng.random((20, 30), np.float32), np.zeros((20, 30), np.uint8)
    grey[5:12, 4:11] = 255

    def scores(mean, target):
        row = scoring.measure_image("x", {"mean": mean}, target, None, ScoringOptions())
        return collect([("x", row)]).scores(scoring.summarise)

    with_void = scores(mean, Target.of(grey, np.indices(grey.shape)[1] < 18))
    assert with_void == pytest.approx(scores(mean[:, :18], Target.of(grey[:, :18])))


@pytest.mark.parametrize("task", ["binary", "multiclass"])
@pytest.mark.parametrize("method", ["smoothed", "kendall_gal", "consistency", "cvae", "abp", "egan"])
def test_no_gradient_changes(task, method):
    def loss_and_gradients(change):
        torch.manual_seed(0)
        model = ConfiguredModel(small_runs(method, task=task)[-1], None, 2).train()
        labelled = torch.tensor(LABELLED).float().expand(2, 1, 32, 32)
        values = torch.randint(max(model.task.channels, 2), (2, 1, 32, 32)) * labelled
        batch = TrainingBatch(Inputs(torch.rand(2, 3, 32, 32)), TargetBatch(values, labelled), torch.arange(2), 1)
        readout = model.networks[0].heads[0].readout
        readout.register_forward_hook(
            lambda _, __, output: output + change * torch.arange(1, output.shape[1] + 1)[:, None, None]
        )
        loss = losses(model, batch, model.settings.training)["loss"]
        loss.backward()
        return [loss, *(weight.grad for weight in model.parameters())]

    before = loss_and_gradients(0)
    torch.testing.assert_close(loss_and_gradients(3 * torch.tensor(~LABELLED)), before, rtol=1e-5, atol=1e-7)
    assert not torch.allclose(loss_and_gradients(3 * torch.tensor(LABELLED))[0], before[0])


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_a_batch_with_no_label_at_all_has_no_loss(task):
    objective = task_for(task).objective
    output, nothing = torch.ones(2, objective.channels, 8, 8, requires_grad=True), torch.zeros(2, 1, 8, 8)
    loss = objective.loss(output, TargetBatch(nothing, nothing), objective.pixel_loss, training())
    assert loss == 0 and not torch.autograd.grad(loss, output)[0].any()


@pytest.mark.parametrize(
    ("stored", "dtype", "void"),
    [([0, 1, 255], np.uint8, 255), ([0, 255, 128], np.uint8, 128), ([0, 1, 999], np.uint16, 999)],
)
def test_a_masks_void_is_neither_object_nor_background(tmp_path, stored, dtype, void):
    Image.fromarray(np.array([stored], dtype)).save(tmp_path / "mask.png")
    values, labelled = task_of("binary", Labels(ignore_index=void)).targets.read(tmp_path / "mask.png").only()
    assert (values.tolist(), labelled.tolist()) == ([[0, 255, 0]], [[True, True, False]])


@pytest.mark.parametrize(("task", "value"), [("binary", 255), ("multiclass", 3)])
def test_resizing_and_turning_never_blend_a_label_with_a_void(task, value):
    targets, objective = task_for(task).targets, task_for(task).objective
    small = targets.resize(Target.of(np.uint8(value * LABELLED), LABELLED), (20, 20))
    assert 0.5 < small.labelled.mean() < 0.9 and (small.values[small.labelled] == value).all()
    torch.manual_seed(0)
    batch = TargetBatch(objective.target_values(torch.tensor(small.values)), torch.tensor(small.labelled)[None].float())
    image = torch.rand(1, 3, 20, 20)
    _, (values, labelled) = augmented(image, batch, Augment(rotate=30, crop=0.2, turn=True), objective.resampling)
    assert 0.3 < labelled.mean() < 0.9
    torch.testing.assert_close(values[labelled > 0].min(), batch.values.max(), rtol=1e-3, atol=0)


@pytest.mark.parametrize(
    ("colours", "mask"),
    [({0: (0, 0, 0), 15: (192, 128, 128)}, [0, 255, 0]), ({0: (255, 255, 255), 1: (0, 0, 0)}, [255, 0, 0])],
)
def test_a_palettes_void_is_an_index_and_its_object_is_read_as_without_one(tmp_path, colours, mask):
    picture, palette = Image.fromarray(np.uint8([[*colours, 255]])), np.full((256, 3), (224, 224, 192), np.uint8)
    palette[list(colours)] = list(colours.values())
    picture.putpalette(palette.tobytes())
    picture.save(tmp_path / "mask.png")
    values, labelled = task_of("binary", Labels(ignore_index=255)).targets.read(tmp_path / "mask.png").only()
    assert (values.tolist(), labelled.tolist()) == ([mask], [[True, True, False]])
