"""This module builds a model from the settings of a run."""

import torch

from denseuq.config.method import DecoderWeights
from denseuq.config.recipe import OwnModule
from denseuq.config.run import RunSettings
from denseuq.methods.model import Model
from denseuq.methods.modules.building import GivenModule, build_module
from denseuq.methods.modules.volumes import Unfolding
from denseuq.networks.encoders.identity import EncoderIdentity
from denseuq.networks.network import Network
from denseuq.networks.split_network import NO_SCALE, SplitNetwork
from denseuq.tasks.registry import task_of
from denseuq.tasks.task import Task


class ConfiguredModel(Model):
    """This model keeps the settings that it was built from, which a run stores in place of code."""

    def __init__(
        self,
        settings: RunSettings,
        encoder: EncoderIdentity | None,
        images: int,
        networks: int = 1,
        module: GivenModule | None = None,
    ) -> None:
        task = task_of(settings.task, settings.labels)
        own = settings.network.encoder
        built: list[SplitNetwork]
        if isinstance(own, OwnModule):
            built = [build_module(own, task.objective, module) for _ in range(networks)]
        else:
            built = [_build_network(settings, task, encoder) for _ in range(networks)]
        super().__init__(
            built,
            task,
            settings.method,
            images,
            two_readouts=bool(settings.training.probability_readout) and not isinstance(own, OwnModule),
            paper_networks=settings.network.latent_networks == "paper",
        )
        self.settings = settings
        self.takes_volumes = any(isinstance(part, Unfolding) for part in self.modules())

    @property
    def scale_variance(self) -> float | None:
        """Return the part of a raw output's variance that all pixels of an image share, or None if none was fitted."""
        heads = [network.variance for network in self.networks if network.variance]
        scales = [head.levels[1] for head in heads if head.levels is not None and head.levels[1] > NO_SCALE]
        if not (self.gaussian and scales):
            return None
        return self.gaussian.output_variance(torch.stack(scales)).mean().item()


def _build_network(settings: RunSettings, task: Task, encoder: EncoderIdentity | None) -> Network:
    """Return one of our networks, with the outputs and heads that the method needs."""
    method = settings.method
    latent = settings.method.latent
    readouts = 2 if settings.training.probability_readout else 1
    outputs = task.channels * readouts
    if method.noise and not method.homoscedastic:
        outputs += 1
    # A z that does not enter the decoder weighs one further set of outputs for each of its numbers.
    offsets = latent.size if latent and not latent.enters_the_decoder else 0
    return Network(
        settings.network,
        encoder,
        outputs=outputs * (1 + offsets),
        heads=method.weights.members if isinstance(method.weights, DecoderWeights) else 1,
        latent=latent.size if latent and not offsets else 0,
        variance=task.likelihood == "gaussian" and not method.noise,
        scale_variance=bool(settings.variance_folds),
    )
