"""What `review` finds, orders, refuses and writes. tests/report/test_review_page.py opens its page in a browser."""

import base64
import csv
import hashlib
import shutil
import zlib

import numpy as np
import pytest
from reviewed import SIZE, bar, cases_in, embedded, facts_of, page_of, save_case, save_picture, smooth
from scanning import save_volume
from support import denseuq as command

from denseuq.data.geometry import VolumeGeometry
from denseuq.errors import InputError
from denseuq.evaluation.conformalizing import conformalize_files
from denseuq.guarantees.promise import Promise
from denseuq.label_issues import list_issues
from denseuq.predicting import predict
from denseuq.report import layers, viewer
from denseuq.report.frames import Frame
from denseuq.reviewing import review
from denseuq.tasks.registry import task_of
from denseuq.uncertainty.level_sets import level_sets


def layer_names(page):
    return [layer["name"] for layer in embedded(page, "viewer-index")["sets"][0]["layers"]]


@pytest.mark.parametrize("task", ["sod", "multiclass", "depth", "deblur"])
def test_the_page_holds_every_case_in_the_order_of_the_queue(trained, scenes_for, tmp_path, task):
    data = scenes_for(task)
    predict(trained("md", task=task), [data], tmp_path, 0, panels=False)
    queued = [row["image"][-17:-4] for row in csv.DictReader((tmp_path / "review.csv").read_text().splitlines())]
    page = review(tmp_path, data, tmp_path, task_of, targets=data).page
    cases = cases_in(page)
    assert list(cases) == queued and len(queued) == 20
    assert all("accuracy" in case["numbers"] for case in cases.values())
    assert {"prediction", "total", "epistemic", "truth"} <= set(layer_names(page))
    assert len(cases_in(review(tmp_path, data / "images", tmp_path, task_of).page)) == 20  # it needs no labels


def test_another_tools_masks_are_ordered_and_measured_as_by_hand(tmp_path):
    save_case(tmp_path, "a", bar(10, 0.9), bar(30, 1))
    save_case(tmp_path, "b", bar(20, 0.6))  # it has no target
    save_case(tmp_path, "c", bar(5, 0.8), bar(5, 1))
    arguments = "review", "predictions", "--images", "images", "--out", "out"
    done = command(*arguments, cwd=tmp_path)
    assert "do not say their task" in done.stderr
    done = command(*arguments, "--targets", "targets", "--task", "binary", cwd=tmp_path)
    assert done.stdout.startswith("Cases in out/review.html: 3.")
    page = tmp_path / "out/review.html"
    numbers = {name: case["numbers"] for name, case in cases_in(page).items()}
    assert list(numbers) == ["b", "c", "a"]
    assert numbers["a"] == pytest.approx({"size": 10, "objects": 1, "expected_dice": 0.9, "accuracy": 0.5})
    assert numbers["b"] == pytest.approx({"size": 20, "objects": 1, "expected_dice": 0.6})
    facts = facts_of(page, "a")
    assert facts["classes"][0]["true_size"] == 30
    assert facts["objects"][0]["place"] == [[0, 1], [4 / 24, 5 / 24], [2 / 32, 12 / 32]]


def test_the_key_of_a_stored_decision_stays_as_documented(tmp_path):
    save_case(tmp_path, "a", bar(10, 0.9))
    of_the_file = hashlib.sha256((tmp_path / "images/a.png").read_bytes()).hexdigest()[:16]
    of_the_image = hashlib.sha256(f"a/{of_the_file}".encode()).hexdigest()[:16]
    of_the_classes = hashlib.sha256(bar(10, 1).astype(np.uint8).tobytes()).hexdigest()[:12]
    assert cases_in(page_of(tmp_path))["a"]["key"] == f"prediction-{of_the_image}-{of_the_classes}"


def test_a_queue_that_lacks_a_case_is_not_followed(tmp_path):
    for name, sure in ("a", 0.9), ("b", 0.6), ("c", 0.8):
        save_case(tmp_path, name, bar(10, sure))
    rows = "\ufeffrank;image;score;scored_by\n1;x/c.png;0,2;total_mean\n2;x/a.png;0,7;total_mean\n"
    (tmp_path / "predictions/review.csv").write_text(rows)
    assert list(cases_in(page_of(tmp_path))) == ["b", "c", "a"]
    (tmp_path / "predictions/review.csv").write_text(rows + "3;x/b_0000.nii.gz;0,1;total_mean\n")
    assert list(cases_in(page_of(tmp_path))) == ["a", "c", "b"]


def test_hard_masks_get_no_map_and_no_expected_dice(tmp_path):
    save_case(tmp_path, "a", bar(10, 1))
    page = page_of(tmp_path)
    assert layer_names(page) == ["prediction"] and cases_in(page)["a"]["numbers"] == {"size": 10, "objects": 1}


