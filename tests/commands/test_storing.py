"""Stored predictions are small and score as they did in memory, and `--maps` chooses what they hold."""

import json
import logging
from dataclasses import replace

import numpy as np
import pytest
from folds import write_folds
from scipy.special import expit, softmax
from support import STORED, task_for
from support import denseuq as command

import denseuq
from denseuq.config.study import Scoring
from denseuq.data.images import resize, write_image
from denseuq.decomposing import decompose_folders
from denseuq.errors import InputError
from denseuq.evaluation.conformalizing import conformalize_files
from denseuq.evaluation.files import score
from denseuq.guarantees.promise import Promise
from denseuq.io.arrays import write_rounded
from denseuq.io.storage import ChosenMaps
from denseuq.measuring import measure
from denseuq.predicting import predict
from denseuq.tasks.registry import task_of
from denseuq.uncertainty.maps import Maps, Origin

SIZE = (120, 160)


def labelled_maps(name, seed):
    """Return smooth maps that run from faint to large, and a target that they are partly wrong about."""
    rng = np.random.default_rng(seed)
    task = task_for(name)

    def smooth(channels=1):
        return np.dstack([resize(rng.normal(size=(5, 6)).astype("f4"), SIZE) for _ in range(channels)]).squeeze()

    if task.likelihood == "gaussian":
        mean, unit = (2 * np.exp(smooth() / 2), 0.3) if name == "depth" else (expit(smooth(3)), 0.04)
        aleatoric, epistemic = (share * unit**2 * np.exp(smooth()) for share in (1, 0.01))
        maps = Maps(mean, aleatoric + epistemic, aleatoric, epistemic, 0 * epistemic)
        target = task.scoring.to_image(mean + unit * smooth(task.channels))
        return maps.with_origin(Origin(task, scale=4 * unit**2)), target
    logits = 8 * smooth(task.channels)
    to_probability = expit if task.channels == 1 else lambda values: softmax(values, -1)
    first, second, true = (to_probability(logits + noise * smooth(task.channels)) for noise in (0.3, 0.3, 3))
    if task.channels == 1:
        maps = replace(denseuq.decompose(np.stack([first, second]), draw_axes=1), mask=expit(2 * logits))
        return maps.with_origin(Origin(task)), task.scoring.binary_mask(true)
    maps = denseuq.decompose(np.stack([first, second]), draw_axes=1, class_axis=-1)
    return maps.with_origin(Origin(task)), task.scoring.to_image(true)


@pytest.mark.parametrize("name", ["sod", "multiclass", "depth", "deblur"])
def test_rounding_moves_no_score_and_breaks_no_guarantee(name, tmp_path):
    exact, stored, targets = (tmp_path / folder for folder in ("exact", "stored", "targets"))
    stored.mkdir()
    for case in range(10):
        maps, target = labelled_maps(name, case)
        maps.save(exact / f"{case}.npz")
        write_rounded(stored / f"{case}.npz", maps, None, ChosenMaps())
        write_image(targets / f"{case}.png", target)
    assert (stored / "0.npz").stat().st_size < 0.65 * (exact / "0.npz").stat().st_size
    task = task_for(name)
    guarantee = conformalize_files(stored, targets, task, Promise(0.2, None, False), tmp_path / "guarantee.json")
    before, after = (score(each, targets, task, None, Scoring(), guarantee=guarantee) for each in (exact, stored))
    assert after == pytest.approx(before, abs=STORED, rel=STORED) and len(after) > 50
    if task.likelihood != "gaussian":
        assert (after["risk"], after["set_size"]) == (before["risk"], before["set_size"])


@pytest.mark.parametrize("name", ["sod", "multiclass"])
def test_a_stored_set_follows_from_the_stored_probabilities_at_any_threshold(name, tmp_path):
    maps, _ = labelled_maps(name, 0)
    threshold = np.float32(0.3)
    mean = np.float32(0.2999 + 0.0002 * maps.mean)
    maps = replace(maps, mean=mean, covered=mean >= threshold).with_origin(maps.origin)
    write_rounded(tmp_path / "a.npz", maps, None, ChosenMaps())
    stored = denseuq.Maps.load(tmp_path / "a.npz")
    assert np.array_equal(stored.mean >= threshold, stored.covered) and not np.array_equal(stored.mean, mean)


