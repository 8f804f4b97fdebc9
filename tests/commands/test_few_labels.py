"""Unlabelled images, scribbles and suggestions, as a user meets them."""

import csv
import json
import logging
import shutil

import numpy as np
import pytest
from PIL import Image
from saving import photograph, save
from support import denseuq as run_denseuq
from support import small_runs, task_for
from torch import nn

import denseuq
from denseuq import InputError
from denseuq.config.labels import Labels
from denseuq.data.prepared import UnlabelledImages
from denseuq.data.reader import ImageReader
from denseuq.data.scribbles import scribbled
from denseuq.engine.description import read_description
from denseuq.suggesting import suggest
from denseuq.training.folder import train_run
from denseuq.training.step import Stepper

SMALL = {"network.size": [32, 32], "training.batch_size": 4, "training.precision": "float32"}


@pytest.fixture(scope="module")
def others(scenes_for):
    return scenes_for("binary", 12, seed=8) / "images"


@pytest.fixture(scope="module")
def run(scenes, others, tmp_path_factory):
    """Its unlabelled folder also holds every labelled image, as a JPEG."""
    folder = shutil.copytree(others, tmp_path_factory.mktemp("few") / "all photographs")
    for path in (scenes / "images").iterdir():
        Image.open(path).save(folder / f"{path.stem}.jpg", quality=98, subsampling=0)
    out = folder.parent / "run"
    denseuq.train(
        scenes, task="binary", method="md", out=out, unlabelled=folder, recipe="demo", epochs=2, settings=SMALL
    )
    return out


