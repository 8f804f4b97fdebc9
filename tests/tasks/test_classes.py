"""The losses, maps and calibrators of classes, and a user's way from a folder to its scores."""

import json
import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from scipy.special import softmax
from support import all_labelled, small_runs, task_for, training
from support import denseuq as command
from torch import nn

import denseuq
from denseuq.checking import check
from denseuq.config.labels import Labels
from denseuq.config.method import LogitNoise
from denseuq.data.findings import messages
from denseuq.data.target import Target
from denseuq.methods.noise.logit_noise import Noise
from denseuq.networks.network import Network
from denseuq.predicting import predict
from denseuq.report.canvas import commonest
from denseuq.tasks.multiclass.classes import palette
from denseuq.tasks.objective import TargetBatch
from denseuq.tasks.registry import task_of
from denseuq.uncertainty.maps import planes_of


def classes(count):
    return task_of("multiclass", Labels(num_classes=count))


@pytest.mark.parametrize("smoothing", [None, 0.1])
def test_the_cross_entropy_is_that_of_torch(smoothing):
    torch.manual_seed(0)
    objective, logits, numbers = classes(5).objective, torch.randn(2, 5, 6, 7), torch.randint(6, (2, 6, 7))
    target = TargetBatch((numbers % 5)[:, None].float(), (numbers < 5)[:, None].float())
    settings = training(structure_weight=0, label_smoothing=smoothing)
    torch.testing.assert_close(
        objective.loss(logits, target, objective.chosen_pixel_loss(settings), settings),
        F.cross_entropy(logits, numbers, ignore_index=5, label_smoothing=smoothing or 0),
    )


def test_the_iou_term_by_hand():
    # Three pixels of class 0 and one of class 1, all predicted at a third. Class 2 is absent, and does not count.
    objective, target = classes(3).objective, all_labelled(torch.tensor([[[[0.0, 0, 0, 1]]]]))
    ious = (1 + 1) / (4 / 3 + 3 - 1 + 1), (1 / 3 + 1) / (4 / 3 + 1 - 1 / 3 + 1)
    loss = objective.loss(torch.zeros(1, 3, 1, 4), target, objective.pixel_loss, training(structure_weight=2))
    assert loss.item() == pytest.approx(math.log(3) + 2 * (1 - sum(ious) / 2))


def test_a_large_images_loss_reads_a_grid_that_reaches_every_pixel():
    torch.manual_seed(0)
    places, seen = torch.arange(300 * 300.0).view(1, 1, 300, 300), set()
    for _ in range(60):
        output, target = classes(150).objective.loss_pixels(places, all_labelled(places))
        assert output.numel() == 10_000 and torch.equal(output, target.values)
        seen.add(output[0, 0, 0, 0].item())
    assert seen == {300 * row + column for row in range(3) for column in range(3)}


def test_the_sampled_logit_loss_and_its_prediction_are_those_of_the_mean_probability():
    torch.manual_seed(0)
    objective, logits, raw = classes(3).objective, torch.tensor([2.0, 0, -1]), math.log(math.expm1(2))  # sigma = 2
    mean = softmax(logits.numpy() + np.random.default_rng(0).normal(0, 2 / 2**0.5, (400_000, 3)), 1).mean(0)
    head, raw = Noise(LogitNoise(kind="logit_noise", samples=100_000), objective), torch.full((1, 1, 1, 1), raw)
    loss = head.pixel_loss(objective.pixel_loss, raw)(logits.view(1, 3, 1, 1), torch.ones(1, 1, 1, 1))
    assert loss.item() == pytest.approx(-math.log(mean[1]), abs=0.02)
    predicted = objective.prediction(logits.view(1, 3, 1, 1), head.output_variance(raw)).value
    np.testing.assert_allclose(predicted.ravel(), mean, atol=0.02)


