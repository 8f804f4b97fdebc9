"""`denseuq.train` and `denseuq.compare`, with our networks and with others."""

import copy
import json
import sys

import numpy as np
import pytest
import torch
from foreign import UNet, constant, segformer
from PIL import Image
from scipy import stats
from support import SMALL, task_for

import denseuq
from denseuq.config.loading import parse_assignments
from denseuq.config.study import Scoring
from denseuq.engine.description import read_description
from denseuq.engine.runs import copied
from denseuq.evaluation.files import score
from denseuq.predicting import predict

pytestmark = pytest.mark.filterwarnings("ignore:.* was trained or calibrated on")
QUICK = {"size": 32, "settings": {"training.batch_size": 4, "training.learning_rate": 0.01}}
IMAGE = np.random.default_rng(0).integers(256, size=(48, 48, 3), dtype=np.uint8)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def starting_at_zero(unet):
    """Some of its first depths and colours are negative."""
    torch.nn.init.zeros_(unet.out.bias)
    return unet


def test_it_trains_the_weights_that_the_command_does(trained, scenes, tmp_path):
    model = denseuq.train(
        scenes,
        task="sod",
        method="md",
        out=tmp_path / "run",
        recipe="demo",
        size=32,
        epochs=2,
        settings=parse_assignments(SMALL),
    )
    assert read_description(tmp_path / "run").sha256 == read_description(trained("md")).sha256
    assert np.array_equal(
        model.predict(IMAGE, calibrator="dense").mean, denseuq.load(trained("md")).predict(IMAGE, 0, "dense").mean
    )


@pytest.mark.parametrize(
    ("task", "build", "metric"),
    [
        ("binary", UNet, "nll"),
        ("multiclass", lambda: segformer(4), "nll"),
        ("depth", lambda: starting_at_zero(UNet()), "abs_rel"),
        ("deblur", lambda: starting_at_zero(UNet(3)), "psnr"),
    ],
)
@pytest.mark.filterwarnings("ignore:.* files, such as image")
def test_a_module_learns_ends_with_its_weights_and_is_needed_to_load_them(task, build, metric, scenes_for, tmp_path):
    data, module, out = scenes_for(task), build(), tmp_path / "run"
    files = sorted((data / "images").iterdir())
    options = {"task": task} | ({"num_classes": 4} if task == "multiclass" else {})

    def error(model):
        found = denseuq.score([(model.predict(files), [data / "targets" / file.name for file in files])], task=task)
        return 10 ** (-found[metric] / 10) if metric == "psnr" else found[metric]

    before = error(denseuq.wrap(module, method="base", size=32, **options))
    patches = {"size": None, "settings": QUICK["settings"] | {"training.patch": [32, 32]}} if task == "deblur" else {}
    model = denseuq.train(data, task=task, method="md", out=out, module=module, epochs=16, **QUICK | patches)
    assert error(model) < 0.7 * before
    maps, fresh = model.predict(IMAGE), build()
    untouched, size = copied(fresh.state_dict()), None if patches else 32
    for same in denseuq.load(out, module=fresh), denseuq.wrap(module, method="md", size=size, **options):
        np.testing.assert_allclose(same.predict(IMAGE).epistemic, maps.epistemic, rtol=1e-3, atol=1e-9)
    torch.testing.assert_close(fresh.state_dict(), untouched)
    assert maps.epistemic.any() and {file.suffix for file in out.iterdir()} == {".json", ".safetensors"}
    with pytest.raises(denseuq.InputError, match="module=my_net"):
        denseuq.load(out)
    with pytest.raises(denseuq.InputError, match="does not fit"):
        denseuq.load(out, module=UNet(7))


@pytest.mark.parametrize("method", ["se", "ensemble3", "tta", "white_noise", "md"])
def test_each_method_for_a_module_gives_an_epistemic_map_and_a_trunk_novelty(method, scenes, tmp_path):
    def build():
        return UNet(dropout=0)

    options = {"task": "binary", "method": method, "module": build, "trunk": "bottom", "epochs": 2}
    maps = denseuq.train(scenes, out=tmp_path / "run", **options, **QUICK).predict(IMAGE, calibrator="temperature")
    assert maps.epistemic.any() and maps.novelty.shape == (48, 48) and maps.image_novelty > 0


def test_inserted_dropout_is_there_in_training(scenes, tmp_path):
    module, options = UNet(dropout=0), {"task": "binary", "epochs": 1, **QUICK}
    for method in "base", "md":
        denseuq.train(scenes, method=method, out=tmp_path / method, module=lambda: UNet(dropout=0), **options)
    base, md = (read_description(tmp_path / method).history[0]["loss"] for method in ("base", "md"))
    assert base != md
    with pytest.raises(denseuq.InputError, match=r"cvae: .* takes base, md"):
        denseuq.train(scenes, method="cvae", out=tmp_path / "cvae", module=module, **options)