def listed(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def test_unlabelled_images_lengthen_an_epoch_and_change_no_split(run, trained):
    with_them, without = read_description(run), read_description(trained("md", task="binary"))
    assert (with_them.training_images, with_them.unlabelled_images) == (18, 12)
    assert with_them.validation_names == without.validation_names
    assert [epoch["step"] for epoch in with_them.history] == [8, 16]
    assert 0 < with_them.history[-1]["pseudo_label_weight"] < 1


def test_an_image_that_was_trained_on_without_its_label_supports_no_guarantee(run, others):
    with pytest.raises(InputError, match="trained or calibrated the model"):
        denseuq.load(run).conformalize(others.parent, alpha=0.2)


@pytest.mark.parametrize(
    ("task", "method", "changes"),
    [
        *(("binary", method, ()) for method in ("de", "abp", "mixture", "distilled", "laplace")),
        ("multiclass", "kendall_gal", ("training.augment={crop: 0.1}", "training.micro_batch=2")),
        ("binary", "base", ("network={size: null, tile: 32}", "training.patch=[32, 32]")),
    ],
)
def test_other_methods_and_networks_learn_from_them_too(task, method, changes, scenes_for, others, tmp_path):
    runs = small_runs(method, *changes, task=task, epochs=1)
    train_run(scenes_for(task, 10), tmp_path / "run", runs, task_for(task).labels, unlabelled=others)
    has_its_own = any("pseudo_label_loss" in epoch for epoch in read_description(tmp_path / "run").history)
    assert has_its_own == (method != "distilled")
    assert suggest(tmp_path / "run", [others], 3, tmp_path / "next.csv") == (3, [])


def test_so_does_a_module_of_ones_own(scenes, others, tmp_path):
    module = nn.Sequential(nn.Conv2d(3, 4, 3, 2, 1), nn.BatchNorm2d(4), nn.ReLU(), nn.Conv2d(4, 1, 1))
    out = tmp_path / "run"
    denseuq.train(scenes, task="binary", method="md", out=out, module=module, unlabelled=others, size=32, epochs=1)
    assert read_description(out).history[-1]["pseudo_label_loss"] > 0


def test_what_cannot_help_is_refused_before_training(scenes, scenes_for, others, tmp_path):
    broken = shutil.copytree(others, tmp_path / "broken")
    (broken / "cut short.png").write_bytes(next(others.iterdir()).read_bytes()[:200])
    (tmp_path / "empty").mkdir()
    for task, unlabelled, changes, message in (
        ("depth", others, (), "only with masks and classes"),
        ("binary", tmp_path / "absent", (), "no such file or folder"),
        ("binary", tmp_path / "empty", (), "holds no images"),
        ("binary", broken, (), r"cut short\.png"),
        ("binary", scenes, (), "only copies of the labelled images"),
        ("binary", None, ["training.pseudo_labels=equal"], "every image has labels on most"),
    ):
        data = scenes_for("depth", 10) if task == "depth" else scenes
        with pytest.raises(InputError, match=message):
            train_run(data, tmp_path / "run", small_runs("base", *changes, task=task), unlabelled=unlabelled)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["broken", "empty"]


def test_a_split_folder_lends_its_training_images_and_never_its_test_images(run, others, scenes_for, tmp_path):
    shutil.copytree(others.parent, tmp_path / "split/train")
    shutil.copytree(scenes_for("binary", 10, seed=9), tmp_path / "split/test")
    suggest(run, [tmp_path / "split"], 50, tmp_path / "next.csv")
    rows = listed(tmp_path / "next.csv")
    assert len(rows) == 12 and all("train" in row["image"].removeprefix(str(tmp_path)) for row in rows)


def test_neither_masks_nor_listed_test_images_pass_for_unlabelled_images(tmp_path):
    for number in range(4):
        for name in f"pairs/{number}.png", f"pairs/{number}_mask.png", f"coco/{number}.png":
            save(tmp_path / name, photograph(number, (20, 20)))
    for split, numbers in ("train", [0, 1, 2]), ("test", [3]):
        images = [{"id": n, "file_name": f"{n}.png", "height": 20, "width": 20} for n in numbers]
        shapes = [{"image_id": n, "category_id": 1, "segmentation": [[2, 1, 12, 1, 12, 11]]} for n in numbers]
        content = {"images": images, "categories": [{"id": 1, "name": "dog"}], "annotations": shapes}
        (tmp_path / f"coco/{split}.json").write_text(json.dumps(content))
    for folder, stems in ("pairs", "0123"), ("coco", "012"):
        assert "".join(image.stem for image in UnlabelledImages.open(tmp_path / folder, ImageReader()).images) == stems


def test_every_labelled_image_is_seen_as_often_and_no_batch_is_short(scenes_for, tmp_path, monkeypatch):
    batches, take_step = [], Stepper.take_step
    monkeypatch.setattr(Stepper, "take_step", lambda *given: (batches.append(given[1:3]), take_step(*given)))
    runs = small_runs("base", "training.validation_fraction=0", task="binary", epochs=5)
    train_run(scenes_for("binary", 10), tmp_path / "run", runs, unlabelled=scenes_for("binary", 5, seed=9))
    assert {len(batch.indices) for both in batches for batch in both} == {4}
    assert np.bincount(np.concatenate([labelled.indices for labelled, _ in batches])).tolist() == [8] * 10


def test_scribbles_are_noticed_and_get_pseudo_labels_between_them(scenes, tmp_path, caplog):
    data = shutil.copytree(scenes, tmp_path / "scribbles")
    for path in (data / "targets").iterdir():
        mask = np.asarray(Image.open(path)) > 128
        Image.fromarray(np.uint8(np.where(scribbled(mask, np.ones_like(mask)), 255 * mask, 128))).save(path)
    caplog.set_level(logging.INFO)
    for name, changes in ("plain", ()), ("smooth", ("training.smoothness=1", "training.pseudo_labels=weighted")):
        caplog.clear()
        train_run(data, tmp_path / name, small_runs("base", *changes, task="binary"), Labels(ignore_index=128))
        assert "say nothing of outlines" in caplog.text and ("smoothness=1" in caplog.text) == (name == "plain")
    assert "18 images get pseudo-labels" in caplog.text
    assert read_description(tmp_path / "smooth").history[-1]["roughness"] > 0


def test_suggest_lists_images_that_have_no_label_with_the_scores_of_predict(run, scenes, others, tmp_path):
    folder = shutil.copytree(others, tmp_path / "new")
    shutil.copy(first := sorted(folder.iterdir())[0], folder / "z, a copy.png")
    done = run_denseuq("suggest", run, folder, scenes / "images", "--count", 50, "--out", out := tmp_path / "next.csv")
    assert done.returncode == 0 and "passed over 21 images" in done.stderr and "only 12 images" in done.stderr
    rows = listed(out)
    assert {row["image"] for row in rows} == {str(folder / path.name) for path in others.iterdir()}
    maps = denseuq.load(run).predict(first)
    (row,) = (row for row in rows if row["image"] == str(first))
    assert float(row["novelty"]) == pytest.approx(float(maps.image_novelty), rel=1e-3)
    suggest(run, [folder], 3, out)
    assert listed(out) == rows[:3]


@pytest.mark.parametrize("task", ["depth", "deblur"])
def test_suggest_serves_regression_too(task, trained, others, tmp_path):
    assert suggest(trained("md", task=task), [others], 2, tmp_path / "next.csv") == (2, [])
    assert all(float(row["uncertainty"]) > 0 for row in listed(tmp_path / "next.csv"))


def test_suggest_loses_nothing_and_keeps_names_as_text(run, scenes, others, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (notes := tmp_path / "notes.csv").write_text(text := "rank,image,uncertainty,novelty,done\n1,a.png,0.1,1,yes\n")
    for sources, count, out, message in (
        ([others], 3, notes, "name another file"),
        ([others], 3, tmp_path, "is a folder"),
        ([others], 0, tmp_path / "a.csv", "from 1 to 2,000"),
        ([scenes], 3, tmp_path / "a.csv", "already has the labels"),
    ):
        with pytest.raises(InputError, match=message):
            suggest(run, sources, count, out)
    assert notes.read_text() == text and not (tmp_path / "a.csv").exists()
    shutil.copy(next(others.iterdir()), "=1+1.png")
    (tmp_path / "broken.png").write_text("no image")
    count, (problem,) = suggest(
        run, [path.relative_to(tmp_path) for path in tmp_path.glob("*.png")], 5, tmp_path / "a.csv"
    )
    assert count == 1 and "broken.png" in problem and listed(tmp_path / "a.csv")[0]["image"] == "'=1+1.png"
