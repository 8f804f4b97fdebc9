"""`conformalize`, and `--guarantee` in `predict` and `score`, from the command line and from Python."""

import json
import logging
import shutil
from collections import defaultdict

import numpy as np
import pytest
import torch
from foreign import UNet
from PIL import Image
from support import denseuq as command
from support import task_for

import denseuq
from denseuq.config.labels import Labels
from denseuq.config.study import Scoring
from denseuq.evaluation.conformalizing import conformalize_files as conformalize
from denseuq.evaluation.files import score
from denseuq.guarantees.in_use import GuaranteeInUse
from denseuq.guarantees.promise import Promise
from denseuq.predicting import predict
from denseuq.tasks.registry import task_of
from denseuq.uncertainty.maps import PredictionSource

# Each object has ten pixels, with these probabilities. The rest of the image has 0.2.
RAMP = np.linspace(0.05, 0.95, 10)


def write(folder, name, mean, target, **maps):
    for side in "predictions", "targets":
        (folder / side).mkdir(exist_ok=True)
    np.savez(folder / f"predictions/{name}.npz", mean=mean, **maps)
    Image.fromarray(target).save(folder / f"targets/{name}.png")


def write_ramps(folder, count, prefix="a", ramp=RAMP):
    mean, target = np.full((4, 10), 0.2), np.zeros((4, 10), np.uint8)
    mean[0], target[0] = ramp, 255
    for number in range(count):
        write(folder, f"{prefix}{number}", mean, target)


def fit(folder, alpha, task="binary", delta=None, adaptive=False, **labels):
    task = task_of(task, Labels(**labels))
    request = Promise.of(alpha, delta, adaptive, task)
    return conformalize(folder / "predictions", folder / "targets", task, request, folder / "g.json")


def scored(folder, task="binary", **labels):
    places = folder / "predictions", folder / "targets"
    return score(*places, task_of(task, Labels(**labels)), None, Scoring(), guarantee=folder / "g.json")


def test_the_commands_give_what_a_hand_calculation_does(tmp_path):
    write_ramps(tmp_path, 9)
    # (9 * 0.2 + 1) / 10 is within 0.3, and (9 * 0.3 + 1) / 10 is not. So two pixels in ten may be left out.
    done = command(
        *("conformalize", "predictions", "targets", "--task", "binary", "--alpha", 0.3, "--out", "g.json"), cwd=tmp_path
    )
    promise = "as these 9, then the set leaves out on average at most 30% of an image's object."
    assert promise in done.stdout and "that could not be checked" in done.stdout
    assert "each of 8 files, such as a1, a2, a3: repeats another image" in done.stderr
    stored = json.loads((tmp_path / "g.json").read_text())
    assert (stored["format"], stored["version"], len(stored["fitted_on"])) == ("denseuq-guarantee", 2, 9)
    assert 0.249 < stored["threshold"] <= 0.25
    done = command(
        *("score", "predictions", "targets", "--task", "binary", "--guarantee", "g.json", "--json"), cwd=tmp_path
    )
    assert [json.loads(done.stdout)[key] for key in ("risk", "set_size")] == pytest.approx([0.2, 8 / 40])
    assert "fitted on 9 of these images, so they do not test it" in done.stderr


def test_an_empty_mask_counts_only_for_the_size_and_an_ignored_pixel_for_nothing(tmp_path, caplog):
    write_ramps(tmp_path, 5)
    for number in range(4):
        write(tmp_path, f"empty{number}", np.zeros((4, 10)), np.zeros((4, 10), np.uint8))
    write(tmp_path, "void", np.ones((4, 10)), np.full((4, 10), 7, np.uint8))
    guarantee = fit(tmp_path, 0.3, ignore_index=7)  # (5 * 0.1 + 1) / 6 is within 0.3, and (5 * 0.2 + 1) / 6 is not
    assert (guarantee.threshold, guarantee.risk) == pytest.approx((0.15, 0.1), abs=0.002)
    assert "images with an object come from the same source as these 5" in guarantee.promise
    assert len(guarantee.fitted_on) == 9 and "void: has no labelled pixel" in caplog.text
    partly = np.zeros((4, 10), np.uint8)
    partly[0], partly[:, :2] = 255, 7
    write(tmp_path, "a0", np.vstack([RAMP, np.full((3, 10), 0.2)]), partly)
    found = scored(tmp_path, ignore_index=7)
    assert (found["risk"], found["set_size"]) == pytest.approx(((0 + 4 * 0.1) / 5, (1 + 4 * 39 / 40) / 9))
    with pytest.raises(denseuq.InputError, match="9 labelled images with an object, and there are 5"):
        fit(tmp_path, 0.1, ignore_index=7)


