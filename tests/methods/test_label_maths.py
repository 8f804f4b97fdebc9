"""The maths of learning from few labels, against calculations by hand."""

import math
from itertools import combinations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import small_runs, task_for

from denseuq.config.recipe import Augment
from denseuq.data.scribbles import scribbled
from denseuq.data.target import Target
from denseuq.engine.candidates import choose, likeness, worth_of
from denseuq.engine.device import Device
from denseuq.methods import pseudo_labels
from denseuq.methods.configured import ConfiguredModel
from denseuq.methods.losses import losses
from denseuq.methods.passes import Readouts, TrainingBatch
from denseuq.methods.smoothness import NEIGHBOURS, disagreement, smoothness_loss
from denseuq.networks.split_network import Inputs
from denseuq.tasks.objective import TargetBatch
from denseuq.training.accumulation import add_pseudo_label_gradient
from denseuq.training.augmentation import augmented

MASKS, CLASSES = task_for("binary").objective, task_for("multiclass").objective


def row(*values):
    return torch.tensor(values).view(1, 1, 1, -1)


def unlabelled_batch(progress=1.0, images=2, side=32):
    blank = torch.zeros(images, 1, side, side)
    image = torch.rand(images, 3, side, side, generator=torch.Generator().manual_seed(0))
    return TrainingBatch(Inputs(image), TargetBatch(blank, blank), torch.arange(images), progress)


def model_of(method, *changes):
    torch.manual_seed(0)
    (settings,) = small_runs(method, "training.pseudo_labels=weighted", *changes, task="binary")
    return ConfiguredModel(settings, None, 2).train()


def test_a_pseudo_label_counts_by_one_less_its_entropy_and_yields_to_a_true_label():
    """The mask decides the label, and the probability its weight. H(0.11) is half a bit."""
    probability, mask = row(0.01, 0.11, 0.999999, 0.5).logit(), row(3.0, -3, 3, 3)
    known = TargetBatch(row(0.0, 0, 0, 0.25), row(0.0, 0, 0, 1))
    teacher = Readouts(probability, probability[:, :0], mask)
    values, weights = pseudo_labels.with_pseudo_labels(known, teacher, MASKS, is_weighted=True)
    assert values.ravel().tolist() == [1, 0, 1, 0.25]
    assert weights.ravel().tolist() == pytest.approx([0, 0.5, 1, 1], abs=1e-3)
    assert pseudo_labels.with_pseudo_labels(known, teacher, MASKS, is_weighted=False).labelled.eq(1).all()


def test_among_classes_only_the_chance_of_the_chosen_one_counts():
    logits = torch.tensor([[0.25, 0.25, 0.3, 0.2], [0.03, 0.04, 0.04, 0.89]]).clamp_min(1e-9).log().T[None, :, None]
    blank = TargetBatch(row(0.0, 0), row(0.0, 0))
    values, weights = pseudo_labels.with_pseudo_labels(
        blank, Readouts(logits, logits[:, :0]), CLASSES, is_weighted=True
    )
    assert values.ravel().tolist() == [2, 3] and weights.ravel().tolist() == pytest.approx([0, 0.5], abs=1e-3)


def test_the_teacher_is_the_plain_mean_at_first_and_then_forgets():
    model = torch.nn.Linear(1, 1, bias=False)
    teacher = pseudo_labels.new_teacher(model)
    for step, weight in enumerate([1.0, 2, 6], 1):
        model.weight.data.fill_(weight)
        pseudo_labels.update_teacher(teacher, model, step)
    assert teacher.weight.item() == pytest.approx(3)
    pseudo_labels.update_teacher(teacher, model, 5000)
    assert teacher.weight.item() == pytest.approx(0.99 * 3 + 0.01 * 6)


