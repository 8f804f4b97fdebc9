"""A recipe describes the network, and how it is trained."""

import re
from pathlib import PurePath
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, StrictBool, field_validator, model_validator

from denseuq.config.scans import Rule, Scans
from denseuq.config.section import Name, Section

ATTENTION_HEADS = 4


class TinyEncoder(Section):
    """This very small convolutional encoder is trained from scratch."""

    kind: Literal["tiny"]
    width: PositiveInt
    """Scales the channels of every level."""


class UnetEncoder(Section):
    """This is the encoder of a small U-Net."""

    kind: Literal["unet"]
    width: int = Field(ge=2)
    """Scales the channels of every level."""


class PretrainedEncoder(Section):
    kind: Literal["pretrained"]
    name: str
    """A model of transformers or timm, on huggingface.co or in a folder."""
    revision: str = "main"
    """Its branch, tag or commit."""
    layers: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt] | None = None
    """The four stages whose features are read. By default all four of a ResNet, or 4, 8, 10 and 12 of twelve."""
    frozen: bool
    """Leave its weights as they are, so that its features can be computed once."""
    int8_cache: bool | None = None
    """On a CPU, compute a frozen encoder's features of the training images in int8. Nothing checks what that costs
    in accuracy."""

    @field_validator("layers")
    @classmethod
    def _check_layers_ascend(cls, layers: tuple[int, ...] | None) -> tuple[int, ...] | None:
        if layers and list(layers) != sorted(set(layers)):
            raise ValueError("give four different layers, shallowest first")
        return layers


class ResnetEncoder(Section):
    """This is torchvision's ResNet-50, which is fine-tuned with the rest."""

    kind: Literal["resnet"]
    name: str
    """A model whose weights have torchvision's names, on huggingface.co or in a folder."""
    revision: str = "main"
    """Its branch, tag or commit."""
    blocks: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt] = (3, 4, 6, 3)
    """The number of blocks in each stage."""
    width: PositiveInt = 64
    """The channels of its stem."""


class MidasEncoder(Section):
    """This is the ResNeXt of a MiDaS v2 checkpoint, whose decoder is taken over too."""

    kind: Literal["midas"]
    name: str
    """The checkpoint's address or path."""
    sha256: str
    """The checkpoint's hash."""
    blocks: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt] = (3, 4, 23, 3)
    """The number of blocks in each stage."""
    width: int = Field(default=64, ge=8, multiple_of=8)
    """The channels of its stem."""


class Restorer(Section):
    """This is a whole deblurring network."""

    kind: Literal["slim", "deepdeblur", "mprnet"]
    width: int = Field(ge=4)
    """Scales the channels of every level."""
    blocks: int = Field(ge=2)
    """The length of its chains of residual blocks."""


class OwnModule(Section):
    """This is a user's whole network."""

    kind: Literal["module"]
    factory: Annotated[str, Field(pattern=r"^denseuq_\w+:\w+$")] | None = None
    """What builds it, as `file:function`. The file's name starts with `denseuq_`, so that a stored run can import no
    other."""
    options: dict[str, Any] = Field(default_factory=dict)
    """The arguments of that function."""
    name: str | None = None
    """The name of its class. `denseuq.train` sets it."""
    has_read: bool | None = None
    """Whether its output went through a `read` function. `denseuq.train` sets it."""
    trunk: str | None = None
    """The layer up to which it runs once for all draws."""
    mean: tuple[float, ...] = Field(default=(0,), min_length=1)
    """This is taken off an image, whose values run from 0 to 1."""
    std: tuple[PositiveFloat, ...] = Field(default=(1,), min_length=1)
    """The image is then divided by this."""
    normalise: Rule | None = None
    """How each channel of a scan is scaled before that. `denseuq.wrap` sets it."""
    align_corners: StrictBool | None = None
    """Whether a smaller output is enlarged with its corner cells on the corner pixels. By default that is done if the
    sizes show it, as 17 cells for 129 pixels do."""


class MidasDecoder(Section):
    kind: Literal["midas"]
    width: int = Field(ge=2)
    """Its channels."""
    dilations: tuple[PositiveInt, ...] = Field(default=(1,), min_length=1)
    """The dilations of the convolutions that read each level of features."""


class LightDecoder(Section):
    """This small convolutional decoder suits a frozen encoder."""

    kind: Literal["light"]
    width: int = Field(ge=8)
    """Its channels."""


class TokenDecoder(Section):
    """This decoder reads a transformer's features."""

    kind: Literal["tokens"]
    width: int = Field(ge=8)
    """Its channels."""
    attention: bool | None = None
    """Let each token also read the whole image. That helps depth, whose scale shows in a room as a whole."""

    @model_validator(mode="after")
    def _check_heads(self) -> Self:
        if self.attention and self.width % ATTENTION_HEADS:
            raise ValueError(f"with attention, the width must be a multiple of {ATTENTION_HEADS}")
        return self


