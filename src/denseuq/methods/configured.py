"""A model around the networks of a recipe."""

import torch

from denseuq.config.method import DecoderWeights
from denseuq.config.run import RunSettings
from denseuq.methods.model import Model
from denseuq.networks.encoders.identity import EncoderIdentity
from denseuq.networks.layers import ModuleList
from denseuq.networks.network import Network
from denseuq.networks.variance import NO_SCALE
from denseuq.tasks.registry import task_of


class ConfiguredModel(Model):
    """It keeps the settings that it was built from, which a run stores in place of code."""

    networks: ModuleList[Network]  # type: ignore[assignment]

    def __init__(self, settings: RunSettings, encoder: EncoderIdentity | None, images: int, networks: int = 1) -> None:
        task, method = task_of(settings.task, settings.labels), settings.method
        two_readouts, latent = bool(settings.training.probability_readout), method.latent
        outputs = task.channels * (1 + two_readouts) + (bool(method.noise) and not method.homoscedastic)
        # A z that does not enter the decoder weighs one further set of outputs for each of its numbers.
        further = latent.size if latent and not latent.enters_the_decoder else 0
        built = [
            Network(
                settings.network,
                encoder,
                outputs=outputs * (1 + further),
                heads=method.weights.members if isinstance(method.weights, DecoderWeights) else 1,
                latent=latent.size if latent and not further else 0,
                variance=task.likelihood == "gaussian" and not method.noise,
                scale_variance=bool(settings.variance_folds),
            )
            for _ in range(networks)
        ]
        as_in_the_paper = settings.network.latent_networks == "paper"
        super().__init__(built, task, method, images, two_readouts=two_readouts, as_in_the_paper=as_in_the_paper)
        self.settings = settings

    @property
    def scale_variance(self) -> float | None:
        """The part of a raw output's variance that all pixels of an image share, if that was fitted."""
        levels = [head.levels for each in self.networks if (head := each.variance) and head.levels is not None]
        scales = [scale for _, scale in levels if scale > NO_SCALE]
        return self.gaussian.output_variance(torch.stack(scales)).mean().item() if self.gaussian and scales else None
