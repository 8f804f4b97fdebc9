"""A panel shows what differs, and each colour means what its bar says."""

from dataclasses import replace

import numpy as np
import pytest
from matplotlib import colormaps
from PIL import Image

import denseuq
from denseuq.config.labels import Labels
from denseuq.io.showing import grid_of
from denseuq.report.alternatives import BLUE, ORANGE, WHITE, most_different
from denseuq.report.canvas import CELL, Cell, Grid
from denseuq.report.panels import panel
from denseuq.report.review import RankedImage, Review
from denseuq.report.scales import further_maps
from denseuq.tasks.registry import task_of
from denseuq.uncertainty.maps import Maps, Origin, entropy_bits

MASKS, DEPTH = (task_of(name).scoring for name in ("binary", "depth"))
GREY = np.full((CELL, CELL, 3), 128, np.uint8)


def stripes(*values):
    """Return a plane of upright stripes of equal width."""
    return np.repeat(np.float32(values), CELL // len(values), 0)[None].repeat(CELL, 0)


def maps_of(mean, total, **more):
    return Maps(mean, total, total, 0 * total, 0 * total, **more)


def mask_maps(*probabilities, **more):
    return maps_of(stripes(*probabilities), entropy_bits(stripes(*probabilities)), **more)


def depth_maps():
    return DEPTH.with_relative_maps(maps_of(stripes(1, 2, 8), stripes(0.01, 0.25, 1)), None)


def cells_of(maps, scoring, samples=None):
    return {cell.title: cell for cell in panel([(GREY, maps)], scoring, samples=samples).rows[0]}


def colours_of(cell, count):
    return [tuple(colour) for colour in cell.pixels[0, CELL // count // 2 :: CELL // count].tolist()]


def inferno(*places):
    return pytest.approx(colormaps["inferno"](np.array(places, float))[:, :3] * 255, abs=4)


def split(epistemic, **more):
    """Return 1,000 pixels with a total of 1, and a certain background that must not count."""
    planes = {"total": np.ones(1000), "aleatoric": 1 - epistemic, "epistemic": epistemic, **more}
    return {name: np.pad(plane, (0, 9000)) for name, plane in planes.items()}


def spot(pixels, value, elsewhere=0.0):
    return np.where(np.arange(1000) < pixels, value, elsewhere)


@pytest.mark.parametrize(
    ("planes", "shown"),
    [
        (split(spot(0, 0)), []),
        (split(spot(0, 0, 0.4)), []),  # a fainter copy
        (split(spot(100, 0.105)), []),  # it departs from its mean by 0.0945
        (split(spot(100, 0.115)), ["epistemic"]),  # and here by 0.1035
        (split(spot(19, 0.9)), []),
        (split(spot(21, 0.9)), ["epistemic"]),
        (split(spot(100, 0.1, 1)), ["aleatoric"]),
        (split(spot(0, 0), latent=spot(100, 0.5)), ["latent"]),
        (split(spot(100, 0.5), latent=spot(100, 0.3)), ["epistemic"]),
        (split(spot(0, 0), noise=spot(0, 0, 50)), []),
        (split(spot(0, 0), noise=spot(100, 1e-3)), ["noise"]),
        (split(spot(0, 0), novelty=spot(500, 0.99)), []),
        (split(spot(0, 0), novelty=spot(1, 1.01)), ["novelty"]),
    ],
)
def test_a_further_map_appears_only_if_it_adds_something(planes, shown):
    assert further_maps(planes) == shown


def test_the_caption_gives_the_share_of_a_part_that_is_left_out():
    maps = mask_maps(0.5, 0.99)
    grid = panel([(GREY, replace(maps, epistemic=maps.total / 4, aleatoric=maps.total * 0.75))], MASKS)
    assert [cell.title for cell in grid.rows[0]] == ["predicted outline", "total", "smaller answer", "larger answer"]
    assert "25% is epistemic" in grid.caption


def test_bits_have_one_scale_however_sure_the_prediction_is():
    total = cells_of(maps_of(stripes(0, 1), stripes(0.04, 0.25)), MASKS)["total"]
    assert np.array(colours_of(total, 2)) == inferno(0.2, 0.5)
    assert {number: place**2 for place, number in total.bar.ticks.items()} == pytest.approx(
        {"0": 0, "0.1": 0.1, "0.4": 0.4, "1": 1}
    )
    assert total.bar.label == "bits"


def test_a_masks_other_answers_show_what_they_add_and_drop():
    cells = cells_of(mask_maps(0.05, 0.15, 0.45, 0.85, 0.95, 1), MASKS)
    black = (0, 0, 0)
    assert colours_of(cells["smaller answer"], 6) == [black, black, black, BLUE, WHITE, WHITE]
    assert colours_of(cells["larger answer"], 6) == [black, ORANGE, ORANGE, WHITE, WHITE, WHITE]
    remarks = cells["smaller answer"].remark, cells["larger answer"].remark
    assert remarks == ("drops 33% of the area", "adds 67% of the area")


def test_no_answer_counts_pixels_without_data():
    maps = mask_maps(0.3, 0.3, 1).with_origin(Origin(valid=stripes(0, 1, 1) > 0))
    larger = cells_of(maps, MASKS)["larger answer"]
    assert (colours_of(larger, 3), larger.remark) == ([(0, 0, 0), ORANGE, WHITE], "adds 100% of the area")


def test_another_answer_is_bright_in_the_class_that_it_gives_instead():
    colours = [(200, 0, 0), (0, 200, 0), (0, 0, 200)]
    scoring = task_of("multiclass", Labels(num_classes=3, class_colours=colours)).scoring
    cells = cells_of(maps_of(stripes((0.95, 0.05, 0), (0.6, 0, 0.4)), stripes(0.3, 1)), scoring)
    assert list(cells) == ["predicted outline", "prediction", "total", "other answer 1"]
    assert colours_of(cells["other answer 1"], 2) == [(50, 0, 0), (0, 0, 200)]
    assert cells["other answer 1"].remark == "changes 50% of the pixels"
    assert tuple(cells["other answer 1"].pixels[0, CELL // 2 - 1]) == WHITE  # the rim of a dark class
    assert cells["total"].bar.ticks[1] == "1.58"


def test_the_answers_that_are_shown_differ_from_the_prediction_and_from_each_other():
    answers = np.array([[0, 0, 0, 0, 0], [1, 1, 0, 0, 0], [1, 1, 1, 0, 0], [0, 0, 0, 1, 1], [1, 1, 1, 0, 0]])
    assert most_different(answers[0], answers, 5) == [2, 3, 1]
    assert most_different(answers[0], answers, 2) == [2, 3]


def test_stored_samples_replace_the_level_sets_unless_they_have_another_form():
    maps = mask_maps(0.3, 0.7)
    samples = np.stack([stripes(0, 1), stripes(1, 0)]) > 0
    cells = cells_of(maps.with_origin(Origin(samples=[samples])), MASKS)
    assert list(cells)[2:] == ["sample 2"] and colours_of(cells["sample 2"], 2) == [ORANGE, BLUE]
    for foreign in samples[:, :9], samples * np.uint8(255):
        assert "smaller answer" in cells_of(maps.with_origin(Origin(samples=[foreign])), MASKS)


def test_a_volume_shows_the_same_sample_in_each_plane():
    p = np.full((1, 4, 4, 4), 0.4, np.float32)
    maps = denseuq.decompose(p, draw_axes=1, spatial_axes=3)
    samples = np.stack([p[0] > 1, p[0] > 0])
    rows = grid_of(maps.with_origin(replace(maps.origin, samples=[samples]))).rows
    assert [(row[-1].title, (row[-1].pixels == ORANGE).all()) for row in rows] == 3 * [("sample 2", True)]


def test_depth_and_its_deviation_are_in_metres_and_no_answer_is_made_up():
    cells = cells_of(depth_maps(), DEPTH)
    assert list(cells) == ["image", "prediction", "relative", "total"]
    bar = cells["prediction"].bar
    assert (list(bar.ticks.values()), bar.label) == (["≤1.0", "2.0", "4.0", "≥8.0"], "depth (metres)")
    at_the_ticks = [bar.colours[0, round(255 * place)] for place in bar.ticks]
    assert cells["prediction"].pixels[0, [40, 120, 200]] == pytest.approx(np.delete(at_the_ticks, 2), abs=1)
    assert np.array(colours_of(cells["total"], 3)) == inferno(0.1, 0.5, 1)
    assert (cells["total"].bar.ticks[0.5], cells["total"].bar.label) == ("0.5", "deviation (metres)")
    assert np.array(colours_of(cells["relative"], 3)) == inferno(10 / 40, 25 / 40, 12.5 / 40)


def test_a_sample_of_depth_is_shown_less_the_prediction():
    change = cells_of(depth_maps(), DEPTH, stripes(0.5, 2, 8.5)[None])["change in sample 1"]
    assert colours_of(change, 3) == [BLUE, WHITE, ORANGE]
    assert change.bar.ticks == {0: "-0.5", 0.5: "0", 1: "+0.5"}


def test_novelty_is_coloured_only_where_it_is_unusual():
    usual, unusual = colours_of(cells_of(mask_maps(0, 1, novelty=stripes(0.9, 1.5)), MASKS)["novelty"], 2)
    assert len(set(usual)) == 1 and unusual == (255, 255, 0)


@pytest.mark.parametrize(("scoring", "kind"), [(MASKS, "total"), (DEPTH, "relative")])
def test_the_sheet_has_the_colours_and_the_bar_of_the_panel(scoring, kind, tmp_path, monkeypatch):
    maps = depth_maps() if scoring is DEPTH else mask_maps(0.01, 0.99)
    sheets = []
    monkeypatch.setattr(Grid, "save", lambda grid, path: sheets.append(grid))
    review = Review("total_mean", scoring)
    review.add(RankedImage("a.png", 1), GREY, maps)
    review.write(tmp_path / "review.csv", tmp_path / "sheet.png")
    on_the_sheet = sheets[0].rows[0][2]
    in_the_panel = cells_of(maps, scoring)[kind]
    assert np.array_equal(on_the_sheet.pixels, in_the_panel.pixels)
    assert on_the_sheet.bar[1:] == in_the_panel.bar[1:]


def test_a_saved_picture_has_the_drawn_colours(tmp_path):
    grid = Grid([[Cell("red", np.full((8, 8, 3), (255, 0, 0), np.uint8))]])
    grid.save(tmp_path / "grid.png")
    assert np.array_equal(Image.open(tmp_path / "grid.png"), grid.drawn())
