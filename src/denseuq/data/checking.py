"""Whether an image and its target belong together."""

from pathlib import Path

from denseuq.data.findings import Findings
from denseuq.data.images import Size
from denseuq.data.pairs import Pair
from denseuq.data.pixels import TURNS, orientation_of

# Benchmark masks can be tens of pixels off. A change beyond this suggests another picture or a quarter turn.
LARGEST_ASPECT_RATIO_CHANGE = 1.3


def of_like_shape(first: Size, second: Size, largest_change: float = LARGEST_ASPECT_RATIO_CHANGE) -> bool:
    change = (first[1] / first[0]) / (second[1] / second[0])
    return max(change, 1 / change) <= largest_change


def sizes(own: Size, other: Size, noun: str) -> str:
    return f"{own[1]}x{own[0]}, but its {noun} is {other[1]}x{other[0]}"


def compare(pair: Pair, image: Size, target: Size, pixel_for_pixel: bool, findings: Findings) -> None:
    if image == target:
        return
    both = sizes(target, image, "image")
    if pixel_for_pixel:
        findings.problem(pair.target, "must match its image pixel for pixel", both)
    elif not of_like_shape(image, target):
        cure = "check that they belong together and that neither is rotated"
        findings.problem(pair.target, f"has another shape than its image; {cure}", both)
    else:
        findings.warn(pair.target, "has another size than its image; the pair is kept and scored at this size", both)


def warn_of_a_turn(pair: Pair, image: Size, target: Size, findings: Findings) -> None:
    """Some labelling tools obey an EXIF tag, and others do not."""
    files = [pair.image, *([pair.target] if isinstance(pair.target, Path) else [])]
    turned = {file: tag for file in files if (tag := orientation_of(file)) in TURNS}
    are_alike = len(turned) == 2 and len(set(turned.values())) == 1
    # After a quarter turn, an oblong target's shape shows which it was.
    if not turned or are_alike or (max(turned.values()) > 4 and target[0] != target[1] and image == target):
        return
    findings.warn(
        next(iter(turned)),
        "is turned by its EXIF tag, and the other file of its pair is not. That is right if the two match as a viewer "
        "shows them. If they match as they are stored, remove the tag, as `exiftool -Orientation= FILE` does",
    )