def test_half_of_the_blocks_are_hidden_and_half_of_the_channels():
    torch.manual_seed(0)
    image = torch.rand(50, 3, 20, 20)
    features = pseudo_labels.partly_hidden(Inputs(image, [torch.ones(50, 40, 20, 20), torch.ones(50, 40, 10, 10)]))
    fine, coarse = features.encoded
    assert features.image is image and fine.unique().tolist() == [0, 2]
    assert torch.equal(fine.amax(1)[:, ::2, ::2], coarse.amax(1))
    assert [fine.amax(axes).mean().item() for axes in (1, (2, 3))] == pytest.approx([1, 1], abs=0.1)
    assert (pseudo_labels.partly_hidden(Inputs(image)).image == image).float().mean().item() == pytest.approx(
        0.5, abs=0.05
    )


@pytest.mark.parametrize("method", ["md", "kendall_gal", "cvae"])
def test_pseudo_labels_train_the_mask_alone_and_leave_batch_statistics_as_they_were(method):
    model = model_of(method)
    teacher, before = pseudo_labels.new_teacher(model), [buffer.clone() for buffer in model.buffers()]
    add_pseudo_label_gradient(model, teacher, unlabelled_batch(), 2, Device(torch.device("cpu"), False))
    probability, mask, *noise = model.networks[0].heads[0].readout.weight.grad.flatten(1).norm(dim=1).tolist()
    assert mask > 0 and not any([probability, *noise])
    assert all(weight.grad is None for part in (teacher, model.latent) if part for weight in part.parameters())
    assert before and all(map(torch.equal, before, model.buffers()))


def test_their_weight_grows_from_a_tenth_of_the_training_to_three_tenths():
    model = model_of("base")
    for progress, share in (0.1, 0), (0.15, 0.25), (0.9, 1):
        batch, teacher = unlabelled_batch(progress), pseudo_labels.new_teacher(model)
        terms = pseudo_labels.pseudo_label_losses(model, teacher, batch, model.settings.training)
        assert terms["loss"].item() == pytest.approx(share * terms["pseudo_label_loss"].item())


def test_an_image_that_the_teacher_doubts_everywhere_counts_for_little():
    model, found = model_of("base"), []
    teacher = pseudo_labels.new_teacher(model)
    for logit in math.log(89 / 11), 30:  # weights of a half and of 1
        readout = teacher.networks[0].heads[0].readout
        readout.weight.zero_(), readout.bias.fill_(logit)
        torch.manual_seed(0)
        found.append(pseudo_labels.pseudo_label_losses(model, teacher, unlabelled_batch(), model.settings.training))
    assert found[0]["loss"].item() == pytest.approx(found[1]["loss"].item() / 2, rel=0.01)


def test_a_stroke_of_one_pixel_survives_a_crop_and_a_turn():
    torch.manual_seed(0)
    stroke = torch.zeros(8, 1, 64, 64)
    stroke[..., 31, 12:52] = 1
    changes = Augment(crop=0.1, rotate=15)
    _, (values, labelled) = augmented(torch.zeros(8, 3, 64, 64), TargetBatch(stroke, stroke), changes, "bilinear")
    assert labelled.sum((1, 2, 3)).min() >= 38 and values[labelled > 0].sub(1).abs().max() < 1e-6


def test_disagreement_is_the_sum_over_every_pair_of_neighbours():
    generator = torch.Generator().manual_seed(0)
    p, image = torch.rand(1, 3, 7, 8, generator=generator).softmax(1), torch.rand(1, 3, 7, 8, generator=generator) / 4
    gaps, means = (torch.rand(1, 1, 7, 8, generator=generator) < 0.5).float(), []
    for down, across in NEIGHBOURS:
        pairs = [((y, x), (y + down, x + across)) for y in range(7 - down) for x in range(8) if 0 <= x + across < 8]
        terms = [
            math.exp(-50 * (image[0, :, *a] - image[0, :, *b]).square().sum())
            * max(gaps[0, 0, *a], gaps[0, 0, *b])
            * (1 - p[0, :, *a] @ p[0, :, *b])
            for a, b in pairs
        ]
        means.append(sum(terms) / len(terms))
    assert disagreement(p, image, gaps).item() == pytest.approx(np.mean(means), rel=1e-5)


