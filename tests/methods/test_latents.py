"""How z is chosen in training and drawn in prediction, against closed forms."""

import math

import pytest
import torch
from scipy.stats import norm
from support import FitOf, all_labelled, dataset, features_of, small_runs, task_for, training

from denseuq import InputError
from denseuq.engine.device import Device
from denseuq.methods.configured import ConfiguredModel
from denseuq.methods.directions import find_directions
from denseuq.methods.latent.base import resampled, stratified_normal
from denseuq.methods.losses import TargetFit
from denseuq.methods.passes import Pass, TrainingBatch
from denseuq.networks.split_network import Inputs
from denseuq.tasks.objective import TargetBatch
from denseuq.training.loop import train

CPU = Device(torch.device("cpu"), bfloat16=False)
# The loss is then the mean cross-entropy, and twice that is what the evidence multiplies.
ONE_PLAIN_READOUT = ("training={probability_readout: false, structure_weight: 0, edge_weight: 0}",)


def model_of(method, *changes, images=20, task="sod"):
    torch.manual_seed(0)
    return ConfiguredModel(small_runs(method, *changes, task=task)[-1], None, images)


def batch_of(images, progress=1):
    return TrainingBatch(None, all_labelled(torch.zeros(images, 1, 1, 1)), torch.arange(images), progress)


def seeded(seed):
    return torch.Generator().manual_seed(seed)


@pytest.mark.parametrize("count", [2, 5, 10, 16])
def test_stratified_draws_have_exact_moments_and_one_in_each_interval(count):
    points = stratified_normal(count, 8, seeded(count))
    assert (norm.cdf(points[:, 0].sort().values) * count).astype(int).tolist() == list(range(count))
    torch.testing.assert_close(points.mean(0), torch.zeros(8))
    covariance, free = points.T @ points / count, min(count - 1, 8)
    torch.testing.assert_close(covariance.diagonal(), torch.ones(8))
    torch.testing.assert_close(covariance[:free, :free], torch.eye(free))


def test_many_stratified_draws_are_normal_in_every_column():
    for seed in range(20):
        points = stratified_normal(256, 10, seeded(seed))
        assert points.abs().max() < 4.5 and (points.pow(4).mean(0) - 3).abs().max() < 0.6


def test_stratified_draws_follow_the_direction_that_the_decoder_responds_to():
    model, direction = model_of("abp", "network.decoder={kind: unet, width: 4}").eval(), torch.randn(8)
    weight = model.networks[0].heads[0].latent.weight
    weight.data = torch.randn(len(weight), 1) * direction * 0.03
    find_directions(model, model.latent, [Inputs(torch.rand(2, 3, 32, 32))])
    for seed in range(3):
        along = torch.cat(list(model.latent.priors(features_of(1), 10, seeded(seed)))) @ direction / direction.norm()
        assert (norm.cdf(along.sort().values) * 10).astype(int).tolist() == list(range(10))


def test_stratified_draws_of_an_energy_prior_are_quantiles_of_that_prior():
    latent = model_of("ebm", "method.latent={prior_steps: 100, prior_step_size: 0.3}").latent
    latent.energy.forward = lambda z: -2 * z[:, :1]  # which shifts a standard normal by 2
    first = torch.cat(list(latent.priors(features_of(1), 5, seeded(0))))[:, 0]
    middles = norm.ppf([0.1, 0.3, 0.5, 0.7, 0.9])
    assert first.sort().values.tolist() == pytest.approx(middles / middles.std() + 2, abs=0.25)
    assert first.std(correction=0).item() == pytest.approx(1, abs=0.08)


def test_resampling_follows_the_weights():
    torch.manual_seed(0)
    zs, weights = torch.eye(3)[:, None].expand(-1, 20_000, -1), torch.tensor([1.0, 3, 6])
    shares = resampled(zs, weights.log()[:, None].expand(-1, 20_000) - 50).mean(0)
    assert shares.tolist() == pytest.approx([0.1, 0.3, 0.6], abs=0.01)


@pytest.mark.parametrize(("candidates", "share"), [(4, 0.75), (1, 0.5)])
def test_candidates_carry_a_chain_to_the_reading_that_no_gradient_points_to(candidates, share):
    """One side of z is three times as likely as the other, and both are flat."""
    settings = f"method.latent={{candidates: {candidates}, evidence: 2, size: 1}}"
    abp, fit = (
        model_of("abp", settings, images=4000).latent,
        FitOf(lambda z: (z < 0).sum(-1) * math.log(3) / 2 + 0 * z[..., 0]),
    )
    for _ in range(10):
        z, _ = abp.posterior(features_of(4000), batch_of(4000), fit)
    assert (z > 0).float().mean().item() == pytest.approx(share, abs=0.06 if candidates > 1 else 0.03)


@pytest.mark.parametrize("method", ["abp", "ebm"])
def test_the_posterior_gain_tells_a_working_chain_from_the_bare_prior(method):
    def terms_under(loss):
        latent = model_of(
            method, "method.latent={evidence: 3, size: 1, steps: 150, step_size: 0.15}", images=3000
        ).latent
        if method == "ebm":
            latent.energy.forward = lambda z: 0 * z
        return latent.posterior(features_of(3000), batch_of(3000), FitOf(loss))[1]

    assert terms_under(lambda z: 1 + 0 * z.sum(-1))["posterior_gain"] == 0
    # The posterior is N(3/2, 1/4), whose mean loss is 1/4. The prior's is 5/2.
    working = terms_under(lambda z: (z - 2).square().sum(-1) / 2)
    assert working["posterior_gain"].item() == pytest.approx(0.9, abs=0.01)


