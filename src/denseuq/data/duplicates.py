"""This module finds copies of a picture, also re-encoded, rescaled or mirrored. One in a test set is a leak.

A copy is `exact` if the prepared pixels are equal. It is `near` if it passes three tests, mirrored or not.

- The edges of the two thumbnails correlate above {NEAR}. Only an image's {CANDIDATES} best matches go on.
- Once the images are laid onto each other, two thirds of their {TILES} by {TILES} tiles correlate above {CONFIRMED}.
  This tells apart medical images, which share their outlines.
- No place differs by more than other tones, resampling and noise explain. This tells apart the frames of a fixed
  camera.

These tests miss heavy crops, and may miss a copy that is overexposed or has a caption added.
"""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import cv2
import numpy as np

from denseuq.data.findings import Findings
from denseuq.data.images import resize
from denseuq.data.intensities import as_grey_levels
from denseuq.data.pairs import Pair
from denseuq.data.store import Store
from denseuq.work import grouped

SIDE = 32
BLOCK = 512
DETAIL_SIDE, TILES = 96, 8
# Copies lie above both, and different pictures below one of them.
NEAR = 0.7
CONFIRMED = 0.45
ALIGNED = 0.8  # above this, warping one image onto the other would gain nothing
VISIBLE = 10  # in greys: a difference at one place that no copy has
# A place may differ by a multiple of the noise, and by a share of its own contrast. Large objects pass for noise.
NOISE_MULTIPLE = 4
MOST_NOISE = 5
CONTRAST_SHARE = 0.25
RIM = 4  # pixels that are not compared, since aligning makes them up
CANDIDATES = 3  # in a set of look-alikes, confirming every pair would take hours
SPLIT_NOUNS = {"train": "training", "val": "validation", "test": "test"}


class Fingerprint(NamedTuple):
    digest: bytes
    thumbnail: np.ndarray
    detail: np.ndarray


def short_digest(array: np.ndarray) -> str:
    """Return a digest that exact copies share, under any name and in any file type."""
    return hashlib.sha256(array.tobytes()).hexdigest()[:16]


