"""This module builds a user's network from its settings, or from what the user hands in."""

import copy
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from inspect import signature

from torch import Tensor, nn

from denseuq.config.recipe import OwnModule
from denseuq.errors import InputError
from denseuq.methods.modules.calls import EndReached, sampling_from
from denseuq.methods.modules.network import MULTIPLE, UserModule
from denseuq.methods.modules.outputs import Read
from denseuq.networks.layers import constant_like, padded
from denseuq.tasks.objective import Objective

GREY = (0.299, 0.587, 0.114)


class Preprocessing:
    def __init__(self, module: nn.Module, settings: OwnModule) -> None:
        self._module = module
        self._settings = settings
        self._convolutions = [layer for layer in module.modules() if isinstance(layer, nn.Conv2d)]
        self._channels: dict[int, int] = {}  # that the module takes, by those of the images

    def __call__(self, images: Tensor) -> Tensor:
        """Return the images with the module's number of channels, standardised and in its type."""
        given = images.shape[1]
        if given not in self._channels:
            self._channels[given] = self._wanted_channels(images[:1])
        images = _with_channels(images, self._channels[given])
        mean, std = (constant_like(images, each)[:, None, None] for each in (self._settings.mean, self._settings.std))
        if {len(mean), len(std)} - {1, images.shape[1]}:
            raise InputError(f"mean and std need one number, or one for each of the {images.shape[1]} channels")
        return self._in_its_type((images - mean) / std)

    def _wanted_channels(self, image: Tensor) -> int:
        """Return how many channels the module takes. It may refuse other sides or channels before any convolution."""
        for trial in image, image[:, [0, 0, 0]]:
            if channels := self._channels_for(trial.clone()) or self._channels_for(padded(trial, MULTIPLE)):
                return channels
        return image.shape[1]

    def _in_its_type(self, images: Tensor) -> Tensor:
        """Return the images in the module's type, and in the plain memory order, without which a `view` may fail."""
        return images.contiguous().to(self._convolutions[0].weight.dtype if self._convolutions else images.dtype)

    def _channels_for(self, image: Tensor) -> int | None:
        """Run the module up to its first convolution, and return the channels that it wants, or None if it fails."""
        channels = None

        def stop(layer: nn.Conv2d, inputs: tuple[Tensor, ...]) -> None:
            nonlocal channels
            channels = layer.in_channels if inputs[0].shape[1] == image.shape[1] else image.shape[1]
            raise EndReached

        if self._convolutions:
            # Any error shows again in the real pass.
            with suppress(EndReached, Exception), sampling_from(self._module, 0, image.device), ExitStack() as hooks:
                for layer in self._convolutions:
                    hooks.enter_context(layer.register_forward_pre_hook(stop))
                self._module(self._in_its_type(image))
        return channels


def _with_channels(images: Tensor, wanted: int) -> Tensor:
    """Return the images in grey or in colour, and raise if they cannot be given that many channels."""
    given = images.shape[1]
    if given == wanted:
        return images
    if given not in (1, 3, 4) or wanted not in (1, 3):
        raise InputError(
            f"the module takes {wanted} channels, and the images have {given}; give float tensors shaped "
            f"(batch, {wanted}, height, width)"
        )
    colours = images[:, :3].expand(-1, 3, -1, -1)  # without any transparency
    return colours if wanted == 3 else (colours * constant_like(images, GREY)[:, None, None]).sum(1, keepdim=True)


@dataclass(frozen=True)
class GivenModule:
    """A user hands this in from Python, since settings can hold no code."""

    build: Callable[[], nn.Module]  # called once for each network
    read: Read | None = None


def given_module(module: object, read: Read | None = None) -> GivenModule:
    """Return a builder that copies the module, or what the function makes, so that the user's own never changes."""
    if isinstance(module, nn.Module):
        return GivenModule(partial(copy.deepcopy, module), read)
    try:
        signature(module).bind()  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise InputError("module must be a torch.nn.Module, or a function without arguments that makes one") from None
    return GivenModule(lambda: copy.deepcopy(module()), read)  # type: ignore[operator]


def build_module(settings: OwnModule, objective: Objective, given: GivenModule | None) -> UserModule:
    """Return the user's module as a network, from what was handed in or else from the settings' factory."""
    module = given.build() if given else _from_factory(settings)
    if not isinstance(module, nn.Module):
        raise InputError(f"{settings.factory or 'module'} must give a torch.nn.Module, not {type(module).__name__}")
    read = given.read if given else None
    if settings.has_read and not read:
        raise InputError("this module was trained with `read`, and a run holds no code; give load the same read")
    return UserModule(
        module,
        objective,
        read,
        settings.trunk,
        Preprocessing(module, settings),
        align_corners=settings.align_corners,
        trained_with_read=bool(settings.has_read),
    )


def _from_factory(settings: OwnModule) -> object:
    """Call the function that the settings name as `file:function`, and return what it makes."""
    if not settings.factory:
        raise InputError(
            f"this network is a module of your own ({settings.name or 'unnamed'}), and a run holds no code; "
            "pass one of that kind from Python, as in denseuq.load(run, module=my_net)"
        )
    file, _, function = settings.factory.partition(":")
    if file not in sys.modules and not find_spec(file):
        raise InputError(f"this network needs {file}.py; if you trust it, add its folder to PYTHONPATH")
    factory = getattr(import_module(file), function, None)
    # A stored run must not be able to call whatever that file imports.
    if not callable(factory) or factory.__module__.partition(".")[0] != file:
        raise InputError(f"{file}.py must itself define {function}, a function or a class that gives the module")
    try:
        signature(factory).bind(**settings.options)
    except TypeError as error:
        raise InputError(f"{settings.factory} does not take these options: {error}") from None
    return factory(**settings.options)
