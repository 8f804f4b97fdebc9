"""A model around the networks of a recipe."""

from denseuq.config.method import DecoderWeights
from denseuq.config.run import RunSettings
from denseuq.methods.model import Model
from denseuq.networks.encoders.identity import EncoderIdentity
from denseuq.networks.network import Network
from denseuq.tasks.registry import task_of


class ConfiguredModel(Model):
    """It keeps the settings that it was built from, which a run stores in place of code."""

    def __init__(self, settings: RunSettings, encoder: EncoderIdentity | None, images: int, networks: int = 1) -> None:
        task, method = task_of(settings.task, settings.labels), settings.method
        built = [
            Network(
                settings.network,
                encoder,
                outputs=task.channels + bool(method.noise),
                heads=method.weights.members if isinstance(method.weights, DecoderWeights) else 1,
                latent=method.latent.size if method.latent else 0,
                variance=task.likelihood == "gaussian" and not method.noise,
            )
            for _ in range(networks)
        ]
        super().__init__(built, task, method, images)
        self.settings = settings
