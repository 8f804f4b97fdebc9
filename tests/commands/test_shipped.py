"""The models that come with the package. tests/package predicts with them, since that needs their encoder."""

import shutil
from pathlib import Path

import pytest
from support import ROOT

import denseuq
from denseuq.engine.description import MODELS, calibration_of, read_description, run_folder, shipped_names
from denseuq.errors import InputError
from denseuq.export.precision import is_int8
from denseuq.files import sha256_of
from denseuq.provenance.record import read_record

TASKS = {"camouflaged": "cod", "depth": "depth", "salient": "sod"}


def test_together_they_take_at_most_15_megabytes():
    assert shipped_names() == list(TASKS)
    assert sum(file.stat().st_size for file in MODELS.rglob("*")) <= 15e6


@pytest.mark.parametrize(("name", "task"), TASKS.items())
def test_each_is_the_run_that_was_published_with_its_calibrators(name, task):
    folder, records = MODELS / name, ROOT / "results/shipped/provenance"
    trained, calibrated = (
        read_record(records / stage / task / "dinov2-small/laplace/seed0.json") for stage in ("train", "calibrate")
    )
    hashes = trained.outputs["run"].files | {"calibration.json": calibrated.outputs["calibration"].sha256}
    assert {file: sha256_of(folder / file) for file in hashes} == hashes and "novelty.safetensors" in hashes
    assert read_description(folder).settings.task == task and (folder / "precision.json").is_file()
    assert is_int8(folder, "auto") == (name != "depth")  # as their cards say
    calibration_of(folder).require("variance" if task == "depth" else "dense")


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
