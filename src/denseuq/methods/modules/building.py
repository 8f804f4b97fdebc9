"""This module builds a user's network from its settings, or from what the user hands in."""

import copy
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from inspect import signature

from torch import nn

from denseuq.config.recipe import OwnModule
from denseuq.errors import InputError
from denseuq.methods.modules.network import WholeModule
from denseuq.methods.modules.outputs import Read
from denseuq.methods.modules.preprocessing import Preprocessing
from denseuq.tasks.objective import Objective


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


def build_module(settings: OwnModule, objective: Objective, given: GivenModule | None) -> WholeModule:
    """Return the user's module as a network, from what was handed in or else from the settings' factory."""
    module = given.build() if given else _from_factory(settings)
    if not isinstance(module, nn.Module):
        raise InputError(f"{settings.factory or 'module'} must give a torch.nn.Module, not {type(module).__name__}")
    read = given.read if given else None
    if settings.has_read and not read:
        raise InputError("this module was trained with `read`, and a run holds no code; give load the same read")
    return WholeModule(module, objective, read, settings.trunk, Preprocessing(module, settings))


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
