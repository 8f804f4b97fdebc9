import json
import shutil
import signal
import zipfile

import numpy as np
import pytest
import yaml
from PIL import Image
from support import ROOT, SHARED, SMALL, denseuq, needs_shared, small_runs, task_for

from denseuq import InputError, load
from denseuq.config.study import Scoring
from denseuq.errors import Stopped
from denseuq.evaluation.files import score
from denseuq.io.arrays import FORMAT
from denseuq.predicting import predict
from denseuq.tasks.binary.objective import StructureLoss
from denseuq.training.folder import train_run
from denseuq.training.settings import resolve


@pytest.fixture
def few(scenes, tmp_path):
    for side in "images", "targets":
        (tmp_path / "few" / side).mkdir(parents=True)
        for name, path in zip("abc", sorted((scenes / side).iterdir()), strict=False):
            shutil.copy(path, tmp_path / "few" / side / f"{name}.png")
    return tmp_path / "few"


def test_train_predict_score(scenes, few, tmp_path):
    run, out = tmp_path / "run", tmp_path / "out"
    options = [part for change in SMALL for part in ("--set", change)]
    done = denseuq(
        "train",
        scenes,
        "--task=sod",
        "--method=md",
        "--recipe=demo",
        "--epochs=2",
        "--out",
        run,
        *options,
    )
    assert done.returncode == 0 and "mean_f" in done.stdout
    assert denseuq("predict", run, few / "images", "--out", out, "--seed", 4).returncode == 0

    stored, expected = np.load(out / "a.npz"), load(run).predict(few / "images/a.png", seed=4)
    assert stored.files == ["mean", "total", "aleatoric", "epistemic", "latent", "mask", "novelty"]
    np.testing.assert_allclose(stored["epistemic"], expected.epistemic, atol=1e-6, rtol=2e-3)
    assert np.array_equal(Image.open(out / "a.png"), np.rint(stored["mask"] * 255))
    assert Image.open(out / "a.png").size == Image.open(few / "images/a.png").size
    assert (out / "panels/a.png").exists()

    scores = json.loads(denseuq("score", out, few / "targets", "--task", "sod", "--json").stdout)
    assert {"pavpu", "ece", "ause", "aurc", "error_auroc_aleatoric", "error_auroc_epistemic"} <= scores.keys()
    assert scores["n"] == 3 and "ause_latent" not in scores
    for path in out.glob("*.npz"):
        path.unlink()
    from_images = score(out, few / "targets", task_for("sod"), None, Scoring())
    assert from_images["mean_f"] == scores["mean_f"] and "pavpu" not in from_images


def test_check_and_train_list_every_problem_at_once(few, tmp_path):
    (few / "images/a.png").write_bytes((few / "images/a.png").read_bytes()[:200])
    (few / "targets/b.png").unlink()
    done = denseuq("check", few, "--task", "sod", "--json")
    report = json.loads(done.stdout)
    assert done.returncode == 1 and report["pairs"] == 1 and len(report["problems"]) == 2
    with pytest.raises(InputError, match=r"(?s)b\.png: has no target.*a\.png .*: not a readable image"):
        train_run(few, tmp_path / "run", small_runs("base"))
    assert [path.name for path in tmp_path.iterdir()] == ["few"]


@needs_shared
def test_awkward_benchmark_files_are_all_kept():
    report = json.loads(denseuq("check", SHARED / "awkward", "--task", "cod", "--json").stdout)
    assert (report["pairs"], report["problems"], len(report["warnings"])) == (6, [], 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("check nowhere --task sod", "nowhere: no such folder"),
        ("check . --task sood", "did you mean 'sod'"),
        ("score . . --task sod", "holds no .npz"),
        ("train . --task sod --method se --out x --set method=base", "method.KEY=VALUE"),
        ("train . --task sod --method md --out x --recipe duts --variant mprnet", "none to choose from"),
    ],
)
def test_bad_input_ends_in_a_message(arguments, message, tmp_path):
    done = denseuq(*arguments.split(), cwd=tmp_path)
    assert done.returncode == 1 and message in done.stderr


@pytest.mark.parametrize(
    ("change", "message"),
    [("epochs", "key=value"), ("trainig.epochs=1", "did you mean 'training'"), ("training.epochs=x", "epochs")],
)
def test_a_wrong_set_option_is_named(change, message):
    with pytest.raises(InputError, match=message):
        resolve("sod", "base", "demo", 0, None, [change])


