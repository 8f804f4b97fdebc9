"""This module puts a trunk and its heads together from a recipe."""

from dataclasses import replace
from importlib import import_module
from typing import Any

from denseuq.config.recipe import NetworkSettings
from denseuq.networks.channels import widen
from denseuq.networks.encoders.identity import EncoderIdentity
from denseuq.networks.layers import ModuleList
from denseuq.networks.split_network import Features, Inputs, RestoringEncoder, SplitNetwork, Trunk, VarianceHead


def fetch_encoder(settings: NetworkSettings) -> EncoderIdentity | None:
    """Fetch the recipe's pretrained encoder and return its identity, or None if it has none."""
    return import_module(settings.modules[0]).fetch(settings.pretrained) if settings.pretrained else None


def build_encoder(settings: NetworkSettings, identity: EncoderIdentity | None) -> Any:
    return import_module(settings.modules[0]).Encoder(settings.encoder, identity)


class Network(SplitNetwork):
    def __init__(
        self,
        settings: NetworkSettings,
        identity: EncoderIdentity | None,
        *,
        outputs: int,
        heads: int = 1,
        latent: int = 0,
        variance: bool = False,
        scale_variance: bool = False,
    ) -> None:
        super().__init__()
        encoder = build_encoder(settings, identity)
        decoder = import_module(settings.modules[1]).Decoder
        stem = decoder.detail_stem(settings.decoder.width) if settings.decoder else None
        # A frozen encoder keeps its three colours, and all channels reach the decoder through its stem.
        self.trunk = Trunk(encoder, stem, encodes_colours=settings.frozen)
        if settings.scans and settings.scans.inputs != 3:
            for part in filter(None, (stem, None if settings.frozen else encoder)):
                widen(part, settings.scans.inputs)
        self.channels = encoder.channels
        self.frozen = settings.frozen
        head_settings = settings.decoder or settings.encoder  # one block describes both halves of a deblurring network
        self.heads = ModuleList(decoder(head_settings, encoder.channels, outputs, latent) for _ in range(heads))
        self.variance = VarianceHead(encoder.channels, scale_variance) if variance else None

    def features(self, inputs: Inputs) -> Features:
        encoded = inputs.encoded if inputs.encoded_by in (None, self) else None
        return replace(self.trunk(inputs.image, encoded), image=inputs.image)

    def with_encoding(self, inputs: Inputs) -> Inputs:
        if inputs.encoded or isinstance(self.trunk.encoder, RestoringEncoder):
            return inputs
        return Inputs(inputs.image, self.trunk.encode(inputs.image), None if self.frozen else self)

    def with_shared_work(self, inputs: Inputs) -> Inputs:
        return self.with_encoding(inputs) if self.frozen else inputs

    def load_pretrained(self) -> None:
        self.trunk.encoder.load_pretrained(self.heads)
