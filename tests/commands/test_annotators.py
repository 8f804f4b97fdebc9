"""Several annotators, from their folders through training to samples and their scores."""

import logging
import shutil

import numpy as np
import pytest
from PIL import Image
from saving import checked, declare, folder_of, photograph, save
from support import denseuq as command
from support import prepare_folder, small_runs, task_for

import denseuq
from denseuq import InputError
from denseuq.config.study import Scoring
from denseuq.data.folder import open_folder
from denseuq.engine.batches import View, open_dataset
from denseuq.engine.description import calibration_of
from denseuq.evaluation.files import score
from denseuq.predicting import predict
from denseuq.training.calibration import fit_calibration
from denseuq.training.folder import train_run
from denseuq.uncertainty.maps import planes_of

WIDTHS = {"ann": 8, "ben": 16, "cy": 0}


def stripe(width):
    return np.uint8(255) * (np.indices((24, 32))[1] < width)


def annotated(root, count=3, targets="targets"):
    for number in range(count):
        save(root / f"images/{number}.png", photograph(number))
        for name, width in WIDTHS.items():
            save(root / targets / name / f"{number}.png", stripe(width))
    return root


def read(root):
    return [target for _, _, target in open_folder(root, task_for("binary").targets).read(1)]


def scored(predictions, targets, task="binary"):
    return score(predictions, targets, task_for(task), None, Scoring())


@pytest.mark.parametrize("targets", ["targets", "masks"])
def test_each_subfolder_of_the_targets_is_an_annotator(tmp_path, targets):
    pairs, lines, problems, warnings = checked(annotated(tmp_path, targets=targets))
    assert (pairs, problems, warnings) == (3, [], []) and "annotators: 3 (ann, ben, cy)" in lines
    np.testing.assert_array_equal(read(tmp_path)[2].values, [stripe(width) for width in WIDTHS.values()])