def test_train_keeps_what_is_already_there(few):
    with pytest.raises(InputError, match="already exists"):
        train_run(few, few, small_runs("base"))


def test_a_stopped_train_command_carries_on_when_given_again(scenes, trained, tmp_path, monkeypatch):
    steps, loss = [], StructureLoss.loss

    def counted(*arguments):
        steps.append(None)
        if len(steps) == 3:
            signal.raise_signal(signal.SIGTERM)
        return loss(*arguments)

    expected = (trained("md") / "weights.safetensors").read_bytes()
    monkeypatch.setattr(StructureLoss, "loss", counted)
    with pytest.raises(Stopped, match="after step 3"):
        train_run(scenes, tmp_path / "run", small_runs("md"))
    train_run(scenes, tmp_path / "run", small_runs("md"))
    assert len(steps) == 10 + 2  # and a validation batch per epoch
    assert (tmp_path / "run/weights.safetensors").read_bytes() == expected
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_predict_finishes_the_good_files_and_overwrites_nothing(trained, few, tmp_path):
    run, images = trained("base"), few / "images"
    for sources, out, message in (
        ([images], images, "overwrite an input"),
        ([images], few / "targets", "not an earlier prediction"),
    ):
        with pytest.raises(InputError, match=message):
            predict(run, sources, out, 0)
    (images / "a.png").write_text("not an image")
    shutil.copy(images / "b.png", images / "B.jpg")
    done, problems = predict(run, [images], tmp_path / "out", 0)
    assert done == 1 and len(problems) == 2 and "a.png" in problems[0] and "both be written" in problems[1]


def test_score_takes_another_models_arrays_and_names_bad_ones(few, tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    for name in "abc":
        truth = np.asarray(Image.open(few / f"targets/{name}.png")) > 0
        mean = np.where(truth, 0.9, 0.1)
        mean[:2] = 1 - mean[:2]
        np.savez(out / f"{name}.npz", mean=mean, total=np.abs(mean - truth), epistemic=1 - np.abs(mean - truth))
    scores = score(out, few / "targets", task_for("sod"), None, Scoring(patches={"square": 2}, thresholds=(0.5, 0.5)))
    assert (scores["error_auroc"], scores["error_auroc_epistemic"], scores["pavpu"]) == (1, 0, 1)

    np.savez(out / "a.npz", mean=np.full((4, 4), 3.0))
    np.savez(out / "b.npz", logits=np.zeros((4, 4)))
    np.savez(out / "c.npz", mean=np.zeros((4, 4)), total=np.full((4, 4), -2.0))
    with pytest.raises(InputError, match="`total` is negative") as raised:
        score(out, few / "targets", task_for("sod"), None, Scoring())
    assert "a.npz: `mean` must be" in str(raised.value) and "b.npz: has no array" in str(raised.value)
    (out / "c.npz").unlink()
    with pytest.raises(InputError, match=r"c\.png: has no prediction"):
        score(out, few / "targets", task_for("sod"), None, Scoring())


def test_score_knows_what_a_prediction_was_made_for(trained, few, tmp_path, caplog):
    out = tmp_path / "out"
    predict(trained("base"), [few / "images"], out, 0)
    header = json.loads(np.load(out / "a.npz").zip.comment)
    assert header.pop("model").startswith("base ")
    assert header.pop("denseuq source")
    assert header == {"format": FORMAT, "version": 2, "axes": 2, "task": "sod", "seen": True, "unfamiliar": False}
    assert score(out, few / "targets", task_for("cod"), None, Scoring()) == score(
        out, few / "targets", task_for("sod"), None, Scoring()
    )
    with pytest.raises(InputError, match=r"c\.npz: is a prediction for sod, not deblur"):
        score(out, few / "images", task_for("deblur"), None, Scoring())

    assert "swapped" not in caplog.text
    with pytest.raises(InputError, match="unclear what the object is"):
        score(few / "targets", out, task_for("sod"), None, Scoring())
    assert "Are the folders swapped?" in caplog.text

    with zipfile.ZipFile(out / "a.npz", "a") as archive:
        archive.comment = json.dumps({"format": FORMAT, "version": 3}).encode()
    with pytest.raises(InputError, match="version 3, but this release reads up to 2"):
        score(out, few / "targets", task_for("sod"), None, Scoring())


def test_the_version_is_that_of_the_citation():
    cited = yaml.safe_load((ROOT / "CITATION.cff").read_bytes())["version"]
    assert denseuq("--version").stdout == f"denseuq {cited}\n"
