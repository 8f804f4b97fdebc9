"""Files and arrays that could be misread in silence are read right, or are refused or named."""

import shutil

import numpy as np
import pytest
from PIL import Image
from saving import checked, declare, folder_of, photograph, predictions_in, save, targets_in

from denseuq import InputError
from denseuq.config.labels import Labels
from denseuq.data.findings import Findings, messages
from denseuq.data.folder import open_folder
from denseuq.data.images import read_image
from denseuq.data.listing import find_images
from denseuq.data.prepared import prepare
from denseuq.data.shaking import write_shaken
from denseuq.tasks.registry import task_of

BANDS = np.arange(4, dtype=np.uint8).repeat(8)[None].repeat(24, 0)  # four classes side by side
MASK = np.pad(np.full((12, 16), 255, np.uint8), ((6, 6), (8, 8)))


def reader(task, **labels):
    return task_of(task, Labels(**labels)).targets


@pytest.mark.parametrize(
    ("earlier", "later", "noun"),
    [("train", "val", "training"), ("train", "test", "training"), ("val", "test", "validation")],
)
def test_check_and_train_name_copies_across_any_two_splits(earlier, later, noun, tmp_path, caplog):
    root = tmp_path / "data"
    for number, split in enumerate(["train", "val", "test"] * 3):
        save(root / f"{split}/images/{number // 3}.png", photograph(number))
        save(root / f"{split}/targets/{number // 3}.png", MASK)
    assert checked(root)[3] == []
    shutil.copy(root / earlier / "images/0.png", root / later / "images/1.png")
    save(root / later / "images/2.png", read_image(root / earlier / "images/1.png")[:, ::-1])
    (warning,) = checked(root)[3]
    assert f"{later}/images/1.png (like 0.png)" in warning and f"{later}/images/2.png (like 1.png)" in warning
    assert warning.startswith("each of 2 files") and f"has a copy in the {noun} split" in warning
    (root / "test/images/0.png").write_bytes(b"damaged, which is no matter to a training")
    prepare(open_folder(root, reader("binary")), tmp_path / "prepared.npz", (32, 32))
    assert warning in caplog.messages


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_four_one_hot_planes_are_not_taken_for_transparent_colours(task, tmp_path):
    root = folder_of(tmp_path, [np.eye(4, dtype=np.uint8)[BANDS]], ".npy", "num_classes: 4")
    assert "one-hot" in checked(root, task)[2][0]


def test_a_rescaled_pgm_is_refused_where_its_values_are_declared(tmp_path):
    save(tmp_path / "images/0.png", photograph(0))
    (tmp_path / "targets").mkdir()
    (tmp_path / "targets/0.pgm").write_bytes(b"P5 32 24 3\n" + BANDS.tobytes())
    declare(tmp_path, "foreground: 2")
    assert "a maximum of its own" in checked(tmp_path)[2][0]


def test_masks_lose_no_object_to_the_usual_void_when_the_classes_are_declared(tmp_path):
    root = folder_of(tmp_path, [MASK, MASK])
    with pytest.raises(InputError, match="hold only class 0"):
        checked(root, "multiclass", num_classes=2)
    assert checked(root, "multiclass", num_classes=2, ignore_index=255)[0] == 2


def test_holes_in_depth_become_no_depths(tmp_path):
    smeared = folder_of(tmp_path / "jpeg", [MASK // 2], ".jpg", "depth_scale: 10")
    assert "smears its holes" in checked(smeared, "depth")[2][0]
    layer = Image.fromarray(np.dstack([BANDS + 50, MASK]))
    ((_, labelled),), _ = targets_in(folder_of(tmp_path / "png", [layer], declared="depth_scale: 10"), "depth")
    assert np.array_equal(labelled, MASK > 0)


@pytest.mark.parametrize(
    ("task", "labels", "values"),
    [
        ("depth", {}, np.where(MASK, 3, 1e10)),
        ("depth", {"missing_depth": 99}, np.where(MASK, 3.0, 99)),
        ("binary", {"inverted": True}, 255 - MASK),
    ],
)
def test_an_array_is_read_as_its_file_is(task, labels, values, tmp_path):
    (of_file,), _ = targets_in(folder_of(tmp_path, [values], ".npy", labels), task)
    assert np.array_equal(reader(task, **labels).from_array(values).only(), of_file)


def test_an_array_of_millimetres_is_named():
    with pytest.warns(UserWarning, match="divide millimetres"):
        reader("depth").from_array(MASK * 8.0)


@pytest.mark.parametrize("task", ["binary", "multiclass", "depth", "deblur"])
def test_an_empty_array_is_refused(task):
    with pytest.raises(InputError, match="must hold real numbers"):
        reader(task).from_array(np.zeros((0, 4, 3)))


def test_a_turned_target_is_named_whichever_annotator_made_it(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 3
    save(tmp_path / "images/a.png", photograph(0))
    save(tmp_path / "targets/first/a.png", MASK)
    save(tmp_path / "targets/second/a.png", MASK, exif=exif)
    assert "second/a.png: is turned" in checked(tmp_path)[3][0]


def test_the_images_to_predict_get_the_advice_that_check_gives(tmp_path):
    save(tmp_path / "both/a.png", photograph(0))
    save(tmp_path / "both/a_mask.png", MASK)
    (tmp_path / "scans").mkdir()
    (tmp_path / "scans/a.mat").touch()
    findings = Findings()
    assert len(find_images([tmp_path / "both", tmp_path / "scans"], findings)) == 2
    assert "`mask_suffix: _mask`" in messages(findings.warnings)[0]
    assert "containers of arrays" in messages(findings.problems)[0]


def test_photographs_are_shaken_through_their_declared_window(tmp_path):
    save(tmp_path / "deep/a.tif", np.full((40, 40), 4095, np.uint16))
    declare(tmp_path / "deep", "window: [0, 4095]")
    write_shaken(tmp_path / "deep", 1, 0, tmp_path / "shaken")
    assert read_image(next(tmp_path.glob("shaken/targets/*"))).min() > 100


@pytest.mark.parametrize("classes", ["", "num_classes: 3", "ignore_index: 255"])
def test_a_value_that_is_mapped_to_255_becomes_no_class(classes, tmp_path):
    root = folder_of(tmp_path, [BANDS], declared=f"class_mapping: {{0: 255, 1: 0, 2: 1, 3: 2}}\n{classes}")
    with pytest.raises(InputError, match=r"ignore_index: \[0\]"):
        checked(root, "multiclass")


def test_predictions_in_the_stored_values_of_a_mapping_are_refused(tmp_path):
    root = folder_of(tmp_path / "data", [BANDS + 7], declared="class_mapping: {7: 0, 8: 1, 9: 2, 10: 3}")
    with pytest.raises(InputError, match="hold the targets' stored values"):
        predictions_in(root / "targets", root, "multiclass")


def test_the_class_that_a_model_ignores_is_found_by_its_name(tmp_path):
    root = folder_of(tmp_path, [BANDS], declared="class_names: [c, b, void, a]")
    model = Labels(class_names=("void", "a", "b", "c"), ignore_index=0)
    ((_, _, target),) = open_folder(root, reader("multiclass"), model=model).read(1)
    values, labelled = target.only()
    assert values[0, ::8].tolist() == [3, 2, 0, 1] and np.array_equal(labelled, BANDS != 2)
