"""A module sees a large image or a volume in overlapping windows, which blend without seams."""

import numpy as np
import pytest
import torch
from scanning import phantom, save_volume
from torch import nn

import denseuq
from denseuq.engine.tiles import spans
from denseuq.networks.channels import widen
from denseuq.networks.layers import colour_shares


def seeded(*layers):
    torch.manual_seed(0)
    module = nn.Sequential(*layers).eval()
    for layer in module:
        getattr(layer, "reset_parameters", list)()
    return module


class MeanOfItsWindow(nn.Module):
    def forward(self, images):
        return 8 * images.mean((1, 2, 3), keepdim=True).expand_as(images[:, :1]) - 4


class Halving(nn.Module):
    """As a U-Net does, this fails on a side that is odd."""

    def __init__(self):
        super().__init__()
        self.mix = nn.Conv3d(1, 2, 1)

    def forward(self, volumes):
        return self.mix(volumes + 0 * nn.functional.interpolate(volumes[:, :, ::2, ::2, ::2], scale_factor=2))


@pytest.mark.parametrize("side", [8, 33, 64, 140])
def test_the_weights_of_all_tiles_add_up_to_one(side):
    for length in range(1, 4 * side):
        total = np.zeros(length)
        for read, kept, weights in spans(length, side, whole=True, blend=True):
            assert read.start <= kept.start and kept.stop <= read.stop and read.stop - read.start == min(side, length)
            total[kept] += weights
        np.testing.assert_allclose(total, 1, atol=1e-6)


def test_tiles_that_disagree_leave_no_seam_and_the_maps_add_up():
    ramp = torch.linspace(0, 1, 400).expand(3, 70, 400)
    maps = denseuq.wrap(MeanOfItsWindow(), task="binary", method="base", window=128).predict(ramp)
    steps = np.diff(maps.mean[0])
    # Neighbouring tiles differ by up to 0.42, which is spread over 16 pixels.
    assert steps.min() > -1e-6 and steps.max() < 0.03 and np.ptp(maps.mean) > 0.8
    p = maps.mean.astype(float)
    np.testing.assert_allclose(maps.total, -p * np.log2(p) - (1 - p) * np.log2(1 - p), atol=1e-5)
    assert not maps.epistemic.any()


@pytest.mark.parametrize("window", [None, 16, (16, 24, 20)])
def test_a_module_for_volumes_gives_in_windows_what_it_gives_whole(window):
    module = seeded(nn.Conv3d(2, 4, 3, padding=1), nn.ReLU(), nn.Conv3d(4, 3, 1))
    volume = torch.randn(2, 21, 40, 33)
    model = denseuq.wrap(module, task="multiclass", num_classes=3, method="base", window=window)
    expected = module(volume[None]).softmax(1)[0].movedim(0, 3).detach()
    np.testing.assert_allclose(model.predict(volume).mean, expected, atol=1e-5)
    assert model.predict(torch.stack([volume] * 2)).total.shape == (2, 21, 40, 33)


def test_such_a_module_reads_files_under_its_rule_and_draws_with_its_dropout(tmp_path):
    module = seeded(nn.Conv3d(1, 8, 1), nn.Dropout3d(0.3), nn.Conv3d(8, 1, 1))
    values = phantom(0)[0]
    file = save_volume(tmp_path / "a.nii.gz", values, (1, 2, 3))
    rules = {None: values, "scan": (values - values.mean()) / values.std(), (0, 900): (values / 900).clip(0, 1)}
    for rule, given in rules.items():
        maps = denseuq.wrap(module, task="binary", method="base", normalise=rule).predict(file)
        expected = module(torch.tensor(given, dtype=torch.float32)[None, None]).sigmoid()[0, 0].detach()
        np.testing.assert_allclose(maps.mean, expected, atol=1e-4)
        assert maps.origin.geometry.spacing == (1, 2, 3)
    model = denseuq.wrap(module, task="binary", method="md", normalise="scan")
    assert model.predict(file).epistemic.mean() > 1e-3 and model.draws(file, 3).shape == (3, *values.shape)
    assert "temperature" in model.calibrate([(values, phantom(0)[1] > 0)]).calibration.names


def test_a_volume_is_padded_only_if_its_module_needs_that():
    module = Halving().eval()
    volume = torch.randn(1, 9, 10, 11)
    maps = denseuq.wrap(module, task="multiclass", num_classes=2, method="tta").predict(volume)
    np.testing.assert_allclose(maps.mean, module.mix(volume[None]).softmax(1)[0].movedim(0, 3).detach(), atol=1e-5)


def test_a_flat_module_sees_a_volumes_slices(tmp_path):
    module = seeded(nn.Conv2d(1, 1, 3, padding=1))
    values = np.random.default_rng(0).normal(size=(5, 20, 24)).astype(np.float32)
    maps = denseuq.wrap(module, task="binary", method="base").predict(save_volume(tmp_path / "a.mha", values))
    np.testing.assert_allclose(maps.mean, module(torch.tensor(values)[:, None]).sigmoid()[:, 0].detach(), atol=1e-5)


def test_what_does_not_suit_a_module_for_volumes_is_refused(tmp_path):
    module = nn.Conv3d(1, 1, 1)
    for options, named in (
        ({"task": "depth"}, "must segment"),
        ({"size": 64}, "leave trunk"),
        ({"window": (8, 8)}, "window"),
    ):
        with pytest.raises(denseuq.InputError, match=named):
            denseuq.wrap(module, **{"task": "binary", "method": "base"} | options)
    with pytest.raises(denseuq.InputError, match="only a flat module"):
        denseuq.train(tmp_path, task="binary", method="base", out=tmp_path / "run", module=module)


@pytest.mark.parametrize("channels", [1, 2, 5, 12])
def test_adapted_weights_give_what_the_published_ones_give_for_the_mixed_colours(channels):
    published = seeded(nn.Conv2d(3, 4, 3))
    own = nn.Sequential(nn.Conv2d(3, 4, 3))
    widen(own, channels)
    own.load_state_dict(published.state_dict())
    image = torch.randn(1, channels, 8, 8)
    colours = nn.functional.adaptive_avg_pool3d(image[None], (3, 8, 8))[0]
    torch.testing.assert_close(own(image), published(colours))
    assert (colour_shares(image, channels).sum(0) > 0).all()
