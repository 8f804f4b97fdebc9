"""`measure`, and the guarantees of sizes, Dice, objects and functions, through files and from Python."""

import csv
import json
import logging
import math

import numpy as np
import pytest
from PIL import Image
from scanning import save_raster, save_volume
from support import denseuq as command

import denseuq
from denseuq.config.labels import Labels
from denseuq.config.study import Scoring
from denseuq.evaluation.conformalizing import conformalize_files
from denseuq.evaluation.files import score
from denseuq.guarantees.promise import Promise
from denseuq.measuring import measure
from denseuq.tasks.registry import task_of

MASKS, CLASSES = task_of("binary"), task_of("multiclass")


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def measured(folder, task=MASKS, *guarantees):
    measure(folder / "predictions", task, folder / "cases.csv", folder / "objects.csv", guarantees)
    return rows_of(folder / "cases.csv"), rows_of(folder / "objects.csv")


def column(rows, name):
    return [float(row[name]) for row in rows]


def test_the_first_picture_of_probabilities_stands_only_for_those_that_are_stored_alike(tmp_path):
    ramp = np.arange(256).reshape(16, 16)
    pictures = {"a": np.uint8(ramp), "b": np.uint8(ramp < 9), "c": np.uint16(ramp * 257), "d": np.uint8(ramp // 2)}
    (tmp_path / "predictions").mkdir()
    for name, values in pictures.items():
        Image.fromarray(values).save(tmp_path / f"predictions/{name}.png")
    assert column(measured(tmp_path)[0], "size") == [128, 0, 128, 0]
    (tmp_path / "predictions/e.png").write_bytes((tmp_path / "predictions/a.png").read_bytes()[:50])
    with pytest.raises(denseuq.InputError, match=r"e\.png"):
        measured(tmp_path)


def bar(length, value=1.0, row=0):
    values = np.zeros((8, 40), np.float32)
    values[row, :length] = value
    return values


def write(folder, name, mean, true=None):
    for side in "predictions", "targets":
        (folder / side).mkdir(exist_ok=True)
    np.savez(folder / f"predictions/{name}.npz", mean=mean)
    if true is not None:
        Image.fromarray(true.astype(np.uint8) * (255 if mean.ndim == 2 else 1)).save(folder / f"targets/{name}.png")


def fit(folder, of, alpha=0.2, task=MASKS, delta=None):
    promise = Promise.of(alpha, delta, False, task, of)
    return conformalize_files(folder / "predictions", folder / "targets", task, promise, folder / f"{of}.json")


def maps_of(p):
    return denseuq.decompose(p[None], draw_axes=1)


def write_bars(folder):
    """Write nine hard masks of 10 pixels, whose truths are 1 to 9 pixels longer, and one case of nothing."""
    for number in range(1, 10):
        write(folder, f"a{number}", bar(10), bar(10 + number))
    write(folder, "empty", bar(0), bar(0))


def test_the_commands_give_what_a_hand_calculation_does(tmp_path):
    write_bars(tmp_path)
    # Nine cases count, so alpha 0.2 allows one miss: the interval reaches 8 pixels, and the bound is 20 / 28.
    for of in "size", "dice":
        arguments = "predictions", "targets", "--task", "binary", "--alpha", 0.2, "--of", of, "--out", f"{of}.json"
        done = command("conformalize", *arguments, cwd=tmp_path)
    assert "as these 9, then on average, in at least 80% of the images, the Dice reaches its bound." in done.stdout
    options = "--task", "binary", "--guarantee", "size.json", "--guarantee", "dice.json"
    command("measure", "predictions", *options, "--out", "cases.csv", cwd=tmp_path)
    lines = (tmp_path / "cases.csv").read_text().splitlines()
    assert lines[0] == "image,class,size,unit,expected_dice,size_low,size_high,dice_low"
    assert (lines[1], lines[-1]) == ("a1,1,10,pixels,1,2,18,0.714286", "empty,1,0,pixels,1,0,8,0")
    scores = json.loads(command("score", "predictions", "targets", *options, "--json", cwd=tmp_path).stdout)
    names = "size_coverage", "size_width", "size_width_control_constant", "dice_coverage", "dice_low"
    assert [scores[name] for name in names] == pytest.approx([8 / 9, 16, 16, 8 / 9, 20 / 28])


def test_nnunets_volumes_are_measured_in_millimetres_for_each_class(tmp_path):
    p = np.zeros((3, 4, 5, 6), np.float32)
    p[1, 1:3, 0:2, 2:5] = 0.8
    p[0] = 1 - p[1]
    save_volume(tmp_path / "predictions/=a.nii.gz", p.argmax(0).astype(np.uint8), spacing=(0.5, 1, 3))
    np.savez(tmp_path / "predictions/=a.npz", probabilities=p)
    cases, (found,) = measured(tmp_path, CLASSES)
    # The second class is absent, and rightly so.
    assert [list(row.values()) for row in cases] == [["'=a", "1", "18", "mm3", "0.8"], ["'=a", "2", "0", "mm3", "1"]]
    places = [found[f"{axis}_{end}"] for axis in "xyz" for end in ("min", "max")]
    assert (found["object"], found["size"], places) == ("1", "18", ["2", "4", "0", "1", "1", "2"])

    (tmp_path / "predictions/=a.npz").unlink()  # which leaves only the classes
    assert [(row["size"], row["expected_dice"]) for row in measured(tmp_path, CLASSES)[0]] == [("18", "1")]


def test_a_raster_is_measured_in_square_metres_where_it_has_data(tmp_path):
    p = bar(10, 0.9)
    p[0, :3] = -1
    save_raster(tmp_path / "predictions/a.tif", np.dstack([np.where(p < 0, -1, 1 - p), p]), nodata=-1)
    cases, objects = measured(tmp_path)
    assert cases[0]["unit"] == "m2" and column(cases, "size") == column(objects, "size") == [pytest.approx(700, 0.01)]


def test_class_0_is_measured_only_where_it_is_named_as_no_background():
    def classes(*names):
        return list(task_of("multiclass", Labels(class_names=names)).scoring.measured_classes())

    assert (classes("water", "forest"), classes("_background_", "cat"), classes("BG", "cat")) == ([0, 1], [1], [1])


def test_an_empty_prediction_and_an_empty_truth_count_as_failures(tmp_path):
    for number in range(4):
        write(tmp_path, f"missed{number}", bar(20, 0.4, number), bar(20, row=number))
        write(tmp_path, f"false{number}", bar(10, 0.6, number), bar(0))
    fit(tmp_path, "size"), fit(tmp_path, "dice")
    cases, objects = measured(tmp_path, MASKS, tmp_path / "size.json", tmp_path / "dice.json")
    assert column(cases, "expected_dice") == pytest.approx([0.6] * 8) and column(cases, "dice_low") == [0] * 8
    assert column(cases, "size_low") == [0] * 8 and min(column(cases, "size_high")[4:]) == pytest.approx(20)
    assert len(objects) == 4
    scores = score(tmp_path / "predictions", tmp_path / "targets", MASKS, None, Scoring())
    assert (scores["object_recall"], scores["false_objects"], scores["case_dice"]) == (0, 0.5, 0)


def test_a_class_that_is_too_rare_gets_an_interval_that_holds_everything(tmp_path):
    for number in range(6):
        predicted = (bar(10) + 2 * bar(5 * (number == 0), row=3)).astype(int)
        write(tmp_path, f"a{number}", np.eye(4, dtype=np.float32)[predicted], np.maximum(predicted, bar(10 + number)))
    guarantee = fit(tmp_path, "size", task=CLASSES)
    assert "Too few of these images hold class 2, class 3" in str(guarantee)
    cases, _ = measured(tmp_path, CLASSES, tmp_path / "size.json")
    assert (column(cases[:3], "size_low"), column(cases[:3], "size_high")) == ([5, 0, 0], [15, 320, 320])
    p = np.load(tmp_path / "predictions/a0.npz")["mean"]
    low, high = guarantee.apply(denseuq.decompose(p[None], draw_axes=1, class_axis=-1))
    assert low == pytest.approx([math.nan, 5, 0, 0], nan_ok=True) and high[1] == pytest.approx(15)


def write_faint_objects(folder):
    """Write nine cases with a sure object, a false speck, and a true object that is only suspected."""
    for number in range(9):
        mean = bar(30, 0.95) + bar(1, 0.6, row=3) + bar(4, 0.3 + number / 100, row=6)
        write(folder, f"a{number}", mean, bar(30) + bar(4, row=6))


def test_faint_objects_are_listed_as_far_as_the_promise_needs_them(tmp_path):
    write_faint_objects(tmp_path)
    assert len(measured(tmp_path)[1]) == 18
    # Each missed object costs a half, and (1 + 1) / 10 is just within 0.2. So the two faintest may go.
    guarantee = fit(tmp_path, "objects")
    assert "wholly misses on average at most 20% of an image's true objects" in guarantee.promise
    _, objects = measured(tmp_path, MASKS, tmp_path / "objects.json")
    assert [row["image"] for row in objects if row["y_min"] == "6"] == [f"a{number}" for number in range(2, 9)]
    assert {row["kept"] for row in objects} == {"1"}
    scores = score(tmp_path / "predictions", tmp_path / "targets", MASKS, None, Scoring(), guarantee=guarantee)
    assert [scores[name] for name in ("object_recall", "missed_objects", "false_objects_kept")] == [0.5, 1 / 9, 1]
    covered = guarantee.apply(maps_of(bar(30, 0.95) + bar(3, 0.4, row=4) + bar(3, 0.2, row=6))).covered
    assert covered.sum(1).tolist() == [30, 0, 0, 0, 3, 0, 0, 0]


def test_a_guarantee_calibrates_the_objects_and_drops_the_unlikely_ones(tmp_path):
    for number in range(40):  # the second object looks as sure as the first, but only one in four is real
        write(tmp_path, f"a{number:02}", bar(30, 0.95) + bar(12, 0.95, row=3), bar(30) + bar(12 * (number < 10), row=3))
    assert column(measured(tmp_path)[1], "probability")[1] > 0.8
    fit(tmp_path, "objects")
    first, second, *_ = measured(tmp_path, MASKS, tmp_path / "objects.json")[1]
    assert float(second["probability"]) == pytest.approx(0.25, abs=0.15)
    assert (first["kept"], second["kept"]) == ("1", "0")


def test_where_no_list_of_objects_keeps_the_promise_the_whole_image_is_kept(tmp_path):
    for number in range(9):
        write(tmp_path, f"a{number}", bar(30, 0.95), bar(30) + bar(4, row=6))
    guarantee = fit(tmp_path, "objects")
    assert "no sign of 50.0% of the true objects.\nFor the object, only checking the whole image" in str(guarantee)
    _, (_, rest, *_) = measured(tmp_path, MASKS, tmp_path / "objects.json")
    assert [rest[name] for name in ("object", "size", "x_max", "y_max", "kept")] == ["0", "320", "39", "7", "1"]
    assert guarantee.apply(maps_of(bar(3, 0.9))).covered.all()
    with pytest.raises(denseuq.InputError, match="is a hard mask"):
        guarantee.apply(maps_of(bar(3)))


def test_a_hard_mask_is_not_taken_for_a_sure_one():
    pairs = [(maps_of(bar(20, 1 - number / 100)), bar(20 - number)) for number in range(1, 10)]
    interval = denseuq.conformalize(pairs, task="binary", alpha=0.2, of="size")
    assert interval.apply(pairs[0][0])[0] > 18
    assert interval.apply(maps_of(bar(20))) == pytest.approx((12, 28))


def test_the_promise_says_what_the_labels_cannot_show(tmp_path):
    pairs = [(maps_of(bar(10, 0.9)), bar(10 + number) + 7 * bar(3, row=1)) for number in range(9)]
    interval = denseuq.conformalize(pairs, task="binary", alpha=0.2, of="size", ignore_index=7)
    assert interval.promise.endswith("the true size, counting only labelled pixels.")
    with pytest.warns(UserWarning, match="knows nothing of the errors there"):
        interval.apply(pairs[0][0])
    with pytest.raises(denseuq.InputError, match="has another size than its target"):
        denseuq.conformalize([(pairs[0][0], np.ones((16, 80)))] * 9, task="binary", alpha=0.2, of="size")


def test_no_data_is_never_measured(tmp_path):
    save_raster(tmp_path / "predictions/float.tif", np.where(bar(5, row=1), np.nan, bar(10, 0.9)), nodata=np.nan)
    assert column(measured(tmp_path)[0], "size") == [pytest.approx(1000, 0.01)]
    (tmp_path / "predictions/float.tif").unlink()
    for name, length in ("dry", 0), ("wet", 10):
        save_raster(tmp_path / f"predictions/{name}.tif", np.uint8(bar(length) + 255 * bar(5, row=1)), nodata=255)
    assert column(measured(tmp_path)[0], "size") == pytest.approx([0, 1000], 0.01)


def test_predictions_of_another_task_are_refused(tmp_path):
    write(tmp_path, "softmax", np.full((8, 8, 4), 0.25))
    with pytest.raises(denseuq.InputError, match="give --task multiclass"):
        measured(tmp_path)
    (tmp_path / "predictions/softmax.npz").unlink()
    greys = np.arange(256).reshape(16, 16)
    for values, message in (255 * bar(5), "for masks use --task binary"), (greys, "nearly every grey"):
        Image.fromarray(np.uint8(values)).save(tmp_path / "predictions/mask.png")
        with pytest.raises(denseuq.InputError, match=message):
            measured(tmp_path, CLASSES)


def cup_to_disc(labels):
    return int((labels == 2).sum()) / int((labels > 0).sum())


def eye(rng, doubt):
    """Return maps whose cup ends somewhere along a stretch of this length, and a truth drawn from them."""
    cup = np.interp(np.arange(100), [50 - doubt, 50 + doubt], [1, 0])
    p = np.stack([0 * cup, 1 - cup, cup], -1)[None].repeat(2, 0)
    return denseuq.decompose(p[None], draw_axes=1, class_axis=-1), 1 + (p[..., 2] > rng.random())


def test_any_function_of_the_classes_gets_an_interval_that_follows_its_doubt(tmp_path):
    rng = np.random.default_rng(0)
    pairs = [eye(rng, rng.uniform(2, 40)) for _ in range(300)]
    interval = denseuq.conformalize(pairs[:150], task="multiclass", alpha=0.1, of=cup_to_disc)
    scores = denseuq.Evaluator("multiclass", guarantee=interval, scores=["function_coverage", "function_width"])
    for pair in pairs[150:]:
        scores.update(*pair)
    assert 0.85 < scores.compute()["function_coverage"] < 0.97
    # The true ratio is even between 0.5 - doubt / 100 and 0.5 + doubt / 100.
    for doubt in 10, 40:
        low, high = interval.apply(eye(rng, doubt)[0])
        assert (low, high) == pytest.approx((0.5 - 0.009 * doubt, 0.5 + 0.009 * doubt), abs=0.04)
    nothing = denseuq.decompose(np.eye(3)[np.zeros((1, 2, 100), int)], draw_axes=1, class_axis=-1)
    assert interval.apply(nothing) == (-math.inf, math.inf)

    interval.save(tmp_path / "g.json")
    assert denseuq.Guarantee.load(tmp_path / "g.json", of=cup_to_disc).apply(pairs[0][0]) == interval.apply(pairs[0][0])
    for of, message in (None, "which no file can hold"), (np.sum, "and not of sum"):
        with pytest.raises(denseuq.InputError, match=message):
            denseuq.Guarantee.load(tmp_path / "g.json", of=of)


def test_a_batch_gives_the_intervals_of_its_images():
    pairs = [(maps_of(bar(10, 0.5 + number / 20)), bar(10 - number)) for number in range(1, 10)]
    interval = denseuq.conformalize(pairs, task="binary", alpha=0.2, of="size")
    batch = denseuq.decompose(np.stack([maps.mean for maps, _ in pairs])[None], draw_axes=1)
    assert np.transpose(interval.apply(batch)).tolist() == [list(interval.apply(maps)) for maps, _ in pairs]


def test_groups_annotators_and_delta_count_as_for_pixels(tmp_path):
    write_bars(tmp_path)
    with pytest.raises(denseuq.InputError, match="needs at least 19 labelled images"):  # log(30) / log(1.2)
        fit(tmp_path, "size", delta=0.1)
    for name, extra in ("first", 0), ("second", 10):
        (tmp_path / "targets" / name).mkdir()
        for number in range(1, 10):
            Image.fromarray(np.uint8(255 * bar(10 + number + extra))).save(tmp_path / f"targets/{name}/a{number}.png")
    for file in *(tmp_path / "targets").glob("*.png"), tmp_path / "predictions/empty.npz":
        file.unlink()
    guarantee = fit(tmp_path, "size")
    assert guarantee.rules[1].constant_reach == 17 and "an annotator drawn at random" in guarantee.promise
    (tmp_path / "targets/dataset.yaml").write_text("groups: {x: [a1, a2, a3], y: [a4, a5, a6], z: [a7, a8, a9]}")
    with pytest.raises(denseuq.InputError, match=r"at least 4 labelled groups of images .* there are 3"):
        fit(tmp_path, "size")


def test_a_guarantee_is_refused_where_it_does_not_belong(tmp_path, trained, scenes_for):
    write_bars(tmp_path)
    size, _, _ = (fit(tmp_path, of, alpha=0.5) for of in ("size", "objects", "pixels"))
    for names, message in (["size", "size"], "one of each kind"), (["pixels"], "is for predict"):
        with pytest.raises(denseuq.InputError, match=message):
            measured(tmp_path, MASKS, *(tmp_path / f"{name}.json" for name in names))
    with pytest.raises(denseuq.InputError, match="name one with --objects"):
        measure(tmp_path / "predictions", MASKS, tmp_path / "cases.csv", None, [tmp_path / "objects.json"])
    with pytest.raises(denseuq.InputError, match="depth has no sizes"):
        measured(tmp_path, task_of("depth"))
    model = denseuq.load(trained("md", task="binary", count=10))
    with pytest.raises(denseuq.InputError, match="give it to denseuq measure"):
        model.predict(np.zeros((32, 32, 3), np.uint8), guarantee=size)
    with pytest.raises(denseuq.InputError, match="trained or calibrated the model"):
        model.conformalize(scenes_for("binary", 10), alpha=0.5, of="dice")
    save_raster(tmp_path / "predictions/map.tif", np.dstack([1 - bar(10), bar(10)]))
    with pytest.raises(denseuq.InputError, match=r"map\.tif.*for sizes in pixels, and this prediction has them in m2"):
        measured(tmp_path, MASKS, tmp_path / "size.json")
    assert not (tmp_path / "cases.csv").exists()


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"mean": bar(3, 7)}, "apply a sigmoid"),
        ({"mean": bar(3, np.nan)}, "between 0 and 1"),
        ({"mean": bar(3), "epistemic": bar(3, np.inf)}, "must be finite"),
        ({"mean": bar(3), "epistemic": np.zeros((2, 2))}, "shaped like `mean`"),
        ({"mean": np.zeros(5)}, "one image or one volume"),
    ],
)
def test_a_bad_prediction_is_named(tmp_path, arrays, message):
    write(tmp_path, "good", bar(3))
    np.savez(tmp_path / "predictions/bad.npz", **arrays)
    with pytest.raises(denseuq.InputError, match=rf"bad\.npz.*{message}"):
        measured(tmp_path)


def test_notes_in_an_earlier_table_are_kept(tmp_path, caplog):
    write(tmp_path, "a", bar(3))
    measured(tmp_path), measured(tmp_path)
    assert not (tmp_path / "cases.1.csv").exists()
    noted = (tmp_path / "cases.csv").read_text().replace("pixels", "looks wrong")
    (tmp_path / "cases.csv").write_text(noted)
    with caplog.at_level(logging.WARNING):
        measured(tmp_path)
    assert (tmp_path / "cases.1.csv").read_text() == noted and "is kept as" in caplog.text
