"""One Langevin sampler serves both z (Eq. 29) and an output (Eq. 32)."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

# A drift is cut to this many times the typical length of a step's noise. A chain near its target never gets
# there, so what it samples is unchanged; one that meets a cliff is not thrown out of the prior's range.
LONGEST_DRIFT = 3


def noise_like(values: Tensor, generator: torch.Generator | None, shared: bool = True) -> Tensor:
    """Return standard normal noise in the shape of `values`.

    A generator means prediction, where all images share the draw, as they do a dropout mask. Give `shared=False` if the
    rows are not images.
    """
    shape = (1, *values.shape[1:]) if generator and shared else values.shape
    return torch.randn(shape, generator=generator, device=values.device).expand_as(values)


def langevin(
    start: Tensor,
    energy: Callable[[Tensor], Tensor],
    steps: int,
    step_size: float,
    generator: torch.Generator | None = None,
    shared: bool = True,
) -> tuple[Tensor, Tensor]:
    """Run x <- x - s^2 / 2 dU/dx + s N(0, I), which samples p(x) ~ exp(-U(x)), on each row of `start`.

    `energy` gives U summed over the rows. Only x is differentiated, so no weight gets a gradient. Returns the
    end points, and the root mean square of the summed drift: how far the energy, and not the noise, moved them.
    """
    x = start.detach().float()
    moved = torch.zeros((), device=start.device)
    longest = LONGEST_DRIFT * step_size * math.sqrt(x[0].numel())
    for _ in range(steps):
        with torch.enable_grad():
            (gradient,) = torch.autograd.grad(energy(x.requires_grad_()), x)
        drift = (-(step_size**2) / 2 * gradient).renorm(2, 0, longest)
        x = x.detach() + drift + step_size * noise_like(x, generator, shared)
        moved = moved + drift
    return x, moved.square().mean().sqrt()
