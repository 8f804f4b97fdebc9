"""Images of more than 8 bits, and files that hold more than one picture."""

import json

import numpy as np
import pytest
from PIL import Image, ImageOps
from saving import checked, declare, folder_of, photograph, save
from support import small_runs, task_for

from denseuq import InputError, load
from denseuq.config.study import Scoring
from denseuq.data.folder import open_folder
from denseuq.data.images import read_image
from denseuq.evaluation.files import score
from denseuq.io.storage import as_stored
from denseuq.predicting import predict
from denseuq.training.folder import train_run

RGB = photograph(0)
GREY, MASK = RGB[..., 0], np.pad(np.full((12, 16), 255, np.uint8), ((6, 6), (8, 8)))


def images_in(root):
    data = open_folder(root, task_for("binary").targets)
    return [image.pixels for _, image, _ in data.read(1)], data.targets.labels.window


def folder_with(root, images, suffix=".tif", **options):
    for number, image in enumerate(images):
        save(root / f"targets/{number}.png", MASK)
        save(root / f"images/{number}{suffix}", image, **options)
    return root


@pytest.mark.parametrize(
    ("suffix", "stored", "options", "white"),
    [
        (".png", np.uint16(GREY) * 257, {}, 65535),
        (".png", np.uint16(GREY), {}, 255),
        (".png", np.uint16(np.rint(RGB / 255 * 4095)), {}, 4095),
        (".tif", np.uint16(np.rint(RGB / 255 * 1023)), {"photometric": "rgb", "compression": "lzw"}, 1023),
        (".tif", np.uint16(RGB.transpose(2, 0, 1)) * 257, {"photometric": "rgb", "planarconfig": "separate"}, 65535),
        (".tif", np.uint16(np.rint(GREY / 255 * 4095)), {"byteorder": ">"}, 4095),
        (".tif", GREY / 255, {}, 1),
        (".npy", np.float32(RGB.transpose(2, 0, 1) / 255), {}, 1),
    ],
)
def test_a_usual_range_gives_the_8_bit_picture(suffix, stored, options, white, tmp_path):
    (image,), window = images_in(folder_with(tmp_path, [stored], suffix, **options))
    assert window == (0, white) and np.array_equal(image, RGB if stored.ndim == 3 else np.dstack([GREY] * 3))


def test_all_images_share_one_window_which_a_hot_pixel_does_not_widen(tmp_path):
    dark, bright = (np.int16(np.resize(values, (48, 64))) for values in ([-1000, -490], [-490, 20]))
    bright[0, 0] = 30_000
    root = folder_with(tmp_path, [dark, bright])
    images, window = images_in(root)
    assert window == (-1000, 20) and [np.unique(image).tolist() for image in images] == [[0, 128], [128, 255]]
    assert checked(root)[1][0] == "images of more than 8 bits: -1000 is black and 20 is white"
    declare(root, "window: [-500, 10]")
    assert np.unique(images_in(root)[0][0]).tolist() == [0, 5]


@pytest.mark.parametrize(
    ("image", "declared"),
    [(np.where(MASK, -9999, GREY / 255), None), (np.uint16(GREY) * 257, "window: [0, 4095]")],
)
def test_an_image_that_its_window_flattens_or_whitens_is_named(image, declared, tmp_path):
    declare(root := folder_with(tmp_path, [image]), declared or "")
    assert "loses its contrast" in checked(root)[3][0]


def test_without_a_window_dark_sharp_targets_still_run_to_65535(tmp_path):
    root = folder_of(tmp_path, [np.uint16(RGB // 5) * 257])
    save(tmp_path / "predicted/0.png", RGB // 5)
    assert score(tmp_path / "predicted", root, task_for("deblur"), None, Scoring())["psnr"] == 100


def test_a_run_keeps_its_window_and_one_without_reads_16_bits_as_ever(trained, scenes, tmp_path, caplog):
    for path in (scenes / "images").iterdir():
        save(tmp_path / f"data/images/{path.stem}.tif", np.uint16(np.rint(read_image(path) / 255 * 4095)))
    (tmp_path / "data/targets").symlink_to(scenes / "targets")
    train_run(tmp_path / "data", tmp_path / "run", small_runs("md"))
    assert json.loads((tmp_path / "run/run.json").read_text())["window"] == [0, 4095]

    dim, clean = np.uint16(np.rint(RGB // 4 / 255 * 4095)), load(trained("md"))
    expected, path = clean.predict(RGB // 4).mean, save(tmp_path / "dim.tif", dim)
    assert predict(tmp_path / "run", [path], tmp_path / "out", 0) == (1, [])
    assert np.array_equal(np.load(tmp_path / "out/dim.npz")["mean"], as_stored("mean", expected, clean.of_task))
    for image in path, dim:
        assert np.array_equal(load(tmp_path / "run").predict(image).mean, expected)

    assert "contrast" not in caplog.text
    assert np.array_equal(clean.predict(path).mean, clean.predict(np.asarray(Image.open(path))).mean)
    assert "dim.tif (0 to 1012, which leaves 4 of 256 levels): loses its contrast" in caplog.text


def test_sharp_targets_are_scored_through_the_window_of_their_run(scenes_for, trained, tmp_path):
    scenes = scenes_for("deblur", 4)
    for path in scenes.glob("[it]*/*.png"):
        save(tmp_path / "data" / path.relative_to(scenes), np.uint16(read_image(path)) * 4 + 5000)
    declare(tmp_path / "data", "window: [5000, 6020]")
    train_run(tmp_path / "data", tmp_path / "run", small_runs("base", task="deblur"))
    (tmp_path / "data/dataset.yaml").unlink()
    scores = []
    for run, data in (tmp_path / "run", tmp_path / "data"), (trained("base", task="deblur", count=4), scenes):
        predict(run, [data], out := tmp_path / f"out{len(scores)}", 0)
        scores.append(score(out, data, task_for("deblur"), None, Scoring(patches={"square": 8}))["psnr"])
    assert scores[0] == scores[1]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_deep_tiff_is_turned_as_pillow_turns_a_photograph(orientation, tmp_path):
    image = Image.fromarray(RGB)
    image.getexif()[0x0112] = orientation
    path = save(tmp_path / "a.tif", np.uint16(RGB) * 257, extratags=[(0x0112, "H", 1, orientation)])
    assert np.array_equal(read_image(path), ImageOps.exif_transpose(image))


def test_a_stack_is_no_photograph_and_a_pyramid_is_one(tmp_path):
    pages = [Image.fromarray(GREY + np.uint8(shift)) for shift in range(3)]
    stacks = [
        save(tmp_path / "slices.tif", np.stack([GREY] * 5)),
        save(tmp_path / "channels.tif", np.stack([GREY] * 3), imagej=True, metadata={"axes": "CYX"}),
        *(save(tmp_path / f"a{end}", pages[0], save_all=True, append_images=pages[1:]) for end in (".tif", ".gif")),
    ]
    for path in stacks:
        with pytest.raises(InputError, match=r"is a stack|has bands beyond"):
            read_image(path)
    save(pyramid := tmp_path / "pyramid.tif", GREY, metadata=None)
    save(pyramid, GREY[::2, ::2], append=True, subfiletype=1, metadata=None)
    assert np.array_equal(read_image(pyramid)[..., 0], GREY)


def test_an_array_brings_no_code_and_a_number_that_is_not_finite_is_named(tmp_path):
    folder_with(tmp_path, [np.array([{"a": 1}]), np.where(MASK, np.inf, 0.5)], ".npy")
    unreadable, infinite = checked(tmp_path)[2]
    assert "not a readable image" in unreadable and "not finite" in infinite
