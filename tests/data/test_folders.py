"""What a folder declares, how its files are found, and how it is split."""

import shutil

import numpy as np
import pytest
from PIL import Image
from saving import checked, declare, folder_of, photograph, save
from support import prepare_folder, small_runs

from denseuq import InputError
from denseuq.config.study import Scoring
from denseuq.data.declarations import read_declarations
from denseuq.data.duplicates import find_leaks
from denseuq.data.findings import Findings
from denseuq.data.prepared import open_prepared, split_of
from denseuq.engine.description import read_description
from denseuq.evaluation.files import score
from denseuq.predicting import predict
from denseuq.tasks.registry import task_of
from denseuq.training.folder import train_run

MASK = np.pad(np.full((12, 16), 255, np.uint8), ((6, 6), (8, 8)))


def write_pairs(root, names, image="images/{}.png", target="targets/{}.png", seed=0):
    for number, name in enumerate(names):
        save(root / image.format(name), photograph(seed + number))
        save(root / target.format(name), MASK)
    return root


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ignore_idx: 255", "did you mean 'ignore_index'"),
        ("ignore_index:255", "with a space after the colon"),
        ("ignore_index: no", "not yes or no"),
        ("ignore_colour: #ff0000", "needs quotes"),
        ("class_colours: [red, '#ff0000']", "two classes one colour"),
        ("class_names: [a, b]\nnum_classes: 3", "has 2 entries"),
        ("window: [400, 40]", "not a centre and a width"),
        ("groups: '(a'", "not a regular expression"),
        ("groups: {anna: [001]}", "quotes around numbers"),
        ("foreground: 255\nignore_index: 255", "also given as foreground"),
        ("version: 3", "upgrade denseuq"),
    ],
)
def test_a_declaration_that_cannot_be_meant_is_refused(text, message, tmp_path):
    declare(tmp_path, text)
    with pytest.raises(InputError, match=rf"dataset\.yaml.*{message}"):
        read_declarations(tmp_path, Findings())


def test_a_split_or_a_side_shares_the_declarations_above_it_and_another_set_does_not(tmp_path, monkeypatch):
    declare(write_pairs(tmp_path, "a", "val/images/{}.png", "val/targets/{}.png"), "depth_scale: 256")
    write_pairs(tmp_path / "other", "a")
    monkeypatch.chdir(tmp_path / "val/targets")
    scales = [read_declarations(path, Findings()).depth_scale for path in (type(tmp_path)(), tmp_path / "other")]
    assert scales == [256, None]


def test_yolos_file_of_the_same_name_is_left_alone(tmp_path):
    folder_of(tmp_path, [MASK], declared="train: images\nnames: {0: polyp}")
    assert checked(tmp_path)[::2] == (1, []) and "none of denseuq's keys" in checked(tmp_path)[3][0]


@pytest.mark.parametrize(("image", "target"), [("images/{}.jpg", "masks/{}_mask.png"), ("{}.jpg", "{}_mask.png")])
def test_a_suffix_that_all_masks_share_pairs_them(image, target, tmp_path):
    root = write_pairs(tmp_path / "data", ["0", "1", "10"], image, target)
    pairs, lines, problems, warnings = checked(root)
    assert (pairs, problems, warnings) == (3, [], []) and "followed by _mask" in lines[0]

    write_pairs(root, ["0", "1", "10"], image, target.replace("_mask", "_edge"))
    with pytest.raises(InputError, match=r"_edge and in _mask.*`mask_suffix: "):
        checked(root)
    declare(root, "mask_suffix: _mask")
    write_pairs(tmp_path, ["0", "1", "10"], target="predicted/{}.png")
    assert score(tmp_path / "predicted", root, task_of("binary"), None, Scoring())["dice"] == 1


def test_one_mistake_in_many_files_is_one_message(tmp_path):
    write_pairs(tmp_path, range(63))
    for number in range(62):
        (tmp_path / f"targets/{number}.png").unlink()
    (problem,) = checked(tmp_path)[2]
    assert problem.startswith("each of 62 files, such as ") and problem.count(".png") == 3


def test_a_dangling_link_is_named(tmp_path):
    write_pairs(tmp_path, "a")
    for side in "images", "targets":
        (tmp_path / side / "b.png").symlink_to(tmp_path / "unmounted" / side)
    (problem,) = checked(tmp_path)[2]
    assert "is a link to a file that is not there" in problem and "unmounted/targets" in problem


def test_an_array_stands_in_for_a_missing_picture_and_is_otherwise_passed_over(tmp_path):
    (write_pairs(tmp_path, "ab") / "targets/b.png").unlink()
    for name in "a", "b", "weights":
        np.save(tmp_path / f"targets/{name}.npy", MASK)
    pairs, _, problems, (warning,) = checked(tmp_path)
    assert (pairs, problems) == (2, []) and "each of 2 files" in warning and "b.npy" not in warning


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("targets/a.json", "labelme2coco"),
        ("a.json", "labelme2coco"),
        ("labels/a.txt", "YOLO"),
        ("masks/a.geojson", "gdal_rasterize"),
    ],
)
def test_another_format_gets_the_way_to_convert_it(name, advice, tmp_path):
    save(tmp_path / ("images/a.png" if "/" in name else "a.png"), photograph(0))
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text('{"shapes": [], "imagePath": "a.png"}')
    with pytest.raises(InputError, match=rf"\A.*{advice}.*\Z"):
        prepare_folder(tmp_path, tmp_path / "out.npz")