def test_the_encoding_is_settled_from_all_annotators_together(tmp_path):
    save(annotated(tmp_path) / "targets/ben/0.png", stripe(16) // 255)
    save(tmp_path / "targets/.ipynb_checkpoints/0.png", stripe(3))
    assert read(tmp_path)[0].values.max((1, 2)).tolist() == [255, 255, 0]


def test_an_annotator_may_skip_an_image_but_an_image_needs_one(tmp_path):
    (annotated(tmp_path) / "targets/ann/1.png").unlink()
    pairs, _, problems, (warning,) = checked(tmp_path)
    assert (pairs, problems) == (3, []) and "1.png: has no target in ann" in warning
    assert [target.annotators for target in read(tmp_path)] == [3, 2, 3]
    save(tmp_path / "images/7.png", photograph(7))
    save(tmp_path / "targets/cy/9.png", stripe(0))
    assert sorted(problem.split("/")[-1][:20] for problem in checked(tmp_path)[2]) == [
        "7.png: has no target",
        "9.png: has no image ",
    ]


def test_annotators_must_agree_on_the_size(tmp_path):
    save(annotated(tmp_path) / "targets/ben/0.png", stripe(8)[::2, ::2])
    (problem,) = checked(tmp_path)[2]
    assert "ben/0.png" in problem and "must be as large as the other annotators' targets" in problem


def test_a_training_step_reads_one_annotator_with_their_own_gaps(tmp_path):
    save(annotated(tmp_path / "data") / "targets/ben/0.png", np.where(stripe(4), 100, stripe(16)).astype(np.uint8))
    (tmp_path / "data/dataset.yaml").write_text("ignore_index: 100")
    prepared = prepare_folder(tmp_path / "data", tmp_path / "prepared.npz", "binary", None)
    with open_dataset(prepared, task_for("binary").targets) as data:
        batch = data.batch([0] * 3, [View(annotator=place) for place in (0.33, 0.34, 0.99)])
    assert (batch.values[:, 0] > 0).sum(1).tolist() == [8, 12, 0]
    assert batch.labelled[:, 0].sum(1).tolist() == [32, 28, 32]


def test_any_models_samples_are_scored(tmp_path, caplog):
    annotated(tmp_path / "data")
    (tmp_path / "out").mkdir()
    for number in range(3):
        np.savez(tmp_path / f"out/{number}.npz", mean=stripe(8) / 255, samples=[stripe(8) > 0] * 3, mask=stripe(1))
    with caplog.at_level(logging.WARNING):
        scores = scored(tmp_path / "out", tmp_path / "data/targets")
    # Across: 0, 1/2 and 1. Among the labels: 1/2, 1 and 1, each twice in nine.
    assert (scores["ged"], scores["hm_iou"], scores["iou"]) == pytest.approx((1 - 5 / 9, 1 / 2, 1 / 2))
    assert "usually 16; these images have 3" in caplog.text
    for samples, message in (np.zeros((24, 32, 3)), "must be shaped"), ([stripe(8)], "masks of 0 and 1"):
        np.savez(tmp_path / "out/0.npz", mean=stripe(8) / 255, samples=samples)
        with pytest.raises(InputError, match=f"0.npz.*: `samples`.*{message}"):
            scored(tmp_path / "out", tmp_path / "data")


def test_the_photographs_of_another_layout_are_no_annotator(tmp_path):
    for folder in "data/images", "data/truth", "out":
        save(tmp_path / folder / "0.png", stripe(8))
    with pytest.raises(InputError, match="has no target"):
        scored(tmp_path / "out", tmp_path / "data")


@pytest.mark.parametrize(("task", "method"), [("binary", "ssn"), ("multiclass", "mixture"), ("depth", "md")])
def test_from_a_folder_of_annotators_to_samples_and_their_scores(scenes_for, tmp_path, task, method):
    data, out = tmp_path / "data", tmp_path / "out"
    shutil.copytree(scenes_for(task, 10) / "images", data / "images")
    for path in (scenes_for(task, 10) / "targets").iterdir():
        save(data / "targets/first" / path.name, Image.open(path))
        save(data / "targets/second" / path.name, Image.open(path).transpose(Image.Transpose.FLIP_LEFT_RIGHT))
    runs = small_runs(method, "training.validation_fraction=0.2", task=task)
    assert train_run(data, tmp_path / "run", runs, task_for(task).labels)["n"] == 2
    assert calibration_of(tmp_path / "run").names
    assert predict(tmp_path / "run", [data], out, 3, samples=16) == (10, [])

    image = min((data / "images").iterdir())
    with np.load(out / f"{image.stem}.npz") as arrays:
        np.testing.assert_array_equal(arrays["samples"], denseuq.load(tmp_path / "run").draws(image, 16, seed=3))
        if task != "depth":
            written = np.asarray(Image.open(out / image.name))
            np.testing.assert_allclose(written, arrays["mask"] * (255 if task == "binary" else 1), atol=0.501)
    scores = scored(out, data, task)
    assert ({"ged", "hm_iou", "annotator_correlation_aleatoric"} <= scores.keys()) == (task != "depth")
    apart = [scored(out, data / "targets" / name, task)["nll"] for name in ("first", "second")]
    assert scores["nll"] == pytest.approx(np.mean(apart), rel=0.02 if task == "depth" else 1e-6)

    predict(tmp_path / "run", [image], tmp_path / "alone", 3, samples=16)
    with_annotators, without = (Image.open(place / "panels" / image.name) for place in (out, tmp_path / "alone"))
    assert with_annotators.height > without.height


@pytest.mark.parametrize("count", [0, 257])
def test_a_number_of_samples_past_the_limit_is_refused(trained, scenes, tmp_path, count):
    done = command("predict", trained("base"), scenes, "--out", tmp_path / "out", "--samples", count)
    assert done.returncode and "from 1 to 256" in done.stderr and not (tmp_path / "out").exists()
    with pytest.raises(InputError, match="from 1 to 256"):
        denseuq.load(trained("base")).draws(photograph(0), count)


VOTES = np.repeat([0, 1, 2, 3], 8)[None].repeat(24, 0)  # of three annotators


def maps_with(probabilities):
    """The maps of a model that gives these probabilities to the pixels with 0, 1, 2 and 3 votes."""
    return denseuq.decompose(np.float32(probabilities)[VOTES][None, None])


def test_votes_in_one_mask_are_judged_as_the_voters_own_masks_are(tmp_path):
    votes = folder_of(tmp_path / "votes", [np.uint8(85 * VOTES)], declared="graded: true")
    save(tmp_path / "voters/images/0.png", photograph(0))
    for voter in range(3):
        save(tmp_path / f"voters/targets/{voter}/0.png", np.uint8(255 * (voter < VOTES)))
    maps = maps_with([0.05, 0.1, 0.75, 0.9])
    (tmp_path / "out").mkdir()
    maps.save(tmp_path / "out/0.npz")
    of_votes = scored(tmp_path / "out", votes)
    of_voters = scored(tmp_path / "out", tmp_path / "voters")
    # A third of the votes on the two middle stripes go against the prediction.
    assert of_votes["overconfidence"] == pytest.approx((2 / 3) / (0.05 + 0.1 + 0.25 + 0.1), rel=2e-3)
    assert of_votes["annotator_correlation_aleatoric"] == pytest.approx(
        np.corrcoef(maps.aleatoric[0], np.isin(VOTES[0], (1, 2)))[0, 1], rel=2e-3
    )
    for name in "overconfidence", "ece", "nll", "brier", "annotator_correlation_aleatoric":
        assert of_votes[name] == pytest.approx(of_voters[name], rel=1e-3)
    assert of_votes["dice"] == 1 and "ged" not in of_votes
    in_python = denseuq.score([(maps, votes / "targets/0.png")], task="binary")
    assert in_python["overconfidence"] == pytest.approx(of_votes["overconfidence"], rel=2e-3)

    declare(votes, "graded: false\nforeground: [170, 255]")
    of_the_majority = scored(tmp_path / "out", votes)
    assert of_the_majority["overconfidence"] == 0 and "annotator_correlation_aleatoric" not in of_the_majority


def test_a_temperature_is_fitted_to_the_votes_of_a_prepared_set(tmp_path):
    folder_of(tmp_path / "data", [np.uint8(85 * VOTES)], declared="graded: true")
    prepared = prepare_folder(tmp_path / "data", tmp_path / "prepared.npz", "binary", None)
    task = task_for("binary")
    with open_dataset(prepared, task.targets) as data:
        target = data.target(0)
    # Twice the logits of a third and of two thirds.
    planes = planes_of(maps_with([1e-6, 0.2, 0.8, 1 - 1e-6]))
    calibration = fit_calibration(task, [("0", planes, target)], held_out=True)
    calibrated = task.calibrators.probabilities(calibration, "temperature", planes)
    np.testing.assert_allclose(calibrated, VOTES / 3, atol=0.01)


def test_counts_of_votes_are_not_taken_for_shares(tmp_path):
    (problem,) = checked(folder_of(tmp_path, [np.uint8(VOTES)], declared="graded: true"))[2]
    assert "seem to count votes" in problem
