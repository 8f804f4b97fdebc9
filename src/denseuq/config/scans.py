"""A run stores here how it reads scans and rasters, as its training images settled it."""

from typing import Literal

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from denseuq.config.labels import Window
from denseuq.config.section import Section

Rule = Literal["scan"] | Window
# Voxels whose sides differ by at most this factor give good slices along every axis.
LARGEST_ANISOTROPY = 1.5


class Scans(Section):
    files: PositiveInt = 1
    """The number of files that make one image."""
    stored_channels: PositiveInt
    """The number of channels in all of them."""
    channels: tuple[NonNegativeInt, ...]
    """The numbers of the channels that the network sees, counted from 0."""
    normalise: tuple[Rule, ...]
    """How each channel that the network sees is scaled: by `scan`, or by a window."""
    no_data: float | None = None
    """The value of pixels that hold no data."""
    spacing: tuple[PositiveFloat, PositiveFloat, PositiveFloat] | None = None
    """The median sides of the training volumes' voxels: upwards, backwards and leftwards. Flat images have none."""
    neighbours: NonNegativeInt = 0
    """The number of slices on either side that the network sees as further channels."""

    @property
    def axes(self) -> int:
        return 3 if self.spacing else 2

    @property
    def inputs(self) -> int:
        """Return the number of channels that the network takes."""
        return len(self.channels) * (2 * self.neighbours + 1)

    @property
    def sliced_axes(self) -> tuple[int, ...]:
        """Return the axes along which a volume is cut in training. A plain prediction takes the first."""
        if not self.spacing:
            return ()
        is_even = max(self.spacing) <= LARGEST_ANISOTROPY * min(self.spacing)
        return (0, 1, 2) if is_even else (self.spacing.index(max(self.spacing)),)
