"""A Laplace approximation of the last layer: a Gaussian around its trained weights, from the loss's curvature.

Each output channel has a Gaussian of its own, with a full covariance over its inputs and its bias.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from denseuq.config.method import LaplaceWeights
from denseuq.methods.passes import Pass
from denseuq.methods.weights.sampler import FittedSampler
from denseuq.networks.layers import ModuleList
from denseuq.networks.split_network import Features, Inputs, Readout, ReadoutHead, SplitNetwork

if TYPE_CHECKING:
    from denseuq.methods.model import Model


class Posterior(nn.Module):
    """Of one layer. For each output channel, `root` times its own transpose is the covariance."""

    root: Tensor

    def __init__(self, layer: Readout) -> None:
        super().__init__()
        self.shape, self.has_bias = layer.weight.shape, layer.bias is not None
        size = layer.weight[0].numel() + self.has_bias
        self.register_buffer("root", torch.zeros(layer.out_channels, size, size))

    def curvature(self, hidden: Tensor, of_outputs: Tensor) -> Tensor:
        """The sum over one image's positions of h a a', where a is the layer's input and h the output's curvature."""
        seen = F.unfold(hidden[None].float(), self.shape[2:], padding=self.shape[2] // 2)[0]
        seen = F.pad(seen, (0, 0, 0, self.has_bias), value=1)
        return torch.stack([(seen * of_channel.ravel()) @ seen.T for of_channel in of_outputs]).double()

    def set_precision(self, precision: Tensor, least: float) -> None:
        """Rounding can leave a sum of squares with a negative eigenvalue, so the prior's is added afterwards."""
        values, vectors = torch.linalg.eigh(precision)
        self.root.copy_(vectors * (values.clamp_min(0) + least).rsqrt()[:, None] @ vectors.mT)

    def drawn_change(self, hidden: Tensor, generator: torch.Generator) -> Tensor:
        """What one draw of the weights adds to the layer's output."""
        with torch.autocast(hidden.device.type, enabled=False):
            noise = torch.randn(*self.root.shape[:2], 1, generator=generator, device=hidden.device)
            change = (self.root @ noise)[..., 0]
            weight, bias = (change[:, :-1], change[:, -1]) if self.has_bias else (change, None)
            return F.conv2d(hidden, weight.reshape(self.shape), bias, padding=self.shape[2] // 2)


class Sampler(FittedSampler[LaplaceWeights]):
    is_random = True

    def __init__(self, settings: LaplaceWeights, network: SplitNetwork) -> None:
        super().__init__(settings, network)
        self.posteriors = ModuleList[Posterior](Posterior(layer) for layer in _head_of(network).last_layers)

    def fit(self, model: "Model", batches: Iterable[Inputs], images: int) -> None:
        """The Gauss-Newton curvature needs no targets. Each image counts as `evidence` independent pixels."""
        sums, seen = [torch.zeros_like(posterior.root, dtype=torch.float64) for posterior in self.posteriors], 0
        for inputs in batches:
            seen += len(inputs.image)
            for total, posterior, layer in zip(sums, self.posteriors, _curvatures(model, inputs), strict=True):
                with torch.autocast(total.device.type, enabled=False):
                    total += sum(map(posterior.curvature, *layer))
        for posterior, total in zip(self.posteriors, sums, strict=True):
            posterior.set_precision(total * self.settings.evidence * images / seen, self.settings.prior_precision)

    def draws(
        self, networks: Sequence[SplitNetwork], inputs: Inputs, generator: torch.Generator, together: int = 1
    ) -> Iterator[Pass]:
        """All that precedes the last layer runs once."""
        (network,) = networks
        head, features = _head_of(network), network.features(inputs)
        variance = network.raw_variance(inputs.image, features)
        hidden = [values.float() for values in head.bind_hidden(features)(None)]
        trained = head.read_out(hidden)
        for _ in range(self.settings.draws):
            parts = zip(trained, self.posteriors, hidden, strict=True)
            drawn = [output + posterior.drawn_change(values, generator) for output, posterior, values in parts]
            yield Pass(partial(_finished, head, drawn, features), features, variance)


def _head_of(network: SplitNetwork) -> ReadoutHead:
    (head,) = network.heads
    assert isinstance(head, ReadoutHead)
    return head


def _finished(head: ReadoutHead, outputs: list[Tensor], features: Features, z: Tensor | None) -> list[Tensor]:
    return head.at_full_size(outputs, features)


def _curvatures(model: "Model", inputs: Inputs) -> Iterator[tuple[Tensor, Tensor]]:
    """For each last layer, its input, and the curvature of an image's mean loss in each of its outputs.

    Where outputs are enlarged, a pixel's curvature is shared among those that it is interpolated from.
    """
    (network,) = model.networks
    head, features = _head_of(network), network.features(inputs)
    hidden = head.bind_hidden(features)(None)
    outputs = [output.requires_grad_() for output in head.read_out(hidden)]
    with torch.enable_grad():
        final = head.at_full_size(outputs, features)[0]
    of_pixels = _likelihood_curvature(model, final, network.raw_variance(inputs.image, features)) / final[0, 0].numel()
    for place, (values, output) in enumerate(zip(hidden, outputs, strict=True)):
        gain = head.at_full_size([*outputs[:place], output + 1, *outputs[place + 1 :]], features)[0] - final
        yield values, torch.autograd.grad(final, output, of_pixels * gain, retain_graph=True)[0]


def _likelihood_curvature(model: "Model", output: Tensor, raw_variance: Tensor | None) -> Tensor:
    """The second derivative of a pixel's negative log-likelihood in each channel of the raw output."""
    if model.gaussian and raw_variance is not None:
        return (1 / model.gaussian.output_variance(raw_variance)).expand_as(output)
    p = torch.cat([model.objective.output_picture(part) for part in output.split(model.task.channels, 1)], 1)
    return p * (1 - p)
