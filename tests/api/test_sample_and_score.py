"""`denseuq.sample` and `denseuq.score`, on modules that know nothing of the package."""

import re
import sys

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from foreign import Calling, constant
from guides import blocks_of
from PIL import Image
from support import task_for
from torch import nn

import denseuq
from denseuq.data.images import read_image, resize
from denseuq.engine.runs import copied, load_model
from denseuq.uncertainty.maps import planes_of

IMAGES = torch.linspace(0, 1, 2 * 3 * 8 * 6).view(2, 3, 8, 6)


class Functional(nn.Module):
    def forward(self, images):
        return F.dropout(images, 0.5, self.training)


@pytest.mark.parametrize("dropout", [nn.Dropout(0.5), nn.Dropout2d(0.5), Functional()])
def test_dropout_of_any_form_has_its_closed_form_and_changes_nothing(dropout):
    net = nn.Sequential(constant(3.0), nn.BatchNorm2d(1, eps=1e-12), dropout).train()
    before, state = copied(net.state_dict()), torch.get_rng_state()
    maps = denseuq.sample(net, IMAGES, task="depth", method="md", draws=500)
    assert (maps.mean.mean().item(), maps.epistemic.mean().item()) == pytest.approx((3, 9), rel=0.1)
    torch.testing.assert_close(maps.epistemic, maps.mean * (6 - maps.mean))
    torch.testing.assert_close(copied(net.state_dict()), before)
    assert all(part.training for part in net.modules()) and torch.equal(state, torch.get_rng_state())
    seeded = [denseuq.sample(net, IMAGES, task="depth", method="md", draws=50, seed=seed).mean for seed in (1, 1, 2)]
    assert torch.equal(seeded[0], seeded[1]) and not torch.equal(seeded[0], seeded[2])


def test_an_ensemble_by_hand_in_each_form_of_output():
    two_classes = Calling(lambda x: torch.stack([x[:, 0, ::2, ::2], x[:, 0, ::2, ::2] + np.log(9)], 1))
    for members, read in ([constant(-np.log(9)), two_classes], None), ([constant(0.1), constant(0.9)], torch.logit):
        maps = denseuq.sample(members, IMAGES, task="sod", method="ensemble", read=read)
        assert maps.mean.shape == (2, 8, 6)
        assert [plane[1, 2, 3].item() for plane in (maps.mean, maps.total, maps.epistemic)] == pytest.approx(
            [0.5, 1, 0.531], 1e-3
        )
    maps = denseuq.sample(
        [constant(0.2, 3), constant(0.4, 3)], IMAGES, task="deblur", method="ensemble", read=lambda y: (y, y / 10)
    )
    assert maps.mean.shape == (2, 8, 6, 3)
    assert (maps.aleatoric[0, 0, 0].item(), maps.epistemic[0, 0, 0].item()) == pytest.approx((0.03, 0.01))


@pytest.mark.parametrize("task", ["sod", "deblur"])
def test_views_give_the_maps_of_the_packages_own_tta(task, trained, scenes_for):
    run = trained("tta", task=task, count=10)
    network, pixels = (
        load_model(run).networks[0],
        resize(read_image(scenes_for(task, 10) / "images/scene-7-00001.png"), (32, 32)),
    )
    module, image = (
        Calling(lambda x: network.heads[0](network.trunk(x))[0][:, : task_for(task).channels]),
        torch.tensor(pixels).permute(2, 0, 1)[None] / 255,
    )
    theirs, ours = (
        denseuq.sample(module, image, task=task, method="tta", scales=(0.8, 1, 1.2)),
        denseuq.load(run).predict(pixels),
    )
    np.testing.assert_allclose(theirs.mean[0], ours.mean, atol=1e-5)
    np.testing.assert_allclose(theirs.epistemic[0], ours.epistemic, rtol=1e-2, atol=1e-9)


@pytest.mark.parametrize(
    ("module", "method", "message"),
    [
        (constant(2.0), "md", "ran none"),
        (constant(2.0), "ensemble", "list of several"),
        (constant(2.0), "dropout", "unknown method"),
        (Calling(lambda x: {"masks": x}), "base", "gives a dict"),
        (constant(2.0, 3), "base", "needs an output shaped"),
        (constant(np.nan), "base", "NaN"),
    ],
)
def test_what_cannot_work_is_named(module, method, message):
    with pytest.raises(denseuq.InputError, match=message):
        denseuq.sample(module, IMAGES, task="sod", method=method)


