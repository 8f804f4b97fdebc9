"""COCO files, against masks that were worked out by hand."""

import json

import numpy as np
import pytest
from pycocotools import mask
from saving import checked, declare, photograph, save, targets_in

from denseuq import InputError
from denseuq.config.study import Scoring
from denseuq.evaluation.files import score
from denseuq.tasks.registry import task_of

CLASSES = np.zeros((20, 20), np.uint8)
CLASSES[1:11, 2:12] = 2
CLASSES[2:5, 3:6] = 1  # the smaller shape lies on top, although it comes first
CLASSES[15:, 19] = 1


def content(name="a.png"):
    return {
        "info": {"year": 2026},
        "images": [
            {"id": 7, "file_name": name, "height": 20, "width": 20},
            {"id": 8, "file_name": "empty.png", "height": 20, "width": 20},
        ],
        "categories": [{"id": 18, "name": "dog"}, {"id": 3, "name": "cat"}],
        "annotations": [
            {"image_id": 7, "category_id": 3, "segmentation": {"size": [20, 20], "counts": "n13a0000f8"}},
            {"image_id": 7, "category_id": 18, "segmentation": [[2, 1, 12, 1, 12, 11, 2, 11], [0, 0, 9, 9]]},
            {"image_id": 7, "category_id": 3, "iscrowd": 1, "segmentation": {"size": [20, 20], "counts": [395, 5]}},
        ],
    }


def write_coco(root, coco, file="annotations.json", images="images"):
    for seed, name in enumerate(["a", "empty"]):
        save(root / images / f"{name}.png", photograph(seed, (20, 20)))
    (root / file).parent.mkdir(parents=True, exist_ok=True)
    (root / file).write_text(json.dumps(coco))
    return root


@pytest.mark.parametrize(
    ("file", "images", "name"),
    [
        ("annotations.json", "images", "a.png"),
        ("result.json", "images", "images/a.png"),
        ("annotations/instances_default.json", "images", "C:\\export\\a.png"),
        ("annotations/instances_train2017.json", "train2017", "a.png"),
        ("train/_annotations.coco.json", "train", "a.png"),
    ],
)
def test_polygons_and_both_kinds_of_run_lengths_are_drawn(file, images, name, tmp_path):
    root = write_coco(tmp_path / "data", content(name), file, images)
    for path in root, root / file:
        (classes, _), (empty, labelled) = targets_in(path, "multiclass")[0]
        assert np.array_equal(classes, CLASSES) and not empty.any() and labelled.all()
        assert np.array_equal(targets_in(path)[0][0][0], 255 * (CLASSES > 0))
    assert checked(root, "multiclass")[1][-1] == "classes: 0 to 2 (background, cat, dog)"

    for stem, predicted in ("a", CLASSES), ("empty", 0 * CLASSES):
        save(tmp_path / f"predicted/{stem}.png", predicted)
    assert score(tmp_path / "predicted", root, task_of("multiclass"), None, Scoring())["miou"] == 1
    declare(root, "foreground: 2")
    assert np.array_equal(targets_in(root)[0][0][0], 255 * (CLASSES == 2))