def test_two_classes_give_the_maps_of_a_mask_for_the_same_logits():
    logits = 6 * torch.randn(3, 4, 1, 2, 5, 6, generator=torch.Generator().manual_seed(0))
    variance = torch.rand(1, 1, 5, 6)
    found = []
    for objective, outputs in (classes(2).objective, logits), (task_for("binary").objective, logits.diff(dim=3)):
        moments = objective.moments([objective.prediction(output, variance) for output in row] for row in outputs)
        found.append(planes_of(moments.decompose()))
    torch.testing.assert_close(found[0] | {"mean": found[0]["mean"][..., 1]}, found[1], atol=1e-6, rtol=0)
    assert found[0]["latent"].max() > 0.3 and found[0]["epistemic"].max() > 0.1


@pytest.mark.parametrize("method", ["md", "tta"])
def test_so_does_a_users_module_with_two_outputs(method):
    torch.manual_seed(0)
    module, images = nn.Sequential(nn.Dropout(0.3), nn.Conv2d(3, 2, 3, padding=1)), 5 * torch.rand(2, 3, 8, 6)
    mask, two = (
        planes_of(denseuq.sample(module, images, task=task, method=method)) for task in ("binary", "multiclass")
    )
    torch.testing.assert_close(two | {"mean": two["mean"][..., 1]}, mask, atol=1e-6, rtol=0)


def calibration_errors(spoil):
    """The mean distance from the true probabilities on a new image, by calibrator."""
    rng, calibrators, images = np.random.default_rng(0), classes(4).calibrators, []
    for _ in range(61):
        logits, share = rng.normal(0, 2, (40, 40, 4)), np.float32(10 ** rng.uniform(-2, 0, (40, 40)))
        one = denseuq.decompose(
            np.float32(softmax(spoil(logits, share[..., None]), -1))[None], class_axis=-1, draw_axes=1
        )
        maps = denseuq.Maps(one.mean, one.total, (1 - share) * one.total, share * one.total, one.latent)
        images.append((maps, softmax(logits, -1), np.uint8((logits + rng.gumbel(size=logits.shape)).argmax(-1))))
    (maps, truth, _), *others = images
    fitted = calibrators.fit([calibrators.sample(planes_of(m), Target.of(y), rng) for m, _, y in others], {})
    found = {name: calibrators.apply(fitted, name, maps) for name in fitted.names}
    for calibrated in found.values():
        assert np.array_equal(calibrated.mean.argmax(2), maps.mean.argmax(2))
        np.testing.assert_allclose(
            calibrated.total, -(calibrated.mean * np.log2(calibrated.mean + 1e-38)).sum(2), atol=1e-5
        )
    return fitted, {name: np.abs(each.mean - truth).mean() for name, each in (found | {"none": maps}).items()}


def test_a_temperature_undoes_scaled_logits():
    fitted, off = calibration_errors(lambda logits, _: 2.5 * logits)
    assert math.exp(fitted.temperatures["temperature"].overall) == pytest.approx(2.5, rel=0.03)
    assert off["none"] > 0.08 and off["smoothing"] < off["none"] and max(off["temperature"], off["dense"]) < 0.01


def test_only_dense_undoes_overconfidence_that_follows_the_epistemic_map():
    _, off = calibration_errors(lambda logits, share: logits * 4 * share**0.5)
    assert off["dense"] < 0.012 and min(off["logit"], off["temperature"]) > 0.04


@pytest.mark.parametrize("kind", ["tokens", "fine"])
def test_a_decoder_can_tell_150_classes_apart(kind):
    torch.manual_seed(0)
    (settings,) = small_runs("base", f"network.decoder={{kind: {kind}, width: 64}}")
    network = Network(settings.network, None, outputs=150)
    logits = network.heads[0](network.trunk(torch.rand(2, 3, 128, 128)))[0]
    assert torch.linalg.matrix_rank(logits.transpose(0, 1).flatten(1)[:, ::37].double(), rtol=1e-5) > 64


