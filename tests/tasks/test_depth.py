import math

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.ndimage import gaussian_filter
from support import SHARED, dataset, needs_shared, prepare_folder, read_metres, task_for, training

from denseuq import InputError
from denseuq.config.labels import Labels
from denseuq.config.recipe import Augment
from denseuq.data.target import Target
from denseuq.engine.device import Device
from denseuq.metrics.statistics import collect
from denseuq.tasks.depth import scoring as protocols
from denseuq.tasks.depth.objective import dissimilarity
from denseuq.tasks.objective import TargetBatch
from denseuq.tasks.registry import task_of
from denseuq.tasks.scoring import ScoringOptions
from denseuq.training.augmentation import augmented

DEPTH = task_for("depth")
objective, scoring = DEPTH.objective, DEPTH.scoring


def loss(output, metres, structure_weight=1):
    return objective.loss(
        output,
        TargetBatch(metres, (metres > 0).float()),
        objective.pixel_loss,
        training(structure_weight=structure_weight),
    )


def saved(path, values, dtype):
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(np.array(values, dtype)).save(path)
    return path


def scores(*images, protocol=None):
    rows = [
        (
            "x",
            scoring.measure_image(
                "x",
                {"mean": np.float32(mean)},
                DEPTH.targets.from_array(np.float32(true)),
                None,
                ScoringOptions(protocol=protocol),
            ),
        )
        for mean, true in images
    ]
    return collect(rows).scores(scoring.summarise)


def planes(*rows):
    return torch.tensor(rows, dtype=torch.float32)[None, None]


def test_every_encoding_reads_as_metres(tmp_path):
    assert read_metres(saved(tmp_path / "a.png", [[0, 2000, 40_000]], np.uint16)).tolist() == [[0, 2, 40]]
    assert read_metres(saved(tmp_path / "b.png", [[512]], np.uint16), 256).item() == 2
    assert read_metres(saved(tmp_path / "c.png", [[51]], np.uint8), 25.5).item() == 2
    assert read_metres(saved(tmp_path / "d.tif", [[np.nan, -1, np.inf, 2]], np.float32), 1).tolist() == [[0, 0, 0, 2]]


@pytest.mark.parametrize(
    ("values", "dtype", "cause"),
    [
        ([[51]], np.uint8, "8-bit.*--depth-scale"),
        ([[[9, 0, 200]]], np.uint8, "colour"),
    ],
)
def test_depth_of_unknown_unit_is_refused(tmp_path, values, dtype, cause):
    with pytest.raises(InputError, match=rf"odd\.tif: .*{cause}"):
        read_metres(saved(tmp_path / "odd.tif", values, dtype))


@pytest.mark.parametrize(("task", "scale"), [("sod", 256), ("depth", 0), ("depth", math.nan)])
def test_a_scale_that_means_nothing_is_refused(task, scale):
    with pytest.raises(InputError, match="depth_scale"):
        task_of(task, Labels.read({"depth_scale": scale}, "options"))


def test_resizing_and_rotating_never_blend_a_depth_with_a_gap(tmp_path):
    sparse = 4000 * (np.random.default_rng(0).random((50, 70)) < 0.3)
    saved(tmp_path / "targets/a.png", sparse, np.uint16)
    saved(tmp_path / "images/a.png", sparse, np.uint8)
    prepare_folder(tmp_path, tmp_path / "out.npz", "depth")
    with dataset(tmp_path / "out.npz", task="depth") as data:
        target = data.batch([0]).target(objective, Device(torch.device("cpu"), bfloat16=False))
    _, turned = augmented(torch.rand(1, 3, 32, 32), target, Augment(rotate=30, crop=0.2), objective.resampling)
    assert target.values.unique().tolist() == turned.values.unique().tolist() == [0, 4]
    assert torch.equal(turned.labelled > 0, turned.values > 0)


def test_accuracy_by_hand():
    logs = np.log([1.1, 1.5, 0.5])
    assert scores(([[7, 1.1, 3, 4.5]], [[0, 1, 2, 9]])) == pytest.approx(
        {
            **{"delta1": 1 / 3, "delta2": 2 / 3, "delta3": 2 / 3, "abs_rel": (0.1 + 0.5 + 0.5) / 3},
            "rmse": math.sqrt((0.01 + 1 + 20.25) / 3),
            "silog": 100 * math.sqrt((logs**2).mean() - logs.mean() ** 2),
        }
    )