@pytest.mark.parametrize(
    ("first", "names"),
    [
        ({"name": "pets"}, "background, cat, dog"),
        ({"name": "_background_"}, "background, cat, dog"),
        ({"name": "bird"}, "background, bird, cat, dog"),
    ],
)
def test_category_0_is_a_class_unless_it_is_a_heading_or_the_background(first, names, tmp_path):
    coco = content()
    coco["categories"] = [each | {"supercategory": "pets"} for each in [*coco["categories"], {"id": 0, **first}]]
    assert checked(write_coco(tmp_path, coco), "multiclass")[1][-1].endswith(f"({names})")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"segmentation": []}, "not boxes"),
        ({"segmentation": [[]], "area": 0, "bbox": [1, 1, 4, 4]}, "not boxes"),
        ({"segmentation": [[1, 1, 5, 1, 5, 5], 3]}, "expected a list of polygons"),
        ({"segmentation": {"counts": [395, 5]}}, "with `size` and `counts`"),
        ({"segmentation": [[1, 1, 5, 1, 5]]}, "no list of x and y"),
        ({"segmentation": [[1, 1, 1e12, 1, 5, 5]]}, "no list of x and y"),
        ({"segmentation": [[0.1, 0.1, 0.3, 0.1, 0.3, 0.3]]}, "not as shares of a side"),
        ({"segmentation": {"size": [20, 20], "counts": [5, 5]}}, "do not fit"),
        ({"segmentation": {"size": [20, 20], "counts": "n13a0000"}}, "do not fit"),
        ({"segmentation": {"size": [20, 20], "counts": "n13a0000f855"}}, "do not fit"),
        ({"segmentation": {"size": [20, 20], "counts": "n13a0000f"}}, "do not fit"),
        ({"segmentation": {"size": [10, 40], "counts": [395, 5]}}, "do not fit"),
        ({"category_id": 5}, "category_id 5"),
        ({"image_id": None}, "annotations.0.image_id"),
    ],
)
def test_a_shape_that_cannot_be_drawn_is_named(change, message, tmp_path):
    coco = content()
    coco["annotations"] = [coco["annotations"][0] | change]
    with pytest.raises(InputError, match=rf"annotations\.json.*{message}"):
        targets_in(write_coco(tmp_path, coco))


def test_categories_are_matched_to_the_declared_names_whatever_their_case(tmp_path):
    declare(write_coco(tmp_path, content()), "class_names: [Background, Dog, Cat]")
    assert np.array_equal(targets_in(tmp_path, "multiclass")[0][0][0], np.array([0, 2, 1])[CLASSES])


def test_many_shapes_give_the_pixels_of_pycocotools_and_none_is_decoded_at_full_size(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    height, width = 90, 130
    polygons = [(rng.uniform(0, width, 2) + rng.uniform(-15, 15, (5, 2))).ravel().tolist() for _ in range(200)]
    runs = mask.frPyObjects(polygons, height, width)
    expected = np.zeros((height, width), np.uint8)
    for index in np.argsort(-mask.area(runs).astype(int), kind="stable"):
        expected[mask.decode(runs[index]) > 0] = 1 + index % 2
    shapes = [[polygon] for polygon in polygons[:100]] + [
        run | {"counts": run["counts"].decode()} for run in runs[100:]
    ]
    coco = content() | {"images": [{"id": 7, "file_name": "a.png", "height": height, "width": width}]}
    coco["annotations"] = [
        {"image_id": 7, "category_id": (3, 18)[index % 2], "segmentation": shape} for index, shape in enumerate(shapes)
    ]
    save(write_coco(tmp_path, coco) / "images/a.png", photograph(0, (height, width)))
    monkeypatch.delattr(mask, "decode")
    assert np.array_equal(targets_in(tmp_path, "multiclass")[0][0][0], expected)


SQUARE = [[2, 1], [12, 1], [12, 11], [2, 11]]


@pytest.mark.parametrize("polygon", [np.ravel(SQUARE).tolist(), SQUARE, [SQUARE]])
def test_a_polygon_without_its_outer_list_or_in_pairs_is_drawn(polygon, tmp_path):
    coco = content()
    coco["annotations"][1]["segmentation"] = polygon
    assert np.array_equal(targets_in(write_coco(tmp_path, coco), "multiclass")[0][0][0], CLASSES)


@pytest.mark.parametrize("shape", [{}, *({"segmentation": empty} for empty in (None, [], [[]], {}))])
@pytest.mark.parametrize("extent", [{"area": 0, "bbox": [0, 0, 0, 0]}, {"area": 0}, {"bbox": [3, 3, 5, 0]}])
def test_an_annotation_that_covers_nothing_is_skipped(shape, extent, tmp_path):
    coco = content()
    coco["annotations"] += [{"image_id": image, "category_id": 3, **shape, **extent} for image in (7, 8)]
    (classes, _), (empty, _) = targets_in(write_coco(tmp_path, coco), "multiclass")[0]
    assert np.array_equal(classes, CLASSES) and not empty.any()
