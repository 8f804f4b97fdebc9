"""A method: one choice on each of five axes."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from denseuq.config.section import Name, Section
from denseuq.errors import InputError

AXES = ("weights", "latent", "noise", "refinement", "taught")
Rate = Annotated[float, Field(ge=0, le=0.99)]


class PointWeights(Section):
    kind: Literal["point"]
    snapshots: NonNegativeInt = 0


class DropoutWeights(Section):
    kind: Literal["dropout"]
    rate: Rate
    draws: PositiveInt = 10


class DecoderWeights(Section):
    kind: Literal["decoders"]
    members: PositiveInt = 5


class MaskWeights(Section):
    kind: Literal["masks"]
    rate: float = Field(ge=0, le=0.5)
    masks: PositiveInt = 4


class PluginWeights(Section):
    kind: Literal["plugin"]
    # With this prefix, a stored run cannot have any other module imported.
    module: str = Field(pattern=r"^denseuq_\w+$")
    draws: PositiveInt = 10
    options: dict[str, Any] = Field(default_factory=dict)


class SnapshotWeights(Section):
    kind: Literal["snapshots"]


class MemberWeights(Section):
    kind: Literal["members"]
    members: PositiveInt = 5


class ViewWeights(Section):
    kind: Literal["views"]
    scales: tuple[Annotated[float, Field(ge=0.5, le=2)], ...] = Field(min_length=1)


class LaplaceWeights(Section):
    kind: Literal["laplace"]
    draws: PositiveInt = 10
    # As many independent pixels as an image is worth. With all of them, the posterior would be a point.
    evidence: PositiveFloat = 1
    # Trained last layers have weights of about 0.1. A wider prior lets rare classes' logits swamp the others.
    prior_precision: PositiveFloat = 100


class WhiteNoiseWeights(Section):
    kind: Literal["white_noise"]
    deviation: PositiveFloat  # of the raw output, which for masks and classes is a logit
    draws: PositiveInt = 10


# These draw from other runs, and train nothing.
Reused = SnapshotWeights | MemberWeights | ViewWeights | WhiteNoiseWeights


class Latent(Section):
    size: PositiveInt = 8
    draws: PositiveInt = 10
    # The draws cover the prior evenly, in place of falling at random.
    stratified: bool = False
    # Whether z goes into the decoder. Otherwise it weighs further outputs of one pass.
    enters_the_decoder: ClassVar[bool] = True


class Cvae(Latent):
    kind: Literal["cvae"]
    # The log-likelihood of an image is -evidence x its loss: as many independent pixels as it is worth.
    evidence: PositiveFloat = 100
    annealing: float = Field(default=0.3, gt=0, le=1)


class Gan(Latent):
    kind: Literal["gan"]
    weight: NonNegativeFloat = 0.1
    # Of this many draws of z, the reconstruction term takes the one that fits the target best.
    candidates: PositiveInt = 1


class Chained(Latent):
    evidence: PositiveFloat = 30
    steps: PositiveInt = 5
    step_size: PositiveFloat = 0.4
    # A posterior chain starts from one of this many values of z, drawn by their likelihood.
    candidates: PositiveInt = 1


class Abp(Chained):
    kind: Literal["abp"]


class EnergyPrior(Chained):
    kind: Literal["energy_prior"]
    # Of the prior's chains, which cost no decoder pass. By default they are as the posterior's.
    prior_steps: PositiveInt | None = None
    prior_step_size: PositiveFloat | None = None


class Ssn(Latent):
    """`size` is the rank of the covariance."""

    kind: Literal["ssn"]
    evidence: PositiveFloat = 30
    samples: PositiveInt = 16  # of the Monte Carlo likelihood
    enters_the_decoder = False


class Mixture(Latent):
    """`size` counts the components. Its maps weigh them all, whatever `draws` is."""

    kind: Literal["mixture"]
    enters_the_decoder = False


class NoiseSettings(Section):
    # One learnt level for every pixel of every image: the control for a head.
    homoscedastic: bool = False


class Attenuation(NoiseSettings):
    kind: Literal["attenuation"]
    temperature: Literal["paper", "free"] = "paper"


class LogitNoise(NoiseSettings):
    kind: Literal["logit_noise"]
    samples: PositiveInt = 8


class OutputEnergy(Section):
    kind: Literal["energy"]
    start: Literal["cold", "warm"]
    steps: PositiveInt = 5
    step_size: PositiveFloat = 0.3
    # With a latent variable, each of its draws gets one chain instead.
    draws: PositiveInt = 10


class Consistency(Section):
    kind: Literal["consistency"]
    loss: Literal["cross_entropy", "ssim"] = "cross_entropy"
    # Eq. 12 pulls the same head towards zero, and at a weight of 1 would halve it.
    weight: NonNegativeFloat = 5
    draws: PositiveInt = 3


class Distilled(Section):
    kind: Literal["distilled"]


class Method(Section):
    # The method whose run this one starts from. Axes that are left out are taken from it.
    of: Name | None = None
    weights: (
        Annotated[
            PointWeights | DropoutWeights | DecoderWeights | MaskWeights | PluginWeights | LaplaceWeights | Reused,
            Field(discriminator="kind"),
        ]
        | None
    ) = None
    latent: Annotated[Cvae | Gan | Abp | EnergyPrior | Ssn | Mixture, Field(discriminator="kind")] | None = None
    noise: Annotated[Attenuation | LogitNoise, Field(discriminator="kind")] | None = None
    refinement: OutputEnergy | None = None
    taught: Annotated[Consistency | Distilled, Field(discriminator="kind")] | None = None
    # Changes to the recipe's training block, and a factor on its epochs, for this method alone.
    training: dict[str, Any] | None = None
    epoch_share: PositiveFloat | None = None

    @property
    def kinds(self) -> dict[str, str]:
        return {axis: choice.kind for axis in AXES if (choice := getattr(self, axis))}

    @property
    def trains(self) -> bool:
        """Whether it reads the training images."""
        return not isinstance(self.weights, Reused)

    @property
    def keeps_the_weights(self) -> bool:
        """Of the run that it builds on."""
        return isinstance(self.weights, Reused | LaplaceWeights)

    @property
    def predicts_with_gradients(self) -> bool:
        return bool(self.refinement) or isinstance(self.latent, EnergyPrior)

    @property
    def homoscedastic(self) -> bool:
        return bool(self.noise and self.noise.homoscedastic)

    @property
    def snapshots(self) -> int:
        return self.weights.snapshots if isinstance(self.weights, PointWeights) and not self.of else 0

    def require_any_module_to_do(self) -> None:
        """The other methods reach into our own networks' features or outputs."""
        if set(self.kinds) != {"weights"} or not isinstance(self.weights, PointWeights | DropoutWeights | Reused):
            raise InputError(
                "this method needs a network with a trunk and a head of ours, and not a plain module; "
                "a module of your own takes base, md, se, ensemble, tta and white_noise"
            )

    def completed(self, source: "Method") -> Self:
        """With the axes of `source`, which is the method that `of` names."""
        if source.of:
            raise ValueError(f"'{self.of}' builds on another method itself; name one that is trained from the start")
        own = set(self.kinds)
        if own not in ({"refinement"}, {"taught"}, {"weights"}) or (self.weights and not self.keeps_the_weights):
            raise ValueError("a method with `of` adds just one of: reused weights, a refinement, distilled heads")
        if isinstance(self.taught, Consistency):
            raise ValueError("a consistency loss is trained with its network; leave `of` out")
        if isinstance(self.weights, SnapshotWeights) and not source.snapshots:
            raise ValueError(f"'{self.of}' keeps no snapshots; give it weights: {{kind: point, snapshots: 6}}")
        in_place_of_dropout = isinstance(self.weights, WhiteNoiseWeights) and source.kinds == {"weights": "dropout"}
        if self.keeps_the_weights and source.kinds != {"weights": "point"} and not in_place_of_dropout:
            raise ValueError(f"'{self.of}' must be a plain network, such as base")
        if self.keeps_the_weights and (self.training or self.epoch_share):
            raise ValueError(f"it is not trained; set this on '{self.of}'")
        if self.taught and (source.taught or source.kinds == {"weights": "point"}):
            raise ValueError(f"'{self.of}' has no samples to learn from; name a method such as md or bcvae")
        return self.model_copy(update={axis: getattr(source, axis) for axis in AXES if axis not in own})

    @model_validator(mode="after")
    def _can_work(self) -> Self:
        if self.of:
            return self
        if self.weights is None:
            raise ValueError("give `weights`, or name in `of` the method to build on")
        if self.keeps_the_weights or self.refinement or isinstance(self.taught, Distilled):
            raise ValueError("this choice starts from a trained run; name its method in `of`")
        if self.latent and isinstance(self.weights, DecoderWeights):
            raise ValueError("a latent variable needs one decoder, since each would read z in its own way")
        if self.taught and not (isinstance(self.noise, Attenuation) and isinstance(self.weights, DropoutWeights)):
            raise ValueError("a consistency loss ties an attenuation head to dropout samples; give both")
        if self.taught and self.homoscedastic:
            raise ValueError("a consistency loss needs a noise head, and a homoscedastic level is none")
        return self