def test_a_training_whose_chains_run_away_is_stopped(prepared):
    (settings,) = small_runs("abp", "method.latent={step_size: 3, candidates: 1}")
    with dataset(prepared) as data, pytest.raises(InputError, match=r"chains ran away.*latent\.step_size"):
        train(settings, data, None, CPU)


def test_the_gan_reconstructs_with_the_best_of_its_candidates():
    gan = model_of("cgan", "method.latent={candidates: 3, size: 1}").latent
    z, _ = gan.posterior(features_of(20_000), batch_of(20_000), FitOf(lambda z: z[..., 0]))
    assert z.mean().item() == pytest.approx(-3 / (2 * math.sqrt(math.pi)), abs=0.02)  # the least of three normals


def one_pass(model, outputs, target):
    drawn = model.bound(Pass(lambda z: [outputs], features_of(len(outputs))))
    return drawn, TargetFit(model, drawn, target, model.settings.training)


def test_the_logits_of_ssn_have_the_covariance_of_its_factors():
    model = model_of("ssn", "method.latent.size=3", "training.probability_readout=false")
    outputs = torch.randn(2, 4, 1, 5)
    drawn, _ = one_pass(model, outputs, None)
    logits = drawn.decode(torch.cat(list(model.latent.priors(drawn.features, 16, seeded(0)))))[0].view(16, 2, 5)
    for image, (centre, *factors) in enumerate(outputs[:, :, 0]):
        torch.testing.assert_close(logits[:, image].mean(0), centre)
        torch.testing.assert_close(logits[:, image].T.cov(correction=0), sum(f.outer(f) for f in factors) / 3)


def test_on_average_ssn_has_the_gradient_of_its_monte_carlo_likelihood():
    model = model_of("ssn", "method.latent={size: 1, samples: 64, evidence: 1.5}", *ONE_PLAIN_READOUT)
    own, labels = torch.tensor([[0.5, -1, 0], [2, 1, -1.5]]).requires_grad_(), torch.tensor([1.0, 1, 0])
    target = all_labelled(labels.expand(8000, 1, 1, 3))
    drawn, fit = one_pass(model, own[:, None].expand(8000, -1, -1, -1), target)
    z, _ = model.latent.posterior(drawn.features, batch_of(8000), fit)
    (found,) = torch.autograd.grad(model.objective.pixel_loss(drawn.decode(z)[0], target.values).sum() / 8000, own)
    grid = torch.linspace(-6, 6, 2001)
    likelihoods = (own[0] + grid[:, None] * own[1]).mul(2 * labels - 1).sigmoid().prod(1)
    (exact,) = torch.autograd.grad(-(likelihoods * (-grid.square() / 2).exp()).sum().log(), own)
    torch.testing.assert_close(found, exact, atol=0.015, rtol=0)


def mixture_with(chances):
    latent = model_of("mixture", f"method.latent.size={len(chances)}").latent
    latent.gate.weight.data.zero_()
    latent.gate.bias.data = torch.tensor(chances).log()
    return latent, features_of(1, latent.hidden[0].in_channels)


def test_a_mixtures_samples_hold_each_component_as_often_as_it_is_likely():
    latent, features = mixture_with([0.1, 0.6, 0.3])
    counts = torch.stack([torch.cat(list(latent.priors(features, 16, seeded(seed)))).sum(0) for seed in range(300)])
    expected = 16 * torch.tensor([0.1, 0.6, 0.3])
    assert ((counts - expected).abs() < 1).all()
    torch.testing.assert_close(counts.mean(0), expected, atol=0.08, rtol=0)


def test_a_mixtures_best_component_learns_and_its_gate_learns_which_that_is():
    latent, features = mixture_with([0.1, 0.6, 0.3])
    z, terms = latent.posterior(features, batch_of(1), FitOf(lambda z: z @ torch.tensor([4.0, 2, 1])))
    assert z.tolist() == [[0, 0, 1]]
    assert terms["loss"].item() == pytest.approx(-0.1 * math.log(0.3))
    assert terms["posterior_gain"].item() == pytest.approx(1 - 1 / (0.4 + 1.2 + 0.3))


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_each_draw_and_image_has_the_loss_that_it_would_have_alone(task):
    objective, settings = task_for(task).objective, training(structure_weight=2)
    outputs = torch.randn(3, 2, objective.channels, 8, 8, generator=seeded(0))
    target = TargetBatch(*torch.randint(2, (2, 2, 1, 8, 8), generator=seeded(1)).float())
    alone = objective.loss(outputs[2, 1:], TargetBatch(*(part[1:] for part in target)), objective.pixel_loss, settings)
    torch.testing.assert_close(objective.image_losses(outputs, target, settings)[2, 1], alone)


def test_the_papers_recipe_has_the_encoders_and_the_discriminator_of_section_4_2():
    def weights(part):
        return sum(layer.weight.numel() for layer in part.modules() if isinstance(layer, torch.nn.Conv2d))

    cvae, gan = (model_of(method, "network.latent_networks=paper").latent for method in ("cvae", "cgan"))
    assert weights(cvae.posterior_encoder) == 16 * (4 * 32 + 32 * 64 + 64 * 128 + 128 * 256 + 256 * 256)
    assert weights(gan.discriminator) == 9 * (4 * 64 + 3 * 64 * 64 + 64)
