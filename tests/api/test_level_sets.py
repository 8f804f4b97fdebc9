"""Whole answers from probabilities: those of any maps, and those of the methods without a latent variable."""

import numpy as np
import pytest
import torch
from scanning import save_volume
from torch import nn

import denseuq
from denseuq import InputError
from denseuq.data.findings import Findings
from denseuq.engine import answers
from denseuq.evaluation.checks import CaseChecks
from denseuq.io.examples import examples_of
from denseuq.io.in_memory import TargetReader
from denseuq.uncertainty.level_sets import level_sets
from denseuq.uncertainty.maps import pack_samples, unpack_samples

EXACT = 1 / 512 + 1e-5  # half a step between 256 thresholds
SAMPLING_ERROR = 0.06  # the deviation of 256 independent draws is up to 0.031
RNG = np.random.default_rng(0)
PHOTO = RNG.integers(256, size=(40, 56, 3), dtype=np.uint8)


def shares_of(samples, classes=None):
    return samples.mean(0) if classes is None else np.eye(classes)[samples].mean(0)


def test_masks_are_cut_at_the_middle_of_each_step():
    drawn = level_sets([np.float32([0, 0.12, 0.13, 0.5, 0.87, 0.88, 1])], "bernoulli", 4)
    assert drawn.dtype == bool
    assert sorted("".join(map(str, mask.astype(int))) for mask in drawn) == ["0000011", "0000111", "0001111", "0011111"]


def test_two_classes_are_a_mask():
    p = RNG.random((5, 6), np.float32)
    assert np.array_equal(level_sets([np.stack([1 - p, p], -1)], "categorical", 9), level_sets([p], "bernoulli", 9))


def test_an_unlikely_class_forms_no_rim_between_two_others():
    ramp = np.linspace(0, 1, 2000, dtype=np.float32)
    drawn = level_sets([np.stack([1 - ramp, 0.02 * ramp, 0.98 * ramp], -1)], "categorical", 16)
    assert np.unique(drawn).tolist() == [0, 2] and (np.diff(drawn.astype(int)) >= 0).all()


@pytest.mark.parametrize("members", [1, 3])
def test_the_shares_of_classes_are_their_probabilities(members):
    p = RNG.dirichlet(np.ones(5), (members, 50)).astype(np.float32)
    shares = np.array([shares_of(level_sets(list(p), "categorical", 256, seed), 5) for seed in range(40)])
    np.testing.assert_allclose(shares[0, :, 0], p.mean(0)[:, 0], atol=EXACT)
    np.testing.assert_allclose(shares[0], p.mean(0), atol=SAMPLING_ERROR)
    np.testing.assert_allclose(shares.mean(0), p.mean(0), atol=0.012)


def test_many_classes_keep_their_numbers():
    assert level_sets([np.eye(300, dtype=np.float32)], "categorical", 2).tolist() == [list(range(300))] * 2


def test_members_that_see_different_objects_give_one_or_the_other_at_all_levels():
    drawn = level_sets(list(np.float32([[1, 0.5, 0, 0], [0, 0, 1, 0.5]])), "bernoulli", 8)
    kinds, counts = np.unique(drawn, axis=0, return_counts=True)
    assert kinds.tolist() == [[0, 0, 1, 0], [0, 0, 1, 1], [1, 0, 0, 0], [1, 1, 0, 0]] and set(counts) == {2}


@pytest.mark.parametrize("count", [1, 7, 16, 256])
def test_the_mean_is_exact_however_the_members_divide_the_count(count):
    p = RNG.random((10, 60, 70), np.float32)
    np.testing.assert_allclose(level_sets(list(p), "bernoulli", count).mean(0), p.mean(0), atol=0.5 / count + 1e-6)


@pytest.mark.parametrize("size", [(6, 7), (5, 6, 7)])
@pytest.mark.parametrize("classes", [None, 3])
@pytest.mark.parametrize("kind", [np.asarray, torch.tensor])
def test_decomposed_and_loaded_maps_give_answers_for_one_image_and_for_a_batch(tmp_path, size, classes, kind):
    p = np.moveaxis(RNG.dirichlet(np.ones(classes), (2, *size)), -1, 1) if classes else RNG.random((2, *size))
    options = {"draw_axes": 1, "spatial_axes": len(size), "class_axis": classes and -1 - len(size)}
    batch = denseuq.decompose(kind(p[None]), **options).draws(256)
    assert batch.shape == (2, 256, *size) and batch.dtype == (np.uint8 if classes else bool)
    expected = np.moveaxis(p[1], 0, -1) if classes else p[1]
    np.testing.assert_allclose(shares_of(batch[1], classes), expected, atol=SAMPLING_ERROR if classes else EXACT)
    maps = denseuq.decompose(kind(p[1:]), **options)
    maps.save(tmp_path / "a.npz")
    assert np.array_equal(maps.draws(256), batch[1])
    assert np.array_equal(denseuq.Maps.load(tmp_path / "a.npz").draws(256), batch[1])
    assert not np.array_equal(maps.draws(256, seed=-1), batch[1])


def network(channels, convolution=nn.Conv2d, inputs=3, seed=0):
    """Return a module whose probabilities cover the whole range, and depend on where a window ends."""
    torch.manual_seed(seed)
    module = nn.Sequential(convolution(inputs, 8, 5, padding=2), nn.Dropout(0.3), convolution(8, channels, 1))
    nn.init.normal_(module[2].weight, std=3)
    return module