def test_it_says_how_many_images_it_needs_and_when_only_the_whole_image_would_do(tmp_path):
    write_ramps(tmp_path, 9, ramp=RAMP * (RAMP > 0.3))
    with pytest.raises(denseuq.InputError, match=r"alpha 0\.05 needs at least 19 labelled images, and there are 9"):
        fit(tmp_path, 0.05)
    with pytest.raises(denseuq.InputError, match="needs at least 25"):
        fit(tmp_path, 0.1, delta=0.1)
    assert not (tmp_path / "g.json").exists()
    assert "Only the whole image" in str(fit(tmp_path, 0.3)) and scored(tmp_path)["set_size"] == 1
    assert "Only the whole image" not in str(fit(tmp_path, 0.4))


def test_the_images_of_a_group_count_as_one(tmp_path):
    write_ramps(tmp_path, 8, "ann-", np.ones(10))
    for patient in "bo-", "cy-":
        write_ramps(tmp_path, 1, patient)
    assert fit(tmp_path, 0.35).threshold == pytest.approx(1)
    (tmp_path / "dataset.yaml").write_text("groups: ^(\\w+)-")
    guarantee = fit(tmp_path, 0.35)  # (0 + 0.2 + 0.2 + 1) / 4
    assert guarantee.threshold == pytest.approx(0.25, abs=0.002) and "over the groups" in guarantee.promise
    assert guarantee.risk == pytest.approx(0.4 / 3)
    with pytest.raises(
        denseuq.InputError, match="needs at least 4 labelled groups of images with an object, and there are 3"
    ):
        fit(tmp_path, 0.2)
    files, photograph = sorted((tmp_path / "targets").iterdir()), np.zeros((4, 10, 3), np.uint8)
    model = denseuq.wrap(UNet(), task="binary", method="base")
    with pytest.raises(denseuq.InputError, match="groups of images with an object, and there are 3"):
        model.conformalize([(photograph, file) for file in files], alpha=0.2)
    with pytest.raises(denseuq.InputError, match="groups of images with an object, and there are 3"):
        denseuq.conformalize([(model.predict(photograph), file) for file in files], task="binary", alpha=0.2)


def test_each_class_gets_its_own_threshold_as_by_hand(tmp_path):
    """Class 0 has the ramp on its pixels, class 1 half of it on its own, and class 2 is in one image only."""
    first = np.stack([RAMP, 1 - RAMP, 0 * RAMP], 1)
    second = np.stack([1 - RAMP / 2, RAMP / 2, 0 * RAMP], 1)
    for number in range(9):
        target = np.array([[0] * 10, [1] * 10, [255 if number else 2] * 10], np.uint8)
        write(tmp_path, number, np.stack([first, second, first]), target)
    guarantee = fit(tmp_path, 0.3, "multiclass")
    assert guarantee.thresholds == pytest.approx((0.25, 0.125, 0), abs=0.002)
    assert "Too few of these images hold class 2" in str(guarantee)
    found = scored(tmp_path, "multiclass")
    assert [found[f"risk_class_{number}"] for number in range(3)] == pytest.approx([0.2, 0.2, 0])
    # A row of `first` has 8, 9 and 10 pixels in the three sets, and one of `second` has 10, 8 and 10.
    assert (found["risk"], found["set_size"]) == pytest.approx((0.4 / 3, (8 * 55 / 20 + 82 / 30) / 9))
    with pytest.raises(denseuq.InputError, match="needs at least 13 labelled images"):  # 1.3 ** -13 < 0.1 / 3
        fit(tmp_path, 0.3, "multiclass", delta=0.1)


@pytest.mark.parametrize("has_variance", [True, False])
def test_an_interval_of_depth_is_as_by_hand(has_variance, tmp_path):
    millimetres = np.array([2000 + 100 * np.arange(1, 11) * (-1) ** np.arange(10), [0] * 10], np.uint16)
    for number in range(9):
        variance = {"total": np.full((2, 10), 0.04)} if has_variance else {}
        write(tmp_path, number, np.full((2, 10), 2.0), millimetres, **variance)
    assert fit(tmp_path, 0.3, "depth").multiple == pytest.approx(4 if has_variance else 0.4, rel=0.004)
    found = scored(tmp_path, "depth")
    assert (found["risk"], found["set_size"]) == pytest.approx((0.2, 1.6), rel=0.004)
    np.savez(tmp_path / "predictions/5.npz", mean=np.full((2, 10), 2.0))
    if has_variance:
        with pytest.raises(denseuq.InputError, match="image 5: differs from image 0 in whether it has a variance"):
            fit(tmp_path, 0.3, "depth")
        with pytest.raises(denseuq.InputError, match="needs a variance"):
            scored(tmp_path, "depth")


