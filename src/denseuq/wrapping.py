"""Maps from a user's own torch modules."""

import copy
import warnings
from collections.abc import Sequence
from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn

from denseuq.arguments import MOST_DRAWS, as_choice, as_device, as_read, as_seed, as_task, as_text, as_whole_number
from denseuq.config.labels import Labels
from denseuq.config.method import Method
from denseuq.config.run import RunSettings
from denseuq.config.section import merged
from denseuq.engine.device import Device
from denseuq.engine.torch_backend import TorchBackend
from denseuq.errors import InputError, unknown
from denseuq.methods.configured import ConfiguredModel
from denseuq.methods.model import Model
from denseuq.methods.modules.building import GivenModule
from denseuq.methods.modules.calls import sampling_from
from denseuq.methods.modules.network import UserModule
from denseuq.methods.modules.outputs import Read, check_gives_metres
from denseuq.methods.modules.volumes import Unfolding, takes_volumes
from denseuq.predictor import Predictor
from denseuq.tasks.task import Task
from denseuq.uncertainty.maps import Maps, Origin, planes_of

METHODS = ("base", "md", "ensemble", "tta")
# Settings need a training block, which nothing reads here.
UNTRAINED = {"epochs": 1, "batch_size": 1, "learning_rate": 1, "patch": (32, 32), "precision": "float32"}

Modules = nn.Module | Sequence[nn.Module]


def wrap(
    module: Modules,
    *,
    task: str,
    method: str,
    num_classes: int | None = None,
    ignore_index: int | None = None,
    draws: int = 10,
    scales: Sequence[float] = (1,),
    mirror: bool | None = None,
    trunk: str | None = None,
    dropout: float | None = None,
    size: int | tuple[int, int] | None = None,
    window: int | tuple[int, int, int] | None = None,
    normalise: str | tuple[float, float] | None = None,
    mean: float | Sequence[float] = 0,
    std: float | Sequence[float] = 1,
    read: Read | None = None,
    align_corners: bool | None = None,
    device: str | torch.device | None = None,
) -> Predictor:
    """Make a model of a trained torch module. Its weights, buffers and training flags are never changed.

    Args:
        module: It takes (batch, channels, height, width), and gives (batch, channels, height, width) at that or a
            smaller size: logits for masks and classes, metres for depth, or colours from 0 to 1. The outputs of
            transformers, torchvision and segmentation_models.pytorch are understood. For "ensemble", a list.
            One with convolutions in three dimensions takes and gives (batch, channels, depth, height, width).
        task: "binary", "multiclass", "depth" or "deblur".
        method: "base" is one pass. "md" draws with all of the module's dropout on. "ensemble" takes one pass of
            each module. "tta" takes the images and their mirror images, at each of `scales`.
        num_classes: For "multiclass".
        ignore_index: The value of a target's pixels that have no label.
        draws: For "md".
        scales: For "tta", each from 0.5 to 2.
        mirror: For "tta". Give False if the labels tell left from right. By default an image is mirrored unless that
            is seen to swap two classes.
        trunk: A layer's name, such as "encoder". All up to its end runs once for all draws, and after `calibrate`
            its output gives `novelty`.
        dropout: For "md" on a module that has no dropout: the rate of some that is inserted after the trunk, or
            else before the last layer. The module never learnt with it, so the map is worth less.
        size: The (height, width) at which the module sees images. By default their own.
        window: The side of the overlapping parts in which the module sees a large image, or for volumes their
            (depth, height, width). By default an image goes through whole, and a volume in parts of at most 128.
        normalise: How each channel of a scan is scaled: "scan" gives it a mean of 0 and a deviation of 1, and
            (lowest, highest) brings that window to 0 and 1. By default a scan keeps its stored values.
        mean: Images run from 0 to 1, and the module gets (image - mean) / std. One number, or one for each channel.
        std: See `mean`. Without either, float tensors reach the module as they are.
        read: Turns any other output into the above or, for a regression, into (mean, variance).
        align_corners: Whether a smaller output is enlarged with its corner cells on the corner pixels, as by torch's
            option of that name. By default that is done if the sizes show it, as 17 cells for 129 pixels do.
        device: By default the module's own. On another one, a copy of the module runs.

    Returns:
        The same kind of model as `load` gives.

    Examples:
        >>> model = denseuq.wrap(my_net, task="binary", method="md", trunk="encoder")
        >>> model.predict("photo.png").epistemic.shape
        (48, 48)
    """
    own_task = as_task(task, num_classes=num_classes, ignore_index=ignore_index)
    members = _members(module, own_task, method, read)
    if own_task.likelihood == "categorical" and num_classes is None:
        raise InputError(f"{task} needs the number of classes, as in num_classes=11")
    if dropout is not None and not (method == "md" and isinstance(dropout, float) and 0 <= dropout < 1):
        raise InputError('dropout is a rate such as 0.2, and applies only to method="md"')
    if method != "tta" and (_numbers(scales, "scales") != (1,) or mirror is not None):
        raise InputError('scales apply only to method="tta", and so does mirror')
    chosen = _method(method, draws, scales, dropout or 0, mirror)
    values = {"task": task, "labels": own_task.labels.of_classes(), "method_name": method, "seed": 0, "method": chosen}
    network = module_network(members[0], trunk, size, mean, std, align_corners)
    network = merged(network, {"encoder": {"normalise": _as_scaling(normalise)}})
    is_for_volumes = takes_volumes(members[0])
    if is_for_volumes:
        _require_fit_for_volumes(own_task, trunk, size, scales)
        network["window"] = (window,) * 3 if isinstance(window, int) else window
    elif window is not None:
        network["tile"] = as_whole_number(window, "window", 32, 2**16)
    settings = RunSettings.read(values | {"network": network, "training": UNTRAINED}, "wrap")

    target = _device_of(members[0]) if device is None else as_device(device)
    placed = [each if _device_of(each) == target else copy.deepcopy(each).to(target) for each in members]
    if is_for_volumes:
        placed = [Unfolding(each, read) for each in placed]
        read = None
    model = ConfiguredModel(settings, None, 0, len(placed), GivenModule(iter(placed).__next__, read))
    if dropout:
        warnings.warn(
            "inserted dropout shows how sensitive the output is to noise, and not what the module does not know. It "
            "is inserted only if the module has none of its own. Prefer a module that was trained with dropout, or "
            "an ensemble",
            stacklevel=2,
        )
    return Predictor(TorchBackend(model, Device(target, bfloat16=False)))


