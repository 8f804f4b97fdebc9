"""Pairs for deblurring, made from photographs."""

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import uniform_filter1d
from skimage.data import astronaut
from support import task_for

from denseuq.config.study import Scenes
from denseuq.data.folder import open_folder
from denseuq.data.shaking import INSTANTS, REACH, camera_path, exposed, write_shaken
from denseuq.errors import InputError

SHARP = astronaut()[100:196, 180:300].astype(np.float32)


def test_a_straight_path_is_a_box_filter():
    for step, axis in (1, 1), (1j, 0):
        np.testing.assert_allclose(
            exposed(SHARP, step * np.arange(-3, 4), 0), uniform_filter1d(SHARP, 7, axis), atol=1e-3
        )


def test_a_roll_leaves_the_middle_sharp_and_moves_a_corner_by_that_much():
    dots = np.zeros((61, 81), np.float32)
    dots[30, 40] = dots[6, 8] = 1
    blurred = exposed(dots, np.zeros(3, complex), 5)
    rows, columns = np.nonzero(blurred[:20] > 0.05)
    assert blurred[30, 40] == pytest.approx(1)
    assert np.hypot(rows - 6, columns - 8).max() == pytest.approx(5 * 40 / 50.7, abs=0.8)


def test_the_target_is_the_middle_instant():
    paths = np.array([camera_path(np.random.default_rng(seed)) for seed in range(200)])
    assert not paths[:, INSTANTS // 2].any() and np.quantile(np.abs(paths).max(1), 0.9) < REACH


def test_a_folder_of_photographs_becomes_a_data_set_with_a_motion_for_each_pair(tmp_path):
    (photographs := tmp_path / "photographs").mkdir()
    Image.fromarray(SHARP.astype(np.uint8)).save(photographs / "a.png")
    write_shaken(photographs, 3, 0, tmp_path / "pairs")
    pairs = list(open_folder(tmp_path / "pairs", task_for("deblur").targets).read(1))
    inner = SHARP[REACH:-REACH, REACH:-REACH]
    for _, image, target in pairs:
        sharp = target.values[0].astype(float)
        np.testing.assert_allclose(sharp, inner * sharp.sum() / inner.sum(), atol=0.6)
        assert np.diff(image.pixels.astype(float), axis=1).std() < np.diff(sharp, axis=1).std()
    assert len({image.pixels.tobytes() for _, image, _ in pairs}) == 3


def test_what_cannot_be_shaken_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds no photographs"):
        write_shaken(tmp_path, 1, 0, tmp_path / "pairs")
    Image.new("RGB", (99, 30)).save(tmp_path / "thin.png")
    with pytest.raises(InputError, match=r"thin\.png: is too small"):
        write_shaken(tmp_path, 1, 0, tmp_path / "pairs")
    with pytest.raises(InputError, match="only with kind: blur"):
        Scenes.read({"count": 1, "seed": 0, "photographs": "DUTS-TR"}, "scenes")
