"""A training may learn from images without targets, beside its data folder."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Self

import numpy as np

from denseuq.config.labels import Window
from denseuq.data.duplicates import Fingerprint, find_originals, fingerprint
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
        """List the images at a path. `window` is the labelled images', and holds unless these declare their own."""
        findings = Findings()
        found = find_images([path], findings, to_learn_from=True)
        findings.require_none()
        return cls(path, {image: own or window for image, own in found.items()}, findings)

    def read(
        self, size: Size | None, labelled: Sequence[Fingerprint], threads: int
    ) -> Iterator[tuple[str, np.ndarray]]:
        """Yield each name and image. Copies of labelled images are left out, since those may be held out."""
        read = map_ahead(lambda path: self._read(path, size), self.windows, threads)
        usable = filter(None, progress(read, "reading", len(self.windows)))
        kept = 0
        while block := list(islice(usable, COMPARED_AT_ONCE)):
            prints = [fingerprint(image) for _, image in block]
            for named, (original, _) in zip(block, find_originals(prints, labelled), strict=True):
                if original is None:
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