def test_smoothness_is_least_where_the_outline_lies_on_the_edge_and_spares_whole_masks():
    columns = torch.arange(32.0).expand(1, 1, 32, 32)

    def loss(outline, labelled=0.0):
        target = TargetBatch(columns * 0, columns * 0 + labelled)
        batch = TrainingBatch(Inputs((columns >= 12).float().expand(1, 3, 32, 32)), target, torch.arange(1), 1)
        return smoothness_loss(MASKS, 50 * (columns + 0.5 - outline), batch)["loss"].item()

    assert loss(12) < 1e-6 and 0.1 < loss(13) < loss(20) and loss(20, labelled=1.0) == 0


def test_smoothness_reaches_the_weights_with_its_full_weight():
    """With no label there is no other loss. Under a structure weight of 1, its weight is 16."""
    model = model_of("base", "training.smoothness=1")
    terms = losses(model, unlabelled_batch(), model.settings.training)
    assert terms["loss"].item() == pytest.approx(16 * terms["roughness"].item()) and terms["roughness"] > 0
    terms["loss"].backward()
    assert model.networks[0].heads[0].readout.weight.grad[1].norm() > 0


def test_a_bar_is_scribbled_along_its_middle_and_its_background_around_it():
    classes = np.zeros((100, 100), np.uint8)
    classes[45:56, 20:80] = 1
    strokes = scribbled(classes, np.ones_like(classes, bool))
    rows, columns = np.nonzero(strokes & (classes == 1))
    assert set(rows[(columns > 28) & (columns < 72)]) == {50} and len(columns) > 44
    assert strokes[:40].any() and strokes[60:].any() and not (strokes & (classes == 0))[43:58, 18:82].any()


@given(st.integers(0, 10**6), st.integers(1, 12))
def test_scribbles_keep_at_most_a_twentieth_of_any_mask_and_nothing_unlabelled(seed, block):
    rng = np.random.default_rng(seed)
    classes = np.kron(rng.integers(4, size=(40, 40)), np.ones((block, block), int))[:40, :40]
    strokes = scribbled(classes, labelled := classes != 3)
    assert 0 < strokes.sum() <= 80 and not (strokes & ~labelled).any()


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_a_stroke_of_one_pixel_survives_shrinking(task):
    for place in range(100, 110):
        labelled = np.zeros((320, 320), bool)
        labelled[place, 40:280] = True
        value = 255 if task == "binary" else 2
        values, kept = task_for(task).targets.resize(Target.of(np.uint8(value) * labelled, labelled), (32, 32)).only()
        assert 24 <= kept.sum() <= 3 * 26 and (values[kept] == value).all() and not values[~kept].any()


def test_worth_is_the_squared_rank_of_the_uncertainty_times_that_of_the_novelty():
    assert worth_of(np.array([0.1, 900, 0.2]), np.array([3, 1, 2])) == pytest.approx([1 / 9, 1 / 3, 8 / 27])


def test_each_choice_covers_the_most_that_is_left():
    rng = np.random.default_rng(0)
    worth, embeddings, expected = rng.random(40), rng.normal(size=(40, 5)), []
    alike = likeness(embeddings)
    for _ in range(12):
        left = sorted(set(range(40)) - set(expected))
        expected.append(max(left, key=lambda each: worth @ alike[[*expected, each]].max(0)))
    assert choose(worth, embeddings, 12) == expected


def test_a_second_image_of_a_kind_waits_for_the_first_of_each_other_kind():
    kinds = np.repeat(np.arange(3), 4)
    embeddings = np.eye(3)[kinds] + np.random.default_rng(0).normal(0, 0.01, (12, 3))
    chosen = choose(np.array([0.2, 1, 0.5])[kinds], embeddings, 99)
    assert kinds[chosen[:3]].tolist() == [1, 2, 0] and all(a != b for a, b in combinations(chosen, 2))
    assert sorted(choose(np.ones(3), np.ones((3, 4)), 3)) == [0, 1, 2]
