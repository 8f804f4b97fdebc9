"""A method, put together from its choice on each axis, around the networks of a recipe."""

from collections.abc import Iterator
from importlib import import_module
from typing import Any, Self

import torch
from torch import Tensor, nn

from denseuq.config.run import RunSettings
from denseuq.methods.noise.gaussian import Gaussian
from denseuq.methods.passes import Pass, Shapes
from denseuq.networks.encoders.identity import EncoderIdentity
from denseuq.networks.network import Network
from denseuq.networks.seam import Features, Inputs
from denseuq.tasks import objective_of
from denseuq.uncertainty.decomposition import accumulate_moments
from denseuq.uncertainty.draws import Draw
from denseuq.uncertainty.maps import Moments, planes_of

# Sets the stream of latent and Langevin noise apart from that of the weight draws, in the 32 bits that torch reads.
LATENT_STREAM = 0x9E3779B9


class Model(nn.Module):
    def __init__(self, settings: RunSettings, encoder: EncoderIdentity | None, images: int, networks: int = 1) -> None:
        """`images` counts the data set that it is trained on."""
        super().__init__()
        self.settings, self.objective, method = settings, objective_of(settings.task), settings.method

        def axis(name: str, factory: str, *arguments: Any) -> Any:
            choice = getattr(method, name)
            return choice and getattr(import_module(f"denseuq.methods.{name}.{choice.kind}"), factory)(
                choice, *arguments
            )

        self.weights, self.noise = axis("weights", "Sampler"), axis("noise", "Noise")
        regression: Any = self.objective if self.objective.MEASURE == "variance" else None
        self.gaussian = regression and Gaussian(regression)
        if self.noise and regression:
            self.noise = self.gaussian
        outputs = self.objective.OUTPUT_CHANNELS + bool(self.noise)
        latent = method.latent.size if method.latent else 0
        built = [
            Network(
                settings.network,
                encoder,
                outputs=outputs,
                heads=self.weights.heads,
                latent=latent,
                variance=bool(regression and not self.noise),
            )
            for _ in range(networks)
        ]
        self.networks: Any = nn.ModuleList(built)
        shapes = Shapes(built[0].trunk.encoder.channels[-1], self.objective.OUTPUT_CHANNELS, images)
        self.latent = axis("latent", "Latent", shapes)
        self.refinement = axis("refinement", "Refinement", shapes, self.objective)
        self.taught = axis("taught", "Taught", self)

        self.one_pass = method.kinds.get("taught") == "distilled"
        self.generator_is_fixed = self.one_pass or bool(method.refinement and method.refinement.start == "cold")
        for part in self._fixed_parts():
            part.requires_grad_(False)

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
        """The task's channels, and the noise head's if there is one."""
        return output[:, : self.objective.OUTPUT_CHANNELS], output[:, self.objective.OUTPUT_CHANNELS :]

    def moments(self, inputs: Inputs, seed: int, together: int = 1) -> Moments[Tensor]:
        """The spreads have one value per pixel: for an image, the mean over its colours."""
        mean, *spreads = planes_of(accumulate_moments(self.draws(inputs, seed, together), self.objective.MEASURE)).values()
        return Moments(mean, *(spread.mean(3) if spread.ndim == 4 else spread for spread in spreads))

    def draws(self, inputs: Inputs, seed: int, together: int = 1) -> Iterator[Iterator[Draw]]:
        """For each weight draw, its latent draws. Without a latent variable or a refinement there is one.

        Up to `together` draws on the innermost axis share a batch, which changes no draw.
        """
        if inputs.encoded is None and self.settings.network.frozen:
            inputs = Inputs(inputs.image, self.networks[0].trunk.encode(inputs.image))
        refine = self.refinement and self.refinement.bind(inputs.image)
        masks = torch.Generator(inputs.image.device).manual_seed(seed)
        for drawn in self.weights.draws(self.networks, inputs, masks, 1 if self.latent else together):
            # The same noise for every weight draw, or it would leak into the epistemic map.
            noise = torch.Generator(inputs.image.device).manual_seed(seed ^ LATENT_STREAM)
            yield self._latent_draws(drawn, refine, noise, together)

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

    def _latent_draws(self, drawn: Pass, refine: Any, generator: torch.Generator, together: int) -> Iterator[Draw]:
        for output, raw_noise in map(self.split, self._outputs(drawn, generator, together)):
            if refine:
                output, _ = refine(output, generator)
            yield self._read_off(output, raw_noise, drawn.raw_variance)

    def plain_pass(self, inputs: Inputs) -> tuple[Features, Tensor, Draw]:
        """The first decoder with no dropout and a typical z: its features, its raw output, and what that predicts."""
        network = self.networks[0]
        features = network.trunk(inputs.image, inputs.encoded)
        output, raw_noise = self.split(network.heads[0](features, self.latent and self.latent.typical(features))[0])
        return (
            features,
            output,
            self._read_off(output, raw_noise, network.variance and network.variance(inputs.image, features)),
        )

    def _read_off(self, output: Tensor, raw_noise: Tensor, raw_variance: Tensor | None) -> Draw:
        if self.noise:
            draw = self.objective.prediction(output, self.noise.output_variance(raw_noise))
            return draw._replace(noise=draw.variance if self.gaussian else self.noise.level(raw_noise)[:, 0])
        return self.objective.prediction(
            output, None if raw_variance is None else self.gaussian.output_variance(raw_variance)
        )