def sample(
    modules: Modules,
    images: Tensor,
    *,
    task: str,
    method: str,
    draws: int = 10,
    scales: Sequence[float] = (1,),
    mirror: bool | None = None,
    read: Read | None = None,
    align_corners: bool | None = None,
    seed: int = 0,
) -> Maps[Tensor]:
    """Give the maps of one batch as tensors, on the batch's device. `wrap` does more.

    Args:
        modules: A module or, for "ensemble", a list. `wrap` says what it must give.
        images: Shaped (batch, channels, height, width), and just as the modules take them.
        task: "binary", "multiclass", "depth" or "deblur".
        method: "base", "md", "ensemble" or "tta", as for `wrap`.
        draws: For "md".
        scales: For "tta", each from 0.5 to 2.
        mirror: For "tta", as for `wrap`.
        read: Turns any other output into a prediction or, for a regression, into (mean, variance).
        align_corners: As for `wrap`.
        seed: The same seed gives the same draws.

    Returns:
        Maps of float32 tensors shaped (batch, height, width). `mean` has a last axis for classes or colours.

    Examples:
        >>> denseuq.sample(my_net, torch.rand(2, 3, 32, 32), task="binary", method="md").epistemic.shape
        torch.Size([2, 32, 32])
    """
    own_task = as_task(task)
    members = _members(modules, own_task, method, read)
    if not isinstance(images, Tensor) or images.ndim != 4 or not images.numel():
        raise InputError(
            "images must be a tensor shaped (batch, channels, height, width); denseuq.wrap takes files too"
        )
    chosen = Method.read(_method(method, draws, scales, 0, mirror), "sample")
    align_corners = as_choice(align_corners, "align_corners")
    networks = [UserModule(member, own_task.objective, read, align_corners=align_corners) for member in members]
    model = Model(networks, own_task, chosen)
    with sampling_from(model, as_seed(seed), images.device):
        maps = model(images).decompose()
    return Maps(**{name: plane.float() for name, plane in planes_of(maps).items()}).with_origin(Origin(own_task))


