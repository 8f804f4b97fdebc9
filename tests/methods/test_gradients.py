"""Each term reaches the weights that it should, and no others."""

import pytest
import torch
from support import FitOf, all_labelled, dataset, features_of, small_runs, task_for

from denseuq.engine.device import Device
from denseuq.engine.runs import copied, load_model, read_tensors
from denseuq.engine.sampling import sample
from denseuq.methods.configured import ConfiguredModel
from denseuq.methods.losses import losses, task_loss
from denseuq.methods.passes import TrainingBatch

CPU = Device(torch.device("cpu"), bfloat16=False)
NEWER = ("ssn", "mixture", "homoscedastic")


@pytest.fixture
def batch(prepared):
    with dataset(prepared) as data:
        batch = data.batch([4, 7, 9])
    return TrainingBatch(batch.inputs(CPU), batch.target(task_for("sod").objective, CPU), batch.indices, progress=1)


def model_of(method, *changes):
    torch.manual_seed(0)
    return ConfiguredModel(small_runs(method, *changes)[-1], None, images=20).train()


def gradients(model, batch, device=CPU):
    torch.manual_seed(1)
    with device.autocast():
        loss = losses(model, batch, model.settings.training)["loss"]
    assert all(weight.grad is None for weight in model.parameters()), "an inner step left a gradient"
    loss.backward()
    return {name: w.grad for name, w in model.named_parameters() if w.grad is not None and w.grad.any()}


@pytest.mark.parametrize("bfloat16", [False, True])
@pytest.mark.parametrize(
    "method", ["cvae", "cgan", "abp", "ebm", "ecvae", "egan", "kendall_gal", "consistency", *NEWER]
)
def test_every_weight_gets_a_gradient(method, bfloat16, batch):
    model = model_of(method)
    found = gradients(model, batch, Device(CPU.target, bfloat16))
    # An untrained discriminator's two terms pull on its last bias alike, and in bfloat16 they can cancel exactly.
    cancelled = {"latent.discriminator.body.5.bias"} if bfloat16 else set()
    assert {name for name, _ in model.named_parameters()} - found.keys() <= cancelled


def test_the_adversarial_term_alone_moves_the_generator_and_leaves_the_discriminator_alone(batch, monkeypatch):
    monkeypatch.setattr("denseuq.methods.losses.task_loss", lambda *_: torch.zeros(()))
    with_term, without = (gradients(model_of("cgan", f"method.latent.weight={w}"), batch) for w in (0.1, 0))
    assert {"networks.0.heads.0.readout.weight", "networks.0.trunk.encoder.stem.0.weight"} <= with_term.keys()
    assert without and all(name.startswith("latent.discriminator") for name in without)
    torch.testing.assert_close({name: with_term[name] for name in without}, without)


def test_the_adversarial_term_pushes_towards_what_the_discriminator_calls_real(batch):
    gan = model_of("cgan", "method.latent.candidates=1").latent
    logits = torch.randn_like(batch.target.values).requires_grad_()
    (gradient,) = torch.autograd.grad(gan.adversarial_loss(logits, None, batch, None)["loss"], logits)
    realness = gan.discriminator.bind(batch.inputs.image)
    assert realness((logits - 0.1 * gradient.sign()).sigmoid()).mean() > realness(logits.sigmoid()).mean()


@pytest.mark.parametrize("method", ["abp", "ebm"])
def test_inner_steps_neither_rerun_the_encoder_nor_touch_normalisation_statistics(method, batch):
    model, calls = model_of(method, "network.decoder={kind: light, width: 16}"), []
    model.networks[0].trunk.register_forward_hook(lambda *_: calls.append(1))
    losses(model, batch, model.settings.training)
    assert len(calls) == 1
    assert {int(count) for name, count in model.named_buffers() if name.endswith("num_batches_tracked")} == {1}


