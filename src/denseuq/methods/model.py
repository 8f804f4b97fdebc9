"""A model puts a method together from its choice on each axis, around any network and for any task."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain, cycle, islice, repeat
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Self

import torch
from torch import Tensor, nn

from denseuq.config.method import Distilled, Method
from denseuq.methods.latent.base import LatentModel
from denseuq.methods.modules.dropout import OwnDropout
from denseuq.methods.modules.network import UserModule
from denseuq.methods.noise.base import ConstantLevel, Gaussian, NoiseHead
from denseuq.methods.novelty import Novelty
from denseuq.methods.passes import BuildContext, Pass, PlainPass, Readouts
from denseuq.methods.weights.sampler import FittedSampler, WeightSampler
from denseuq.networks.layers import ModuleList, resized
from denseuq.networks.split_network import Inputs, SplitNetwork
from denseuq.tasks.objective import RegressionObjective
from denseuq.tasks.task import Task
from denseuq.uncertainty.decomposition import Draw
from denseuq.uncertainty.maps import Moments

if TYPE_CHECKING:
    from denseuq.methods.refinement.energy import Refine, Refinement
    from denseuq.methods.taught import consistency, distilled

# Sets the stream of latent and Langevin noise apart from that of the weight draws, in the 32 bits that torch reads.
LATENT_STREAM = 0x9E3779B9

Watch = Callable[[Draw], None]


class Model(nn.Module):
    """Calling a model on images gives the moments of its draws, and their `decompose()` gives the maps.

    Args:
        network: Any module, or an ensemble's members. A `SplitNetwork` runs its trunk once for all draws, and can
            take a latent variable. Any other module is called whole, once for each draw.
        task: It reads the network's outputs.
        method: One choice on each axis.
        images: The size of the training set, for a method that keeps a latent variable per image.
        two_readouts: The network gives the task's channels twice: for the probability, and then for the mask.
        paper_networks: A latent method's encoders or discriminator are those of section 4.2, and not small ones.
    """

    def __init__(
        self,
        network: nn.Module | Sequence[nn.Module],
        task: Task,
        method: Method,
        images: int = 0,
        *,
        two_readouts: bool = False,
        paper_networks: bool = False,
    ) -> None:
        super().__init__()
        self.task = task
        self.method = method
        self.objective = task.objective
        self.two_readouts = two_readouts
        members = [network] if isinstance(network, nn.Module) else network
        self.networks = ModuleList[SplitNetwork](
            each if isinstance(each, SplitNetwork) else UserModule(each, self.objective) for each in members
        )
        self.is_user_module = isinstance(self.networks[0], UserModule)
        if self.is_user_module:
            method.check_supports_user_module()
        context = BuildContext(self.objective, self.networks[0].channels, images, paper_networks)

        sampler: type[WeightSampler] = _class_of_choice(method, "weights", "Sampler")
        if self.is_user_module and method.kinds["weights"] == "dropout":
            sampler = OwnDropout
        self.weights: WeightSampler
        if issubclass(sampler, FittedSampler):
            self.weights = sampler(method.weights, self.networks[0])
        else:
            self.weights = sampler(method.weights)
        self.novelty: Novelty | None = None  # of the last network's encoder
        self.gaussian = Gaussian(self.objective) if isinstance(self.objective, RegressionObjective) else None
        self.noise: NoiseHead | None = None
        self.constant_noise = ConstantLevel() if method.homoscedastic else None
        self.latent: LatentModel | None = None
        self.refinement: Refinement | None = None
        self.taught: distilled.Taught | None = None
        self.consistency: consistency.Taught | None = None
        if method.noise:
            self.noise = self.gaussian or _class_of_choice(method, "noise", "Noise")(method.noise, self.objective)
        if method.latent:
            self.latent = _class_of_choice(method, "latent", "Latent")(method.latent, context)
        if method.refinement:
            self.refinement = _class_of_choice(method, "refinement", "Refinement")(method.refinement, context)
        if isinstance(method.taught, Distilled):
            self.taught = _class_of_choice(method, "taught", "Taught")(method.taught, context)
        elif method.taught:
            self.consistency = _class_of_choice(method, "taught", "Taught")(method.taught, context)

        self.generator_is_fixed = self.one_pass or bool(method.refinement and method.refinement.start == "cold")
        for part in self._fixed_parts():
            part.requires_grad_(False)

    @property
    def one_pass(self) -> bool:
        """Return whether distilled heads stand in for sampling."""
        return self.taught is not None

    @property
    def gives_level_sets(self) -> bool:
        """Return whether its whole answers are cut from its probabilities, for want of a latent variable."""
        return not self.latent and not self.gaussian

    def _fixed_parts(self) -> list[nn.Module]:
        """Return the parts that training must leave as the source run made them."""
        parts = self.networks, self.latent, self.constant_noise
        return [part for part in parts if part] if self.generator_is_fixed else []

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for part in self._fixed_parts():
            part.eval()
        return self

    def start_from(self, weights: dict[str, Tensor]) -> None:
        """Take over the weights of the run that this method builds on."""
        self.load_state_dict(self.state_dict() | weights)

    def split(self, whole: Tensor) -> Readouts:
        """Split a raw output's channels into the task's readouts and the noise head's."""
        if not (self.noise or self.gaussian or self.two_readouts):
            return Readouts(whole, whole[:, :0])
        count = self.objective.channels
        *readouts, raw_noise = whole.tensor_split([count, 2 * count] if self.two_readouts else [count], 1)
        return Readouts(readouts[0], self.constant_noise(whole) if self.constant_noise else raw_noise, *readouts[1:])

    def bound(self, drawn: Pass) -> Pass:
        """Return the pass with a `decode` that takes this method's z."""
        return self.latent.bind(drawn) if self.latent else drawn

    def forward(
        self, images: Tensor | Inputs, seed: int = 0, together: int = 1, watch: Watch | None = None
    ) -> Moments[Tensor]:
        """Return the moments for (batch, channels, height, width) images.

        Up to `together` draws share a batch. `watch` is shown each draw before it is added up.
        """
        inputs = Inputs(images) if isinstance(images, Tensor) else images
        if self.novelty:
            inputs = self.networks[-1].with_encoding(inputs)
        if self.taught:
            moments = self.taught.moments(inputs.image, self.plain_pass(inputs))
        else:
            moments = self.sampled_moments(inputs, seed, together, watch)
        if not (self.novelty and inputs.encoded):
            return moments
        of_cells, image_novelty = self.novelty(inputs.encoded, inputs.image)
        novelty = resized(of_cells[:, None], inputs.image.shape)[:, 0]
        return replace(moments, novelty=novelty, image_novelty=image_novelty)

    def sampled_moments(
        self, inputs: Inputs, seed: int, together: int = 1, watch: Watch | None = None
    ) -> Moments[Tensor]:
        """Return the moments of all draws. For a distilled model, these are its teacher's."""
        draws = self.draws(inputs, seed, together)
        return self.objective.moments((_watched(each, watch) for each in draws) if watch else draws)

    def draws(self, inputs: Inputs, seed: int, together: int = 1) -> Iterator[Iterator[Draw]]:
        """Yield the latent draws of each weight draw. Without a latent variable or a refinement, each has one.

        Up to `together` draws on the innermost axis share a batch, which changes no draw.
        """
        inputs, refine = self._shared_work(inputs)
        masks = torch.Generator(inputs.image.device).manual_seed(seed)
        for drawn in self.weights.draws(list(self.networks), inputs, masks, 1 if self.latent else together):
            # The same noise for every weight draw, or it would leak into the epistemic map.
            noise = torch.Generator(inputs.image.device).manual_seed(seed ^ LATENT_STREAM)
            yield self._latent_draws(self.bound(drawn), refine, noise, together, inputs.image.shape)

    def _shared_work(self, inputs: Inputs) -> tuple[Inputs, "Refine | None"]:
        """Do once what all draws have in common: run a frozen encoder, and show a refinement the image."""
        inputs = self.networks[0].with_shared_work(inputs)
        return inputs, self.refinement.bind(inputs.image) if self.refinement else None

    def _latents_at_once(self, together: int) -> int:
        # A refinement draws from the same generator between one z and the next.
        return together if self.networks[0].heads[0].takes_many_draws and not self.refinement else 1

    def _outputs(
        self, drawn: Pass, generator: torch.Generator, together: int
    ) -> Iterator[tuple[Tensor, Tensor | None]]:
        """Yield the raw output of each latent draw, with its probability or with None if all are equally likely."""
        if not self.latent:
            chains = self.refinement.settings.draws if self.refinement else 1
            yield from repeat((drawn.decode(None)[0], None), chains)
            return
        priors = self.latent.weighted_priors(drawn.features, generator)
        while group := list(islice(priors, self._latents_at_once(together))):
            zs, weights = zip(*group, strict=True)
            yield from zip(drawn.decode(torch.cat(zs))[0].chunk(len(zs)), weights, strict=True)

    def _latent_draws(
        self, drawn: Pass, refine: "Refine | None", generator: torch.Generator, together: int, size: tuple[int, ...]
    ) -> Iterator[Draw]:
        for whole, weight in self._outputs(drawn, generator, together):
            readouts = _refined(self.split(resized(whole, size)), refine, generator)
            yield self._to_draw(readouts, drawn.raw_variance)._replace(weight=weight)

    def samples(
        self, inputs: Inputs, count: int, seed: int, together: int = 1, size: tuple[int, ...] | None = None
    ) -> Iterator[Tensor]:
        """Yield `count` whole and equally likely answers for the batch, at `size` or else at the images' own.

        Each has a weight draw and a latent draw of its own, as far as the method has that many. These are the
        answers of a latent method or a regression. Any other model `gives_level_sets`.
        """
        inputs, refine = self._shared_work(inputs)
        device = inputs.image.device
        own_size = inputs.image.shape
        masks = torch.Generator(device).manual_seed(seed)
        noise = torch.Generator(device).manual_seed(seed ^ LATENT_STREAM)
        passes = self._endless_passes(inputs, masks)
        first = next(passes)
        zs = self.latent.priors(first.features, count, noise) if self.latent else iter(())
        at_once = self._latents_at_once(together) if self.latent and self.method.kinds["weights"] == "point" else 1
        for done, drawn in zip(range(0, count, at_once), chain([first], passes), strict=False):
            z = torch.cat(list(islice(zs, at_once))) if self.latent else None
            mask = _refined(self.split(resized(drawn.decode(z)[0], own_size)), refine, noise).mask
            for output in mask.chunk(min(at_once, count - done)):
                yield self._sample_of(resized(output, size or own_size))

    def _sample_of(self, output: Tensor) -> Tensor:
        if self.is_user_module:
            return self.objective.module_prediction(output, None).value
        return self.objective.sample_of(output)

    def _endless_passes(self, inputs: Inputs, generator: torch.Generator) -> Iterator[Pass]:
        """Yield new weight draws for ever or, where there are only so many, the same ones in turn."""
        while True:
            passes = map(self.bound, self.weights.draws(list(self.networks), inputs, generator))
            if self.weights.is_random:
                yield from passes
            else:
                yield from cycle(each if self.latent else replace(each, decode=cache(each.decode)) for each in passes)

    def plain_pass(self, inputs: Inputs) -> PlainPass:
        """Run the first decoder with no dropout and a typical z. Return its features, raw output and prediction."""
        network = self.networks[0]
        features = network.features(inputs)
        z = self.latent.typical(features) if self.latent else None
        readouts = self.split(self.bound(Pass(network.heads[0].bind(features), features)).decode(z)[0])
        draw = self._to_draw(readouts, network.raw_variance(inputs.image, features))
        return PlainPass(features, readouts.output, draw)

    def _to_draw(self, readouts: Readouts, raw_variance: Tensor | None) -> Draw:
        """Turn raw readouts into a draw: probabilities, or values with their variance."""
        output, raw_noise, second = readouts
        if self.is_user_module:
            return self.objective.module_prediction(output, raw_noise if raw_noise.numel() else None)
        if self.noise:
            draw = self.objective.prediction(output, self.noise.output_variance(raw_noise))
            draw = draw._replace(noise=draw.variance if self.gaussian else self.noise.level(raw_noise)[:, 0])
        elif self.gaussian and raw_variance is not None:
            draw = self.objective.prediction(output, self.gaussian.output_variance(raw_variance))
        else:
            draw = self.objective.prediction(output)
        return draw if second is None else draw._replace(mask=self.objective.mask_of(second))


def _watched(draws: Iterator[Draw], watch: Watch) -> Iterator[Draw]:
    for draw in draws:
        watch(draw)
        yield draw


def _refined(readouts: Readouts, refine: "Refine | None", generator: torch.Generator) -> Readouts:
    """Run any Langevin chain on the mask's logits. With two readouts, the probability's logits move as far."""
    if not refine:
        return readouts
    output, raw_noise, second = readouts
    refined, _ = refine(readouts.mask, generator)
    return Readouts(refined, raw_noise) if second is None else Readouts(output + refined - second, raw_noise, refined)


def _class_of_choice(method: Method, axis: str, name: str) -> type:
    """Import the module of the method's choice on this axis, and return its class of that name."""
    return resolve_name(f"denseuq.methods.{axis}.{method.kinds[axis]}:{name}")