def test_what_has_no_level_sets_is_refused():
    maps = denseuq.decompose(RNG.random((2, 1, 4, 4)))
    for count in 0, 257, 1.5, True, "16":
        with pytest.raises(InputError, match="from 1 to 256"):
            maps.draws(count)
    with pytest.raises(InputError, match="seed"):
        maps.draws(seed=None)
    with pytest.raises(InputError, match="masks and classes only"):
        denseuq.decompose(RNG.random((2, 1, 4, 4)), "variance").draws()
    with pytest.raises(InputError, match="only; for deblur"):
        denseuq.wrap(nn.Identity(), task="deblur", method="base").predict(PHOTO).draws()
    model = denseuq.wrap(network(1), task="binary", method="base")
    with pytest.raises(InputError, match="differ in size"):
        model.predict([PHOTO, PHOTO[:32]]).draws()
    maps = model.predict(PHOTO)
    maps.mean[0, 0] = np.nan
    with pytest.raises(InputError, match="from 0 to 1"):
        maps.draws()


@pytest.mark.parametrize("method", ["base", "md", "ensemble", "tta"])
@pytest.mark.parametrize("classes", [None, 3])
@pytest.mark.parametrize("seen", ["whole", "resized", "in tiles", "by slices", "in windows"])
def test_the_mean_of_a_methods_samples_is_its_probability(tmp_path, method, classes, seen):
    convolution = nn.Conv3d if seen == "in windows" else nn.Conv2d
    is_a_volume = seen in ("by slices", "in windows")
    members = [network(classes or 1, convolution, 1 if is_a_volume else 3, seed) for seed in range(3)]
    options = {"resized": {"size": 32}, "in tiles": {"window": 32}, "in windows": {"window": 16}}.get(seen, {})
    task = {"task": "multiclass", "num_classes": classes} if classes else {"task": "binary"}
    model = denseuq.wrap(members if method == "ensemble" else members[0], method=method, **task, **options)
    image = save_volume(tmp_path / "a.mha", RNG.random((5, 20, 24), np.float32)) if is_a_volume else PHOTO
    maps = model.predict(image, seed=3)
    drawn = model.draws(image, 256, seed=3)
    assert drawn.shape == (256, *maps.total.shape)
    np.testing.assert_allclose(shares_of(drawn, classes), maps.mean, atol=SAMPLING_ERROR if classes else EXACT)
    assert (np.mean(drawn != maps.draws(256, seed=3)) < 1e-5) == (method == "base")


def test_draws_that_are_too_large_to_hold_give_way_to_their_mean(monkeypatch):
    monkeypatch.setattr(answers, "MOST_MEMBER_VALUES", 9 * 40 * 56)
    model = denseuq.wrap(network(1), task="binary", method="md", window=32)
    assert np.array_equal(model.draws(PHOTO), model.predict(PHOTO).draws())


def test_a_case_with_one_annotator_gets_few_samples_from_the_pass_that_made_its_maps():
    module = network(1)
    model = denseuq.wrap(module, task="binary", method="md", size=32)
    photo = np.tile(PHOTO, (1, 4, 1))
    model.predict(photo)
    calls = []
    module.register_forward_hook(lambda *_: calls.append(None))

    def case(**options):
        calls.clear()
        reader = TargetReader(model.of_task, model.of_task.labels, Findings())
        cases = model.cases(examples_of([(photo, photo[..., 0] > 128)], reader, model.reader), **options)
        (found,) = CaseChecks(model.of_task, Findings()).passed(cases)
        return found, len(calls)

    plain, plain_calls = case()
    sampled, sampled_calls = case(with_samples=True)
    assert plain.samples is None and sampled.samples.shape == (8, 32, 32) and sampled_calls == plain_calls > 0
    assert np.array_equal(plain.planes["mean"], sampled.planes["mean"])


@pytest.mark.parametrize(("task", "channels"), [("binary", 1), ("multiclass", 3)])
def test_beside_one_annotator_the_samples_are_the_members_own_masks(task, channels):
    of_task = {"task": task, "num_classes": channels if channels > 1 else None}
    modules = [network(channels) for _ in range(3)]
    for number, module in enumerate(modules):
        torch.manual_seed(number)
        for parameter in module.parameters():
            torch.nn.init.normal_(parameter)
    model = denseuq.wrap(modules, method="ensemble", **of_task)
    ((_, maps, _),) = model.predictions(model.intake.pictures(PHOTO), 0, samples=8)
    alone = [denseuq.wrap(module, method="base", **of_task).predict(PHOTO).mean for module in modules]
    assert np.array_equal(maps.samples, [p > 0.5 if channels == 1 else p.argmax(-1) for p in alone])
    assert (maps.samples[0] != maps.samples[1]).any()


def test_a_study_stores_a_mask_in_one_bit():
    masks = RNG.random((16, 5, 7)) > 0.5
    assert sum(array.nbytes for array in pack_samples(masks).values()) == 2 * 5 * 7
    for samples in masks, masks[:5], 3 * masks.view(np.uint8):
        assert np.array_equal(unpack_samples(pack_samples(samples)), samples)
    assert unpack_samples({}) is None
