import numpy as np
import pytest
import torch
from scipy.ndimage import convolve, uniform_filter1d
from skimage.data import astronaut
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from support import SHARED, all_labelled, needs_shared, small_runs, task_for, training

from denseuq.config.recipe import Augment
from denseuq.config.study import Scoring
from denseuq.data.target import Target
from denseuq.engine.device import Device
from denseuq.engine.sampling import sample
from denseuq.engine.tiles import tiles
from denseuq.evaluation.files import score
from denseuq.methods.configured import ConfiguredModel
from denseuq.methods.losses import task_loss
from denseuq.networks.network import Network
from denseuq.networks.split_network import Inputs
from denseuq.tasks.deblurring import objective
from denseuq.tasks.scoring import ScoringOptions
from denseuq.training.augmentation import augmented
from denseuq.training.settings import resolve

SHARP = astronaut()[:256, 128:384]
scoring, loss = task_for("deblur").scoring, task_for("deblur").objective.loss
CPU = Device(torch.device("cpu"), bfloat16=False)


def measured(predicted, protocol=None, **planes):
    return scoring.measure_image(
        "x", {"mean": np.float32(predicted / 255), **planes}, Target.of(SHARP), None, ScoringOptions(protocol=protocol)
    )


def test_psnr_and_both_ssims_against_outside_values():
    blurred = np.rint(uniform_filter1d(SHARP.astype(float), 9, axis=1)).astype(np.uint8)
    found = measured(blurred, input=SHARP // 2)
    settings = {"gaussian_weights": True, "use_sample_covariance": False, "channel_axis": 2}
    assert found["psnr"] == pytest.approx(peak_signal_noise_ratio(SHARP, blurred))
    assert found["psnr_gain"] == pytest.approx(found["psnr"] - peak_signal_noise_ratio(SHARP, SHARP // 2))
    assert found["ssim"] == pytest.approx(structural_similarity(SHARP, blurred, **settings), abs=1e-5)
    assert (found["ssim"], found["ssim_matlab"]) == pytest.approx((0.821, 0.883), abs=6e-4)
    assert measured(SHARP)["psnr"] == 100


def test_alignment_undoes_a_shift_and_a_gain():
    moved = 0.9 * astronaut()[2:258, 130:386]
    plain, aligned = measured(moved), measured(moved, "realblur")
    assert aligned["psnr"] > plain["psnr"] + 20 and aligned["unaligned_share"] == 0


@pytest.mark.parametrize("grey", [0, 128])
def test_a_flat_prediction_is_counted_as_not_aligned(grey):
    found = measured(np.full(SHARP.shape, grey), "realblur")
    assert found["unaligned_share"] == 1 and np.isfinite(found["psnr"])


@needs_shared
def test_the_blurred_gopro_sample_has_its_recorded_psnr():
    folder = SHARED / "deblur/gopro/test"
    assert score(folder / "images", folder, task_for("deblur"), None, Scoring())["psnr"] == pytest.approx(
        24.53, abs=0.005
    )


@pytest.mark.parametrize(("variant", "count"), [(None, 11_721_321), ("mprnet", 20_127_073)])
def test_the_networks_have_their_published_sizes(variant, count):
    (settings,) = resolve("deblur", "base", "paper", 0, None, [], variant)
    with torch.device("meta"):
        assert sum(weight.numel() for weight in Network(settings.network, None, outputs=3).parameters()) == count


@pytest.mark.parametrize("size", [(1, 1), (37, 50)])
@pytest.mark.parametrize(("kind", "factors"), [("slim", [1]), ("deepdeblur", [1, 2, 4]), ("mprnet", [1, 1, 1])])
def test_any_size_comes_back_at_each_scale(kind, factors, size):
    torch.manual_seed(0)
    (settings,) = small_runs("base", f"network.encoder={{kind: {kind}, width: 48, blocks: 2}}", task="deblur")
    network = Network(settings.network, None, outputs=3, latent=8)
    outputs = network.heads[0](network.trunk(torch.rand(2, 3, *size)), torch.randn(2, 8))
    assert [output.shape for output in outputs] == [(2, 3, *(-(-side // f) for side in size)) for f in factors]
    outputs[0].square().sum().backward()
    assert [name for name, weight in network.named_parameters() if weight.grad is None] == []


def test_the_losses_by_hand():
    target, off = torch.full((1, 3, 8, 8), 0.5), torch.full((1, 3, 4, 4), 0.52)
    expected = {objective.l1: 0.02, objective.mse: 0.02**2 / 0.08, objective.charbonnier: (0.02**2 + 1e-6) ** 0.5}
    assert {
        term: loss(off, all_labelled(target), term, training(structure_weight=0)).item() for term in expected
    } == pytest.approx(expected, rel=1e-4)


def test_the_edge_loss_is_on_a_laplacian_pyramids_finest_level():
    image = np.random.default_rng(0).random((3, 12, 14))
    kernel, doubled = np.outer(*[[0.05, 0.25, 0.4, 0.25, 0.05]] * 2)[None], np.zeros_like(image)
    doubled[:, ::2, ::2] = 4 * convolve(image, kernel, mode="nearest")[:, ::2, ::2]
    edges, output = image - convolve(doubled, kernel, mode="nearest"), torch.tensor(image)[None]
    expected = np.sqrt(image**2 + 1e-6).mean() + 0.05 * np.sqrt(edges**2 + 1e-6).mean()
    assert loss(
        output, all_labelled(0 * output), objective.charbonnier, training(structure_weight=0.05)
    ).item() == pytest.approx(expected)


def test_every_stage_enters_the_loss():
    model = ConfiguredModel(small_runs("base", "training.pixel_loss=l1", task="deblur")[0], None, 1)
    outputs = [torch.full((1, 3, side, side), side / 100) for side in (8, 4, 2)]
    assert task_loss(
        model, outputs, all_labelled(torch.zeros(1, 3, 8, 8)), model.settings.training
    ).item() == pytest.approx(0.14)


def test_a_sharp_image_is_augmented_exactly_as_its_blurred_one():
    torch.manual_seed(0)
    picture = torch.rand(16, 3, 8, 8)
    image, (target, _) = augmented(
        picture, all_labelled(picture), Augment(turn=True, swap_colours=True, colour=0.2, crop=0.1), "image"
    )
    torch.testing.assert_close(image, target)
    turned, _ = augmented(
        picture[:1].repeat(64, 1, 1, 1), all_labelled(picture[:1].repeat(64, 1, 1, 1)), Augment(turn=True), "image"
    )
    assert len(turned.unique(dim=0)) == 4


def test_reblurring_smears_a_point_along_a_centred_line_and_keeps_its_light():
    torch.manual_seed(0)
    point = torch.zeros(200, 3, 33, 33)
    point[..., 16, 16] = 1
    image, (target, _) = augmented(0 * point, all_labelled(point), Augment(reblur=0.3), "image")
    smears = image[image.sum((1, 2, 3)) > 0][:, 0]
    assert torch.equal(target, point) and 45 < len(smears) < 75
    torch.testing.assert_close(smears.sum((1, 2)), torch.ones(len(smears)))
    torch.testing.assert_close(smears, smears.flip(1, 2))
    offsets = torch.cartesian_prod(torch.arange(33.0) - 16, torch.arange(33.0) - 16)
    spreads = torch.linalg.eigvalsh(torch.einsum("np,pi,pj->nij", smears.flatten(1), offsets, offsets))
    # A line of 16 pixels has a variance of 16^2 / 12 along itself.
    assert spreads[:, 0].max() < 0.3 and 18 < spreads[:, 1].max() < 23


@pytest.mark.parametrize("size", [(1, 256), (257, 352), (600, 353)])
@pytest.mark.parametrize("whole", [False, True])
def test_tiles_yield_each_pixel_once(size, whole):
    places, counts = np.arange(size[0] * size[1]).reshape(size), np.zeros(size)
    for tile in tiles(size, (256, 256), whole):
        read, kept, inside = tile.read, tile.kept, tile.inside
        assert not whole or places[read].shape == tuple(min(side, 256) for side in size)
        assert max(places[read].shape) <= 256 and np.array_equal(places[read][inside], places[kept])
        counts[kept] += 1
    assert (counts == 1).all()


@pytest.mark.parametrize("method", ["md", "bgan"])
def test_tiles_share_their_draws_and_so_equal_the_whole(method):
    image, found = torch.rand(1, 3, 40, 500, generator=torch.Generator().manual_seed(0)), []
    for tile in "null", 256:
        torch.manual_seed(0)
        model = ConfiguredModel(small_runs(method, f"network.tile={tile}", task="deblur")[0], None, 1)
        found.append(vars(sample(model, Inputs(image), CPU, 0)[0]))
    for name in "mean", "within_draws", "between_weights", "between_latents":
        np.testing.assert_allclose(
            found[0][name],
            found[1][name],
            rtol=1e-2 if "between" in name else 1e-4,
            atol=1e-12 if "between" in name else 1e-6,
        )
    assert found[0]["between_weights"].mean() > 1e-9


def test_the_psnr_loss_weighs_each_image_by_its_own_error():
    target = torch.zeros(3, 3, 4, 4)
    output = (target + torch.tensor([0.04, 0.1, 0.2])[:, None, None, None]).requires_grad_()
    (slope,), (of_mse,) = (
        torch.autograd.grad(f(output, target).sum(), output) for f in (objective.psnr, objective.mse)
    )
    ratios = (slope / of_mse)[:, 0, 0, 0]
    torch.testing.assert_close(ratios, torch.tensor([1, 17 / 101, 17 / 401]))