@pytest.mark.parametrize(
    ("orientation", "size", "warns"), [(3, (24, 32), True), (6, (24, 24), True), (6, (24, 32), False)]
)
def test_an_image_that_is_turned_without_its_mask_is_named(orientation, size, warns, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    save(tmp_path / "images/a.jpg", photograph(0, size[::-1] if orientation == 6 else size), exif=exif)
    save(tmp_path / "targets/a.png", MASK[:, : size[1]])
    assert ["EXIF" in warning for warning in checked(tmp_path)[3]] == [True] * warns
    save(tmp_path / "targets/a.png", MASK[:, : size[1]].T if orientation == 6 else MASK, exif=exif)
    assert checked(tmp_path)[2:] == ([], [])
    save(tmp_path / "images/a.jpg", photograph(0, size))
    assert ["targets/a.png: is turned" in warning for warning in checked(tmp_path)[3]] == [True] * warns


SPLIT_LAYOUTS = [
    ("{split}/images/{{}}.png", "{split}/targets/{{}}.png"),
    ("images/{split}/{{}}.png", "masks/{split}/{{}}.png"),
    ("{split}/{{}}.png", "{split}annot/{{}}.png"),
]


def write_splits(root, layout):
    for seed, (split, count) in enumerate([("train", 6), ("valid", 3), ("test", 2)]):
        write_pairs(root, range(count), *(pattern.format(split=split) for pattern in layout), seed=10 * seed)
    return root


@pytest.mark.parametrize("layout", SPLIT_LAYOUTS)
def test_a_folders_own_splits_are_kept(layout, tmp_path):
    root = write_splits(tmp_path / "data", layout)
    assert checked(root)[::2] == (11, []) and not checked(root)[3]
    train_run(root, tmp_path / "run", small_runs("base", epochs=1))
    description = read_description(tmp_path / "run")
    assert (description.training_images, description.validation_names) == (6, ["val/0", "val/1", "val/2"])
    assert predict(tmp_path / "run", [root], tmp_path / "out", 0) == (2, [])
    assert score(tmp_path / "out", root, task_of("binary"), None, Scoring())["n"] == 2


def test_a_test_split_needs_no_targets_and_pictures_go_before_a_subfolder(trained, tmp_path):
    root = write_splits(tmp_path / "data", SPLIT_LAYOUTS[0])
    shutil.rmtree(root / "test/targets")
    pairs, _, problems, (warning,) = checked(root)
    assert (pairs, problems) == (9, []) and "predicted but not scored" in warning
    assert predict(trained("base"), [root], tmp_path / "out", 0) == (2, [])
    save(root / "photo.png", photograph(0))
    assert predict(trained("base"), [root], tmp_path / "out", 0) == (1, [])


@pytest.mark.parametrize("patients", [3, 10])
@pytest.mark.parametrize("as_pattern", [True, False])
def test_a_declared_group_stays_on_one_side(patients, as_pattern, tmp_path):
    stems = {f"p{patient}": [f"p{patient}_{n}" for n in range(4)] for patient in range(patients)}
    root = write_pairs(tmp_path / "data", [stem for own in stems.values() for stem in own])
    declare(root, {"groups": r"^(p\d+)_" if as_pattern else stems})
    with open_prepared(prepare_folder(root, tmp_path / "out.npz")) as prepared:
        for fraction in 0.1, 0.3, 0.5:
            fitted, held_out = (
                {prepared.names[i].split("_")[0] for i in side} for side in split_of(prepared, fraction)
            )
            assert fitted and held_out and not fitted & held_out
    write_pairs(root, ["stray"])
    assert "stray.png: is in no group" in checked(root)[2][0]


def test_a_group_in_two_given_splits_is_refused_and_in_two_sets_is_a_leak(tmp_path):
    write_pairs(tmp_path / "train", ["a_1", "b_1"])
    write_pairs(tmp_path / "test", ["a_2", "c_1"], seed=5)
    declare(tmp_path, "groups: ^[a-z]+")
    with pytest.raises(InputError, match=r"a_2\.png \(group a\).*several splits"):
        prepare_folder(tmp_path, tmp_path / "out.npz")
    train, test = (prepare_folder(tmp_path / split, tmp_path / f"{split}.npz") for split in ("train", "test"))
    with open_prepared(train) as first, open_prepared(test) as second:
        assert [(leak.test, leak.train, leak.kind) for leak in find_leaks(first, second)] == [("a_2", "a_1", "group")]
