"""Classes are matched by name or by a declared mapping, and numberings that disagree are refused."""

import json
import shutil

import numpy as np
import pytest
from saving import checked, declare, folder_of, photograph, save, targets_in
from support import denseuq as command

import denseuq
from denseuq.data.pixels import read_pixels
from denseuq.data.scenes import CLASSES

BANDS = np.arange(4, dtype=np.uint8).repeat(8)[None].repeat(24, 0)  # four classes side by side
ORDER = [2, 0, 3, 1]


def scored(predictions, targets):
    done = command("score", predictions, targets, "--task", "multiclass", "--square", 8, "--json")
    return done.stderr if done.returncode else json.loads(done.stdout)


def maps_of(classes, count=4):
    return denseuq.decompose(np.eye(count)[classes][None], draw_axes=1, class_axis=3)


@pytest.fixture(scope="module")
def named(trained, scenes_for, tmp_path_factory):
    """A run with named classes, its predictions, and their targets as trained and under other numbers."""
    root = tmp_path_factory.mktemp("named")
    shutil.copytree(trained("md", task="multiclass"), root / "run")
    for folder in "same", "other":
        shutil.copytree(scenes_for("multiclass", 4, seed=8), root / folder)
    renumber = np.full(256, CLASSES.ignore_index, np.uint8)
    renumber[ORDER] = range(4)
    for path in (root / "other/targets").iterdir():
        save(path, renumber[read_pixels(path).values])
    declare(root / "other", {"class_names": [CLASSES.class_names[number].title() for number in ORDER]})
    command("predict", root / "run", root / "same", "--out", root / "maps", "--no-panels")
    return root


def test_score_matches_the_classes_by_name_in_arrays_and_in_pictures(named, tmp_path):
    assert scored(named / "maps", named / "other") == scored(named / "maps", named / "same")
    pictures = shutil.copytree(named / "maps", tmp_path / "pictures", ignore=shutil.ignore_patterns("*.npz"))
    assert scored(pictures, named / "other") == scored(pictures, named / "same")


def test_python_matches_them_too(named, tmp_path):
    model, found = denseuq.load(named / "run"), []
    for folder in named / "same", named / "other":
        pairs = [(model.predict(path), folder / "targets" / path.name) for path in sorted(folder.glob("images/*"))]
        scores = denseuq.score(pairs, task="multiclass")
        compared = denseuq.compare({"run": model, "files": named / "maps"}, folder, out=tmp_path)
        thresholds = model.conformalize(folder, alpha=0.4).thresholds
        calibrated = denseuq.load(named / "run").calibrate(folder).predict(photograph(0), calibrator="temperature")
        found.append([scores, compared, thresholds, calibrated.mean.tolist()])
    assert found[0] == found[1]


def test_compare_matches_models_that_number_the_classes_differently(named, tmp_path):
    for path in (named / "maps").glob("*.npz"):
        np.savez(tmp_path / path.name, mean=np.load(path)["mean"][..., ORDER])  # as the folder numbers them
    scores = denseuq.compare(
        {"ours": named / "maps", "theirs": tmp_path}, named / "other", out=tmp_path / "out", task="multiclass"
    )
    assert scores["theirs"]["nll"] == pytest.approx(scores["ours"]["nll"])


def test_a_class_that_the_model_lacks_is_named(named, tmp_path):
    data = shutil.copytree(named / "same", tmp_path / "data")
    declare(data, "class_names: [sky, ground, blob, zebra]")
    assert "the model has no one class called zebra" in scored(named / "maps", data)


def write_coco(folder, categories):
    """Write one image whose left half is an apple, and whose right half is a pear if that is among the categories."""
    save(folder / "images/a.png", photograph(0))
    boxes = {"apple": [0, 0, 16, 0, 16, 24, 0, 24], "pear": [16, 0, 32, 0, 32, 24, 16, 24]}
    numbered = list(enumerate(categories, 1))
    content = {
        "images": [{"id": 1, "file_name": "a.png", "height": 24, "width": 32}],
        "categories": [{"id": number, "name": name} for number, name in numbered],
        "annotations": [{"image_id": 1, "category_id": n, "segmentation": [boxes[name]]} for n, name in numbered],
    }
    (folder / "annotations.json").write_text(json.dumps(content))
    return folder


@pytest.mark.parametrize("categories", [("pear", "apple"), ("pear",)])
def test_coco_files_with_other_ids_or_fewer_categories_give_the_same_classes(categories, tmp_path):
    write_coco(tmp_path / "train", ("apple", "pear"))
    write_coco(tmp_path / "val", categories)
    (train, _), (val, _) = targets_in(tmp_path, "multiclass")[0]
    assert (train[0, 0], train[0, -1], val[0, -1]) == (1, 2, 2)
    declare(tmp_path, "class_names: [nothing, pear, apple]")
    assert [values[0, -1] for values, _ in targets_in(tmp_path, "multiclass")[0]] == [1, 1]


def test_stored_values_need_a_mapping_and_several_can_be_ignored(tmp_path):
    stored = np.array([7, 0, 11, 2], np.uint8)[BANDS]
    stored[:2], stored[2:4] = 1, 3
    root = folder_of(tmp_path / "data", [stored])
    save(tmp_path / "predictions/0.png", BANDS)
    assert "`class_mapping: {0: 1, 2: 3, 7: 0, 11: 2}`" in scored(tmp_path / "predictions", root)
    declare(root, "class_mapping: {0: 1, 2: 3, 7: 0, 11: 2}")
    assert "(1, 3): holds values that class_mapping lacks" in checked(root, "multiclass")[2][0]
    declare(root, "class_mapping: {0: 1, 2: 3, 7: 0, 11: 2}\nignore_index: [1, 3]")
    scores = scored(tmp_path / "predictions", root)
    assert [scores[f"iou_class_{number}"] for number in range(4)] == [1, 1, 1, 1]


@pytest.mark.parametrize("numbers", [(0, 2, 1, 3), (1, 2, 3, 4), (0, 2, 4, 3)])
def test_a_swap_or_a_shift_of_the_numbers_is_refused_everywhere(numbers, tmp_path):
    pairs = [(maps_of(np.array(numbers)[BANDS], 5), BANDS)] * 3
    with pytest.raises(denseuq.InputError, match="number the classes differently"):
        denseuq.score(pairs, task="multiclass")
    with pytest.raises(denseuq.InputError, match="number the classes differently"):
        denseuq.conformalize(pairs, task="multiclass", alpha=0.4)
    pairs[0][0].save(tmp_path / "0.npz")
    with pytest.raises(denseuq.InputError, match="theirs: the targets and the predictions number"):
        denseuq.compare(
            {"theirs": tmp_path}, folder_of(tmp_path / "data", [BANDS]), out=tmp_path / "out", task="multiclass"
        )


@pytest.mark.parametrize(("numbers", "accuracy"), [((0, 1, 2, 4), 0.75), ((0, 0, 0, 0), 0.25), ((0, 1, 4, 5), 0.5)])
def test_a_model_that_is_merely_wrong_is_scored(numbers, accuracy):
    assert (
        denseuq.score([(maps_of(np.array(numbers)[BANDS], 6), BANDS)], task="multiclass")["pixel_accuracy"] == accuracy
    )
