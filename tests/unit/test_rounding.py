"""Rounding for storage is small, has no bias, and passes nothing that a score or a guarantee turns on."""

import zipfile

import numpy as np
import pytest
from scipy.special import expit
from support import task_for

from denseuq.errors import InputError
from denseuq.io import deflating
from denseuq.io.deflating import Entry, write_npz
from denseuq.io.npz import Npz
from denseuq.io.storage import as_stored
from denseuq.metrics.ranking import DROPPED_BITS
from denseuq.tasks.registry import task_of
from denseuq.uncertainty.rounding import rounded, rounded_outwards, rounded_probabilities

MASKS, CLASSES = task_for("binary"), task_for("multiclass")
PROBABILITIES = expit(np.random.default_rng(0).normal(0, 8, 200_000)).astype(np.float32)


def around(values):
    """Return the values with their nearest neighbours in float32, and with some a little farther off."""
    values = np.array(values, np.float32)
    return np.concatenate([(values.view(np.int32) + step).view(np.float32) for step in (-300, -1, 0, 1, 300)])


def test_values_by_hand():
    exact = np.array([0, 0.5, 0.75, 1, np.inf], np.float32)
    assert np.array_equal(rounded(exact), exact)
    assert rounded(np.array([2**-10 + 2**-30, 0.5 + 2**-20], np.float32)).tolist() == [2**-10 + 2**-19, 0.5 + 2**-14]


@pytest.mark.parametrize("scale", [1, 1e-4])
def test_a_map_keeps_its_mean_and_its_bins(scale):
    values = np.float32(scale) * PROBABILITIES * np.random.default_rng(1).uniform(0, 2, len(PROBABILITIES)).astype("f4")
    stored = rounded(values, scale)
    assert (abs(stored - values) <= np.minimum(2e-3 * values, 6.2e-5 * scale)).all()
    assert stored.mean(dtype=float) == pytest.approx(values.mean(dtype=float), rel=1e-6)
    assert np.array_equal(stored.view(np.int32) >> DROPPED_BITS, values.view(np.int32) >> DROPPED_BITS)


def test_a_probability_keeps_the_logarithms_of_both_answers():
    stored = rounded_probabilities(PROBABILITIES)
    np.testing.assert_allclose(stored, PROBABILITIES, rtol=2e-3)
    np.testing.assert_allclose(1 - stored, 1 - PROBABILITIES, rtol=2e-3)


def test_no_probability_passes_a_threshold_that_can_be_fitted():
    levels = MASKS.sets["threshold"].levels
    p = np.concatenate([PROBABILITIES, around(levels[1:-1]).clip(0, 1)])
    assert np.array_equal(levels.searchsorted(as_stored("mean", p, MASKS), "right"), levels.searchsorted(p, "right"))
    assert (levels[0], levels[-1]) == (0, 2) and len(levels) > 10_000


@pytest.mark.parametrize("name", ["mean", "mask"])
def test_a_mask_keeps_its_greys_and_its_side_of_a_half(name):
    p = around((np.arange(255) + 0.5) / 255)
    stored = as_stored(name, p, MASKS)
    assert np.array_equal(np.rint(255 * stored), np.rint(255 * p)) and np.array_equal(stored > 0.5, p > 0.5)
    assert not np.array_equal(stored, p) and np.array_equal(as_stored(name, stored, MASKS), stored)


def test_a_probability_keeps_its_bin_of_the_ece():
    p = around(np.arange(1, 15) / 15)
    assert np.array_equal(np.floor(15 * as_stored("mean", p, MASKS).astype(float)), np.floor(15 * p.astype(float)))


def test_a_near_tie_keeps_its_class():
    p = np.array([[[0.4, 0.400001, 0.199999], [0.7, 0.2, 0.1]]], np.float32)
    stored = as_stored("mean", p, CLASSES)
    assert stored.argmax(-1).tolist() == [[1, 0]] and not np.array_equal(stored, p)


def test_the_ends_of_an_interval_move_only_outwards():
    ends = np.random.default_rng(0).normal(size=1000).astype(np.float32)
    lower, upper = (rounded_outwards(ends, are_upper=are_upper) for are_upper in (False, True))
    assert (lower <= ends).all() and (ends <= upper).all() and (upper - lower <= 4e-5 * abs(ends)).all()
    assert np.array_equal(as_stored("upper", ends, task_for("depth")), upper)


@pytest.mark.parametrize("most_at_once", [10, 10**6])
def test_numpy_opens_every_kind_of_entry(most_at_once, tmp_path, monkeypatch):
    monkeypatch.setattr(deflating, "MOST_BYTES_AT_ONCE", most_at_once)
    monkeypatch.setattr("denseuq.planes.PART", 20)
    values = np.arange(60, dtype=np.float32).reshape(5, 4, 3)
    entries = {
        "plain": Entry(values.T, is_deflated=False),
        "columns": Entry(values, prefers_columns=True),
        "mask": Entry(values > 9),
        "number": Entry(np.array(0.3, np.float32)),
    }
    monkeypatch.setattr(deflating, "STREAMED_BYTES", 16)
    np.save(tmp_path / "file.npy", values)
    others = {"negated": Entry(values, change=np.negative), "file": tmp_path / "file.npy"}
    write_npz(tmp_path / "a.npz", entries | others, b"")
    expected = {name: entry.array for name, entry in entries.items()} | {"negated": -values, "file": values}
    with np.load(tmp_path / "a.npz") as stored:
        for name, array in expected.items():
            np.testing.assert_array_equal(stored[name], array, strict=True)
            np.testing.assert_array_equal(Npz(tmp_path / "a.npz").array(name), array, strict=True)


@pytest.mark.parametrize("place", [0.5, 0.9])
def test_a_damaged_entry_is_refused(place, tmp_path):
    file = tmp_path / "a.npz"
    write_npz(file, {"mean": Entry(rounded(PROBABILITIES))}, b"")
    with zipfile.ZipFile(file) as archive:
        assert archive.testzip() is None
    content = bytearray(file.read_bytes())
    content[int(place * len(content))] ^= 1
    file.write_bytes(content)
    with pytest.raises(InputError, match="not a readable"):
        Npz(file).array("mean")


@pytest.mark.parametrize("name", ["binary", "multiclass"])
def test_a_case_measures_exactly_the_same_from_its_stored_digits(name):
    rng = np.random.default_rng(0)
    shares = rng.dirichlet([0.3] * 3, (60, 60)).astype(np.float32)
    task = task_of(name) if name == "binary" else task_of(name).with_channels(3)
    planes = {"mean": shares[..., 0].copy() if name == "binary" else shares, "epistemic": shares[..., 1] / 9}
    stored = {key: as_stored(key, plane, task) for key, plane in planes.items()}
    assert (stored["mean"] != planes["mean"]).mean() > 0.9
    before, after = (task.scoring.segmentation(each, (60, 60)).measurements for each in (planes, stored))
    assert before == after
