"""What a model from `load` takes and gives, and what its maps can do."""

import csv
import json

import numpy as np
import pytest
import torch
from matplotlib import colormaps
from PIL import Image

import denseuq
from denseuq.io.showing import grid_of
from denseuq.io.storage import as_stored
from denseuq.predicting import predict
from denseuq.report.canvas import CELL, GAP, TITLE, Cell, Grid
from denseuq.report.panels import OUTLINE
from denseuq.uncertainty.maps import planes_of

TASKS = ["sod", "multiclass", "depth", "deblur"]


def files_of(folder, count=3):
    return sorted((folder / "images").iterdir())[:count]


def titles_of(grid):
    return [cell.title for cell in grid.rows[0]]


def test_every_form_of_an_image_gives_the_same_maps(trained, scenes, tmp_path):
    model, files = denseuq.load(trained("md")), [tmp_path / file.name for file in files_of(scenes, 5)]
    for file in files:
        Image.open(scenes / "images" / file.name).resize((48, 48)).save(file)
    expected = [model.predict(file) for file in files]
    arrays = np.stack([np.asarray(Image.open(file)) for file in files])
    tensors = torch.tensor(arrays).permute(0, 3, 1, 2)
    forms = files, iter(files), [Image.open(f) for f in files], arrays, arrays / 255, tensors, (tensors / 255).half()
    for images in forms:
        maps = model.predict(images)
        assert len(maps) == 5 and maps.total.shape == (5, 48, 48) and maps.image_novelty.shape == (5,)
        for found, own in zip(maps, expected, strict=True):
            np.testing.assert_allclose(found.mean, own.mean, atol=1e-5)
    assert np.array_equal(model.predict(tensors[1] / 255).mean, expected[1].mean)
    assert np.array_equal(maps[-1].mean, maps.mean[4]) and len(maps[1:3]) == 2
    assert model.draws(files, 3).shape == (5, 3, 48, 48)

    ragged = model.predict([arrays[0], arrays[1, :40]])
    assert [each.total.shape for each in ragged] == [(48, 48), (40, 48)]
    assert denseuq.score([(ragged, [arrays[0, ..., 0] > 99, arrays[1, :40, :, 0] > 99])], task="sod")["n"] == 2


@pytest.mark.parametrize(("method", "axis"), [("md", "epistemic"), ("cvae", "latent")])
def test_the_number_of_draws_can_be_chosen(method, axis, trained, scenes):
    model, (file,) = denseuq.load(trained(method)), files_of(scenes, 1)
    usual, one = model.predict(file), model.predict(file, draws=1)
    assert getattr(usual, axis).any() and not getattr(one, axis).any()
    assert np.array_equal(model.predict(file).mean, usual.mean)
    assert np.array_equal(denseuq.load(trained(method), draws=1, device="cpu").predict(file).mean, one.mean)
    with pytest.raises(denseuq.InputError, match="fixed number of draws"):
        denseuq.load(trained("base"), draws=5)


@pytest.mark.parametrize("task", TASKS)
def test_saved_maps_and_the_review_queue_are_those_of_the_command_before_it_rounds(task, trained, scenes_for, tmp_path):
    run, data = trained("md", task=task, count=10), scenes_for(task, 10)
    model, files = denseuq.load(run), files_of(data)
    predict(run, files, tmp_path / "command", 0)
    maps = model.predict(files[0])
    maps.save(tmp_path / "python.npz")
    with np.load(tmp_path / "python.npz") as ours, np.load(tmp_path / f"command/{files[0].stem}.npz") as theirs:
        rounded = {name: as_stored(name, ours[name], model.of_task, maps.origin.scale) for name in ours}
        np.testing.assert_equal(rounded, dict(theirs))
        assert np.array_equal(ours["total"], maps.total)
        assert json.loads(ours.zip.comment).items() <= json.loads(theirs.zip.comment).items()
    with (tmp_path / "command/review.csv").open() as table:
        assert model.review(files, tmp_path / "queue") == [row["image"] for row in csv.DictReader(table)]
    assert (tmp_path / "queue/review/sheet.png").exists()
    assert (tmp_path / "command/binary_masks").exists() == (task == "sod")


def test_the_binary_mask_is_the_prediction_above_a_half_and_replaces_no_other_file(trained, scenes, tmp_path):
    (file,) = files_of(scenes, 1)
    for _ in range(2):
        predict(trained("md"), [file], tmp_path, 0)
    mask = tmp_path / "binary_masks" / file.name
    assert np.array_equal(Image.open(mask), 255 * (np.load(tmp_path / f"{file.stem}.npz")["mask"] > 0.5))
    Image.new("L", (4, 4)).save(mask)
    with pytest.raises(denseuq.InputError, match="binary_masks"):
        predict(trained("md"), [file], tmp_path, 0)