def test_the_adaptive_threshold_is_lower_for_a_smaller_object(tmp_path):
    write_ramps(tmp_path, 9)
    guarantee = fit(tmp_path, 0.3, adaptive=True)
    # The odds of 0.25 are divided by 2.85 in those images. They must be 1 / 8.55 times (area + 0.01) / 0.1.
    for area, least in (0, 1 / 86.5), (0.49, 5 / 13.55):
        p = np.zeros((100, 100))
        p.flat[: round(area * p.size)], p[-1, :2] = 1, (0.97 * least, 1.03 * least)
        assert guarantee.apply(denseuq.decompose(p[None], draw_axes=1)).covered[-1, :2].tolist() == [False, True]


@pytest.mark.parametrize("task", ["sod", "multiclass", "depth", "deblur"])
def test_predict_stores_the_sets_that_score_measures_and_python_gives(task, trained, scenes_for, tmp_path):
    run, data, with_labels = trained("md", task=task), scenes_for(task, 4, seed=8), task_for(task)
    out, file = tmp_path / "predictions", tmp_path / "g.json"
    predict(run, [data], out, 0)
    guarantee = conformalize(out, data, with_labels, Promise(0.4, None, False), file)
    first = sorted((data / "images").iterdir())[0]
    narrow = Image.open(out / "panels" / first.name).width
    predict(run, [data], out, 0, guarantee=file)
    assert Image.open(out / "panels" / first.name).width > narrow

    losses, sizes = defaultdict(list), []
    for path in sorted((data / "targets").iterdir()):
        stored, (true, known) = np.load(out / f"{path.stem}.npz"), with_labels.targets.read(path).only()
        if task == "sod":
            inside, size = stored["covered"][true > 128], stored["covered"]
        elif task == "multiclass":
            inside, size = np.take_along_axis(stored["covered"], true[..., None], 2)[known], stored["covered"].sum(2)
        else:
            true = true / 255 if task == "deblur" else true
            inside, size = (
                ((stored["lower"] <= true) & (true <= stored["upper"]))[known],
                stored["upper"] - stored["lower"],
            )
        parts = true[known] if task == "multiclass" else np.zeros(len(inside))
        for part in np.unique(parts):
            losses[part].append(1 - inside[parts == part].mean())
        sizes.append(size[known].mean())
    found = score(out, data, with_labels, None, Scoring(), guarantee=file)
    risks = {part: np.mean(each) for part, each in losses.items()}
    fitted = [risk for part, risk in risks.items() if part not in (guarantee.too_rare or ())]
    assert (found["risk"], guarantee.risk) == pytest.approx((np.mean([*risks.values()]), np.mean(fitted)), rel=0.002)
    assert (found["set_size"], guarantee.set_size) == pytest.approx([np.mean(sizes)] * 2, rel=0.002)
    assert 0.15 < guarantee.risk <= 0.25  # (4 * 0.25 + 1) / 5. These nearly flat predictions span few levels

    model = denseuq.load(run)
    maps = model.predict([first, first], guarantee=file)
    key = "upper" if guarantee.multiple else "covered"
    assert np.isclose(getattr(maps[1], key), np.load(out / f"{first.stem}.npz")[key], atol=1e-4).mean() > 0.999
    assert maps.plot().axes and model.conformalize(data, alpha=0.4).set_size == pytest.approx(
        guarantee.set_size, rel=0.01
    )
    pairs = [(model.predict(data / "images" / path.name), path) for path in sorted((data / "targets").iterdir())]
    # Only what is measured on the images may differ, by the rounding of the files.
    measured = {"risk": guarantee.risk, "set_size": guarantee.set_size} if guarantee.multiple else {}
    in_memory = denseuq.conformalize(pairs, task=task, alpha=0.4)
    assert in_memory.model_copy(update=measured) == guarantee
    with pytest.warns(UserWarning, match="do not test it"):
        risk = denseuq.score(pairs, task=task, guarantee=guarantee)["risk"]
    assert risk == pytest.approx(in_memory.risk if guarantee.multiple else found["risk"])


