"""The last-layer Laplace approximation against the exact Hessian."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support import dataset, small_runs

import denseuq
from denseuq.data.prepared import split_of
from denseuq.engine.device import Device
from denseuq.engine.runs import load_model

CPU = Device(torch.device("cpu"), bfloat16=False)
NETWORKS = {
    "binary": ("network={encoder: {kind: unet, width: 4}, decoder: {kind: unet, width: 4}}",),
    "multiclass": ("network.decoder={kind: midas, width: 4}",),
    "deblur": ("network.encoder={kind: slim, width: 4, blocks: 2}",),
    "sod": ("network.decoder={kind: light, width: 16}",),
}


def exact_precision(model, inputs, channel):
    """Of one output channel's weights and bias, from the Hessian of the images' mean negative log-likelihoods."""
    network, task = model.networks[0], model.settings.task
    head, features = network.heads[0], network.features(inputs)
    layer = head.readout
    trained = torch.cat([layer.weight.flatten(1), layer.bias[:, None]], 1)

    def nll(own):
        weights = trained.index_copy(0, torch.tensor([channel]), own[None])
        changed = {"readout.weight": weights[:, :-1].reshape(layer.weight.shape), "readout.bias": weights[:, -1]}
        output = torch.func.functional_call(head, changed, (features,))[0]
        if task == "deblur":
            pixels = output.square() / (2 * model.gaussian.output_variance(network.variance(inputs.image, features)))
        else:  # a label adds only a term that is linear in the logits
            pixels = output[:, :4].logsumexp(1, keepdim=True) if task == "multiclass" else F.softplus(output)
        return pixels.mean((2, 3)).sum()

    return 7 * torch.autograd.functional.hessian(nll, trained[channel]) + 0.5 * torch.eye(trained.shape[1])


@pytest.mark.parametrize("task", NETWORKS)
def test_the_covariance_is_the_inverse_of_the_curvature_plus_the_prior(task, trained, scenes_for):
    settings = "method.weights={kind: laplace, evidence: 7, prior_precision: 0.5}"
    model = load_model(trained("laplace", settings, *NETWORKS[task], task=task, count=10))
    with dataset(scenes_for(task, 10).parent / "prepared.npz", task=task) as data:
        if task == "deblur":  # it trains on the images' own size
            model.weights.fit(model, [data.batch(range(9)).inputs(CPU)], 9)
        inputs = data.batch(range(9) if task == "deblur" else split_of(data.prepared, 0.1)[0]).inputs(CPU)
    root, exact = model.weights.posteriors[0].root[1].double(), exact_precision(model, inputs, 1).double()
    ratios = torch.linalg.eigvalsh(root.T @ exact @ root)
    if task == "sod":  # its output is enlarged, which averages some of the curvature away
        assert ratios.max() == pytest.approx(1, abs=0.02) and ratios.min() > 0.4
    else:
        np.testing.assert_allclose(ratios, 1, atol=5e-3)


def test_more_evidence_narrows_the_posterior_around_the_same_network(trained, scenes):
    image = min((scenes / "images").iterdir())
    wide, narrow = (
        denseuq.load(
            trained("laplace", f"method.weights={{kind: laplace, evidence: {evidence}, prior_precision: {evidence}}}")
        ).predict(image)
        for evidence in (1e3, 1e5)
    )
    assert wide.epistemic.mean() / narrow.epistemic.mean() == pytest.approx(100, rel=0.05)
    np.testing.assert_allclose(narrow.mean, denseuq.load(trained("base")).predict(image).mean, atol=2e-3)


def test_it_needs_a_plain_network_to_build_on():
    with pytest.raises(denseuq.InputError, match="name its method in `of`"):
        small_runs("md", "method={weights: {kind: laplace}}")
