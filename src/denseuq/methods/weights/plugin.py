"""A plugin is a user's own way of perturbing the encoder's features, in training and in prediction alike."""

from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from inspect import signature

import torch

from denseuq.config.method import PluginWeights
from denseuq.errors import InputError
from denseuq.methods.weights.sampler import WeightSampler
from denseuq.networks.split_network import Features


class Sampler(WeightSampler[PluginWeights]):
    is_random = True

    def __init__(self, settings: PluginWeights) -> None:
        super().__init__(settings)
        if not find_spec(settings.module):
            raise InputError(f"this method needs {settings.module}.py; if you trust it, add its folder to PYTHONPATH")
        plugin = import_module(settings.module)
        try:
            signature(plugin.perturb).bind(None, None, **settings.options)
        except (AttributeError, TypeError) as error:
            raise InputError(f"{settings.module} needs perturb(features, generator, **options): {error}") from None
        self._perturb = plugin.perturb

    def training_features(self, features: Features) -> Features:
        return self._perturbed(features, None)

    def sampled_features(self, features: Features, generator: torch.Generator) -> Iterator[Features]:
        for _ in range(self.settings.draws):
            yield self._perturbed(features, generator)

    def _perturbed(self, features: Features, generator: torch.Generator | None) -> Features:
        """Perturb copies of the features, since every draw starts from the same ones."""
        levels = [self._perturb(level.clone(), generator, **self.settings.options) for level in features.levels]
        return replace(features, levels=levels)