def test_abp_keeps_a_z_per_image_and_moves_it_to_the_posterior(batch):
    abp = model_of("abp", "method.latent={evidence: 3, step_size: 0.2, size: 3000, candidates: 1, steps: 5}").latent
    before, fit = abp.chains.clone(), FitOf(lambda z: (z - 2).square().sum(-1) / 2)
    for _ in range(30):  # far too few steps per call, unless the chain persists
        z, _ = abp.posterior(features_of(3), batch, fit)
    assert (z.mean().item(), z.var().item()) == pytest.approx((2 * 3 / 4, 1 / 4), abs=0.03)
    assert (abp.chains != before).any(1).nonzero().flatten().tolist() == [4, 7, 9]


def test_the_kl_is_annealed_and_on_the_scale_of_the_evidence(batch):
    model = model_of("cvae", "method.latent={evidence: 50, annealing: 0.4}")
    features = model.networks[0].trunk(batch.inputs.image)
    for progress, weight in (0, 0), (0.1, 0.25 / 50), (0.9, 1 / 50):
        at = TrainingBatch(batch.inputs, batch.target, batch.indices, progress)
        _, terms = model.latent.posterior(features, at, None)
        assert terms["loss"].item() == pytest.approx(weight * terms["kl"].item())


@pytest.mark.parametrize(
    ("method", "source", "fixed"),
    [("ebm_output", "base", True), ("distilled", "bcvae", True), ("ecvae", "bcvae", False)],
)
def test_a_cold_start_or_a_teacher_stays_as_it_was_and_a_warm_start_goes_on(trained, method, source, fixed):
    before, after = (read_tensors(trained(name) / "weights.safetensors") for name in (source, method))
    assert all(torch.equal(before[name], after[name]) for name in before) == fixed


@pytest.mark.parametrize("method", ["bcvae", "bgan", "babp", "bebm", "ecvae", "egan", "eabp"])
def test_without_dropout_a_bayesian_latent_model_has_no_epistemic_map(trained, method, batch):
    model = load_model(trained(method))
    assert sample(model, batch.inputs, CPU, 0)[0].between_weights.mean() > 1e-8
    model.weights.settings = model.weights.settings.model_copy(update={"rate": 0})
    moments = sample(model, batch.inputs, CPU, 0)[0]
    assert not moments.between_weights.any() and moments.between_latents.any()


@pytest.mark.parametrize("method", ["bcvae", "bgan", "babp", "bebm"])
def test_a_dropout_mask_is_kept_over_its_latent_draws(trained, method, batch):
    model = load_model(trained(method))
    model.load_state_dict({k: v * (".0.latent." not in k) for k, v in copied(model.state_dict()).items()})
    # The decoder no longer reads z, so any spread within a weight draw would come from a new mask.
    moments = sample(model, batch.inputs, CPU, 0)[0]
    assert not moments.between_latents.any() and moments.between_weights.any()


@pytest.mark.parametrize(("method", "structure", "weight"), [("bcvae", 1, 0), ("ecvae", 1, 0.01), ("ecvae", 4, 0.025)])
def test_the_kl_is_not_annealed_twice_and_keeps_pace_with_the_loss(method, structure, weight, batch, monkeypatch):
    monkeypatch.setattr("denseuq.methods.losses.task_loss", lambda *_: torch.zeros(()))
    model = model_of(method, f"training.structure_weight={structure}", "method.latent.evidence=100")
    model.refinement = None
    terms = losses(model, TrainingBatch(batch.inputs, batch.target, batch.indices, progress=0), model.settings.training)
    assert terms["loss"].item() == pytest.approx(weight * terms["kl"].item())


def test_smoothed_labels_are_best_met_short_of_certainty():
    model, logits = model_of("smoothed", "training.structure_weight=0"), torch.full((1, 2, 4, 4), 2.0).requires_grad_()
    task_loss(model, [logits], all_labelled(torch.ones(1, 1, 4, 4)), model.settings.training).backward()
    assert logits.grad.sum((0, 2, 3)).tolist() == pytest.approx([torch.tensor(2.0).sigmoid().item() - 0.99] * 2)