def module_network(
    module: object, trunk: object, size: object, mean: object, std: object, align_corners: object
) -> dict[str, object]:
    """Return the `network` block of a recipe for a user's module."""
    mean = _numbers(mean, "mean")
    std = _numbers(std, "std")
    name = getattr(module, "__name__", type(module).__name__)
    encoder = {"kind": "module", "name": name, "trunk": trunk, "mean": mean, "std": std}
    if as_choice(align_corners, "align_corners") is not None:
        encoder["align_corners"] = align_corners
    if min(std) <= 0:
        raise InputError(f"std must be positive, not {min(std):g}")
    if size is not None:
        sides = size if isinstance(size, tuple | list) and len(size) == 2 else (size, size)
        size = [as_whole_number(side, "size, or each side in (height, width),", 1, 2**16) for side in sides]
    return {"encoder": encoder, "decoder": None, "size": size}


def _as_scaling(normalise: object) -> object:
    """Return the one rule by which a wrapped module's scans are scaled, or None if it gets their stored values."""
    rules = Labels.read({"normalise": normalise}, "wrap").scalings
    if len(rules) > 1 or "dataset" in rules:
        raise InputError('normalise must be "scan" or a window (lowest, highest); give mean and std for each channel')
    return rules[0] if rules else None


def _require_fit_for_volumes(task: Task, trunk: object, size: object, scales: object) -> None:
    if task.likelihood == "gaussian":
        raise InputError('a module for volumes must segment them, so its task is "binary" or "multiclass"')
    if trunk is not None or size is not None or _numbers(scales, "scales") != (1,):
        raise InputError("a module for volumes sees them whole and at their own size; leave trunk, size and scales out")


def _numbers(value: object, name: str) -> tuple[float, ...]:
    try:
        numbers = np.asarray(value.tolist() if isinstance(value, Tensor) else value, float).ravel()
    except (TypeError, ValueError):
        numbers = np.empty(0)
    if not numbers.size or not np.isfinite(numbers).all():
        raise InputError(f"{name} must be a number or a list of numbers, not {value!r}")
    return tuple(numbers.tolist())


def _members(modules: object, task: Task, method: object, read: object) -> list[nn.Module]:
    members = list(modules) if isinstance(modules, Sequence | nn.ModuleList) else [modules]
    if not all(isinstance(member, nn.Module) for member in members):
        raise InputError(f"give a torch.nn.Module or a list of them, not {type(modules).__name__}")
    if as_text(method, "method") not in METHODS:
        raise unknown("method", str(method), METHODS)
    if not members or (len(members) > 1) != (method == "ensemble"):
        raise InputError(f"ensemble takes a list of several modules, and the other methods one; got {len(members)}")
    if len(set(members)) < len(members):
        raise InputError("the list holds one module twice; an ensemble needs modules that were trained apart")
    if as_read(read) is None and task.likelihood == "gaussian" and not task.objective.restores_image:
        for member in members:
            check_gives_metres(member)  # type: ignore[arg-type]
    return members  # type: ignore[return-value]


def _method(method: str, draws: object, scales: object, rate: float, mirror: object) -> dict[str, object]:
    """Return the method of this name as params.yaml would define it."""
    count = as_whole_number(draws, "draws", 1, MOST_DRAWS)
    choices: dict[str, dict[str, object]] = {
        "base": {"weights": {"kind": "point"}},
        "md": {"weights": {"kind": "dropout", "rate": rate, "draws": count}},
        "ensemble": {"weights": {"kind": "members"}, "of": "base"},
        "tta": {"weights": {"kind": "views", "scales": _numbers(scales, "scales"), "mirror": mirror}, "of": "base"},
    }
    return choices[method]


def _device_of(module: nn.Module) -> torch.device:
    return next((tensor.device for tensor in chain(module.parameters(), module.buffers())), torch.device("cpu"))