def test_images_that_trained_or_calibrated_the_model_are_refused_under_any_name(trained, scenes, scenes_for, tmp_path):
    run, data = trained("md"), shutil.copytree(scenes_for("sod", 4, seed=8), tmp_path / "data")
    held_out = json.loads((run / "run.json").read_text())["validation_names"]
    trained_on = next(path.stem for path in sorted((scenes / "images").iterdir()) if path.stem not in held_out)
    for name, stem in ("first", trained_on), ("second", held_out[0]):
        for side in "images", "targets":
            Image.open(scenes / side / f"{stem}.png").save(data / side / f"{name}.bmp")
    predict(run, [data], tmp_path / "out", 0)
    for _ in "arrays", "pictures":
        with pytest.raises(denseuq.InputError, match="2 files, namely first, second: its image trained or calibrated"):
            conformalize(tmp_path / "out", data, task_for("sod"), Promise(0.4, None, False), tmp_path / "g.json")
        for file in (tmp_path / "out").glob("*.npz"):
            file.unlink()
    with pytest.raises(denseuq.InputError, match="first, second: its image trained"):
        denseuq.load(run).conformalize(data, alpha=0.4)
    wrapped = denseuq.wrap(UNet(), task="binary", method="base").calibrate(scenes)
    with pytest.raises(denseuq.InputError, match="first, second: its image trained"):
        wrapped.conformalize(data, alpha=0.4)


def test_a_guarantee_is_refused_with_another_model_calibrator_or_task(trained, scenes_for, tmp_path):
    data, file = scenes_for("sod", 4, seed=8), tmp_path / "g.json"
    denseuq.load(trained("md")).conformalize(data, alpha=0.4).save(file)
    for run, calibrator, cause in (
        (trained("base"), None, "these are of base"),
        (trained("md"), "dense", r"with dense \w+ \(float32\); predict with the same run"),
        (trained("md", task="depth"), None, "is for sod"),
    ):
        with pytest.raises(denseuq.InputError, match=cause):
            predict(run, [data], tmp_path / "out", 0, calibrator=calibrator, guarantee=file)
    assert not (tmp_path / "out").exists()
    predict(trained("base"), [data], tmp_path / "out", 0)
    with pytest.raises(denseuq.InputError, match="these are of base"):
        score(tmp_path / "out", data, task_for("sod"), None, Scoring(), guarantee=file)
    predict(trained("md"), sorted((data / "images").iterdir())[:2], tmp_path / "out", 0)
    with pytest.raises(denseuq.InputError, match="give those of one model"):
        conformalize(tmp_path / "out", data, task_for("sod"), Promise(0.4, None, False), file)

    module = UNet()
    model = denseuq.wrap(module, task="binary", method="base")
    guarantee = model.conformalize(data, alpha=0.4)
    assert model.predict(torch.rand(3, 32, 32), guarantee=guarantee).covered.shape == (32, 32)
    with pytest.raises(denseuq.InputError, match="was fitted to the predictions of base of UNet"):
        denseuq.wrap(module, task="binary", method="base", mean=0.5).predict(torch.rand(3, 32, 32), guarantee=guarantee)
    calibrated = model.calibrate(scenes_for("sod", 6, seed=9)).conformalize(data, alpha=0.4, calibrator="temperature")
    with pytest.raises(denseuq.InputError, match="with temperature"):
        model.calibrate(scenes_for("sod")).predict(torch.rand(3, 32, 32), 0, "temperature", guarantee=calibrated)
    assert model.predict(torch.rand(3, 32, 32), guarantee=guarantee).covered.shape == (32, 32)
    module.out.weight.data *= 2
    with pytest.raises(denseuq.InputError, match="was fitted to the predictions of base of UNet"):
        model.predict(torch.rand(3, 32, 32), guarantee=guarantee)


def _prune_the_last_filter(module):
    module[0].weight.data[-1] = 0


def _swap_the_last_filters(module):
    module[0].weight.data[-2:] = module[0].weight.data[-2:].flip(0)


def _flip_two_signs(module):
    module[0].weight.data.view(-1)[[100, 1124]] *= -1


def _shift_the_last_mean(module):
    module[1].running_mean[-1] += 1


