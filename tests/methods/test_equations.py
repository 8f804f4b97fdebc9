import math

import pytest
import torch
from scipy.integrate import quad
from scipy.special import expit
from scipy.stats import norm
from skimage.metrics import structural_similarity
from support import task_for
from torch.distributions import Normal

from denseuq.config.method import Attenuation, LogitNoise
from denseuq.methods.critic import energy_losses
from denseuq.methods.latent.cvae import GaussianEncoder, kl_divergence
from denseuq.methods.noise import attenuation, logit_noise
from denseuq.methods.taught.consistency import cross_entropy, dissimilarity
from denseuq.methods.weights.masks import channel_masks
from denseuq.networks.split_network import Features

objective = task_for("sod").objective


def test_the_kl_is_that_of_torch_and_stays_finite_under_wild_encoders():
    torch.manual_seed(0)
    q, p = torch.randn(2, 2, 3, 8)
    expected = torch.distributions.kl_divergence(Normal(q[0], q[1].exp()), Normal(p[0], p[1].exp())).sum(1)
    torch.testing.assert_close(kl_divergence(q, p), expected)

    features, encoders = Features([torch.randn(1, 4, 2, 2)], [], (8, 8)), [GaussianEncoder(4, 0, 8) for _ in "qp"]
    for encoder, bias in zip(encoders, (100, -100), strict=True):
        encoder.readout.bias.data[8:] = bias
    assert kl_divergence(*(encoder(features) for encoder in encoders)) < 1e8


@pytest.mark.parametrize(
    ("form", "loss", "best"), [("free", 0.2, 0.2), ("free", 3.0, 3.0), ("paper", 3.0, 3.0), ("paper", 0.2, 1.0)]
)
def test_the_best_temperature_is_the_loss_but_the_papers_cannot_go_below_one(form, loss, best):
    head, raw = (
        attenuation.Noise(Attenuation(kind="attenuation", temperature=form), objective),
        torch.linspace(-12, 12, 9601),
    )
    attenuated = head.pixel_loss(lambda output, target: loss, raw)(None, None)
    assert head.log_temperature(raw[attenuated.argmin()]).exp().item() == pytest.approx(best, rel=0.01)
    assert attenuated.min().item() == pytest.approx(loss / best + math.log(best), abs=1e-3)


def test_the_sampled_logit_loss_and_its_prediction_are_those_of_the_mean_probability():
    torch.manual_seed(0)
    head = logit_noise.Noise(LogitNoise(kind="logit_noise", samples=100_000), objective)
    logit, raw = torch.full((1, 1, 1, 1), -2.0), torch.full((1, 1, 1, 1), math.log(math.expm1(3)))  # sigma = 3
    mean = quad(lambda noise: expit(-2 + 3 * noise) * norm.pdf(noise), -9, 9)[0]
    loss = head.pixel_loss(objective.pixel_loss, raw)(logit, torch.ones_like(logit))
    assert loss.item() == pytest.approx(-math.log(mean), abs=0.02)
    assert objective.prediction(logit, head.output_variance(raw)).value.item() == pytest.approx(mean, abs=0.01)


@pytest.mark.parametrize("sampled", [0.05, 0.9, 2.0])
def test_the_consistency_cross_entropy_is_least_where_the_maps_agree(sampled):
    levels = torch.linspace(0, 3, 301)
    losses = torch.stack([cross_entropy(level, torch.tensor(sampled)) for level in levels])
    assert levels[losses.argmin()].item() == pytest.approx(sampled, abs=0.011)


def test_the_consistency_ssim_is_that_of_scikit_image():
    first, noise = torch.rand(2, 1, 1, 20, 20, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    second = (first + noise) / 2
    ssim = structural_similarity(first[0, 0].numpy(), second[0, 0].numpy(), data_range=1, use_sample_covariance=False)
    assert dissimilarity(first, second).item() == pytest.approx((1 - ssim) / 2)


def test_an_energy_falls_on_the_data_and_rises_on_its_samples():
    observed, sampled = torch.zeros(2, 3).requires_grad_().unbind()
    gradients = torch.autograd.grad(energy_losses(observed, sampled)["loss"], (observed, sampled))
    assert (gradients[0] > 0).all() and (gradients[1] < 0).all()


def test_fixed_masks_differ_overlap_and_keep_the_scale():
    masks = channel_masks(40, 4, 0.3)
    assert (masks == 0).sum(1).tolist() == [12] * 4 and len(masks.unique(dim=0)) == 4
    assert masks.mean(1).tolist() == pytest.approx([1] * 4)
    assert ((masks > 0).sum(0) >= 2).all()
