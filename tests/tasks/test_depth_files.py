"""Depths that are not on the scale that they claim."""

import numpy as np
import pytest
from saving import checked, folder_of, save

from denseuq import InputError
from denseuq.config.labels import Labels
from denseuq.config.study import Scoring
from denseuq.data.findings import Findings
from denseuq.data.target import Target
from denseuq.evaluation.files import score
from denseuq.tasks.registry import task_of
from denseuq.tasks.scoring import ScoringOptions

METRES = np.random.default_rng(0).integers(8, 64, (3, 24, 32)) / 8


def scored(root, predictions, scale=None, suffix=".npy", **options):
    for number, prediction in enumerate(predictions):
        save(root / f"predicted/{number}{suffix}", prediction)
    return score(root / "predicted", root, task_of("depth", Labels(depth_scale=scale)), None, Scoring(), **options)


@pytest.fixture
def root(tmp_path):
    return folder_of(tmp_path, np.uint16(METRES * 1000))


def test_the_types_maximum_is_missing_and_named(tmp_path, caplog):
    folder_of(tmp_path, np.uint16(np.where(METRES > 7, 65535, METRES * 1000)))
    assert scored(tmp_path, METRES)["rmse"] == 0 and "`missing_depth: 65535`" in caplog.text


@pytest.mark.parametrize("scale", [None, 25.5])
def test_a_mix_of_8_and_16_bits_is_named(scale, tmp_path):
    folder_of(tmp_path, [np.full((8, 8), 51, np.uint8), np.full((8, 8), 2000, np.uint16)])
    assert "mixes 16-bit and 8-bit depth" in checked(tmp_path, "depth", depth_scale=scale)[2][0]


def test_float_predictions_are_metres_whatever_the_scale_of_the_targets(tmp_path, caplog):
    folder_of(tmp_path, np.uint16(METRES * 256))
    assert scored(tmp_path, METRES, 256, protocol="kitti")["rmse"] == 0 and "check" not in caplog.text
    scored(tmp_path, METRES, protocol="kitti")
    assert "store a metre as 256, but these are read with 1000" in caplog.text and "3 times nearer" in caplog.text


def test_targets_beyond_the_protocol_and_predictions_out_of_range_are_named(root, caplog):
    scored(root, METRES - 1, 256, protocol="nyu")
    assert "beyond the protocol's 10 m" in caplog.text and "depths of 0 or less" in caplog.text
    with pytest.raises(InputError, match=r"each of 3 files.*must be finite"):
        scored(root, np.where(METRES > 7, np.nan, METRES))


@pytest.mark.parametrize(
    ("relative", "formula"),
    [
        (lambda d, n: (3 + n) / d + 0.7 - n, "1 / depth = scale * prediction"),
        (lambda d, n: 1 / ((3 + n) / d + 0.7), "1 / depth = scale / prediction"),
        (lambda d, n: d / (9 + n) - 0.3, "depth = scale * prediction"),
    ],
)
def test_relative_depth_is_exact_after_alignment(relative, formula, root, caplog):
    caplog.set_level("INFO")
    scores = scored(root, [relative(metres, n) for n, metres in enumerate(METRES)], align=True)
    assert scores["delta1"] == scores["aligned"] == 1 and scores["rmse"] < 1e-4 and f": {formula}" in caplog.text


def test_an_8_bit_disparity_needs_no_unit_and_a_constant_one_gives_the_mean(root):
    assert scored(root, np.uint8(250 / METRES), suffix=".png", align=True)["delta1"] == 1
    constant = scored(root, np.zeros(METRES.shape, np.uint8), suffix=".png", align=True)
    best = 1 / (1 / METRES).mean((1, 2), keepdims=True)
    assert constant["abs_rel"] == pytest.approx((abs(best - METRES) / METRES).mean())


def test_an_aligned_variance_follows_the_slope():
    target, disparity = Target.of(np.float32(METRES[0])), np.float32(4 / METRES[0] + 1)
    align = task_of("depth").scoring.alignment([(disparity, target)], ScoringOptions(), Findings())
    planes = align({"mean": disparity, "total": np.full_like(disparity, 0.01)}, target)
    np.testing.assert_allclose(planes["total"], 0.01 * (METRES[0] ** 2 / 4) ** 2, 1e-4)  # depth = 4 / (disparity - 1)
    with pytest.raises(InputError, match="--align means nothing for binary"):
        task_of("binary").scoring.alignment([], ScoringOptions(), Findings())


def test_a_renderers_sky_is_missing_and_a_rescaled_pgm_is_refused(tmp_path):
    _, (line,), _, (warning,) = checked(folder_of(tmp_path, np.where(METRES > 7, 1e10, METRES), ".npy"), "depth")
    assert "from 1 to 7 m" in line and "sky" in warning
    (tmp_path / "a.pgm").write_bytes(b"P5 1 1 10000 " + (2000).to_bytes(2))
    with pytest.raises(InputError, match="a maximum of its own"):
        task_of("depth").targets.read(tmp_path / "a.pgm")
