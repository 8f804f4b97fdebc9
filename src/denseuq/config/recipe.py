"""A recipe: the network, and how it is trained."""

import re
from pathlib import PurePath
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, field_validator, model_validator

from denseuq.config.section import Name, Section


class TinyEncoder(Section):
    kind: Literal["tiny"]
    width: PositiveInt


class UnetEncoder(Section):
    kind: Literal["unet"]
    width: int = Field(ge=2)


class PretrainedEncoder(Section):
    kind: Literal["pretrained"]
    name: str
    revision: str = "main"
    layers: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt] | None = None
    frozen: bool
    int8_cache: bool | None = None  # a CPU computes a frozen encoder's cached features in int8

    @field_validator("layers")
    @classmethod
    def _ascending(cls, layers: tuple[int, ...] | None) -> tuple[int, ...] | None:
        if layers and list(layers) != sorted(set(layers)):
            raise ValueError("give four different layers, shallowest first")
        return layers


class MidasEncoder(Section):
    """The ResNeXt of a MiDaS v2 checkpoint, whose decoder is taken over too."""

    kind: Literal["midas"]
    name: str  # the checkpoint's address or path
    sha256: str
    blocks: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt] = (3, 4, 23, 3)
    width: int = Field(default=64, ge=8, multiple_of=8)


class Restorer(Section):
    """A whole deblurring network. `blocks` is the length of its chains of residual blocks."""

    kind: Literal["slim", "deepdeblur", "mprnet"]
    width: int = Field(ge=4)
    blocks: int = Field(ge=2)


class OwnModule(Section):
    """A user's whole network."""

    kind: Literal["module"]
    # What builds it, as file:function. With this prefix, a stored run cannot have any other file imported.
    factory: Annotated[str, Field(pattern=r"^denseuq_\w+:\w+$")] | None = None
    options: dict[str, Any] = Field(default_factory=dict)  # of that function
    name: str | None = None  # of its class, if it was handed in from Python
    has_read: bool | None = None  # its output went through a function of the user's
    trunk: str | None = None  # the layer up to which it runs once for all draws
    # It takes (image - mean) / std, of an image in [0, 1].
    mean: tuple[float, ...] = Field(default=(0,), min_length=1)
    std: tuple[PositiveFloat, ...] = Field(default=(1,), min_length=1)


class MidasDecoder(Section):
    kind: Literal["midas"]
    width: int = Field(ge=2)
    dilations: tuple[PositiveInt, ...] = Field(default=(1,), min_length=1)


class LightDecoder(Section):
    kind: Literal["light"]
    width: int = Field(ge=8)


class TokenDecoder(Section):
    kind: Literal["tokens"]
    width: int = Field(ge=8)


class FineDecoder(Section):
    kind: Literal["fine"]
    width: int = Field(ge=8)


class UnetDecoder(Section):
    kind: Literal["unet"]
    width: int = Field(ge=2)


Encoder = TinyEncoder | UnetEncoder | PretrainedEncoder | MidasEncoder | Restorer | OwnModule
Decoder = MidasDecoder | LightDecoder | TokenDecoder | FineDecoder | UnetDecoder
Side = Annotated[int, Field(ge=32)]


class NetworkSettings(Section):
    variant: Name | None = None
    size: tuple[Side, Side] | None = None  # None leaves images as they are
    # The side of what goes through the network at once, where `size` is None.
    tile: Side | None = None
    # The metres that a depth network counts as one. Its loss and its noise are scaled for rooms.
    depth_unit: PositiveFloat | None = None
    encoder: Encoder = Field(discriminator="kind")
    decoder: Annotated[Decoder, Field(discriminator="kind")] | None = None
    # The CVAE's two encoders and the GAN's discriminator: by default small ones, or else those of section 4.2.
    latent_networks: Literal["small", "paper"] | None = None

    @property
    def label(self) -> str:
        """Its name in paths and tables: by default its encoder's."""
        name = PurePath(self.encoder.name).name if isinstance(self.encoder, PretrainedEncoder) else self.encoder.kind
        return self.variant or re.sub(r"[^\w.+-]+", "-", name).strip(".+-") or self.encoder.kind

    @property
    def pretrained(self) -> PretrainedEncoder | MidasEncoder | None:
        return self.encoder if isinstance(self.encoder, PretrainedEncoder | MidasEncoder) else None

    @property
    def frozen(self) -> bool:
        return isinstance(self.encoder, PretrainedEncoder) and self.encoder.frozen

    @property
    def has_features(self) -> bool:
        """Those of an encoder, from which novelty is measured."""
        return bool(self.encoder.trunk if isinstance(self.encoder, OwnModule) else self.decoder)

    @property
    def modules(self) -> tuple[str, ...]:
        """Those that hold its `Encoder` and its `Decoder`, or else the user's file."""
        if isinstance(self.encoder, OwnModule):
            return (self.encoder.factory.partition(":")[0],) if self.encoder.factory else ()
        if self.decoder is None:
            return (f"denseuq.networks.restorers.{self.encoder.kind}",) * 2
        return f"denseuq.networks.encoders.{self.encoder.kind}", f"denseuq.networks.decoders.{self.decoder.kind}"

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if isinstance(self.encoder, Restorer):
            if self.decoder or self.size:
                raise ValueError(f"{self.encoder.kind} is a whole network for any size: set decoder and size to null")
            if self.tile and (self.tile < 256 or self.tile % 32):
                raise ValueError(f"the tile of {self.encoder.kind} must be a multiple of 32, and at least 256")
        elif isinstance(self.encoder, OwnModule):
            if self.decoder or (self.size and self.tile):
                raise ValueError(
                    "a module is a whole network: set decoder to null, and give a size or a tile, not both"
                )
        elif not self.decoder or bool(self.size) == bool(self.tile):
            raise ValueError(f"a {self.encoder.kind} encoder needs a decoder, and either a size or a tile")
        if self.encoder.kind == "midas" and getattr(self.decoder, "dilations", None) != (1,):
            raise ValueError("MiDaS's weights need its own decoder: {kind: midas, dilations: [1]}")
        return self


