"""Few draws that cover a prior evenly, so that a map or a score hardly depends on their luck."""

import torch
from torch import Tensor

GOLDEN_RATIO = (1 + 5**0.5) / 2


def stratified_normal(count: int, size: int, generator: torch.Generator) -> Tensor:
    """(count, size) points of a standard normal. The first column is covered best.

    Each column takes the middle of each of `count` equally likely intervals once. The columns are then made
    uncorrelated and of unit variance, as far as there are points for that.
    """
    if count == 1:
        return torch.randn(1, size, generator=generator, device=generator.device)
    device = generator.device
    # Steps of irrational lengths around a circle spread each column evenly over the first, as shuffling would not.
    steps = GOLDEN_RATIO * torch.arange(size, device=device).sqrt()
    places = torch.arange(count, device=device)[:, None] * steps + torch.rand(size, generator=generator, device=device)
    ranks = (
        places.frac().argsort(dim=0, stable=True).argsort(0)[torch.randperm(count, generator=generator, device=device)]
    )
    points = torch.special.ndtri((ranks + 0.5) / count)
    # A column of ones comes first, so that all the others keep a mean of zero.
    q, r = torch.linalg.qr(torch.cat([torch.ones_like(points[:, :1]), points], 1))
    orthogonal = (q * torch.where(r.diagonal() < 0, -1, 1))[:, 1:]
    points[:, : orthogonal.shape[1]] = orthogonal
    return points / points.square().mean(0).sqrt()


def principal_directions(responses: Tensor) -> Tensor:
    """Orthogonal rows, the strongest first, from each image's (size, size) inner products of its responses to z."""
    strengths = responses.diagonal(dim1=1, dim2=2).sum(1).clamp_min(torch.finfo(responses.dtype).tiny)
    directions = torch.linalg.eigh((responses / strengths[:, None, None]).sum(0)).eigenvectors.T.flip(0)
    # The sign of an eigenvector is the library's choice, and must not become the result's.
    return directions * directions.take_along_dim(directions.abs().argmax(1, keepdim=True), 1).sign()