@pytest.mark.parametrize("name", ["sod", "multiclass", "depth", "deblur"])
def test_chosen_maps_give_their_own_scores_and_no_others(name, trained, scenes_for, tmp_path):
    run = trained("md", task=name)
    data = scenes_for(name, 4, seed=8)
    found = {}
    for chosen in None, "mean", "epistemic", "total, epistemic":
        out = tmp_path / str(chosen)
        predict(run, [data], out, 0, panels=False, stored_maps=chosen)
        found[chosen] = score(out, data, task_for(name), None, Scoring())
    with np.load(next(out.glob("*.npz"))) as arrays:
        assert set(arrays) - {"mask", "scale"} == {"mean", "total", "epistemic"}
    for chosen in "epistemic", "total, epistemic":
        assert found[chosen].items() <= found[None].items() and "error_ap_epistemic" in found[chosen]
    assert "error_ap" in found["total, epistemic"].keys() - found["epistemic"].keys()
    assert not any(key.startswith("error_ap") for key in found["mean"])
    with pytest.raises(InputError, match="--maps, which left out total"):
        denseuq.Maps.load(next(tmp_path.glob("mean/*.npz")))


def test_masks_without_their_epistemic_map_are_measured_as_another_model(trained, scenes_for, tmp_path, caplog):
    run = trained("md")
    data = scenes_for("sod", 4, seed=8)
    task = task_for("sod")
    predict(run, [data], tmp_path / "all", 0, panels=False)
    predict(run, [data], tmp_path / "slim", 0, panels=False, stored_maps="total")
    conformalize_files(tmp_path / "all", data, task, Promise.of(0.4, None, False, task, "size"), tmp_path / "size.json")
    with pytest.raises(InputError, match="without its epistemic map"):
        measure(tmp_path / "slim", task, tmp_path / "a.csv", None, [tmp_path / "size.json"])
    with caplog.at_level(logging.WARNING):
        measure(tmp_path / "slim", task, tmp_path / "a.csv", None, [])
    assert "rest on the probabilities alone" in caplog.text

    # Sets of pixels read only the probabilities.
    conformalize_files(tmp_path / "slim", data, task, Promise(0.4, None, False), tmp_path / "pixels.json")
    predict(run, [data], tmp_path / "slim", 0, guarantee=tmp_path / "pixels.json", panels=False, stored_maps="mean")
    assert set(np.load(next(tmp_path.glob("slim/*.npz")))) == {"mean", "mask", "covered"}
    assert "cannot be told" not in caplog.text


@pytest.mark.parametrize(
    ("chosen", "message"), [("totl", "did you mean 'total'"), ("", "choose from"), ("total,noise", "have no `noise`")]
)
def test_a_map_that_is_not_there_is_refused_before_anything_is_written(chosen, message, trained, scenes, tmp_path):
    with pytest.raises(InputError, match=message):
        predict(trained("md"), [scenes], tmp_path, 0, stored_maps=chosen)
    assert not list(tmp_path.iterdir())


def test_decompose_writes_only_the_chosen_volumes_and_removes_earlier_ones(tmp_path):
    folds = write_folds(tmp_path, cases=1)
    out = tmp_path / "out"
    task = task_of("multiclass")
    decompose_folders(folds, task, out, panels=False)
    assert command("decompose", *folds, "--task", "multiclass", "--out", out, "--maps", "total").returncode == 0
    assert [path.parent.name for path in out.glob("*/case0.nii.gz")] == ["total"]
    with np.load(out / "case0.npz") as arrays:
        assert arrays.files == ["mean", "total"]
        assert json.loads(arrays.zip.comment)["left_out"] == ["aleatoric", "epistemic"]
    done, (problem,) = decompose_folders([out], task, tmp_path / "again")
    assert not done and "name epistemic and latent in --maps" in problem