def test_the_alternatives_of_classes_are_the_level_sets_of_all_pixels():
    mean = np.random.default_rng(0).dirichlet([0.2] * 4, SIZE).astype(np.float32)
    task = task_of("multiclass").with_channels(4)
    shown = layers.alternative_layers(task, mean, layers.predicted_layers(task, {"mean": mean}), None)
    expected = sorted(level_sets([mean], "categorical", 4), key=np.count_nonzero)
    assert np.array_equal([layer.values for layer in shown.values()], expected)


def test_soft_samples_are_cut_as_a_prediction_is():
    task = task_of("binary")
    shown = layers.predicted_layers(task, {"mean": bar(9, 0.6)})
    (answer,) = layers.alternative_layers(task, bar(9, 0.6), shown, bar(7, 0.9)[None] + 0.02).values()
    assert answer.values.sum() == 7


def test_a_volume_of_one_slice_is_shown_as_that_slice():
    geometry = VolumeGeometry((20, 1, 16), (1, 1, 1), (0, 0, 0), tuple(np.eye(3).ravel()))
    frame = Frame.of(geometry.size, geometry)
    assert (frame.shape, frame.plane) == ((1, 20, 16), "coronal")


def test_a_map_beside_class_numbers_stays_whole_and_one_of_each_colour_is_averaged():
    classes = {"mean": bar(9, 2).astype(np.uint8), "total": smooth(0)}
    shown = layers.predicted_layers(task_of("multiclass").with_channels(3), classes)
    assert list(shown) == ["prediction", "total"] and np.array_equal(shown["total"].values, smooth(0))
    colours = {"mean": np.zeros((*SIZE, 3), np.float32), "total": np.full((*SIZE, 3), [0, 0.25, 0.5], np.float32)}
    assert np.array_equal(layers.predicted_layers(task_of("deblur"), colours)["total"].values, np.full(SIZE, 0.5))


def test_a_turned_volume_has_its_boxes_its_proportions_and_its_first_slice_turned_too():
    geometry = VolumeGeometry((10, 4, 8), (2, 1.5, 2), (0, 0, 0), tuple(np.diag([-1, 1, -1]).ravel()))
    frame = Frame.of(geometry.size, geometry)
    box = np.s_[1:2, 0:1, 2:4]
    assert frame.aspect == 8 * 2 / (4 * 1.5)
    assert frame.shares_of(box, geometry.size) == [[0.8, 0.9], [0, 0.25], [0.5, 0.75]]
    weights = np.zeros(geometry.size)
    weights[box] = 1
    assert frame.heaviest_slice(weights) == 8 and frame.cut(weights)[8, 0, 4:6].all()


def test_values_are_packed_in_decimal_steps_and_no_data_is_no_value():
    layer = layers.Layer("map", np.array([[0.1234, 9e9, 0.5]], np.float32), np.array([[True, False, True]]))
    chunk = layers.packed(layer, Frame.of((1, 3)), slice(None))
    low, high = np.frombuffer(zlib.decompress(base64.b64decode(chunk["levels"])), np.uint8).reshape(2, -1).astype(int)
    assert chunk["decimals"] == 3 and (np.cumsum(low + 256 * high - 128) % 2**16).tolist() == [123, 2**16 - 1, 500]


def test_without_a_queue_depths_are_ordered_by_their_relative_deviation(tmp_path):
    for name, metres, variance in ("a", 10, 1), ("b", 1, 0.25), ("c", 2, 0.25):
        save_case(tmp_path, name, np.full(SIZE, metres, np.float32), total=np.full(SIZE, variance, np.float32))
    cases = cases_in(page_of(tmp_path, "depth"))
    assert [(name, case["numbers"]["priority"]) for name, case in cases.items()] == [
        ("b", pytest.approx(0.5)),
        ("c", pytest.approx(0.25)),
        ("a", pytest.approx(0.1)),
    ]


def test_a_case_sorts_by_the_lowest_dice_bound_of_its_classes(tmp_path):
    for number in range(1, 10):  # class 1 is exact, and the truth of class 2 is up to 9 pixels longer
        predicted, true = (bar(10, 1) + np.roll(bar(length, 2), 5, 0) for length in (10, 10 + number))
        save_case(tmp_path, f"a{number}", np.eye(3, dtype=np.float32)[predicted.astype(int)])
        save_picture(tmp_path / f"targets/a{number}.png", true.astype(np.uint8))
    task = task_of("multiclass")
    promise = Promise.of(0.2, None, False, task, "dice")
    conformalize_files(tmp_path / "predictions", tmp_path / "targets", task, promise, tmp_path / "dice.json")
    page = page_of(tmp_path, "multiclass", guarantees=[tmp_path / "dice.json"])
    assert cases_in(page)["a1"]["numbers"]["dice_low"] == pytest.approx(20 / 28, abs=1e-4)


def test_a_variance_is_shown_as_a_deviation():
    planes = {"mean": np.full(SIZE, 3, np.float32), "total": np.full(SIZE, 0.25, np.float32)}
    shown = layers.predicted_layers(task_of("depth"), planes | {"aleatoric": planes["total"]})
    assert {name: layer.values[0, 0] for name, layer in shown.items()} == {"prediction": 3, "total": 0.5}