@pytest.mark.parametrize(
    "change", [_prune_the_last_filter, _swap_the_last_filters, _flip_two_signs, _shift_the_last_mean]
)
def test_a_guarantee_is_refused_after_any_change_to_a_wrapped_module(change, scenes_for):
    module = torch.nn.Sequential(
        torch.nn.Conv2d(3, 32, 5, padding=2), torch.nn.BatchNorm2d(32), torch.nn.Conv2d(32, 1, 1)
    )
    model = denseuq.wrap(module, task="binary", method="base")
    guarantee = model.conformalize(scenes_for("sod", 4, seed=8), alpha=0.4)
    assert model.predict(torch.rand(3, 32, 32), guarantee=guarantee).covered.shape == (32, 32)
    change(module)
    with pytest.raises(denseuq.InputError, match="was fitted to the predictions of base of Sequential"):
        model.predict(torch.rand(3, 32, 32), guarantee=guarantee)


def test_a_guarantee_is_refused_in_another_precision_or_with_other_draws(trained, frozen, scenes_for):
    run, image = trained("md", *frozen), torch.rand(3, 32, 32)
    guarantee = denseuq.load(run).conformalize(scenes_for("sod", 4, seed=8), alpha=0.4)
    with pytest.raises(denseuq.InputError, match=r"\(float32\), and these are of md \w+ \(int8\)"):
        denseuq.load(run, precision="int8").predict(image, guarantee=guarantee)
    with pytest.raises(denseuq.InputError, match="2 draws"):
        denseuq.load(run).predict(image, draws=2, guarantee=guarantee)


def test_predict_warns_that_the_promise_lapses_on_unfamiliar_images(trained, scenes_for, tmp_path, caplog):
    run, file = trained("md", count=100), tmp_path / "g.json"
    guarantee = denseuq.load(run).conformalize(scenes_for("sod", 20, seed=8), alpha=0.2)
    guarantee.save(file)
    caplog.set_level(logging.INFO)
    predict(run, sorted((scenes_for("sod", 6, seed=9) / "images").iterdir())[:4], tmp_path / "alike", 0, guarantee=file)
    assert guarantee.promise in caplog.text and "may not hold" not in caplog.text
    (tmp_path / "noise").mkdir()
    for number, noise in enumerate(np.random.default_rng(0).integers(256, size=(4, 32, 32, 3), dtype=np.uint8)):
        Image.fromarray(noise).save(tmp_path / f"noise/{number}.png")
    predict(run, [tmp_path / "noise"], tmp_path / "other", 0, guarantee=file)
    assert "may not hold here: 4 of 4 images are unfamiliar" in caplog.text

    fitted_on_such = GuaranteeInUse(guarantee.model_copy(update={"unfamiliar": 18}), task_for("sod"))
    for _ in range(4):
        fitted_on_such.sets_for({"mean": np.zeros((2, 2))}, PredictionSource(guarantee.model, is_unfamiliar=True))
    assert not fitted_on_such.warnings()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "upgrade denseuq"),
        ({"format": "denseuq-run"}, "not a denseuq-guarantee file"),
        ({"threshold": None}, "has no threshold"),
        ({"rule": "new"}, "unknown rule"),
    ],
)
def test_a_file_that_is_no_guarantee_of_this_release_is_named(change, message, tmp_path):
    write_ramps(tmp_path, 9)
    fit(tmp_path, 0.3)
    (tmp_path / "g.json").write_text(json.dumps(json.loads((tmp_path / "g.json").read_text()) | change))
    with pytest.raises(denseuq.InputError, match=message):
        scored(tmp_path)


def test_the_printed_threshold_is_the_whole_one_and_a_resized_prediction_is_warned_of():
    maps = [denseuq.decompose(np.full((1, 4, 4), 1 - n * 1e-6), draw_axes=1) for n in (1, 2, 3)]
    with pytest.warns(UserWarning, match="also resize new predictions"):
        guarantee = denseuq.conformalize([(own, np.tri(8)) for own in maps], task="binary", alpha=0.25)
    assert np.float32(str(guarantee).splitlines()[1].split()[-1][:-1]) == guarantee.threshold < 1


def test_it_writes_over_no_other_file_and_refuses_a_percentage(tmp_path):
    write_ramps(tmp_path, 9)
    with pytest.raises(denseuq.InputError, match="alpha must lie between 0 and 1"):
        fit(tmp_path, 10)
    (tmp_path / "g.json").write_text("notes")
    with pytest.raises(denseuq.InputError, match="is no earlier guarantee"):
        fit(tmp_path, 0.3)
    assert (tmp_path / "g.json").read_text() == "notes"
