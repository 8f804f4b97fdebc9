"""A method is one choice on each of five axes."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from denseuq.config.section import Name, Section
from denseuq.errors import InputError

AXES = ("weights", "latent", "noise", "refinement", "taught")
Rate = Annotated[float, Field(ge=0, le=0.99)]
KINDS_WITH_CANDIDATES = ("gan", "abp", "energy_prior")


class PointWeights(Section):
    kind: Literal["point"]
    snapshots: NonNegativeInt = 0
    """Keep the weights of this many moments of the training, for `se`."""


class DropoutWeights(Section):
    kind: Literal["dropout"]
    rate: Rate
    """The share of the encoder's features that is dropped."""
    draws: PositiveInt = 10
    """The number of draws in a prediction."""


class DecoderWeights(Section):
    kind: Literal["decoders"]
    members: PositiveInt = 5
    """The number of decoders."""


class MaskWeights(Section):
    kind: Literal["masks"]
    rate: float = Field(ge=0, le=0.5)
    """The share of the channels that each mask hides."""
    masks: PositiveInt = 4
    """The number of fixed masks."""


class PluginWeights(Section):
    kind: Literal["plugin"]
    module: str = Field(pattern=r"^denseuq_\w+$")
    """The file that defines `perturb`. Its name starts with `denseuq_`, so that a stored run can import no other."""
    draws: PositiveInt = 10
    """The number of draws in a prediction."""
    options: dict[str, Any] = Field(default_factory=dict)
    """Further arguments of `perturb`."""


class SnapshotWeights(Section):
    kind: Literal["snapshots"]


class MemberWeights(Section):
    kind: Literal["members"]
    members: PositiveInt = 5
    """The number of networks. An ensemble of seed s takes the runs of seeds s, s + 1000 and so on."""


class ViewWeights(Section):
    kind: Literal["views"]
    scales: tuple[Annotated[float, Field(ge=0.5, le=2)], ...] = Field(min_length=1)
    """The network sees the image and its mirror image at each of these scales."""
    mirror: bool | None = None
    """Whether it sees the mirror image. By default it does, unless its classes tell left from right."""


class LaplaceWeights(Section):
    kind: Literal["laplace"]
    draws: PositiveInt = 10
    """The number of draws in a prediction."""
    evidence: PositiveFloat = 1
    """The number of independent pixels that an image is worth. With all of them, the posterior would be a point."""
    prior_precision: PositiveFloat = 100
    """The precision of the prior on each weight. Trained last layers have weights of about 0.1, and a wider prior
    lets rare classes' logits swamp the others."""


class WhiteNoiseWeights(Section):
    kind: Literal["white_noise"]
    deviation: PositiveFloat
    """The deviation of the noise on the raw output, which for masks and classes is a logit."""
    draws: PositiveInt = 10
    """The number of draws in a prediction."""


# These draw from other runs, and train nothing.
Reused = SnapshotWeights | MemberWeights | ViewWeights | WhiteNoiseWeights


class Latent(Section):
    size: PositiveInt = 8
    """The length of z. For `ssn` that is the rank of the covariance, and for `mixture` the number of components."""
    draws: PositiveInt = 10
    """The number of draws of z in a prediction. The maps of `mixture` weigh all components, whatever it is."""
    stratified: bool = True
    """Make the draws cover the prior evenly, in place of falling at random."""
    # Whether z goes into the decoder. Otherwise it weighs further outputs of one pass.
    enters_the_decoder: ClassVar[bool] = True


class Cvae(Latent):
    kind: Literal["cvae"]
    evidence: PositiveFloat = 100
    """The number of independent pixels that an image is worth. Its log-likelihood is minus this times its loss."""
    annealing: float = Field(default=0.3, gt=0, le=1)
    """The share of the training over which the weight of the KL term rises."""


class Gan(Latent):
    kind: Literal["gan"]
    weight: NonNegativeFloat = 0.1
    """The weight of the adversarial loss."""
    candidates: PositiveInt = 4
    """The reconstruction loss takes the best of this many draws of z."""


class Chained(Latent):
    evidence: PositiveFloat = 30
    """The number of independent pixels that an image is worth."""
    steps: PositiveInt = 5
    """The number of Langevin steps that infer z in training."""
    step_size: PositiveFloat = 0.4
    """The size of a Langevin step."""
    candidates: PositiveInt = 4
    """A chain starts from one of this many values of z, drawn by their likelihood."""


class Abp(Chained):
    kind: Literal["abp"]