def test_a_large_image_is_shown_by_stored_values():
    frame = Frame.of((6, 12), most_pixels=8)
    assert frame.cut(np.arange(72).reshape(6, 12)).tolist() == [[[13, 16, 19, 22], [49, 52, 55, 58]]]


def test_suspect_labels_are_shown_from_their_own_split(tmp_path):
    true = np.zeros(SIZE, bool)
    true[4:20, 4:16] = True
    (tmp_path / "predictions").mkdir()
    for split, name in ("train", "a"), ("train", "b"), ("val", "c"), ("test", "b"):
        label = true.copy()
        label[2:12, 20:30] = (split, name) == ("train", "b")
        save_picture(tmp_path / "data" / split / f"images/{name}.png", np.uint8(255 * smooth(ord(name) + len(split))))
        save_picture(tmp_path / "data" / split / f"targets/{name}.png", np.uint8(label) * 255)
        np.savez(tmp_path / f"predictions/{name}.npz", mean=np.where(true, 0.95, 0.02))
    list_issues(tmp_path / "data", task_of("binary"), tmp_path / "issues.csv", tmp_path / "predictions")
    alone = {"source": "issues.csv"}
    for given in alone, {"issues": tmp_path / "issues.csv"}:
        page = page_of(tmp_path, images="data", targets=tmp_path / "data", **given)
        assert list(cases_in(page)) == ["b", "a", "c"]
        assert facts_of(page, "b")["issue"] == {"kind": "extra", "place": [[0, 1], [2 / 24, 0.5], [20 / 32, 30 / 32]]}
        assert ("prediction" in layer_names(page)) == (given is not alone)
    assert facts_of(page, "b")["classes"][0]["true_size"] == 16 * 12 + 100
    for file in list((tmp_path / "predictions").iterdir()):
        file.rename(file.with_stem(f"other-{file.stem}"))
    with pytest.raises(InputError, match="no prediction has the stem of a listed label"):
        page_of(tmp_path, images="data", targets=tmp_path / "data", issues=tmp_path / "issues.csv")
    with pytest.raises(InputError, match="give --targets"):
        page_of(tmp_path, images="data", **alone)


def test_what_does_not_fit_its_image_is_named(tmp_path):
    for name in "abcd":
        save_case(tmp_path, name, smooth(0))
    np.savez(tmp_path / "predictions/b.npz", mean=smooth(0).T)
    np.savez(tmp_path / "predictions/c.npz", mean=smooth(0), total=smooth(0) * np.nan)
    (tmp_path / "images/d.png").write_bytes(b"no picture")
    page, count, problems = review(tmp_path / "predictions", tmp_path / "images", tmp_path, task_of, task="binary")
    assert count == 1 and page.read_text().count("Left out: ") == 3
    for part in "b.npz (24x32, but its image is 32x24): has another shape", "`total` must be finite", "d.png":
        assert part in "".join(problems)
    (tmp_path / "images/d.png").unlink()
    written = review(tmp_path / "predictions", tmp_path / "images", tmp_path, task_of, task="binary")
    assert written.cases == 1 and "d: has no image of its stem" in "".join(written.problems)


@pytest.mark.parametrize("true_size", [None, (16, 16), SIZE])
def test_a_stretched_prediction_is_named_once_whatever_its_target_is(tmp_path, true_size):
    save_case(tmp_path, "a", smooth(0), true_size and smooth(1, true_size) > 0.5)
    np.savez(tmp_path / "predictions/a.npz", mean=smooth(0, (16, 16)))
    page = page_of(tmp_path, targets=true_size and tmp_path / "targets")
    assert page.read_text().count("is stretched over it") == 1


def test_a_volume_on_another_grid_is_refused(tmp_path):
    save_volume(tmp_path / "predictions/a.nii.gz", smooth(0, (4, 8, 8)))
    save_volume(tmp_path / "images/a.nii.gz", smooth(1, (4, 8, 8)), direction=np.diag([-1, 1, 1]))
    with pytest.raises(InputError, match="lies on another grid than its image"):
        page_of(tmp_path)


def test_a_new_review_replaces_its_own_files_and_no_others(tmp_path, monkeypatch):
    monkeypatch.setattr(viewer, "BYTES_IN_THE_PAGE", 0)
    for number, name in enumerate("ab"):
        save_case(tmp_path, name, smooth(number))
    page = page_of(tmp_path)
    (tmp_path / "out/review_files/mine.js").write_text("mine")
    save_case(tmp_path, "b", smooth(7))
    keys = [key for case in cases_in(page_of(tmp_path)).values() for key in case["shared"]["chunks"]]
    assert {file.stem for file in (tmp_path / "out/review_files").iterdir()} == {*keys, "mine"}
    shutil.copy(tmp_path / "out/review_files/mine.js", page)
    with pytest.raises(InputError, match="is no earlier review"):
        page_of(tmp_path)
    assert page.read_text() == "mine"
