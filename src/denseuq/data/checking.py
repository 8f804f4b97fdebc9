"""These functions compare the sizes of two pictures that should belong together."""

from denseuq.data.images import Size

# Benchmark masks can be tens of pixels off. A change beyond this suggests another picture or a quarter turn.
LARGEST_ASPECT_RATIO_CHANGE = 1.3


def of_like_shape(first: Size, second: Size, largest_change: float = LARGEST_ASPECT_RATIO_CHANGE) -> bool:
    """Return whether the aspect ratios of two sizes differ by at most this factor."""
    change = (first[1] / first[0]) / (second[1] / second[0])
    return max(change, 1 / change) <= largest_change


def sizes(own: Size, other: Size, noun: str) -> str:
    """Describe two sizes for a message, as in "4x3, but its image is 8x6"."""
    return f"{own[1]}x{own[0]}, but its {noun} is {other[1]}x{other[0]}"