@pytest.mark.parametrize("task", ["sod", "depth", "deblur"])
@pytest.mark.filterwarnings("ignore:the model was trained on")
def test_calibrating_again_changes_the_object_and_not_the_run(task, trained, scenes_for):
    run, data, name = (
        trained("md", task=task, count=10),
        scenes_for(task),
        "dense" if task == "sod" else "variance",
    )
    (file,) = files_of(data, 1)
    before = denseuq.load(run).predict(file, calibrator=name).total
    model = denseuq.load(run).calibrate(data)
    batches = [([image], [data / "targets" / image.name]) for image in files_of(data, 20)]
    from_batches = denseuq.load(run).calibrate(batches)
    np.testing.assert_allclose(*(m.predict(file, calibrator=name).total for m in (model, from_batches)), rtol=1e-2)
    assert not np.array_equal(model.predict(file, calibrator=name).total, before)
    assert np.array_equal(denseuq.load(run).predict(file, calibrator=name).total, before)


def test_a_picture_outlines_the_object_and_leaves_out_maps_that_are_zero():
    p = np.full((1, 1, CELL, CELL), 0.1)
    p[..., 100:200, 50:] = 0.9
    grid = grid_of(denseuq.decompose(p), np.full((CELL, CELL, 3), 90, np.uint8))
    assert titles_of(grid) == ["predicted outline", "total", "smaller answer", "larger answer"]
    photograph = grid.drawn()[TITLE : TITLE + CELL, GAP : GAP + CELL]
    drawn = (photograph == OUTLINE).all(2)
    assert np.flatnonzero(drawn[:, 160]).tolist() == [99, 100, 199, 200]
    assert np.flatnonzero(drawn[150]).tolist() == [49, 50]
    assert (photograph[150, 160] == 90).all()


def test_a_map_is_coloured_by_its_square_root_as_the_bar_says():
    quarter, whole = (np.full((CELL, CELL), value, np.float32) for value in (0.5, 2))
    drawn = Grid([[Cell("a", quarter), Cell("b", whole)]], "bits").drawn()
    expected = colormaps["inferno"]([0.5, 1.0])[:, :3] * 255
    np.testing.assert_allclose(drawn[TITLE + 5, [GAP + 5, 2 * GAP + CELL + 5]], expected, atol=1)
    np.testing.assert_allclose(drawn[[TITLE + CELL // 2, TITLE + 1], 2 * CELL + 5 * GAP], expected, atol=4)


@pytest.mark.parametrize("task", TASKS)
def test_a_notebook_shows_a_row_for_each_image(task, trained, scenes_for):
    maps = denseuq.load(trained("md", task=task, count=10)).predict(files_of(scenes_for(task, 10), 2))
    titles = titles_of(grid_of(maps[1]))
    assert titles[0] in ("image", "predicted outline") and "total" in titles and "latent" not in titles
    assert [cell.title for cell in grid_of(maps).rows[1]] == titles and len(grid_of(maps).rows) == 2
    assert np.array_equal(maps.plot().axes[0].images[0].get_array(), grid_of(maps).drawn())
    assert maps._repr_png_().startswith(b"\x89PNG")
    bare = denseuq.Maps(**{name: torch.tensor(plane) for name, plane in planes_of(maps[1]).items()})
    without_an_image = titles_of(grid_of(bare))
    assert without_an_image == ["prediction", *(title for title in titles[1:] if title != "prediction")]
    total = grid_of(bare).rows[0][without_an_image.index("total")]
    assert np.array_equal(total.pixels, grid_of(maps[1]).rows[0][titles.index("total")].pixels)


def test_maps_that_are_no_image_show_no_picture():
    assert denseuq.decompose([[0.2, 0.4]], draw_axes=1)._repr_png_() is None


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_batch_taken_for_latent_draws_is_warned_of():
    rng = np.random.default_rng(0)
    noise = 0.02 * rng.standard_normal((5, 3, 8, 8))
    of_three_images, of_one = rng.uniform(0.2, 0.8, (3, 8, 8)) + noise, rng.uniform(0.2, 0.8, (8, 8)) + noise
    with pytest.warns(UserWarning, match="draw_axes=1"):
        denseuq.decompose(of_three_images)
    assert denseuq.decompose(of_three_images, draw_axes=1).total.shape == (3, 8, 8)
    assert denseuq.decompose(of_three_images, draw_axes=2).total.shape == denseuq.decompose(of_one).total.shape
