"""What depth and deblurring share: Gaussian heads, and the scores of variance maps."""

import math

import numpy as np
import pytest
import torch
from scipy.integrate import quad
from scipy.stats import norm
from support import all_labelled, small_runs, task_for
from support import denseuq as command

import denseuq
from denseuq.config.labels import Labels
from denseuq.config.study import Scenes, Scoring
from denseuq.data.scenes import write_scenes
from denseuq.engine.description import calibration_of, read_description
from denseuq.evaluation.files import score
from denseuq.methods.configured import ConfiguredModel
from denseuq.methods.losses import losses
from denseuq.methods.noise.base import Gaussian, negative_log_likelihood
from denseuq.methods.passes import TrainingBatch
from denseuq.metrics.calibration import interval_scores, interval_sums
from denseuq.metrics.statistics import collect
from denseuq.metrics.uncertainty_scores import map_scores
from denseuq.networks.split_network import Inputs
from denseuq.tasks.objective import TargetBatch
from denseuq.tasks.registry import task_of
from denseuq.tasks.regression import judge_variances
from denseuq.tasks.scoring import ScoringOptions
from denseuq.training.folder import train_run
from denseuq.uncertainty.decomposition import Draw
from denseuq.uncertainty.maps import Moments, pack, unpack_maps, unpack_moments


def test_nll_crps_and_coverage_against_their_definitions():
    residual, deviation = np.array([0.1, -1.7, 5.0]), np.array([0.5, 1, 2])

    def crps(error, scale):
        return (
            quad(lambda x: norm.cdf(x, 0, scale) ** 2, -30, error)[0]
            + quad(lambda x: norm.sf(x, 0, scale) ** 2, error, 30)[0]
        )

    assert collect([("x", interval_sums(residual, deviation**2))]).scores(interval_scores) == pytest.approx(
        {
            "nll": -norm.logpdf(residual, 0, deviation).mean(),
            "crps": np.mean(list(map(crps, residual, deviation))),
            "squared_z": (0.04 + 2.89 + 6.25) / 3,
            **{"coverage_50": 1 / 3, "coverage_90": 1 / 3, "coverage_95": 2 / 3},
        }
    )


def test_pavpu_takes_variances_as_shares_of_the_scale():
    variance, wrong = np.float32([1, 3, 1, 9]), np.array([False, False, True, True])

    def pavpu(scale):
        row = judge_variances(
            "x", {"total": variance}, wrong[:, None] * 1.0, wrong, np.arange(4), ScoringOptions((0.5, 0.5), scale=scale)
        )
        return collect([("x", row)]).scores(map_scores).get("pavpu")

    assert [pavpu(scale) for scale in (4, 10, None)] == [2 / 4, 3 / 4, None]


def test_equation_7():
    assert negative_log_likelihood(torch.tensor(0.0), torch.tensor(-5.0)) == -2.5
    assert negative_log_likelihood(torch.tensor(3.0), torch.tensor(4.0).log()).item() == pytest.approx(
        9 / 8 + math.log(2)
    )
    head, zeros = Gaussian(task_for("deblur").objective), torch.zeros(1, 3, 1, 1)
    assert head.pixel_loss(None, torch.tensor(-100.0))(zeros + 1, zeros).isfinite().all()


@pytest.mark.parametrize(("task", "centre", "deviation"), [("deblur", 0.5, 0.1), ("depth", 5, 0.05)])
def test_a_head_settles_on_the_variance_of_the_known_residuals(task, centre, deviation):
    objective, generator = task_for(task).objective, torch.Generator().manual_seed(0)
    target = centre + deviation * torch.randn(1, objective.channels, 100, 100, generator=generator)
    if task == "depth":
        target[..., :50] = 0
    head, output = Gaussian(objective), objective.to_output(torch.full_like(target, centre))
    target = TargetBatch(target, (target[:, :1] != 0).float())
    raw = torch.zeros(1, 1, 1, 1, requires_grad=True)
    for _ in range(60):
        raw.data -= torch.autograd.grad(head.fit_to_residual(raw, output, target)["loss"], raw)[0]
    draw = objective.prediction(output, head.output_variance(raw))
    assert draw.variance.mean().item() == pytest.approx(deviation**2, rel=0.05)
    either_side = [[Draw(draw.value * factor)] for factor in (0.99, 1.01)]
    assert target.mean_of(head.sampled_level(either_side, target)[:, None]).item() == pytest.approx(
        head.level(raw).item(), rel=0.02
    )