def test_probabilities_taken_for_logits_are_warned_of():
    with pytest.warns(UserWarning, match="read=torch.logit"):
        denseuq.sample(constant(0.7), IMAGES, task="sod", method="base")


@pytest.mark.parametrize("task", ["sod", "multiclass", "depth", "deblur"])
@pytest.mark.filterwarnings("ignore:no images beside", "ignore:PAvPU is left out")
def test_batches_of_tensors_are_scored_as_arrays_and_files_are(task, trained, scenes_for, tmp_path):
    data = scenes_for(task, 6, seed=9)
    images = sorted((data / "images").iterdir())[:3]
    targets = [data / "targets" / image.name for image in images]
    maps = [denseuq.load(trained("md", task=task, count=10)).predict(image) for image in images]
    found = denseuq.score(zip(maps, targets, strict=True), task=task)

    def as_a_batch(of_image, target):
        values = torch.tensor(np.asarray(Image.open(target), np.float32)) / {"depth": 1000, "multiclass": 1}.get(
            task, 255
        )
        batch = denseuq.Maps(**{name: torch.tensor(plane)[None] for name, plane in planes_of(of_image).items()})
        return batch, values.reshape(*values.shape[:2], -1).permute(2, 0, 1)[None]

    of_tensors = denseuq.score(map(as_a_batch, maps, targets), task=task)
    # Bare maps come with no image for superpixels, and with no name to seed the random control.
    same = [name for name in of_tensors if not re.match("pavpu|p_accurate|p_uncertain|.*random", name)]
    assert len(same) > 25 and [of_tensors[name] for name in same] == pytest.approx([found[name] for name in same])


def test_targets_of_class_numbers_or_of_another_shape_are_refused():
    maps = denseuq.sample(constant(2.0), IMAGES, task="sod", method="base")
    for targets, message in (
        (torch.full((2, 8, 6), 2, dtype=torch.uint8), "class numbers"),
        (torch.full((2, 8, 6), 2), "it holds 2"),
        (torch.ones(2, 6, 8), "another shape than its target"),
    ):
        with pytest.raises(denseuq.InputError, match=message):
            denseuq.score([(maps, targets)], task="sod")


def test_a_regression_with_no_variance_has_only_its_accuracy_scored():
    maps = denseuq.sample(constant(2.0), IMAGES, task="depth", method="base")
    scores = denseuq.score([(maps, torch.full((2, 8, 6), 4.0))], task="depth")
    assert scores["abs_rel"] == 0.5 and "nll" not in scores


@pytest.mark.parametrize(("task", "channels", "measure"), [("sod", 1, "entropy"), ("deblur", 3, "variance")])
def test_what_decompose_gives_can_be_scored(task, channels, measure):
    draws = torch.stack([IMAGES[:, :channels], IMAGES[:, :channels] / 2])[:, None]
    scores = denseuq.score([(denseuq.decompose(draws, measure), IMAGES[:, :channels])], task=task)
    singly = (
        (denseuq.decompose(draws[:, :, n].movedim(2, 4).squeeze(4), measure), IMAGES[n, :channels]) for n in (0, 1)
    )
    assert scores["n"] == 2 and scores == pytest.approx(denseuq.score(singly, task=task))


def test_the_guides_method_trains_and_draws_with_its_option(trained, scenes, tmp_path, monkeypatch):
    code, *_ = blocks_of("docs/study.md", "Your own method")
    (tmp_path / "denseuq_jitter.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    image, choice = (
        scenes / "images/scene-7-00000.png",
        "method.weights={kind: plugin, module: denseuq_jitter, options: {%s}}",
    )
    still, moved = (
        denseuq.load(trained("md", choice % f"strength: {strength}")).predict(image) for strength in (0, "3e-1")
    )
    np.testing.assert_allclose(still.mean, denseuq.load(trained("base")).predict(image).mean, atol=1e-6)
    assert still.epistemic.max() < 1e-12 < 1e-8 < moved.epistemic.mean()
    with pytest.raises(denseuq.InputError, match="strength"):
        trained("md", choice % "strenght: 1")
    del sys.modules["denseuq_jitter"]


def test_one_variance_may_serve_a_whole_batch():
    maps = denseuq.sample(constant(2.0), IMAGES, task="depth", method="base", read=lambda y: (y, y[:1] / 4))
    assert maps.aleatoric.shape == (2, 8, 6) and (maps.aleatoric == 0.5).all()