def test_a_near_pixel_that_is_wrong_by_its_ratio_shows_in_the_relative_deviation():
    maps = {"mean": np.float32([[1, 1, 8, 8]]), "total": np.float32([[0.3, 0.2, 0.5, 1.2]]) ** 2}
    true, regions = np.float32([[1.5, 1, 8.5, 9]]), np.arange(4)[None]
    row = scoring.measure_image("x", maps, Target.of(true), regions, ScoringOptions((0.5, 0.5), scale=1))
    found = collect([("x", row)]).scores(scoring.summarise)
    assert (found["error_auroc"], found["error_auroc_relative"]) == pytest.approx((1 / 3, 1))
    assert (found["pavpu"], found["pavpu_relative"]) == pytest.approx((2 / 4, 1))


def test_images_weigh_alike_and_one_with_no_depth_is_left_out():
    assert scores(([[1]], [[1]]), ([[2, 2, 2]], [[1, 1, 1]]), ([[1]], [[0]]))["abs_rel"] == 0.5


@pytest.mark.parametrize(
    ("protocol", "size", "window", "cap"),
    [("nyu", (480, 640), np.s_[45:471, 41:601], 10), ("kitti", (375, 1242), np.s_[153:371, 44:1197], 80)],
)
def test_the_benchmarks_crops_and_caps(protocol, size, window, cap):
    expected, target = np.zeros(size, bool), np.full(size, cap / 2)
    expected[window] = True
    target[200, 200], expected[200, 200] = cap + 1, False
    assert np.array_equal(protocols.scored_pixels(target, protocol), expected)
    assert scores((np.full(size, 1000), target), protocol=protocol)["abs_rel"] == 1


def test_the_loss_by_hand():
    # Inverse depths 10, 5, missing and 2 against a prediction of 5 everywhere.
    target, output = planes([1, 2], [0, 5]), torch.full((1, 1, 2, 2), math.log(2 / 3))
    assert loss(output, target, structure_weight=0).item() == pytest.approx(0.1 * (5 + 0 + 3) / 3)
    known = (target > 0).float()
    ssim = (dissimilarity(5 + 0 * target, 10 / target.clamp_min(1), known) * known).sum() / 3
    assert loss(output, target).item() == pytest.approx(0.1 * 8 / 3 + 5 + 3 + ssim.item())


def test_the_ssim_term_is_the_usual_one_away_from_the_border():
    from skimage.metrics import structural_similarity

    x, y = gaussian_filter(np.random.default_rng(0).random((2, 30, 40)) * 100, 0.7)
    settings = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 100, "full": True}
    ours = dissimilarity(planes(*x.tolist()), planes(*y.tolist()), torch.ones(1, 1, 30, 40))[0, 0]
    np.testing.assert_allclose(
        1 - 2 * ours[5:-5, 5:-5], structural_similarity(x, y, **settings)[1][5:-5, 5:-5], atol=1e-4
    )


@pytest.mark.parametrize("share", [0, 0.1, 0.9])
def test_missing_depths_reach_neither_the_loss_nor_its_gradient(share):
    torch.manual_seed(0)
    target = (1 + torch.rand(2, 1, 20, 20)) * (torch.rand(2, 1, 20, 20) < share)
    output = torch.randn(2, 1, 20, 20, requires_grad=True)
    (gradient,) = torch.autograd.grad(loss(output, target), output)
    assert torch.equal(gradient != 0, target > 0) and gradient.isfinite().all()
    assert loss(objective.to_output(target) + 5 * (target == 0), target).item() == pytest.approx(0, abs=1e-5)


def test_a_discriminator_sees_no_gaps():
    target = 6 * (torch.rand(1, 1, 21, 30, generator=torch.Generator().manual_seed(0)) < 0.05)
    torch.testing.assert_close(
        objective.target_picture(TargetBatch(target.float(), target / 6)), torch.full((1, 1, 21, 30), 2 / 3)
    )


def test_a_variance_is_in_square_metres():
    logs = math.log(8 / 3) + 0.02 * torch.randn(1, 1, 300, 300, generator=torch.Generator().manual_seed(0))
    draw = objective.prediction(planes([math.log(8 / 3)]), planes([0.02**2]))
    assert draw.value.item() == pytest.approx(8)
    assert draw.variance.item() == pytest.approx(objective.prediction(logs).value.var().item(), rel=0.02)


@needs_shared
def test_real_kitti_is_sparse_and_within_its_cap():
    depth = read_metres(SHARED / "depth/kitti/targets/0000000005.png", 256)
    assert 0.05 < (depth > 0).mean() < 0.5 and 1 < depth[depth > 0].min() < depth.max() < 90
    assert scores((np.where(depth > 0, 1.1 * depth, 1), depth))["abs_rel"] == pytest.approx(0.1)