@pytest.mark.parametrize("task", ["depth", "deblur"])
def test_the_fitted_variance_leaves_the_mean_untouched(task):
    torch.manual_seed(0)
    model = ConfiguredModel(small_runs("base", task=task)[0], None, 2)
    target = torch.rand(2, model.objective.channels, 32, 32)
    terms = losses(
        model,
        TrainingBatch(Inputs(torch.rand(2, 3, 32, 32)), all_labelled(target), torch.arange(2), 1),
        model.settings.training,
    )
    terms["residual_nll"].backward()
    reached = {name for name, weight in model.named_parameters() if weight.grad is not None}
    assert reached == {name for name, _ in model.named_parameters() if ".variance." in name} != set()


@pytest.mark.parametrize(("task", "kind"), [("depth", "depth"), ("deblur", "blur")])
def test_the_scenes_have_the_noise_that_they_state(tmp_path, task, kind):
    write_scenes(Scenes(kind=kind, count=1, seed=0, ambiguous=1, label_rate=0.5), tmp_path / "a")
    name = "scene-0-00000.png"

    def read(path):
        return task_for(task).targets.read(path).values[0]

    stated = read(tmp_path / "a/deviation" / name)
    if task == "depth":
        for rate in 0, 1:
            write_scenes(Scenes(kind=kind, count=1, seed=0, ambiguous=1, label_rate=rate), tmp_path / str(rate))
        far, near = (read(tmp_path / f"{rate}/targets" / name) for rate in (0, 1))
        np.testing.assert_allclose((far - near)[far > 0] / 2, stated[far > 0], atol=0.002)
    else:
        rest = np.diff(read(tmp_path / "a/targets" / name).astype(float), axis=2)[stated[..., 0] > 0]
        assert (rest.var() / 2) ** 0.5 == pytest.approx(math.hypot(stated.max(), 0.7 * 0.02 * 255), rel=0.1)
    assert stated.any()


@pytest.mark.parametrize(
    ("task", "metric", "options"), [("depth", "abs_rel", ["--depth-scale", 256]), ("deblur", "psnr", [])]
)
def test_predict_writes_what_score_reads(scenes_for, tmp_path, task, metric, options):
    data, run, out = scenes_for(task, 6), tmp_path / "run", tmp_path / "out"
    trained = command(
        "train", data, "--task", task, "--method", "md", "--recipe", "demo", "--epochs", 1, "--out", run, *options
    )
    assert metric in trained.stdout, trained.stderr
    assert command("predict", run, data, "--out", out).returncode == 0
    scaled = task_of(task, Labels(depth_scale=256 if options else None))
    from_arrays = score(out, data, scaled, None, Scoring())
    assert {"pavpu", "nll", "crps", "coverage_90", "ause", "ause_epistemic"} <= from_arrays.keys()
    for path in out.glob("*.npz"):
        path.unlink()
    assert score(out, data, scaled, None, Scoring())[metric] == pytest.approx(from_arrays[metric], rel=1e-3)


def test_the_scale_is_a_quantile_of_the_validation_images(trained, scenes_for):
    run = trained("tta", task="deblur", count=6)
    description = read_description(run)
    (name,) = description.validation_names
    total = denseuq.load(run).predict(scenes_for("deblur", 6) / f"images/{name}.png").total
    assert calibration_of(run).variance_scale == pytest.approx(np.quantile(total, 0.95))


def test_a_colour_image_is_stored_without_its_zero_planes():
    zero, one = np.zeros((2, 4), np.float32), np.ones((2, 4), np.float32)
    maps = unpack_maps(pack(unpack_moments(pack(Moments(np.ones((2, 4, 3), np.float32), one, zero, zero))).decompose()))
    assert (maps.total.tolist(), maps.latent.tolist()) == (one.tolist(), zero.tolist())


def test_a_scene_eight_times_as_large_in_a_unit_of_eight_gives_the_same_maps_scaled(scenes_for, tmp_path):
    data, found = scenes_for("depth", 6), []
    for unit in 1, 8:
        train_run(
            data,
            tmp_path / str(unit),
            small_runs("md", f"network.depth_unit={unit}", task="depth"),
            Labels(depth_scale=1000 / unit),
        )
        maps = denseuq.load(tmp_path / str(unit)).predict(data / "images/scene-7-00000.png")
        found.append([maps.mean / unit, maps.total / unit**2, maps.epistemic / unit**2])
    np.testing.assert_allclose(*found, rtol=1e-4)
