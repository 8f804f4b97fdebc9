"""Known probabilities are miscalibrated in the way that each calibrator models, and it has to undo that."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import entropy
from support import task_for

from denseuq import InputError, Maps
from denseuq.calibration.probabilities import BernoulliCalibrators
from denseuq.calibration.stored import Calibration, read_calibration
from denseuq.calibration.temperature import KNOTS, Temperature
from denseuq.data.target import Target
from denseuq.metrics.statistics import collect
from denseuq.tasks.scoring import ScoringOptions
from denseuq.uncertainty.maps import planes_of

SIDE = 48
MASKS = BernoulliCalibrators()


def sample_pixels(planes, labels, rng):
    return MASKS.sample(planes, Target.of(labels * np.uint8(255)), rng)


def maps_of(mean, share):
    mean = mean.astype(np.float32)
    total = entropy([mean, 1 - mean], base=2)
    epistemic = (share * total).astype(np.float32)
    return Maps(mean, total, total - epistemic, epistemic, np.zeros_like(total))


def images(spoil, count, seed):
    """(maps, true probabilities, labels drawn from those)."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        logits, share = rng.normal(-0.5, 2, (SIDE, SIDE)), 10 ** rng.uniform(-2, 0, (SIDE, SIDE))
        yield maps_of(spoil(logits, share), share), expit(logits), rng.random(logits.shape) < expit(logits)


def distances(spoil):
    """The mean distance from the true probabilities on new images, by calibrator."""
    rng = np.random.default_rng(0)
    fitted = MASKS.fit([sample_pixels(planes_of(m), y, rng) for m, _, y in images(spoil, 150, 1)], {})
    ((maps, truth, _),) = images(spoil, 1, 2)
    found = {"none": maps.mean} | {name: MASKS.apply(fitted, name, maps).mean for name in fitted.names}
    return fitted, {name: np.abs(p - truth).mean() for name, p in found.items()}


@pytest.mark.parametrize("factor", [2.5, 0.4])
def test_every_temperature_undoes_scaled_logits(factor):
    fitted, off = distances(lambda logits, _: expit(factor * logits))
    assert np.exp(fitted.temperatures["temperature"].overall) == pytest.approx(factor, rel=0.03)
    assert off["none"] > 0.1 and max(off["temperature"], off["logit"], off["dense"]) < 0.01


def test_smoothing_undoes_labels_that_are_flipped_at_random():
    rng, samples = np.random.default_rng(0), []
    for maps, _, labels in images(lambda logits, _: expit(logits), 150, 1):
        samples.append(sample_pixels(planes_of(maps), labels ^ (rng.random(labels.shape) < 0.1), rng))
    fitted = MASKS.fit(samples, {})
    assert fitted.smoothing == pytest.approx(0.2, abs=0.015)
    assert MASKS.apply(fitted, "smoothing", maps_of(np.array([[1.0, 0.25]]), 0)).mean[0] == pytest.approx(
        [0.9, 0.3], abs=0.01
    )


def test_the_logit_control_undoes_overconfidence_on_one_side_which_one_temperature_cannot():
    _, off = distances(lambda logits, _: expit(np.where(logits > 0, 3 * logits, logits)))
    assert off["logit"] < 0.015 and off["temperature"] > 0.05


def test_only_dense_undoes_overconfidence_that_follows_the_epistemic_map():
    _, off = distances(lambda logits, share: expit(logits * 4 * share**0.5))
    assert off["dense"] < 0.01 and min(off["logit"], off["temperature"]) > 0.05


def test_variance_scaling_restores_the_coverage_of_intervals():
    rng, depth = np.random.default_rng(0), task_for("depth").scoring
    variance = rng.uniform(0.01, 0.1, (200, 200)).astype(np.float32)
    truth = (5 + rng.normal(size=variance.shape) * np.sqrt(variance)).astype(np.float32)
    planes = {"mean": np.full_like(truth, 5), "total": variance / 4}
    before = collect([("x", depth.measure_image("x", planes, Target.of(truth), None, ScoringOptions()))]).scores(
        depth.summarise
    )
    assert before["squared_z"] == pytest.approx(4, rel=0.02) and before["coverage_90"] == pytest.approx(0.589, abs=0.01)
    rules = ScoringOptions(calibration=Calibration(variance_factor=before["squared_z"]))
    after = collect([("x", depth.measure_image("x", planes, Target.of(truth), None, rules))]).by_calibrator()[
        "variance"
    ]
    assert after.scores(depth.summarise)["coverage_90"] == pytest.approx(0.9, abs=0.005)


WEIGHTS = st.floats(-6, 6)


@given(WEIGHTS, st.lists(WEIGHTS, min_size=len(KNOTS), max_size=len(KNOTS)), WEIGHTS, WEIGHTS, st.floats(0, 1))
def test_no_calibrator_changes_the_mask_or_the_share_of_a_part(overall, by_logit, background, foreground, smoothing):
    half = np.float32(0.5)
    mean = np.float32([[0, 1e-30, 0.2, np.nextafter(half, 0 * half), half, np.nextafter(half, 2 * half), 0.9, 1]])
    by_cue = dict.fromkeys(("epistemic", "near", "image"), (background, foreground))
    dense = Temperature(overall=overall, by_logit=by_logit, by_cue=by_cue)
    for name in "smoothing", "dense":
        maps = MASKS.apply(Calibration(smoothing=smoothing, temperatures={"dense": dense}), name, maps_of(mean, 0.25))
        assert np.array_equal(np.sign(maps.mean - half), np.sign(mean - half))
        assert np.array_equal(
            task_for("sod").scoring.to_image(maps.mean) > 127, task_for("sod").scoring.to_image(mean) > 127
        )
        np.testing.assert_allclose(maps.total, entropy([maps.mean, 1 - maps.mean], base=2), atol=1e-6)
        np.testing.assert_allclose(maps.epistemic[:, 2:-1], maps.total[:, 2:-1] / 4, rtol=1e-5, atol=1e-30)
        np.testing.assert_allclose(maps.aleatoric + maps.epistemic, maps.total, atol=1e-6)


def test_it_is_stored_whole_and_names_what_it_lacks(tmp_path):
    fitted, _ = distances(lambda logits, _: expit(2 * logits))
    fitted.save(tmp_path / "calibration.json")
    assert read_calibration(tmp_path / "calibration.json") == fitted
    with pytest.raises(InputError, match="did you mean 'dense'"):
        fitted.require("dens")
    with pytest.raises(InputError, match="no validation images"):
        Calibration().require("dense")
