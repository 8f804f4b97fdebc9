"""The Laplace approximation puts a Gaussian around the last layer's trained weights, from the loss's curvature.

Each output channel has a Gaussian of its own, with a full covariance over its inputs and its bias.

Its precision is `prior_precision` plus the Gauss-Newton curvature of the negative log-likelihood (Daxberger et al.,
2021). Neighbouring pixels are far from independent, so an image counts as only `evidence` observations. Neither setting
is fitted to your data. If your NLL is well above that of `base`, raise one of them.
"""

from collections.abc import Iterable, Iterator, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from denseuq.config.method import LaplaceWeights
from denseuq.methods.model import Model
from denseuq.methods.passes import Pass
from denseuq.methods.weights.sampler import FittedSampler
from denseuq.networks.layers import ModuleList
from denseuq.networks.split_network import Inputs, Readout, ReadoutHead, SplitNetwork, constant_decode


class Posterior(nn.Module):
    """This is one layer's posterior. For each output channel, `root` times its transpose is the covariance."""

    root: Tensor

    def __init__(self, layer: Readout) -> None:
        super().__init__()
        self.shape = layer.weight.shape
        self.has_bias = layer.bias is not None
        size = layer.weight[0].numel() + self.has_bias
        self.register_buffer("root", torch.zeros(layer.out_channels, size, size))

    def curvature(self, hidden: Tensor, output_curvature: Tensor) -> Tensor:
        """Return the sum of h a a' over an image's positions, for the layer's input a and the output's curvature h."""
        seen = F.unfold(hidden[None].float(), self.shape[2:], padding=self.shape[2] // 2)[0]
        seen = F.pad(seen, (0, 0, 0, self.has_bias), value=1)
        return torch.stack([(seen * channel.ravel()) @ seen.T for channel in output_curvature]).double()

    def set_precision(self, precision: Tensor, least: float) -> None:
        """Set the precision, and add the prior's, `least`, after removing negative eigenvalues that rounding left."""
        values, vectors = torch.linalg.eigh(precision)
        self.root.copy_(vectors * (values.clamp_min(0) + least).rsqrt()[:, None] @ vectors.mT)

    def drawn_change(self, hidden: Tensor, generator: torch.Generator) -> Tensor:
        """Return what one draw of the weights adds to the layer's output."""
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

    def fit(self, model: Model, batches: Iterable[Inputs], images: int) -> None:
        """Fit the Gauss-Newton curvature, which needs no targets. An image counts as `evidence` independent pixels."""
        sums = [torch.zeros_like(posterior.root, dtype=torch.float64) for posterior in self.posteriors]
        seen = 0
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
        """Yield the draws of the last layers. All that precedes them runs once."""
        (network,) = networks
        head = _head_of(network)
        features = network.features(inputs)
        variance = network.raw_variance(inputs.image, features)
        hidden = [values.float() for values in head.bind_hidden(features)(None)]
        trained = head.read_out(hidden)
        for _ in range(self.settings.draws):
            parts = zip(trained, self.posteriors, hidden, strict=True)
            drawn = [output + posterior.drawn_change(values, generator) for output, posterior, values in parts]
            yield Pass(constant_decode(head.at_full_size(drawn, features)), features, variance)


def _head_of(network: SplitNetwork) -> ReadoutHead:
    (head,) = network.heads
    assert isinstance(head, ReadoutHead)
    return head


def _curvatures(model: Model, inputs: Inputs) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield each last layer's input, and the curvature of an image's mean loss in each of that layer's outputs.

    Where outputs are enlarged, a pixel's curvature is shared among those that it is interpolated from.
    """
    (network,) = model.networks
    head = _head_of(network)
    features = network.features(inputs)
    hidden = head.bind_hidden(features)(None)
    outputs = [output.requires_grad_() for output in head.read_out(hidden)]
    with torch.enable_grad():
        final = head.at_full_size(outputs, features)[0]
    raw_variance = network.raw_variance(inputs.image, features)
    pixel_curvature = _likelihood_curvature(model, final, raw_variance) / final[0, 0].numel()
    for place, (values, output) in enumerate(zip(hidden, outputs, strict=True)):
        gain = head.at_full_size([*outputs[:place], output + 1, *outputs[place + 1 :]], features)[0] - final
        yield values, torch.autograd.grad(final, output, pixel_curvature * gain, retain_graph=True)[0]


def _likelihood_curvature(model: Model, output: Tensor, raw_variance: Tensor | None) -> Tensor:
    """Return the second derivative of a pixel's negative log-likelihood in each channel of the raw output."""
    if model.gaussian and raw_variance is not None:
        return (1 / model.gaussian.output_variance(raw_variance)).expand_as(output)
    p = torch.cat([model.objective.output_picture(part) for part in output.split(model.objective.channels, 1)], 1)
    return p * (1 - p)
