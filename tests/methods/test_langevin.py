import pytest
import torch

from denseuq.methods.langevin import langevin


def test_it_recovers_a_linear_gaussian_posterior():
    # y = A z + noise and z ~ N(0, I), so z given y is Gaussian with the mean and covariance below.
    torch.manual_seed(0)
    a, y, sigma = torch.tensor([[1.0, 0.5], [0.0, 1.0], [-1.0, 1.0]]), torch.tensor([2.0, -1.0, 0.5]), 0.8
    covariance = torch.linalg.inv(a.T @ a / sigma**2 + torch.eye(2))
    mean = covariance @ a.T @ y / sigma**2

    def energy(z):
        return ((y - z @ a.T) / sigma).square().sum() / 2 + z.square().sum() / 2

    z, _ = langevin(torch.full((20_000, 2), 3.0), energy, steps=400, step_size=0.1)
    torch.testing.assert_close(z.mean(0), mean, atol=0.015, rtol=0)
    torch.testing.assert_close(z.T.cov(), covariance, atol=0.012, rtol=0)


def test_its_steps_leave_no_gradient_on_weights_and_report_the_drift():
    slope = torch.nn.Parameter(torch.tensor(2.0))
    z, drift = langevin(torch.zeros(5000, 3), lambda z: (slope * z).sum(), steps=4, step_size=0.5)
    assert slope.grad is None and not z.requires_grad
    assert drift.item() == pytest.approx(4 * 0.5**2 / 2 * 2)
    assert z.mean().item() == pytest.approx(-drift.item(), abs=0.05)


def test_a_cliff_cannot_throw_a_chain_far():
    z, _ = langevin(torch.zeros(100, 8), lambda z: 1e9 * z.sum(), steps=5, step_size=0.4)
    assert z.abs().max() < 12