class Augment(Section):
    flip: bool = False
    turn: bool = False
    swap_colours: bool = False
    reblur: float = Field(default=0, ge=0, le=1)
    crop: float = Field(default=0, ge=0, lt=1)
    rotate: float = Field(default=0, ge=0, le=180)
    colour: float = Field(default=0, ge=0, le=1)

    @property
    def beyond_flips(self) -> bool:
        return bool(self.turn or self.swap_colours or self.reblur or self.crop or self.rotate or self.colour)


class Training(Section):
    epochs: PositiveInt
    # If the epochs would come to fewer steps, each epoch passes over the images several times.
    min_steps: PositiveInt | None = None
    batch_size: PositiveInt
    # The most images that go through the network at once. By default all of a batch, or as many as a GPU holds.
    micro_batch: PositiveInt | None = None
    learning_rate: PositiveFloat
    patch: tuple[Side, Side] | None = None
    pixel_loss: Literal["l1", "mse", "psnr", "charbonnier"] | None = None  # for deblurring
    structure_weight: NonNegativeFloat = 1
    # For masks and classes: a second readout, whose loss is proper, gives the probability. By default the task decides.
    probability_readout: bool | None = None
    # Of that loss, by default 1. It is a mean over pixels, so beside the IoU it is faint where objects are small.
    probability_weight: PositiveFloat | None = None
    edge_weight: NonNegativeFloat | None = None  # for masks; by default 5, as in the structure loss
    label_smoothing: Annotated[float, Field(gt=0, lt=1)] | None = None  # for masks and classes
    # For masks and classes: an average of the network labels the images that have few labels or none. Each of these
    # labels is `weighted` by its certainty, or all are `equal`.
    pseudo_labels: Literal["weighted", "equal"] | None = None
    # For masks and classes with gaps, such as scribbles: the weight of a loss that moves outlines to the image's edges.
    smoothness: NonNegativeFloat | None = None
    # For depth: the variance is fitted to residuals out of fold, from this many further trainings.
    variance_folds: Annotated[int, Field(ge=2, le=10)] | None = None
    # Train on this share of the images, for as many steps as on all of them.
    percent: Annotated[int, Field(ge=1, le=100)] | None = None
    same_epochs: bool | None = None  # with `percent`: for as many epochs instead, and so for fewer steps
    # The most steps of a method that starts from another's run: what it adds is small, however large the data.
    follow_up_steps: PositiveInt | None = None
    critic_rate: PositiveFloat = 0.4
    weight_decay: NonNegativeFloat = 0
    gradient_clip: PositiveFloat | None = None
    schedule: Literal["constant", "one_cycle"] = "constant"
    validation_fraction: float = Field(default=0.1, ge=0, lt=1)
    precision: Literal["auto", "float32"] = "auto"
    augment: Augment = Augment()


class Setup(Section):
    network: NetworkSettings
    training: Training

    @model_validator(mode="after")
    def _images_fit_a_batch(self) -> Self:
        if not self.network.size and not self.training.patch:
            raise ValueError("training.patch: a network with no size trains on patches; give one such as [256, 256]")
        return self

    @property
    def variance_folds(self) -> int | None:
        """An image's scale shows only in the whole image, so a network that takes tiles has none."""
        return self.training.variance_folds if self.network.size else None

    @property
    def cached_views(self) -> tuple[str, ...]:
        """The views of each training image whose encoder features are worth computing once."""
        if not self.network.frozen or self.training.augment.beyond_flips or self.training.patch:
            return ()
        return ("plain", "flipped") if self.training.augment.flip else ("plain",)


Changes = dict[Literal["network", "training"], dict[str, Any]]


class Recipe(Setup):
    tasks: dict[str, Changes] = Field(default_factory=dict)
    # Applied after a task's changes, where a study or `denseuq train` names one.
    variants: dict[Name, Changes] = Field(default_factory=dict)