class FineDecoder(Section):
    """This slower decoder for a transformer also reads the image, and so keeps thin structures."""

    kind: Literal["fine"]
    width: int = Field(ge=8)
    """Its channels."""


class UnetDecoder(Section):
    kind: Literal["unet"]
    width: int = Field(ge=2)
    """Its channels."""


Published = PretrainedEncoder | ResnetEncoder | MidasEncoder  # the encoders whose weights are downloaded
Encoder = TinyEncoder | UnetEncoder | Published | Restorer | OwnModule
Decoder = MidasDecoder | LightDecoder | TokenDecoder | FineDecoder | UnetDecoder
Side = Annotated[int, Field(ge=32)]


class NetworkSettings(Section):
    variant: Name | None = None
    """The network's name in paths and tables, by default its encoder's."""
    size: tuple[Side, Side] | None = None
    """The height and width to which images are resized. Without it they keep their size."""
    tile: Side | None = None
    """The side of what goes through the network at once, where there is no `size`."""
    cut_tiles: bool | None = None
    """Keep the middle of each tile, and do not blend them where they overlap."""
    window: tuple[PositiveInt, PositiveInt, PositiveInt] | None = None
    """What goes through a module for volumes at once. `denseuq.wrap` sets it."""
    scans: Scans | None = None
    """How scans and rasters are read. A training sets it, from its images and their dataset.yaml."""
    depth_unit: PositiveFloat | None = None
    """The metres that a depth network counts as one, by default 1. Give about a tenth of the farthest distance.
    Predictions stay in metres."""
    encoder: Encoder = Field(discriminator="kind")
    """The encoder, or a whole network."""
    decoder: Annotated[Decoder, Field(discriminator="kind")] | None = None
    """The decoder. A whole network has none."""
    latent_networks: Literal["small", "paper"] | None = None
    """The size of the CVAE's encoders and the GAN's discriminator: small by default, or as in section 4.2 of the
    paper."""

    @property
    def label(self) -> str:
        """Return the network's name in paths and tables, which by default is its encoder's."""
        name: str = self.encoder.kind
        if isinstance(self.encoder, PretrainedEncoder | ResnetEncoder):
            name = PurePath(self.encoder.name).name
        return self.variant or re.sub(r"[^\w.+-]+", "-", name).strip(".+-") or self.encoder.kind

    @property
    def pretrained(self) -> Published | None:
        return self.encoder if isinstance(self.encoder, Published) else None

    @property
    def frozen(self) -> bool:
        return isinstance(self.encoder, PretrainedEncoder) and self.encoder.frozen

    @property
    def has_features(self) -> bool:
        """Return whether the network has an encoder's features, from which novelty is measured."""
        return bool(self.encoder.trunk if isinstance(self.encoder, OwnModule) else self.decoder)

    @property
    def modules(self) -> tuple[str, ...]:
        """Return the modules that hold the network's `Encoder` and its `Decoder`, or else the user's file."""
        if isinstance(self.encoder, OwnModule):
            return (self.encoder.factory.partition(":")[0],) if self.encoder.factory else ()
        if self.decoder is None:
            restorer = f"denseuq.networks.restorers.{self.encoder.kind}"
            return restorer, restorer
        return f"denseuq.networks.encoders.{self.encoder.kind}", f"denseuq.networks.decoders.{self.decoder.kind}"

    @model_validator(mode="after")
    def _check_parts_fit(self) -> Self:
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
    """Mirror half of the images, unless the targets tell left from right."""
    turn: bool = False
    """Turn images to all eight orientations, unless the targets tell left from right or up from down."""
    swap_colours: bool = False
    """Shuffle the three colours."""
    reblur: float = Field(default=0, ge=0, le=1)
    """The share of blurred inputs that are replaced by their target, smeared along a random line of up to 16 pixels."""
    crop: float = Field(default=0, ge=0, lt=1)
    """The largest share that is cut from a side."""
    rotate: float = Field(default=0, ge=0, le=180)
    """The largest rotation, in degrees."""
    colour: float = Field(default=0, ge=0, le=1)
    """The largest change of brightness, contrast and saturation."""

    @property
    def beyond_flips(self) -> bool:
        return bool(self.turn or self.swap_colours or self.reblur or self.crop or self.rotate or self.colour)