class EnergyPrior(Chained):
    kind: Literal["energy_prior"]
    prior_steps: PositiveInt | None = None
    """The steps of the prior's chains, which cost no decoder pass. By default `steps`."""
    prior_step_size: PositiveFloat | None = None
    """The size of those steps, by default `step_size`."""


class Ssn(Latent):
    kind: Literal["ssn"]
    evidence: PositiveFloat = 30
    """The number of independent pixels that an image is worth."""
    samples: PositiveInt = 16
    """The draws of z that estimate the likelihood in training."""
    enters_the_decoder = False


class Mixture(Latent):
    kind: Literal["mixture"]
    enters_the_decoder = False


class NoiseSettings(Section):
    homoscedastic: bool = False
    """Learn one level for all pixels of all images, which is the control of a noise head."""


class Attenuation(NoiseSettings):
    kind: Literal["attenuation"]
    temperature: Literal["paper", "free"] = "paper"
    """The paper's temperature cannot go below 1, and a free one can."""


class LogitNoise(NoiseSettings):
    kind: Literal["logit_noise"]
    samples: PositiveInt = 8
    """The draws of the noise that estimate the loss."""


class OutputEnergy(Section):
    kind: Literal["energy"]
    start: Literal["cold", "warm"]
    """A cold start keeps the network fixed, and a warm one trains it further."""
    steps: PositiveInt = 5
    """The number of Langevin steps on the output."""
    step_size: PositiveFloat = 0.3
    """The size of a Langevin step."""
    draws: PositiveInt = 10
    """The number of chains. With a latent variable, each of its draws gets one chain instead."""


class Consistency(Section):
    kind: Literal["consistency"]
    loss: Literal["cross_entropy", "ssim"] = "cross_entropy"
    """How the head is compared with the sampled aleatoric map."""
    weight: NonNegativeFloat = 5
    """The weight of that loss. Eq. 12 pulls the same head towards zero, and at a weight of 1 would halve it."""
    draws: PositiveInt = 3
    """The dropout draws that give the aleatoric map in a training step."""


class Distilled(Section):
    kind: Literal["distilled"]


class Method(Section):
    of: Name | None = None
    """The method whose run this one starts from. Axes that are left out are taken from it."""
    weights: (
        Annotated[
            PointWeights | DropoutWeights | DecoderWeights | MaskWeights | PluginWeights | LaplaceWeights | Reused,
            Field(discriminator="kind"),
        ]
        | None
    ) = None
    """How the weights are drawn, which gives the epistemic map."""
    latent: Annotated[Cvae | Gan | Abp | EnergyPrior | Ssn | Mixture, Field(discriminator="kind")] | None = None
    """A latent variable z, which gives whole alternative answers."""
    noise: Annotated[Attenuation | LogitNoise, Field(discriminator="kind")] | None = None
    """A head that learns the noise of each pixel."""
    refinement: OutputEnergy | None = None
    """An energy under which Langevin steps refine the prediction."""
    taught: Annotated[Consistency | Distilled, Field(discriminator="kind")] | None = None
    """Heads that learn to imitate a sampled map."""
    training: dict[str, Any] | None = None
    """Changes to the recipe's `training`, for this method alone."""
    epoch_share: PositiveFloat | None = None
    """Multiplies the recipe's epochs, for this method alone."""

    @property
    def kinds(self) -> dict[str, str]:
        return {axis: getattr(self, axis).kind for axis in AXES if getattr(self, axis)}

    @property
    def trains(self) -> bool:
        """Return whether the method reads the training images."""
        return not isinstance(self.weights, Reused)

    @property
    def keeps_the_weights(self) -> bool:
        """Return whether the method leaves the weights of the run that it builds on as they are."""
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

    def check_supports_user_module(self) -> None:
        """Raise unless the method only calls a network. The others reach into our own networks."""
        if set(self.kinds) != {"weights"} or not isinstance(self.weights, PointWeights | DropoutWeights | Reused):
            raise InputError(
                "this method needs a network with a trunk and a head of ours, and not a plain module; "
                "a module of your own takes base, md, se, ensemble, tta and white_noise"
            )

    def completed(self, source: "Method") -> Self:
        """Return this method with its missing axes taken from `source`, which is the method that `of` names."""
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
    def _check_axes_agree(self) -> Self:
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


def migrated_method(method: Mapping[str, Any]) -> dict[str, Any]:
    """Return a stored method with the keys that release 0.1 lacked, at the values that it behaved by."""
    if not (latent := method.get("latent")):
        return dict(method)
    implied: dict[str, Any] = {"stratified": False}
    if latent.get("kind") in KINDS_WITH_CANDIDATES:
        implied["candidates"] = 1
    return {**method, "latent": implied | latent}
