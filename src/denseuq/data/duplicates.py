"""Telling copies of a picture: exact ones, and those that were re-encoded, rescaled or mirrored."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from denseuq.data.images import resize

SIDE, BLOCK = 32, 512
DETAIL_SIDE, TILES = 96, 8
# Copies lie above both, and different pictures below one of them: see docs/data.md.
NEAR = 0.7
CONFIRMED = 0.45
CANDIDATES = 3  # in a set of look-alikes, confirming every pair would take hours


class Fingerprint(NamedTuple):
    digest: bytes
    thumbnail: np.ndarray
    detail: np.ndarray


def short_digest(array: np.ndarray) -> str:
    """It tells exact copies only, under any name and in any file type."""
    return hashlib.sha256(array.tobytes()).hexdigest()[:16]


def fingerprint(image: np.ndarray) -> Fingerprint:
    thumbnail = resize(image, (SIDE, SIDE)).mean(2, dtype=np.float32)
    detail = np.rint(resize(image, (DETAIL_SIDE, DETAIL_SIDE)).mean(2)).astype(np.uint8)
    return Fingerprint(hashlib.sha256(image.tobytes()).digest(), thumbnail, detail)


def _signature(grey: np.ndarray) -> np.ndarray:
    """A thumbnail's edges, as a unit vector. Its brightness would make all pictures of sky over land alike."""
    edges = np.concatenate([np.diff(grey, axis=axis).ravel() for axis in (0, 1)])
    # With the root, one strong outline cannot outweigh all the texture.
    edges = np.sign(edges) * np.sqrt(np.abs(edges))
    edges -= edges.mean()
    return edges / max(np.linalg.norm(edges), 1e-6)


def similarities(images: Sequence[Fingerprint], known: Sequence[Fingerprint]) -> Iterator[np.ndarray]:
    """For each of `images`, its likeness to each of `known`."""
    signatures = np.stack([_signature(each.thumbnail) for each in known])
    for start in range(0, len(images), BLOCK):
        thumbnails = [each.thumbnail for each in images[start : start + BLOCK]]
        views = np.array([[_signature(grey), _signature(grey[:, ::-1])] for grey in thumbnails])
        yield from np.maximum(views[:, 0] @ signatures.T, views[:, 1] @ signatures.T)


def candidates(similarity: np.ndarray) -> list[int]:
    """The likeliest copies, the likeliest first."""
    near = np.flatnonzero(similarity >= NEAR)
    return near[np.argsort(-similarity[near], kind="stable")][:CANDIDATES].tolist()


def is_copy(image: Fingerprint, known: Fingerprint) -> bool:
    """Two eyes, or two chests, share their outlines. Only a copy shares its fine detail all over."""
    signature = _signature(known.thumbnail)
    is_mirrored = _signature(image.thumbnail[:, ::-1]) @ signature > _signature(image.thumbnail) @ signature
    views = [image.detail, np.ascontiguousarray(image.detail[:, ::-1])][:: -1 if is_mirrored else 1]
    texture = _texture(known.detail)
    if any(_agreement(_texture(view), texture) >= CONFIRMED for view in views):
        return True
    return _agreement(_texture(_laid_onto(views[0], known.detail)), texture) >= CONFIRMED


def _texture(grey: np.ndarray) -> np.ndarray:
    """Fine detail, at the same strength wherever there is any."""
    values = grey.astype(np.float32)
    fine = cv2.GaussianBlur(values, (0, 0), 0.7) - cv2.GaussianBlur(values, (0, 0), 1.5)
    return fine / (np.sqrt(cv2.GaussianBlur(fine * fine, (0, 0), 2)) + 0.3)


def _agreement(first: np.ndarray, second: np.ndarray) -> float:
    """The correlation that two thirds of the tiles reach, of those that are not blank."""
    products, own, other = (
        plane.reshape(TILES, -1, TILES, DETAIL_SIDE // TILES).mean((1, 3))
        for plane in (first * second, first * first, second * second)
    )
    correlations = (products / np.maximum(np.sqrt(own * other), 1e-6))[np.maximum(own, other) > 0.05]
    return float(np.quantile(correlations, 1 / 3)) if correlations.size else 1.0


def _laid_onto(grey: np.ndarray, known: np.ndarray) -> np.ndarray:
    """It undoes a slight crop."""
    warp, criteria = np.eye(2, 3, dtype=np.float32), (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 15, 1e-3)
    try:
        cv2.findTransformECC(known, grey, warp, cv2.MOTION_AFFINE, criteria, None, 5)
    except cv2.error:  # it did not converge
        return grey
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(grey, warp, grey.shape, flags=flags, borderMode=cv2.BORDER_REPLICATE)


def alike_groups(images: Sequence[Fingerprint], declared: Sequence[str | None] | None = None) -> list[int]:
    """A number for each image, which it shares with its copies, with its `declared` group, and with theirs."""
    groups, first_with = np.arange(len(images)), dict[bytes | str | None, int]()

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
