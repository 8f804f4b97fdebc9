"""No channel of an image is lost in silence, and no mask is lost to a division by 255."""

import numpy as np
import pytest
import torch
from PIL import Image
from saving import checked, folder_of, photograph, save, targets_in

import denseuq
from denseuq.data.folder import open_folder
from denseuq.data.images import read_image
from denseuq.tasks.registry import task_of

BANDS = np.random.default_rng(0).integers(1, 250, (24, 32, 5), np.uint8)
SPARSE = np.dstack([photograph(0), BANDS[..., 0] * (BANDS[..., 1] > 240)])
MASK = np.pad(np.ones((8, 10), np.uint8), ((8, 8), (11, 11)))
GREY = {"photometric": "minisblack", "planarconfig": "contig"}


@pytest.mark.parametrize(
    ("suffix", "values", "options"),
    [
        (".tif", BANDS[..., :4], {}),  # as GDAL and tifffile write it, with the fourth band called alpha
        (".tif", SPARSE, {}),
        (".tif", np.uint16(BANDS[..., :4]) // 4, {}),
        (".tif", np.float32(BANDS[..., :4]) / 255, {"photometric": "rgb"}),
        (".tif", BANDS[..., :4], {"photometric": "rgb", "extrasamples": ["unspecified"]}),
        (".tif", BANDS, {"photometric": "rgb", "extrasamples": ["unassalpha", "unspecified"]}),
        (".tif", np.moveaxis(BANDS[..., :4], 2, 0), {"photometric": "rgb", "planarconfig": "separate"}),
        (".tif", np.moveaxis(BANDS[..., :2], 2, 0), {"photometric": "minisblack", "planarconfig": "separate"}),
        (".tif", BANDS[..., :2], GREY),
        (".tif", BANDS[..., :2], GREY | {"extrasamples": ["unassalpha"]}),
        (".tif", np.uint16(BANDS[..., :4]), GREY),
        (".npy", BANDS[..., :4], {}),
    ],
)
def test_a_file_with_a_further_band_keeps_it(suffix, values, options, tmp_path):
    save(tmp_path / f"images/a{suffix}", values, **options)
    save(tmp_path / "targets/a.png", MASK)
    ((_, picture, _),) = open_folder(tmp_path, task_of("binary").targets).read(1)
    bands = np.moveaxis(values, 0, 2) if options.get("planarconfig") == "separate" else values
    assert picture.scaled.shape == bands.shape
    assert np.corrcoef(picture.scaled[..., -1].ravel(), bands[..., -1].ravel())[0, 1] > 0.99


def test_a_photographs_network_refuses_such_an_image(trained, tmp_path):
    save(file := tmp_path / "a.tif", BANDS[..., :4], photometric="rgb", extrasamples=["unspecified"])
    model = denseuq.load(trained("base"))
    for image in BANDS[..., :4], torch.tensor(BANDS[..., :4] / 255).permute(2, 0, 1), Image.open(file):
        with pytest.raises(denseuq.InputError, match="band"):
            model.predict(image)


@pytest.mark.parametrize("alpha", [255 + 0 * MASK, 255 * MASK])
@pytest.mark.parametrize("suffix", [".tif", ".png", ".npy"])
def test_transparency_is_no_band(suffix, alpha, tmp_path):
    assert np.array_equal(read_image(save(tmp_path / f"a{suffix}", np.dstack([photograph(0), alpha]))), photograph(0))


def test_three_grey_bands_are_all_kept_and_a_translucent_png_is_named(tmp_path):
    planes = np.moveaxis(photograph(0), 2, 0)
    file = save(tmp_path / "a.tif", planes, photometric="minisblack", planarconfig="separate")
    assert np.array_equal(read_image(file), photograph(0))
    save(folder_of(tmp_path / "data", [MASK]) / "images/0.png", BANDS[..., :4])
    assert "its alpha channel is not used" in checked(tmp_path / "data")[3][0]


@pytest.mark.parametrize("kind", [torch.float32, torch.float16, torch.bfloat16])
def test_a_mask_of_0_and_1_that_was_divided_by_255_is_read_right(kind, tmp_path):
    maps = denseuq.decompose(0.1 + 0.8 * MASK[None], draw_axes=1)
    scores = denseuq.score([(maps, torch.tensor(MASK / 255, dtype=kind))], task="sod")
    assert scores == denseuq.score([(maps, MASK)], task="sod") and scores["max_f"] == pytest.approx(1)
    ((values, _),), _ = targets_in(folder_of(tmp_path, [np.float32(MASK / 255)], ".npy"))
    assert np.array_equal(values, 255 * MASK)


@pytest.mark.parametrize("other", [2, 255])
def test_class_numbers_that_were_divided_by_255_are_refused(other):
    divided = np.where(np.arange(32) < 4, other, MASK) / 255
    with pytest.raises(denseuq.InputError, match=f"hold 0, 1, {other} divided by 255"):
        denseuq.score([(denseuq.decompose(0.5 * MASK[None], draw_axes=1), divided)], task="binary")
