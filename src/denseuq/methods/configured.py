"""A model around the networks of a recipe."""

import torch

from denseuq.config.method import DecoderWeights
from denseuq.config.recipe import OwnModule
from denseuq.config.run import RunSettings
from denseuq.methods.model import Model
from denseuq.methods.modules.building import GivenModule, build_module
from denseuq.networks.encoders.identity import EncoderIdentity
from denseuq.networks.network import Network
from denseuq.networks.split_network import SplitNetwork
from denseuq.networks.variance import NO_SCALE
from denseuq.tasks.registry import task_of
from denseuq.tasks.task import Task


class ConfiguredModel(Model):
    """It keeps the settings that it was built from, which a run stores in place of code."""

    def __init__(
        self,
        settings: RunSettings,
        encoder: EncoderIdentity | None,
        images: int,
        networks: int = 1,
        module: GivenModule | None = None,
    ) -> None:
        task, own = task_of(settings.task, settings.labels), settings.network.encoder
        built: list[SplitNetwork] = [
            build_module(own, task.objective, module)
            if isinstance(own, OwnModule)
            else _network(settings, task, encoder)
            for _ in range(networks)
        ]
        super().__init__(
            built,
            task,
            settings.method,
            images,
            two_readouts=bool(settings.training.probability_readout) and not isinstance(own, OwnModule),
            as_in_the_paper=settings.network.latent_networks == "paper",
        )
        self.settings = settings

    @property
    def scale_variance(self) -> float | None:
        """The part of a raw output's variance that all pixels of an image share, if that was fitted."""
        levels = [head.levels for each in self.networks if (head := each.variance) and head.levels is not None]
        scales = [scale for _, scale in levels if scale > NO_SCALE]
        return self.gaussian.output_variance(torch.stack(scales)).mean().item() if self.gaussian and scales else None


def _network(settings: RunSettings, task: Task, encoder: EncoderIdentity | None) -> Network:
    method, latent = settings.method, settings.method.latent
    readouts = 2 if settings.training.probability_readout else 1
    outputs = task.channels * readouts + (bool(method.noise) and not method.homoscedastic)
    # A z that does not enter the decoder weighs one further set of outputs for each of its numbers.
    further = latent.size if latent and not latent.enters_the_decoder else 0
    return Network(
        settings.network,
        encoder,
        outputs=outputs * (1 + further),
        heads=method.weights.members if isinstance(method.weights, DecoderWeights) else 1,
        latent=latent.size if latent and not further else 0,
        variance=task.likelihood == "gaussian" and not method.noise,
        scale_variance=bool(settings.variance_folds),
    )
