"""The models that come with the package. tests/package predicts with them, since that needs their encoder."""

import hashlib
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import ROOT

import denseuq
from denseuq.engine.description import (
    MODELS,
    NOVELTY,
    calibration_of,
    model_name,
    read_description,
    run_folder,
    shipped_names,
)
from denseuq.engine.runs import read_summary
from denseuq.errors import InputError
from denseuq.export.precision import is_int8
from denseuq.files import sha256_of
from denseuq.guarantees.intervals import Rule
from denseuq.guarantees.quantities import Reading
from denseuq.provenance.record import read_record

TASKS = {"camouflaged": "cod", "depth": "depth", "salient": "sod"}


def test_together_they_take_at_most_15_megabytes():
    assert shipped_names() == list(TASKS)
    assert sum(file.stat().st_size for file in MODELS.rglob("*")) <= 15e6


@pytest.mark.parametrize(("name", "task"), TASKS.items())
def test_each_is_the_run_that_was_published_with_its_calibrators(name, task):
    folder = MODELS / name
    records = ROOT / "results" / ("shipped-depth" if name == "depth" else "shipped") / "provenance"
    trained, calibrated = (
        read_record(records / stage / task / "dinov2-small/laplace/seed0.json") for stage in ("train", "calibrate")
    )
    hashes = trained.outputs["run"].files | {"calibration.json": calibrated.outputs["calibration"].sha256}
    found = {file: sha256_of(folder / file) for file in hashes}
    if name != "depth":  # their novelty was scaled again, as their cards say, so run.json differs in that one hash
        as_trained = (folder / "run.json").read_text().replace(found[NOVELTY], hashes[NOVELTY])
        found |= {"run.json": hashlib.sha256(as_trained.encode()).hexdigest(), NOVELTY: hashes[NOVELTY]}
    assert found == hashes and read_summary(folder)["nearest"] == 4
    assert read_description(folder).settings.task == task and (folder / "precision.json").is_file()
    assert is_int8(folder, "auto")  # as their cards say
    calibration_of(folder).require("variance" if task == "depth" else "dense")


@pytest.mark.parametrize("name", ["salient", "camouflaged"])
def test_a_model_for_masks_has_bounds_that_grow_with_the_photograph_and_name_their_kind(name):
    size, dice = (denseuq.Guarantee.load(f"{name}/{of}") for of in ("size", "dice"))
    assert (size.of, dice.of) == ("size", "dice") and size.model == dice.model == f"{model_name(MODELS / name)} (int8)"
    probability = np.full((40, 40), 0.01, np.float32)
    probability[10:30, 10:30] = 0.95

    def ends(guarantee, factor):
        mean = np.kron(probability, np.ones((factor, factor), np.float32))
        with pytest.warns(UserWarning) as caught:
            found = guarantee.apply(denseuq.decompose(mean[None], draw_axes=1))
        assert any("holds only for photographs like those of" in str(each.message) for each in caught)
        return np.array(found)

    assert 0 < ends(size, 1)[0] < 400 < ends(size, 1)[1] < 1600
    np.testing.assert_allclose(ends(size, 10), 100 * ends(size, 1), rtol=1e-4)
    np.testing.assert_allclose(ends(dice, 10), ends(dice, 1), rtol=1e-3)


def test_a_relative_rule_takes_its_constant_as_a_share_of_the_case():
    rule = Rule(reaches=((2, 10),), constant_reach=30).relative_to(1000)
    reading = Reading(value=500, below=5, above=20, least=0, most=4000, expected_dice=0.9)
    assert rule.interval(reading) == pytest.approx((500 - 10 - 40, 500 + 40 + 40))
    assert rule.control.interval(reading) == pytest.approx((380, 620))


def test_only_a_run_of_your_own_hides_a_model_of_its_name(trained, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    Path("depth/images").mkdir(parents=True)
    shutil.copytree(trained("md"), "salient")
    assert run_folder(Path("depth")) == MODELS / "depth" and not caplog.text
    assert "md for sod" in repr(denseuq.load("salient")) and "using your run in the folder salient" in caplog.text


@pytest.mark.parametrize("name", ["salent", "runs/salient", "", "../models/depth"])
def test_any_other_name_gets_the_list_of_models(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"not a run.*: camouflaged, depth, salient$"):
        denseuq.load(name)