def test_a_stored_run_calls_only_what_a_denseuq_file_defines(scenes, tmp_path, monkeypatch):
    (tmp_path / "denseuq_mine.py").write_text(
        "from os import system\nfrom foreign import UNet\n\ndef build(dropout):\n    return UNet(dropout=dropout)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    encoder = {"network.encoder.factory": "denseuq_mine:build", "network.encoder.options": {"dropout": 0.5}}
    run = tmp_path / "run"
    denseuq.train(scenes, task="binary", method="md", out=run, recipe="module", size=32, epochs=1, settings=encoder)
    assert predict(run, [scenes / "images/scene-7-00000.png"], tmp_path / "out", 0) == (1, [])
    stored = (run / "run.json").read_text()
    for factory, message in ("denseuq_mine:system", "must itself define"), ("os:system", "starts with denseuq_"):
        (run / "run.json").write_text(stored.replace("denseuq_mine:build", factory))
        with pytest.raises(denseuq.InputError, match=message):
            denseuq.load(run)
    del sys.modules["denseuq_mine"]


def differences_in(page):
    text = page.read_text()
    table = json.loads(text.split('id="differences"')[1].split('application/json">')[1].split("</script>")[0])
    return {tuple(row.split(",")[:3]): row.split(",")[3:7] for row in table["csv"]["rows"]}


@pytest.mark.parametrize("task", ["sod", "multiclass", "depth", "deblur"])
def test_a_model_its_files_and_its_pictures_score_as_by_the_command(task, trained, scenes_for, tmp_path):
    run, data = trained("md", task=task, count=10), scenes_for(task, 4)
    predict(run, [data], tmp_path / "arrays", 0)
    (tmp_path / "pictures").mkdir()
    for file in (tmp_path / "arrays").glob("*.png"):
        (tmp_path / "pictures" / file.name).write_bytes(file.read_bytes())
    models = {"model": denseuq.load(run), "arrays": tmp_path / "arrays", "pictures": str(tmp_path / "pictures")}
    found = denseuq.compare(models, data, out=tmp_path)
    for name, folder in ("model", "arrays"), ("arrays", "arrays"), ("pictures", "pictures"):
        expected = score(tmp_path / folder, data, task_for(task), None, Scoring())
        # A model takes batches, whose rounding reorders the nearly equal novelties of so small a network.
        same = {key: value for key, value in expected.items() if name != "model" or "novelty" not in key}
        assert {key: found[name][key] for key in same} == pytest.approx(same, abs=2e-3 if name == "model" else 1e-9)
    assert "ause" in found["arrays"] and "ause" not in found["pictures"]
    assert ("model", "arrays", "AUSE ↓") in differences_in(tmp_path / "report.html")


def test_the_interval_of_a_difference_is_paired(scenes_for, tmp_path, browse):
    data, rng, gaps = scenes_for("sod", 40), np.random.default_rng(0), []
    for name in "good", "<b>worse</b>":
        (tmp_path / name[-2:]).mkdir(exist_ok=True)
    for file in sorted((data / "targets").iterdir()):
        truth, error, gap = np.asarray(Image.open(file)) > 128, rng.uniform(0.05, 0.35), rng.normal(0.01, 0.005)
        np.savez(tmp_path / "od" / f"{file.stem}.npz", mean=np.abs(truth - error), total=rng.random(truth.shape))
        np.savez(tmp_path / "b>" / f"{file.stem}.npz", mean=np.abs(truth - error - gap))
        gaps.append(error**2 - (error + gap) ** 2)
    denseuq.compare({"good": tmp_path / "od", "<b>worse</b>": tmp_path / "b>"}, data, task="binary", out=tmp_path)
    *gap, better = differences_in(tmp_path / "report.html")["good", "<b>worse</b>", "Brier ↓"]
    interval = stats.ttest_1samp(gaps, 0).confidence_interval()
    assert list(map(float, gap)) == pytest.approx([np.mean(gaps), *interval], abs=0.15 * stats.sem(gaps) * 2)
    assert better == "good"

    page = browse(tmp_path / "report.html")
    assert "good is clearly better than <b>worse</b> in" in page.inner_text("#findings")
    page.wait_for_selector(".viewer[aria-busy=false]")
    assert page.locator("select[name=image] option").count() == 40
    assert page.input_value(".right .model") == "<b>worse</b>"


def test_a_comparison_names_what_is_missing_and_replaces_only_its_own_report(trained, scenes, tmp_path):
    wrapped = denseuq.wrap(constant(-2.0), task="binary", method="base")
    for _ in range(2):
        assert denseuq.compare({"flat": wrapped, "run": trained("md")}, scenes, out=tmp_path)["flat"]["dice"] == 0
    predict(trained("md"), [scenes / "images/scene-7-00000.png"], tmp_path / "one", 0)
    for models, message in (
        ({"a": wrapped, "b": tmp_path / "one"}, "prediction"),
        ({"a": wrapped, "b": denseuq.wrap(constant(2.0), task="depth", method="base")}, "b: is a model for depth"),
        ({"b": tmp_path / "one"}, "task="),
    ):
        with pytest.raises(denseuq.InputError, match=message):
            denseuq.compare(models, scenes, out=tmp_path)
    (tmp_path / "report.html").write_text("a study's")
    with pytest.raises(denseuq.InputError, match="no earlier comparison"):
        denseuq.compare({"flat": wrapped}, scenes, out=tmp_path)


def test_a_module_that_ends_in_a_sigmoid_trains_with_read_as_its_logits_would(scenes, tmp_path):
    plain, options = UNet(), {"task": "binary", "method": "base", "epochs": 1} | QUICK
    squashed = torch.nn.Sequential(copy.deepcopy(plain), torch.nn.Sigmoid())
    expected = denseuq.train(scenes, out=tmp_path / "plain", module=plain, **options).predict(IMAGE).mean
    denseuq.train(scenes, out=tmp_path / "run", module=squashed, read=torch.logit, **options)
    found = denseuq.load(tmp_path / "run", module=squashed, read=torch.logit).predict(IMAGE).mean
    np.testing.assert_allclose(found, expected, atol=0.02)
    with pytest.raises(denseuq.InputError, match="give load the same read"):
        denseuq.load(tmp_path / "run", module=squashed)


def test_a_function_that_hands_out_one_module_still_gives_an_ensemble(scenes, tmp_path):
    net = UNet()
    before = copied(net.state_dict())
    model = denseuq.train(scenes, task="binary", method="ensemble", out=tmp_path, module=lambda: net, epochs=1, **QUICK)
    assert model.predict(IMAGE).epistemic.max() > 1e-6
    assert all(torch.equal(before[name], weight) for name, weight in net.state_dict().items())


def test_a_run_keeps_its_depth_scale_and_knows_its_own_images(scenes_for, tmp_path):
    data, options = scenes_for("depth", 6), {"task": "depth", "method": "md", "epochs": 1} | QUICK
    model = denseuq.train(data, out=tmp_path / "run", module=UNet(), depth_scale=256, **options)
    with pytest.warns(UserWarning, match="m: the model was trained or calibrated on 6 of these images"):
        kept, given, other = (
            denseuq.compare({"m": model}, data, out=tmp_path, depth_scale=scale)["m"] for scale in (None, 256, 1000)
        )
    assert kept == given != other
    with pytest.warns(UserWarning, match="leave it too confident"):
        model.calibrate(data)


@pytest.mark.parametrize(("given", "version", "expected"), [(None, 4, True), (False, 4, False), (None, 3, False)])
def test_a_run_enlarges_its_output_as_it_did_in_training(given, version, expected, scenes, tmp_path):
    module = torch.nn.Conv2d(3, 1, 1, stride=8)
    run = tmp_path / "run"
    options = QUICK | {"size": 33, "epochs": 1, "align_corners": given}
    denseuq.train(scenes, task="binary", method="base", out=run, module=module, **options)
    stored = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(stored | {"version": version}))
    image = IMAGE[:33, :33]
    logits = module(torch.tensor(image).permute(2, 0, 1)[None] / 255).detach()
    logits = torch.nn.functional.interpolate(logits, 33, mode="bilinear", align_corners=expected)
    np.testing.assert_allclose(denseuq.load(run, module=module).predict(image).mean, logits.sigmoid()[0, 0], atol=1e-3)


def test_sigmoids_that_were_trained_as_the_logits_of_a_softmax_are_read_as_such(scenes, tmp_path):
    module = torch.nn.Sequential(torch.nn.Conv2d(3, 2, 1), torch.nn.Sigmoid())
    options = QUICK | {"epochs": 1, "read": torch.logit}
    model = denseuq.train(scenes, task="binary", method="base", out=tmp_path / "run", module=module, **options)
    image = IMAGE[:32, :32]
    logits = module[0](torch.tensor(image).permute(2, 0, 1) / 255).detach()
    np.testing.assert_allclose(model.predict(image).mean, logits.softmax(0)[1], atol=1e-3)