def fingerprint(image: np.ndarray) -> Fingerprint:
    """Return the fingerprint of an image as networks get it. A volume's middle slice stands for its looks."""
    shown = as_grey_levels(image[len(image) // 2] if image.ndim == 4 else image)
    thumbnail = resize(shown, (SIDE, SIDE)).mean(2, dtype=np.float32)
    detail = np.rint(resize(shown, (DETAIL_SIDE, DETAIL_SIDE)).mean(2)).astype(np.uint8)
    return Fingerprint(hashlib.sha256(image.tobytes()).digest(), thumbnail, detail)


def _signature(grey: np.ndarray) -> np.ndarray:
    """Return a thumbnail's edges as a unit vector. By brightness, all pictures of sky over land would be alike."""
    edges = np.concatenate([np.diff(grey, axis=axis).ravel() for axis in (0, 1)])
    # With the root, one strong outline cannot outweigh all the texture.
    edges = np.sign(edges) * np.sqrt(np.abs(edges))
    edges -= edges.mean()
    return edges / max(np.linalg.norm(edges), 1e-6)


def similarities(images: Sequence[Fingerprint], known: Sequence[Fingerprint]) -> Iterator[np.ndarray]:
    """Yield, for each of `images`, its likeness to each of `known`."""
    signatures = np.stack([_signature(each.thumbnail) for each in known])
    for start in range(0, len(images), BLOCK):
        thumbnails = [each.thumbnail for each in images[start : start + BLOCK]]
        views = np.array([[_signature(grey), _signature(grey[:, ::-1])] for grey in thumbnails])
        yield from np.maximum(views[:, 0] @ signatures.T, views[:, 1] @ signatures.T)


def candidates(similarity: np.ndarray) -> list[int]:
    """Return the indices of the likeliest copies, the likeliest first."""
    near = np.flatnonzero(similarity >= NEAR)
    return near[np.argsort(-similarity[near], kind="stable")][:CANDIDATES].tolist()


def is_copy(image: Fingerprint, known: Fingerprint) -> bool:
    """Return whether two images share their fine detail all over, and neither shows anything that the other lacks.

    Two eyes or two chests share only outlines. Two frames of a fixed camera share all but their objects.
    """
    signature = _signature(known.thumbnail)
    is_mirrored = _signature(image.thumbnail[:, ::-1]) @ signature > _signature(image.thumbnail) @ signature
    mirrored = np.ascontiguousarray(image.detail[:, ::-1])
    texture = _texture(known.detail)
    for view in image.detail, mirrored:
        agreement = _agreement(_texture(view), texture)
        if agreement >= CONFIRMED and not _differ_somewhere(view, known.detail):
            return True
        if agreement >= ALIGNED and (view is mirrored) == is_mirrored:
            return False
    aligned = _aligned(mirrored if is_mirrored else image.detail, known.detail)
    return _agreement(_texture(aligned), texture) >= CONFIRMED and not _differ_somewhere(aligned, known.detail)


def _differ_somewhere(first: np.ndarray, second: np.ndarray) -> bool:
    """Return whether some place differs by more than other tones, resampling and noise explain."""
    one, other = (cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 1)[RIM:-RIM, RIM:-RIM] for grey in (first, second))
    return _unexplained(one, other) > VISIBLE or _unexplained(other, one) > VISIBLE


def _unexplained(shown: np.ndarray, source: np.ndarray) -> float:
    """Return how far an image departs at most from another, whose tones are first mapped to its own by a cubic."""
    tones = source / 128 - 1
    powers = np.vander(tones[::3, ::3].ravel(), 4)
    cubic = np.linalg.lstsq(powers, shown[::3, ::3].ravel(), rcond=1e-4)[0]
    expected = np.polyval(cubic.astype(np.float32), tones)
    # Resampling moves a value only within the range of its neighbours.
    neighbours = np.ones((3, 3), np.uint8)
    lowest = cv2.erode(expected, neighbours)
    highest = cv2.dilate(expected, neighbours)
    excess = np.maximum(shown - highest, lowest - shown) - CONTRAST_SHARE * (highest - lowest)
    errors = np.sort(np.abs(shown - expected)[::3, ::3], axis=None)
    noise = min(errors[4 * len(errors) // 5], MOST_NOISE)
    return float(excess.max() - NOISE_MULTIPLE * noise)


def _texture(grey: np.ndarray) -> np.ndarray:
    """Return an image's fine detail, at the same strength wherever there is any."""
    values = grey.astype(np.float32)
    fine = cv2.GaussianBlur(values, (0, 0), 0.7) - cv2.GaussianBlur(values, (0, 0), 1.5)
    return fine / (np.sqrt(cv2.GaussianBlur(fine * fine, (0, 0), 2)) + 0.3)


def _agreement(first: np.ndarray, second: np.ndarray) -> float:
    """Return the correlation that two thirds of the tiles reach, among those that are not blank."""
    products, own, other = (
        plane.reshape(TILES, -1, TILES, DETAIL_SIDE // TILES).mean((1, 3))
        for plane in (first * second, first * first, second * second)
    )
    correlations = (products / np.maximum(np.sqrt(own * other), 1e-6))[np.maximum(own, other) > 0.05]
    return float(np.quantile(correlations, 1 / 3)) if correlations.size else 1.0


def _aligned(grey: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return an image after the affine warp that fits it to the known one, which undoes a slight crop."""
    warp = np.eye(2, 3, dtype=np.float32)
    criteria = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 15, 1e-3)
    try:
        cv2.findTransformECC(known, grey, warp, cv2.MOTION_AFFINE, criteria, None, 5)
    except cv2.error:  # it did not converge
        return grey
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(grey, warp, grey.shape, flags=flags, borderMode=cv2.BORDER_REPLICATE)


def alike_groups(images: Sequence[Fingerprint], declared: Sequence[str | None] | None = None) -> list[int]:
    """Return a number for each image, which it shares with its copies, with its `declared` group, and theirs."""
    groups = np.arange(len(images))
    first_with = dict[bytes | str | None, int]()

    def join(first: int, second: int) -> None:
        low, high = sorted(groups[[first, second]])
        if low != high:
            groups[groups == high] = low

    for index, image in enumerate(images):
        for key in (image.digest, declared[index]) if declared else (image.digest,):
            join(index, first_with.setdefault(key, index))
    for index, row in enumerate(similarities(images, images)):
        # Among many copies, the likeliest that are not yet in its group join the clusters up.
        for other in candidates(np.where(groups == groups[index], 0, row)):
            if groups[other] != groups[index] and is_copy(images[index], images[other]):
                join(index, other)
    return groups.tolist()


def find_originals(
    images: Sequence[Fingerprint], known: Sequence[Fingerprint]
) -> Iterator[tuple[int | None, np.ndarray]]:
    """Yield, for each image, the index of the known one that it copies or None, and its likeness to each known one."""
    by_digest = {each.digest: index for index, each in enumerate(known)}
    for image, row in zip(images, similarities(images, known), strict=True):
        near = (index for index in candidates(row) if is_copy(image, known[index]))
        yield by_digest[image.digest] if image.digest in by_digest else next(near, None), row


def warn_of_copies_across_splits(images: Sequence[tuple[Pair, Fingerprint]], findings: Findings) -> None:
    """Name each image that has a copy in an earlier one of the splits train, val and test."""
    splits = grouped(images, lambda image: image[0].split)
    for earlier, later in combinations([name for name in SPLIT_NOUNS if name in splits], 2):
        originals, known = zip(*splits[earlier], strict=True)
        pairs, fingerprints = zip(*splits[later], strict=True)
        for pair, (index, _) in zip(pairs, find_originals(fingerprints, known), strict=True):
            if index is not None:
                mistake = f"has a copy in the {SPLIT_NOUNS[earlier]} split, which flatters its scores"
                findings.warn(pair.image, mistake, f"like {originals[index].image.name}")


@dataclass(frozen=True)
class Leak:
    test: str
    train: str
    kind: str  # exact, near, or group for one of the same declared group
    similarity: float


def find_leaks(train: Store, test: Store, *, by_group: bool = True) -> list[Leak]:
    """Pair each leaked test image with the training image most like it. With `by_group`, a shared group leaks too."""
    known, tested = ([fingerprint(side[index]["image"]) for index in range(len(side.names))] for side in (train, test))
    trained_groups = train.header.get("declared_groups", ()) if by_group else ()
    member_of = {group: index for index, group in enumerate(trained_groups)}
    groups = test.header.get("declared_groups") or [None] * len(tested)
    leaks = []
    for name, image, group, (copy, row) in zip(test.names, tested, groups, find_originals(tested, known), strict=True):
        if copy is not None and image.digest == known[copy].digest:
            leaks.append(Leak(name, train.names[copy], "exact", 1.0))
        elif copy is not None or group in member_of:
            kind, match = ("group", member_of[group]) if copy is None else ("near", copy)
            leaks.append(Leak(name, train.names[match], kind, round(float(row[match]), 3)))
    return leaks