class Training(Section):
    epochs: PositiveInt
    """The number of passes over the training images."""
    min_steps: PositiveInt | None = None
    """If the epochs would come to fewer steps, each passes over the images several times. `--epochs` switches this
    off."""
    batch_size: PositiveInt
    """The number of images in a step."""
    micro_batch: PositiveInt | None = None
    """The most images that go through the network at once. By default all of a batch, or as many as a GPU holds."""
    learning_rate: PositiveFloat
    """The learning rate of AdamW, or its peak under `one_cycle`."""
    patch: tuple[Side, Side] | None = None
    """Train on a random part of each image, of this height and width."""
    pixel_loss: Literal["l1", "mse", "psnr", "charbonnier"] | None = None
    """For deblurring. `psnr` is the logarithm of each patch's squared error."""
    structure_weight: NonNegativeFloat = 1
    """The weight of the loss's IoU, gradient and SSIM, or edge term. Above 1 it gives sharper masks and, with one
    readout, worse calibration."""
    probability_readout: bool | None = None
    """Give the probability a readout of its own, with a proper loss. By default `binary` and `multiclass` have one."""
    probability_weight: PositiveFloat | None = None
    """The weight of that loss, by default 1. Raise it where objects cover only a few hundredths of the image."""
    edge_weight: NonNegativeFloat | None = None
    """For masks: the extra weight of pixels near an outline, by default 5. It makes thin structures too thick."""
    label_smoothing: Annotated[float, Field(gt=0, lt=1)] | None = None
    """For masks and classes: how far the labels are blended towards equal probabilities."""
    guided_smoothing: PositiveFloat | None = None
    """For masks and classes: blend each pixel's label towards equal probabilities, by this times the entropy that the
    network gives it (section 5.3). The highest entropy counts as 1, and no label is blended by more than 1."""
    pseudo_labels: Literal["weighted", "equal"] | None = None
    """For masks and classes: label the images that have few labels or none, and weigh those labels by their certainty
    or equally."""
    smoothness: NonNegativeFloat | None = None
    """For scribbles: the weight of a loss that moves outlines to the image's edges. It is usually 1."""
    variance_folds: Annotated[int, Field(ge=2, le=10)] | None = None
    """For depth: fit the variance to residuals out of fold, from this many further trainings. Two double the training
    time."""
    percent: Annotated[int, Field(ge=1, le=100)] | None = None
    """Train on this percentage of the images, for as many steps as on all of them."""
    same_epochs: bool | None = None
    """With `percent`: train for as many epochs instead, and so for fewer steps."""
    few_images: PositiveInt | None = None
    """Train on this many images, as if the set had no more. Each seed draws others, but an ensemble's members share
    theirs."""
    resample: bool | None = None
    """Train on a bootstrap sample, which is as many images drawn with replacement."""
    left_out_classes: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    """For classes: the names or numbers of those that neither the loss nor the prototypes of novelty may see."""
    follow_up_steps: PositiveInt | None = None
    """The most steps of a method that starts from another's run, such as `distilled`."""
    critic_rate: PositiveFloat = 0.4
    """The learning rate of discriminators and energies, as a share of the network's."""
    weight_decay: NonNegativeFloat = 0
    """The weight decay of AdamW, which with no decay is Adam."""
    gradient_clip: PositiveFloat | None = None
    """A gradient whose norm is larger is scaled down to this. A variance that is fitted to residuals is clipped on its
    own."""
    schedule: Literal["constant", "one_cycle"] = "constant"
    """`one_cycle` is a linear rise over a tenth of the steps, and then a cosine."""
    validation_fraction: float = Field(default=0.1, ge=0, lt=1)
    """The share of the training set that is held out."""
    precision: Literal["auto", "float32"] = "auto"
    """`auto` trains in bfloat16 on GPUs and on CPUs with AVX-512 BF16. Predictions have a precision of their own."""
    augment: Augment = Augment()
    """Random changes to the training images."""

    @model_validator(mode="after")
    def _check_alternatives(self) -> Self:
        for first, second in ("label_smoothing", "guided_smoothing"), ("percent", "few_images"):
            if getattr(self, first) and getattr(self, second):
                raise ValueError(f"give {first} or {second}, not both")
        return self


class Setup(Section):
    network: NetworkSettings
    """The network."""
    training: Training
    """How it is trained."""

    @model_validator(mode="after")
    def _check_size_or_patch(self) -> Self:
        if not self.network.size and not self.training.patch:
            raise ValueError("training.patch: a network with no size trains on patches; give one such as [256, 256]")
        if self.training.left_out_classes and (self.training.patch or not self.network.size):
            raise ValueError("training.left_out_classes: needs a network that takes whole images at one size")
        return self

    @property
    def variance_folds(self) -> int | None:
        """Return the number of folds, or None for a network that takes tiles, in which no image's scale shows."""
        return self.training.variance_folds if self.network.size else None

    @property
    def cached_views(self) -> tuple[str, ...]:
        """Return the views of each training image whose encoder features are worth computing once."""
        if not self.network.frozen or self.training.augment.beyond_flips or self.training.patch:
            return ()
        return ("plain", "flipped") if self.training.augment.flip else ("plain",)


Changes = dict[Literal["network", "training"], dict[str, Any]]
TaskChanges = dict[Literal["network", "training", "methods"], dict[str, Any]]


class Recipe(Setup):
    tasks: dict[str, TaskChanges] = Field(default_factory=dict)
    """For each task, changes to `network`, to `training`, and to single methods under `methods`."""
    variants: dict[Name, Changes] = Field(default_factory=dict)
    """Named changes that follow a task's, where a study or `denseuq train` names one."""
