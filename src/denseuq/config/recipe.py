"""A recipe: the network, and how it is trained."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, field_validator

from denseuq.config.section import Name, Section


class TinyEncoder(Section):
    kind: Literal["tiny"]
    width: PositiveInt


class PretrainedEncoder(Section):
    kind: Literal["pretrained"]
    name: str
    revision: str = "main"
    layers: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt]
    frozen: bool

    @field_validator("layers")
    @classmethod
    def _ascending(cls, layers: tuple[int, ...]) -> tuple[int, ...]:
        if list(layers) != sorted(set(layers)):
            raise ValueError("give four different layers, shallowest first")
        return layers


class MidasDecoder(Section):
    kind: Literal["midas"]
    width: int = Field(ge=2)
    dilations: tuple[PositiveInt, ...] = Field(default=(1,), min_length=1)


class LightDecoder(Section):
    kind: Literal["light"]
    width: int = Field(ge=8)


Side = Annotated[int, Field(ge=32)]


class NetworkSettings(Section):
    variant: Name
    size: tuple[Side, Side]
    encoder: TinyEncoder | PretrainedEncoder = Field(discriminator="kind")
    decoder: MidasDecoder | LightDecoder = Field(discriminator="kind")

    @property
    def pretrained(self) -> PretrainedEncoder | None:
        return self.encoder if isinstance(self.encoder, PretrainedEncoder) else None

    @property
    def frozen(self) -> bool:
        return self.pretrained is not None and self.pretrained.frozen


class Augment(Section):
    flip: bool = False
    crop: float = Field(default=0, ge=0, lt=1)
    rotate: float = Field(default=0, ge=0, le=180)
    colour: float = Field(default=0, ge=0, le=1)

    @property
    def beyond_flips(self) -> bool:
        return bool(self.crop or self.rotate or self.colour)


class Training(Section):
    epochs: PositiveInt
    batch_size: PositiveInt
    learning_rate: PositiveFloat
    structure_weight: NonNegativeFloat = 1
    critic_rate: PositiveFloat = 0.4
    weight_decay: NonNegativeFloat = 0
    schedule: Literal["constant", "one_cycle"] = "constant"
    validation_fraction: float = Field(default=0.1, ge=0, lt=1)
    precision: Literal["auto", "float32"] = "auto"
    augment: Augment = Augment()


class Setup(Section):
    network: NetworkSettings
    training: Training

    @property
    def cached_views(self) -> tuple[str, ...]:
        """The views of each training image whose encoder features are worth computing once."""
        if not self.network.frozen or self.training.augment.beyond_flips:
            return ()
        return ("plain", "flipped") if self.training.augment.flip else ("plain",)


class Recipe(Setup):
    # Per task, changes to `network` and `training`.
    tasks: dict[str, dict[Literal["network", "training"], dict[str, Any]]] = Field(default_factory=dict)
