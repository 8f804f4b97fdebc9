"""A method, put together from its choice on each axis, around any network and for any task."""

from collections.abc import Iterator, Sequence
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Self

import torch
from torch import Tensor, nn

from denseuq.config.method import Method
from denseuq.errors import InputError
from denseuq.methods.latent.base import LatentModel
from denseuq.methods.noise.base import NoiseHead
from denseuq.methods.noise.gaussian import Gaussian
from denseuq.methods.passes import Context, Pass
from denseuq.methods.taught.base import Distillation, Taught
from denseuq.methods.weights.sampler import WeightSampler
from denseuq.methods.whole_module import OwnDropout, WholeModule
from denseuq.networks.layers import ModuleList, resized
from denseuq.networks.seam import Features, Inputs, SplitNetwork
from denseuq.tasks.objective import RegressionObjective
from denseuq.tasks.task import Task
from denseuq.uncertainty.draws import Draw
from denseuq.uncertainty.maps import Moments

if TYPE_CHECKING:
    from denseuq.methods.refinement.energy import Refine, Refinement

# Sets the stream of latent and Langevin noise apart from that of the weight draws, in the 32 bits that torch reads.
LATENT_STREAM = 0x9E3779B9


class Model(nn.Module):
    """Calling it on images gives the moments of its draws, and their `decompose()` gives the maps.

    Args:
        network: Any module, or an ensemble's members. A `SplitNetwork` runs its trunk once for all draws, and can
            take a latent variable. Any other module is called whole, once for each draw.
        task: It reads the network's outputs.
        method: One choice on each axis.
        images: The size of the training set, for a method that keeps a latent variable per image.
    """

    def __init__(self, network: nn.Module | Sequence[nn.Module], task: Task, method: Method, images: int = 0) -> None:
        super().__init__()
        self.task, self.method, self.objective = task, method, task.objective
        members = [network] if isinstance(network, nn.Module) else network
        self.networks = ModuleList[SplitNetwork](
            each if isinstance(each, SplitNetwork) else WholeModule(each, self.objective) for each in members
        )
        self._is_whole = isinstance(self.networks[0], WholeModule)
        if self._is_whole and set(method.kinds) != {"weights"}:
            raise InputError("this method needs a network with a trunk and a head, and not a plain module")
        context = Context(self.objective, self.networks[0].channels, images)

        own_dropout = self._is_whole and method.kinds["weights"] == "dropout"
        sampler = OwnDropout if own_dropout else _chosen(method, "weights", "Sampler")
        self.weights: WeightSampler = sampler(method.weights)
        self.gaussian = Gaussian(self.objective) if isinstance(self.objective, RegressionObjective) else None
        self.noise: NoiseHead | None = None
        self.latent: LatentModel | None = None
        self.refinement: Refinement | None = None
        self.taught: Taught | None = None
        if method.noise:
            self.noise = self.gaussian or _chosen(method, "noise", "Noise")(method.noise, self.objective)
        if method.latent:
            self.latent = _chosen(method, "latent", "Latent")(method.latent, context)
        if method.refinement:
            self.refinement = _chosen(method, "refinement", "Refinement")(method.refinement, context)
        if method.taught:
            self.taught = _chosen(method, "taught", "Taught")(method.taught, context)

        self.generator_is_fixed = self.one_pass or bool(method.refinement and method.refinement.start == "cold")
        for part in self._fixed_parts():
            part.requires_grad_(False)

    @property
    def one_pass(self) -> bool:
        return isinstance(self.taught, Distillation)

    def _fixed_parts(self) -> list[nn.Module]:
        return [part for part in (self.networks, self.latent) if part] if self.generator_is_fixed else []

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for part in self._fixed_parts():
            part.eval()
        return self

    def start_from(self, weights: dict[str, Tensor]) -> None:
        """Take over the weights of the run that this method builds on."""
        self.load_state_dict(self.state_dict() | weights)

    @staticmethod
    def fresh_seed() -> int:
        """For drawing within a training step."""
        return int(torch.randint(2**31, ()))

    def split(self, output: Tensor) -> tuple[Tensor, Tensor]:
        """The task's channels, and those that give their noise, of which there may be none."""
        count = self.objective.channels if self.noise or self.gaussian else output.shape[1]
        return output[:, :count], output[:, count:]

    def forward(self, images: Tensor | Inputs, seed: int = 0, together: int = 1) -> Moments[Tensor]:
        """`images` are (batch, channels, height, width). Up to `together` draws share a batch."""
        inputs = Inputs(images) if isinstance(images, Tensor) else images
        if isinstance(self.taught, Distillation):
            return self.taught.moments(self, inputs)
        return self.sampled_moments(inputs, seed, together)

    def sampled_moments(self, inputs: Inputs, seed: int, together: int = 1) -> Moments[Tensor]:
        """For a distilled model, those of its teacher."""
        return self.objective.moments(self.draws(inputs, seed, together))

    def draws(self, inputs: Inputs, seed: int, together: int = 1) -> Iterator[Iterator[Draw]]:
        """For each weight draw, its latent draws. Without a latent variable or a refinement there is one.

        Up to `together` draws on the innermost axis share a batch, which changes no draw.
        """
        inputs = self.networks[0].with_shared_work(inputs)
        refine = self.refinement.bind(inputs.image) if self.refinement else None
        masks = torch.Generator(inputs.image.device).manual_seed(seed)
        for drawn in self.weights.draws(list(self.networks), inputs, masks, 1 if self.latent else together):
            # The same noise for every weight draw, or it would leak into the epistemic map.
            noise = torch.Generator(inputs.image.device).manual_seed(seed ^ LATENT_STREAM)
            yield self._latent_draws(drawn, refine, noise, together, inputs.image.shape)

    def _outputs(self, drawn: Pass, generator: torch.Generator, together: int) -> Iterator[Tensor]:
        if not self.latent:
            yield from [drawn.decode(None)[0]] * (self.refinement.settings.draws if self.refinement else 1)
            return
        # A refinement draws from the same generator between one z and the next.
        step = together if self.networks[0].heads[0].takes_many_draws and not self.refinement else 1
        count = self.latent.settings.draws
        for start in range(0, count, step):
            group = [self.latent.prior(drawn.features, generator) for _ in range(min(step, count - start))]
            yield from drawn.decode(torch.cat(group))[0].chunk(len(group))

    def _latent_draws(
        self, drawn: Pass, refine: "Refine | None", generator: torch.Generator, together: int, size: tuple[int, ...]
    ) -> Iterator[Draw]:
        for whole in self._outputs(drawn, generator, together):
            output, raw_noise = self.split(resized(whole, size))
            if refine:
                output, _ = refine(output, generator)
            yield self._read_off(output, raw_noise, drawn.raw_variance)

    def plain_pass(self, inputs: Inputs) -> tuple[Features, Tensor, Draw]:
        """The first decoder with no dropout and a typical z: its features, its raw output, and what that predicts."""
        network = self.networks[0]
        features = network.features(inputs)
        z = self.latent.typical(features) if self.latent else None
        output, raw_noise = self.split(network.heads[0](features, z)[0])
        return features, output, self._read_off(output, raw_noise, network.raw_variance(inputs.image, features))

    def _read_off(self, output: Tensor, raw_noise: Tensor, raw_variance: Tensor | None) -> Draw:
        if self._is_whole:
            return self.objective.module_prediction(output, raw_noise if raw_noise.numel() else None)
        if self.noise:
            draw = self.objective.prediction(output, self.noise.output_variance(raw_noise))
            return draw._replace(noise=draw.variance if self.gaussian else self.noise.level(raw_noise)[:, 0])
        if self.gaussian and raw_variance is not None:
            return self.objective.prediction(output, self.gaussian.output_variance(raw_variance))
        return self.objective.prediction(output)


def _chosen(method: Method, axis: str, name: str) -> type:
    """The class of that name in the module of the method's choice."""
    return resolve_name(f"denseuq.methods.{axis}.{method.kinds[axis]}:{name}")
