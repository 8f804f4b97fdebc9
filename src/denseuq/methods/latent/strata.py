"""Few draws that cover a prior evenly, so that a map or a score hardly depends on their luck."""

import torch
from torch import Tensor

GOLDEN_RATIO = (1 + 5**0.5) / 2


def stratified_normal(count: int, size: int, generator: torch.Generator) -> Tensor:
    """(count, size) points of a standard normal, for a count of two or more. The first columns are covered best.

    Each column takes the middle of each of `count` equally likely intervals once. The columns are then made
    uncorrelated and of unit variance, as far as there are points for that.
    """
    places = torch.rand(count, size, generator=generator, device=generator.device)
    if size > 1:  # golden steps around a circle spread the second column over the first more evenly than chance would
        places[:, 1] = (places[0, 1] + GOLDEN_RATIO * places[:, 0].argsort().argsort()).frac()
    ranks = places.argsort(0).argsort(0)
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
