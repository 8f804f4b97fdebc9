"""An ensemble's stored probabilities are added up into maps, a part at a time and without torch."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from typing import NamedTuple

import numpy as np

from denseuq.errors import FileError, InputError
from denseuq.planes import parts_of, pixelwise
from denseuq.uncertainty.maps import ROUNDING, TINY, Maps, Origin, Planes, class_entropy_bits, sums_to_one
from denseuq.work import is_large, usable_cores


class Probabilities(NamedTuple):
    """These are one member's probabilities for one case."""

    place: object  # what an error calls them
    parts: Iterator[np.ndarray]  # class after class, each flat and cut as `parts_of` cuts it
    valid: np.ndarray | None = None
    maps: Planes | None = None  # with any `epistemic` and `latent`, if the member is itself a mean of draws


class Ensemble:
    """An ensemble holds only the sums of its members, so its memory does not grow with their number."""

    def __init__(self, size: tuple[int, ...], classes: int) -> None:
        self._size = size
        self._count = 0
        self._sums = np.zeros((math.prod(size), classes), np.float32)
        self._aleatoric = np.zeros(math.prod(size), np.float32)
        self._latent = np.zeros(math.prod(size), np.float32)
        self._valid: np.ndarray | None = None

    def add(self, members: Sequence[Probabilities]) -> None:
        """Add these members in step. The cores read their next parts while the present ones are added, in order."""
        pixels, classes = self._sums.shape
        steps = list(product(range(classes), parts_of(pixels)))
        cores = usable_cores()
        with ThreadPoolExecutor(cores) as pool:
            mapping = pool.map if is_large(self._sums.size, cores) else map

            def start(number: int, part: slice) -> Iterator[tuple[np.ndarray, np.ndarray]]:
                return mapping(lambda member: _next_part(member, number, part), members)

            coming = start(*steps[0])
            for (number, part), following in zip(steps, [*steps[1:], None], strict=True):
                each = list(coming)
                if following:
                    coming = start(*following)
                self._sums[part, number] += sum(p for p, _ in each)
                self._aleatoric[part] -= sum(term for _, term in each)
        for member in members:
            # A stored `aleatoric` is rounded by more than a faint epistemic map amounts to, and so is not used.
            if member.maps and "epistemic" in member.maps:
                self._aleatoric -= member.maps["epistemic"].ravel()
            if member.maps and "latent" in member.maps:
                self._latent += member.maps["latent"].ravel()
            if member.valid is not None:
                self._valid = member.valid if self._valid is None else self._valid & member.valid
        self._count += len(members)

    def maps(self, *, is_mask: bool) -> Maps[np.ndarray]:
        """Return the maps, by Eq. 13, 15 and 19-20. They take over the sums, so nothing can be added afterwards."""
        mean = self._sums.reshape(*self._size, -1)
        aleatoric = self._aleatoric.reshape(self._size)
        latent = self._latent.reshape(self._size)
        # Untouched zeros take no memory.
        for sums in (mean, aleatoric, latent) if latent.any() else (mean, aleatoric):
            np.divide(sums, self._count, out=sums)
        if self._valid is not None:
            missing = ~self._valid
            mean[missing] = np.arange(mean.shape[-1]) == 0
            aleatoric[missing] = 0
            latent[missing] = 0
        if not sums_to_one(mean, -1):
            raise InputError(
                "its probabilities do not sum to 1 over the classes in every folder; apply a softmax. Classes that "
                "overlap, as nnU-Net's regions do, must be saved one by one, as masks"
            )
        total = class_entropy_bits(mean)
        np.clip(aleatoric, 0, total, out=aleatoric)  # where rounding has moved it beyond
        epistemic = pixelwise(np.subtract, total, aleatoric)
        prediction = np.ascontiguousarray(mean[..., 1]) if is_mask else mean
        maps = Maps(prediction, total, aleatoric, epistemic, latent)
        return maps.with_origin(Origin(valid=self._valid, axes=len(self._size)))


def _next_part(member: Probabilities, number: int, part: slice) -> tuple[np.ndarray, np.ndarray]:
    """Return a member's next probabilities p, which are of this class, and p log p."""
    p = next(member.parts).astype(np.float32, copy=False)
    if member.valid is not None:
        p = np.where(member.valid.reshape(-1)[part], p, np.float32(number == 0))
    lowest = p.min()
    highest = p.max()
    if not -ROUNDING <= lowest <= highest <= 1 + ROUNDING:
        raise FileError(member.place, "must hold probabilities between 0 and 1; apply a softmax or a sigmoid to logits")
    if lowest < 0 or highest > 1:
        p = p.clip(0, 1)
    term = np.maximum(p, TINY)
    return p, np.multiply(np.log2(term, out=term), p, out=term)
