"""Images without targets, which a training may learn from beside a data folder."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Self

import numpy as np

from denseuq.config.labels import Window
from denseuq.data.duplicates import Fingerprint, candidates, fingerprint, is_copy, similarities
from denseuq.data.findings import Findings, readable
from denseuq.data.images import Size, read_image, resize
from denseuq.data.listing import find_images
from denseuq.errors import InputError
from denseuq.work import map_ahead, progress

log = logging.getLogger(__name__)
COMPARED_AT_ONCE = 64


@dataclass(frozen=True)
class UnlabelledImages:
    path: Path
    windows: dict[Path, Window | None]
    findings: Findings

    @classmethod
    def open(cls, path: Path, window: Window | None) -> Self:
        """`window` is that of the labelled images, which holds unless these declare their own."""
        found = find_images([path], findings := Findings(), to_learn_from=True)
        findings.require_none()
        return cls(path, {image: own or window for image, own in found.items()}, findings)

    def read(
        self, size: Size | None, labelled: Sequence[Fingerprint], threads: int
    ) -> Iterator[tuple[str, np.ndarray]]:
        """Each with a name. Copies of labelled images are left out, since those may be held out for validation."""
        read = progress(
            map_ahead(lambda path: self._read(path, size), self.windows, threads), "reading", len(self.windows)
        )
        usable, digests, kept = filter(None, read), {each.digest for each in labelled}, 0
        while block := list(islice(usable, COMPARED_AT_ONCE)):
            prints = [fingerprint(image) for _, image in block]
            for named, own, row in zip(block, prints, similarities(prints, labelled), strict=True):
                if own.digest not in digests and not any(is_copy(own, labelled[index]) for index in candidates(row)):
                    kept += 1
                    yield named
        self.findings.report()
        if not kept:
            raise InputError(f"{self.path}: holds only copies of the labelled images; give other images as unlabelled")
        if copies := len(self.windows) - kept:
            log.info("%d of the unlabelled images are copies of labelled ones, and are left out", copies)

    def _read(self, path: Path, size: Size | None) -> tuple[str, np.ndarray] | None:
        with self.findings.noting():
            image = read_image(path, self.windows[path], self.findings)
            return f"unlabelled/{readable(path.name)}", resize(image, size or image.shape[:2])
        return None