def test_every_class_has_a_colour_of_its_own_and_a_long_legend_keeps_those_in_the_picture():
    assert len({*map(tuple, palette(classes(150))), (0, 0, 0)}) == 151
    scoring = classes(150).scoring
    picture = scoring.to_display(np.uint8([[7, 7, 140]]), None)
    assert [name for name, _ in commonest(scoring.legend(), [picture])] == ["class 7", "class 140"]


@pytest.mark.parametrize(
    ("pixels", "labels", "message"),
    [
        (np.uint8([[0, 11]]), {"num_classes": 11}, "(holds 11): the classes run only from 0 to 10"),
        (np.uint8([[[0, 0, 0], [200, 30, 30]]]), {}, "hold colours"),
    ],
)
def test_check_names_a_target_that_holds_no_class_numbers(tmp_path, pixels, labels, message):
    for side in "images", "targets":
        (tmp_path / side).mkdir()
        Image.fromarray(pixels).save(tmp_path / side / "a.png")
    pairs, findings = check(tmp_path, task_of("multiclass", Labels(**labels)))
    (problem,) = messages(findings.problems)
    assert pairs == 0 and message in problem and "a.png" in problem


def test_a_folder_of_classes_is_trained_on_predicted_and_scored(scenes_for, tmp_path):
    data, options = scenes_for("multiclass", 20), ("--recipe=demo", "--epochs=25", "--set=network.size=[32, 32]")
    trained = command("train", data, "--task=multiclass", "--method=md", "--out=run", *options, cwd=tmp_path)
    assert "classes: 0 to 3, 255 ignored" in trained.stderr and "miou" in trained.stdout
    image = data / "images/scene-7-00000.png"
    assert command("predict", "run", image, "--out=out", "--calibrator=dense", cwd=tmp_path).returncode == 0
    with (
        np.load(tmp_path / "out" / f"{image.stem}.npz") as arrays,
        Image.open(tmp_path / "out" / image.name) as numbers,
    ):
        assert arrays["mean"].shape == (*arrays["total"].shape, 4) == (numbers.height, numbers.width, 4)
        assert np.array_equal(arrays["mask"], numbers)
    (tmp_path / "truth").mkdir()
    (tmp_path / "truth" / image.name).write_bytes((data / "targets" / image.name).read_bytes())
    scores = json.loads(command("score", "out", "truth", "--task=multiclass", "--json", cwd=tmp_path).stdout)
    assert scores["iou_class_0"] > 0.6 and scores["error_ap"] > 2 * scores["error_ap_control_random"]


def giving(*logits):
    module = nn.Conv2d(3, len(logits), 1).requires_grad_(False)
    module.weight.zero_(), module.bias.copy_(torch.tensor(logits))
    return module


def test_a_modules_logits_count_by_their_differences_and_an_ensemble_needs_one_set_of_classes():
    images = torch.rand(1, 3, 4, 4)
    for shift in -130, 110:
        mean = denseuq.sample(giving(shift, shift + math.log(3)), images, task="multiclass", method="base").mean
        assert mean[0, 0, 0].tolist() == pytest.approx([0.25, 0.75], abs=1e-4)
    with pytest.raises(denseuq.InputError, match="differ in their classes: 2 and 3"):
        denseuq.sample([giving(2.0, 3), giving(2.0, 3, 4)], images, task="multiclass", method="ensemble")


def test_masks_are_not_taken_for_one_class_and_a_void(scenes):
    with pytest.raises(denseuq.InputError, match="for masks use --task binary"):
        check(scenes, task_of("multiclass"))


def test_an_image_whose_probabilities_could_not_be_read_back_is_refused(trained, scenes, tmp_path, monkeypatch):
    monkeypatch.setattr("denseuq.io.intake.MOST_VALUES", 4000)
    done, problems = predict(trained("base", task="multiclass"), [min((scenes / "images").iterdir())], tmp_path, 0)
    assert done == 0 and "times 4 classes exceed 4,000; scale it down" in problems[0]
