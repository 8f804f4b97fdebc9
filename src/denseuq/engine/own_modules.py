"""Maps from a user's own torch modules, which are only ever called."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from itertools import product
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from denseuq.config.run import REGRESSIONS, known_task
from denseuq.errors import InputError, unknown
from denseuq.methods.passes import evaluating
from denseuq.networks.layers import resized
from denseuq.uncertainty.decomposition import accumulate_moments
from denseuq.uncertainty.draws import Draw
from denseuq.uncertainty.maps import Maps, planes_of

METHODS = ("base", "md", "ensemble", "tta")
DROPOUTS = (F.dropout, F.dropout1d, F.dropout2d, F.dropout3d, F.alpha_dropout, F.feature_alpha_dropout)


class _DropoutOn(TorchFunctionMode):
    """Every layer stays in evaluation mode, and calls of dropout run as in training, functional ones too."""

    calls = 0

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        if function in DROPOUTS:
            self.calls += options["p"] > 0
            options = options | {"training": True}
        return function(*arguments, **options or {})


@torch.no_grad()
def sample(
    modules: nn.Module | Sequence[nn.Module],
    images: Tensor,
    *,
    task: str,
    method: str,
    draws: int = 10,
    scales: Sequence[float] = (1,),
    read: Callable[[Any], Any] | None = None,
    seed: int = 0,
) -> Maps[Tensor]:
    """Float32 maps for a batch of `images`, shaped (batch, channels, height, width) and as the modules take them.

    `method` is base; md, which takes `draws` with the module's own dropout; ensemble, of a list of modules; or
    tta, over mirrored views at `scales`. A module gives logits for masks, metres for depth, and colours from 0
    to 1 for deblur. If it gives anything else, `read` turns that into those, or into (mean, variance).
    """
    members = list(modules) if isinstance(modules, Sequence | nn.ModuleList) else [modules]
    _check(members, images, method, draws, scales)
    regression, dropout = known_task(task) in REGRESSIONS, _DropoutOn()
    views = list(product(scales, (False, True))) if method == "tta" else [(1, False)]

    def weight_draws() -> Iterator[list[Draw]]:
        for member, (scale, mirrored), _ in product(members, views, range(draws if method == "md" else 1)):
            view = resized(images, tuple(round(side * scale) for side in images.shape[-2:])).flip([-1] * mirrored)
            with evaluating(member), dropout if method == "md" else nullcontext():
                output = member(view)
            if method == "md" and not dropout.calls:
                raise InputError("md needs a module that was trained with dropout, and this one ran none; try tta")
            parts = _planes(read(output) if read else output, task, len(images), may_pair=bool(read))
            if task == "deblur" and scale != 1:  # only the change is resampled, since that would blur the image
                parts[0] = parts[0] - view
            value, *variance = (resized(part.flip([-1] * mirrored), images.shape).movedim(1, -1) for part in parts)
            value = value + images.movedim(1, -1) if task == "deblur" and scale != 1 else value
            if value.is_mps:  # which has no float64
                value, *variance = (part.cpu() for part in (value, *variance))
            yield [Draw(value if regression else value.double().sigmoid(), *variance)]

    with torch.random.fork_rng(devices=[images.device] if images.is_cuda else []):
        torch.manual_seed(seed)
        mean, *spreads = planes_of(accumulate_moments(weight_draws(), "variance" if regression else "entropy").decompose()).values()
    return Maps(mean.squeeze(-1).float(), *(spread.mean(-1).float() for spread in spreads))


def _check(members: list[Any], images: Any, method: str, draws: int, scales: Sequence[float]) -> None:
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    if not members or (len(members) > 1) != (method == "ensemble"):
        raise InputError(f"ensemble takes a list of several modules, and the other methods one; got {len(members)}")
    if not isinstance(images, Tensor) or images.ndim != 4:
        raise InputError("images must be a tensor shaped (batch, channels, height, width)")
    if draws < 1 or not scales or min(scales) <= 0:
        raise InputError("draws and scales must be positive")


def _planes(output: Any, task: str, batch: int, *, may_pair: bool) -> list[Tensor]:
    """The value and any variance, each (batch, channels, height, width)."""
    paired = may_pair and task in REGRESSIONS and isinstance(output, tuple) and len(output) == 2
    parts = list(output) if paired else [output]
    if not all(isinstance(part, Tensor) for part in parts):
        raise InputError(f"the module gives a {type(output).__name__}; pick its prediction, as in read=lambda o: o[0]")
    parts = [(part[:, None] if part.ndim == 3 else part).float() for part in parts]
    if task not in REGRESSIONS and parts[0].shape[1:2] == (2,):  # background and object
        parts[0] = parts[0].diff(dim=1)
    expected = batch, 3 if task == "deblur" else 1
    if parts[0].ndim != 4 or parts[0].shape[:2] != expected:
        raise InputError(f"{task} needs an output shaped {(*expected, 'height', 'width')}, not {tuple(parts[0].shape)}")
    if any(part.isnan().any() for part in parts) or (paired and parts[1].min() < 0):
        raise InputError("the module gives NaN or a negative variance; exponentiate a log-variance with read=")
    if task not in REGRESSIONS and parts[0].min() >= 0 and parts[0].max() <= 1:
        warnings.warn("the logits lie between 0 and 1; if they are probabilities, pass read=torch.logit", stacklevel=6)
    # The logit of a probability of exactly 0 or 1 would not survive resampling.
    return parts if task in REGRESSIONS else [parts[0].clamp(-100, 100)]
