"""This decoder takes a transformer's tokens. It spends its arithmetic on their grid, where a CPU is fastest."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor, nn

from denseuq.config.recipe import ATTENTION_HEADS, TokenDecoder
from denseuq.networks.decoders.light import GAIN, DetailStem, conv_relu
from denseuq.networks.layers import conv_bn_relu, resized, shrunk
from denseuq.networks.split_network import Features, Hidden, Readout, ReadoutHead, add_to_draws

BLOCKS = 3
SQUARE = 3  # tokens a side, which attention reads as one
# A token knows where an edge runs within its patch, which interpolation would lose. It paints this many cells a side.
CELLS = 4
QUARTER_WIDTH = 16
HALF_WIDTH = 8
# Through those few channels pass this many outputs at most. With more, the tokens give outputs of their own too.
MOST_OUTPUTS = 12


class Block(nn.Module):
    """A block mixes (batch, rows, columns, channels) tokens across neighbours, and then across channels."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.neighbours = nn.Conv2d(width, width, 3, padding=1, groups=width)
        self.channels = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens + self.neighbours(tokens.movedim(3, 1)).movedim(1, 3)
        return tokens + self.channels(tokens)


class Attention(nn.Module):
    """This layer lets each token attend to the whole image, which it first pools into small squares of tokens."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.queries = nn.Linear(width, width)
        self.keys_and_values = nn.Linear(width, 2 * width)
        self.joined = nn.Linear(width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        normed = self.norm(tokens)
        squares = F.avg_pool2d(normed.movedim(3, 1), SQUARE, ceil_mode=True).movedim(1, 3)
        parts = self.queries(normed), *self.keys_and_values(squares).chunk(2, 3)
        queries, keys, values = (
            each.flatten(1, 2).unflatten(2, (ATTENTION_HEADS, -1)).transpose(1, 2) for each in parts
        )
        # This is written out, since on a CPU the gradient of torch's fused attention is slower in bfloat16.
        read = (queries @ (keys * keys.shape[-1] ** -0.5).mT).softmax(-1) @ values
        return tokens + self.joined(read.transpose(1, 2).reshape(tokens.shape))


def tokens_to_cells(tokens: Tensor) -> Tensor:
    """Spread each token's channels over its cells, as (batch, channels, rows x CELLS, columns x CELLS)."""
    return tokens.unflatten(3, (CELLS, CELLS, -1)).transpose(2, 3).flatten(3, 4).flatten(1, 2).movedim(3, 1)


class TokenHead(ReadoutHead):
    """This is the first half of a decoder, which works on the grid of tokens with blocks of the given kinds."""

    takes_many_draws = True

    def __init__(self, width: int, channels: Sequence[int], latent: int, kinds: Sequence[type[nn.Module]]) -> None:
        super().__init__()
        self.adapters = nn.ModuleList(nn.Linear(count, width) for count in channels)
        self.latent = nn.Linear(latent, width, bias=False) if latent else None
        self.blocks = nn.Sequential(nn.LayerNorm(width), *(kind(width) for kind in kinds), nn.LayerNorm(width))

    def as_tokens(self, levels: Sequence[Tensor]) -> Tensor:
        """Sum the levels into one grid of tokens. They meet at the third's size, whose stride is nearest a patch's."""
        alike = (shrunk(level.float(), levels[2].shape).movedim(1, 3) for level in levels)
        first, *rest = (adapt(level) for adapt, level in zip(self.adapters, alike, strict=True))
        return sum(rest, first)

    def drawn(self, tokens: Tensor, z: Tensor | None) -> Tensor:
        """Return the tokens after the blocks, for each draw of any latent variable."""
        if self.latent is not None and z is not None:
            tokens = add_to_draws(self.latent(z)[:, None, None], tokens)
        return self.blocks(tokens)


class Decoder(TokenHead):
    def __init__(self, settings: TokenDecoder, channels: Sequence[int], outputs: int, latent: int) -> None:
        width = settings.width
        kinds = (Attention, Block) if settings.attention else (Block,)
        super().__init__(width, channels, latent, kinds * BLOCKS)
        self.smooth = nn.Linear(width, QUARTER_WIDTH)
        self.cells = nn.Linear(width, CELLS**2 * QUARTER_WIDTH)
        self.cells.weight.data.mul_(0.3)
        self.at_quarter = nn.Sequential(*(conv_bn_relu(QUARTER_WIDTH, QUARTER_WIDTH) for _ in range(2)))
        self.to_half = nn.Conv2d(QUARTER_WIDTH, HALF_WIDTH, 1)
        self.at_half = nn.Conv2d(HALF_WIDTH, HALF_WIDTH, 3, padding=1)
        self.readout = Readout(HALF_WIDTH, outputs)
        self.coarse = Readout(width, outputs) if outputs > MOST_OUTPUTS else None

    @property
    def last_layers(self) -> list[Readout]:
        return [self.readout, self.coarse] if self.coarse else [self.readout]

    @staticmethod
    def detail_stem(width: int) -> nn.Module:
        return DetailStem(conv_relu(3, HALF_WIDTH, stride=2), conv_bn_relu(HALF_WIDTH, QUARTER_WIDTH, stride=2))

    def bind_hidden(self, features: Features) -> Hidden:
        adapted = self.as_tokens(features.levels)
        half, quarter = features.detail

        def decode(z: Tensor | None) -> list[Tensor]:
            tokens = self.drawn(adapted, z)
            cells = resized(tokens_to_cells(self.cells(tokens)), quarter.shape)
            path = resized(self.smooth(tokens).movedim(3, 1), quarter.shape) + cells
            path = path + self.at_quarter(add_to_draws(path, quarter))
            path = resized(self.to_half(path), half.shape)
            path = path + self.at_half(add_to_draws(path, half)).relu_()
            return [path, tokens.movedim(3, 1)] if self.coarse else [path]

        return decode

    def at_full_size(self, outputs: list[Tensor], features: Features) -> list[Tensor]:
        output = GAIN * outputs[0]
        if self.coarse:
            output = output + resized(outputs[1], output.shape)
        return [resized(output, features.size)]
