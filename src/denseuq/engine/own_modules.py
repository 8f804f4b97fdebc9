"""Maps from a user's own torch modules."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from denseuq.config.method import DropoutWeights, MemberWeights, Method, PointWeights, ViewWeights
from denseuq.errors import InputError, unknown
from denseuq.methods.model import Model
from denseuq.methods.passes import evaluating
from denseuq.methods.whole_module import Read, WholeModule
from denseuq.tasks.registry import task_of
from denseuq.uncertainty.maps import Maps, planes_of

METHODS = ("base", "md", "ensemble", "tta")


@torch.no_grad()
def sample(
    modules: nn.Module | Sequence[nn.Module],
    images: Tensor,
    *,
    task: str,
    method: str,
    draws: int = 10,
    scales: Sequence[float] = (1,),
    read: Read | None = None,
    seed: int = 0,
) -> Maps[Tensor]:
    """Float32 maps for a batch of `images`, shaped (batch, channels, height, width) and as the modules take them.

    `method` is base; md, which takes `draws` with the module's own dropout; ensemble, of a list of modules; or
    tta, over mirrored views at `scales`. A module gives logits for masks and classes, metres for depth, and colours
    from 0 to 1 for deblur. If it gives anything else, `read` turns that into those, or into (mean, variance).
    Classes and colours are the last axis of `mean`.
    """
    members = list(modules) if isinstance(modules, Sequence | nn.ModuleList) else [modules]
    _check(members, images, method, draws, scales)
    # Unvalidated, since params.yaml bounds the scales, and has two of these build on another run.
    weights = {
        "base": PointWeights(kind="point"),
        "md": DropoutWeights(kind="dropout", rate=0, draws=draws),
        "ensemble": MemberWeights(kind="members"),
        "tta": ViewWeights.model_construct(kind="views", scales=tuple(scales)),
    }
    own_task = task_of(task)
    networks = [WholeModule(member, own_task.objective, read) for member in members]
    model = Model(networks, own_task, Method.model_construct(weights=weights[method]))  # type: ignore[arg-type]
    with evaluating(model), torch.random.fork_rng(devices=[images.device] if images.is_cuda else []):
        torch.manual_seed(seed)
        maps = model(images).decompose()
    return Maps(**{name: plane.float() for name, plane in planes_of(maps).items()})


def _check(members: Sequence[nn.Module], images: Tensor, method: str, draws: int, scales: Sequence[float]) -> None:
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    if not members or (len(members) > 1) != (method == "ensemble"):
        raise InputError(f"ensemble takes a list of several modules, and the other methods one; got {len(members)}")
    if not isinstance(images, Tensor) or images.ndim != 4:
        raise InputError("images must be a tensor shaped (batch, channels, height, width)")
    if draws < 1 or not scales or min(scales) <= 0:
        raise InputError("draws and scales must be positive")
