"""A floor on the steps, patches and tiles, and several annotators."""

import logging

import numpy as np
import pytest
import torch
from PIL import Image
from support import dataset, small_runs, task_for

import denseuq
from denseuq.data.store import write_store
from denseuq.data.target import Target
from denseuq.engine.batches import Dataset
from denseuq.engine.device import Device
from denseuq.engine.sampling import sample
from denseuq.methods.configured import ConfiguredModel
from denseuq.networks.split_network import Inputs
from denseuq.training.folder import train_run
from denseuq.training.loop import train
from denseuq.training.settings import resolve

CPU = Device(torch.device("cpu"), bfloat16=False)
PATCHES = "network={size: null, tile: 32}", "training.patch=[32, 32]"


@pytest.mark.parametrize(("floor", "steps"), [(10, [5, 10]), (11, [9, 18]), (25, [14, 28])])
def test_an_epoch_passes_over_a_small_set_until_the_floor_is_met(prepared, floor, steps):
    with dataset(prepared) as data:  # 18 training images, in batches of 4
        run = train(small_runs("base", f"training.min_steps={floor}")[0], data, None, CPU).description
    assert [epoch["step"] for epoch in run.history] == steps and run.training_images == 18


def test_whoever_gives_the_epochs_gets_no_floor():
    def floor(epochs, *changes):
        return resolve("binary", "distilled", "laptop", 0, epochs, list(changes))[0].training.min_steps

    assert [floor(None), floor(2), floor(None, "training.epochs=2")] == [400, None, None]
    assert floor(2, "training.min_steps=7") == 7


@pytest.mark.parametrize("size", [(70, 45), (20, 33), (1, 1)])
def test_every_tile_is_whole_and_lands_where_it_was_cut(size):
    model, shapes = ConfiguredModel(small_runs("base", *PATCHES, task="binary")[0], None, 1), set()
    image = torch.rand(1, 3, *size, generator=torch.Generator().manual_seed(0))
    tile = []
    model.networks[0].trunk.register_forward_pre_hook(lambda _, given: tile.append(given[0]))
    model.networks[0].heads[0].readout.register_forward_hook(lambda *_: shapes.add(tile[-1].shape) or tile[-1][:, :2])
    (moments,) = sample(model, Inputs(image), CPU, 0)
    assert shapes == {(1, 3, 32, 32)}
    np.testing.assert_allclose(moments.mean, image[0, 0].sigmoid(), atol=1e-6)
    np.testing.assert_allclose(moments.mask, image[0, 1].sigmoid(), atol=1e-6)


def lines(folder, thickness):
    for side in "images", "targets":
        (folder / side).mkdir(parents=True)
    for number in range(4):
        mask = np.zeros((96, 128), np.uint8)
        for start in np.random.default_rng(number).integers(120, size=3):
            mask[:, start : start + thickness] = 255
        Image.fromarray(mask // 2 + 50).save(folder / f"images/{number}.png")
        Image.fromarray(mask).save(folder / f"targets/{number}.png")
    return folder


@pytest.mark.parametrize(("thickness", "changes", "warns"), [(1, (), True), (30, (), False), (1, PATCHES, False)])
def test_train_says_when_shrinking_loses_the_masks(tmp_path, caplog, thickness, changes, warns):
    with caplog.at_level(logging.WARNING):
        train_run(lines(tmp_path / "data", thickness), tmp_path / "run", small_runs("base", *changes, task="binary"))
    assert ("Raise network.size" in caplog.text) == warns


def test_patches_with_a_frozen_encoder_learn_lines_one_pixel_wide(tmp_path, frozen):
    changes = *frozen, *PATCHES, "network.decoder={kind: fine, width: 16}", "training={min_steps: 80, edge_weight: 0}"
    train_run(data := lines(tmp_path / "data", 1), tmp_path / "run", small_runs("base", *changes, task="binary"))
    maps = denseuq.load(tmp_path / "run").predict(data / "images/0.png")
    assert denseuq.score([(maps, data / "targets/0.png")], task="binary")["dice"] > 0.9


def test_each_step_trains_on_one_of_an_images_annotators(tmp_path):
    targets, labelled = task_for("binary").targets, np.ones((3, 32, 32), bool)
    labelled[2, :8] = False
    target = Target(np.uint8([0, 100, 255])[:, None, None] * labelled, labelled)
    with write_store(tmp_path / "prepared.npz", "prepared") as store:
        store.add(0, {"image": np.zeros((32, 32, 3), np.uint8), **targets.pack(target)})
        store.header |= {"names": ["a"], "groups": [0]}
    seen = []

    class Watched(Dataset):
        def batch(self, *arguments):
            batch = super().batch(*arguments)
            seen.append((batch.values.max().item(), batch.labelled.float().mean().item()))
            return batch

    with dataset(tmp_path / "prepared.npz") as data:
        train(small_runs("base", task="binary", epochs=15)[0], Watched(data.prepared, targets), None, CPU)
    assert set(seen) == {(0, 1), (100, 1), (255, 0.75)}
