"""Depth maps are read as float32 metres, with 0 where the depth is missing.

Stored as | Unit, unless `depth_scale` is given:
    Whole numbers of 16 bits or more: Millimetres
    Floating point: Metres. It is a problem if no depth exceeds 1, or if the typical one exceeds {FARTHEST_TYPICAL}
    8 bits: None, so the scale must be given, and the folder may hold no other kind

A depth is missing if it is 0, negative, not finite, transparent or `missing_depth`. So are a renderer's sky of 1e10
and, above 8 bits, the type's highest value, with a warning.
"""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from denseuq.data.coco import CocoImage
from denseuq.data.contents import describe_share, is_grey, without_data
from denseuq.data.findings import Findings
from denseuq.data.images import Size, resize
from denseuq.data.pixels import STRETCHED, read_pixels
from denseuq.data.sources import Source, survey
from denseuq.data.target import Target
from denseuq.errors import FileError, InputError
from denseuq.tasks.targets import Targets, one_plane

MILLIMETRES = 1000
# The value of one metre in each kind of file, unless it is declared.
USUAL_SCALES = {"8-bit": None, "16-bit": MILLIMETRES, "floating-point": 1}
FARTHEST_TYPICAL = 200  # metres
SKY = 1e9  # renderers write 1e10, or the highest float
AT_MAXIMUM = {
    "8-bit": "holds 255, which is read as a depth. If it marks a hole, add `missing_depth: 255` to dataset.yaml",
    "16-bit": (
        "holds its type's highest value, which is read as missing. "
        "To confirm that, add a line such as `missing_depth: 65535` to dataset.yaml"
    ),
    "floating-point": "holds the highest value of a type, or a renderer's sky, which is read as missing",
}


class DepthFile(NamedTuple):
    source: Source
    kind: str
    # As stored, of the known pixels.
    least: float
    median: float
    most: float
    at_maximum: int
    known: int
    pixels: int


class DepthTargets(Targets):
    kinds: frozenset[str] = frozenset()

    def settled(self, sources: Sequence[Source], findings: Findings) -> Self:
        files = survey(sources, self._summarise, findings)
        settled = type(self)(self.task)
        settled.kinds = frozenset(file.kind for file in files)
        for kind in sorted(settled.kinds):
            alike = [file for file in files if file.kind == kind]
            if len(settled.kinds) > 1 and (self.labels.depth_scale or kind == "8-bit"):
                mistake = f"the folder mixes {' and '.join(sorted(settled.kinds))} depth, which no one scale can read"
                findings.problem(alike[0].source, f"{mistake}; save all as 16-bit millimetres", kind)
            elif not (scale := self.scale_of(kind)):
                findings.problems += [_no_unit(file.source) for file in alike]
            else:
                self._check(alike, scale, findings)
        return settled

    def scale_of(self, kind: str) -> float | None:
        return self.labels.depth_scale or USUAL_SCALES[kind]

    def _check(self, files: Sequence[DepthFile], scale: float, findings: Findings) -> None:
        line = f"depth: {files[0].kind}, with {scale:g} as one metre"
        pixels = sum(file.pixels for file in files)
        missing = pixels - sum(file.known for file in files)
        if known := [file for file in files if file.known]:
            least, most = min(file.least for file in known), max(file.most for file in known)
            line += f", from {least / scale:.3g} to {most / scale:.3g} m"
            if not self.labels.depth_scale:
                _check_the_unit(known, least, most, findings)
        findings.read_as.append(f"{line}; missing at {describe_share(missing, pixels)}")
        for file in files:
            if file.at_maximum and self.labels.missing_depth is None:
                findings.warn(file.source, AT_MAXIMUM[file.kind], describe_share(file.at_maximum, file.pixels))

    def _summarise(self, source: Source) -> DepthFile:
        values = self._stored(source)
        known = values[self._is_known(values)]
        # A few thousand pixels place the median well enough.
        ends = (known.min(), np.median(known[:: known.size // 4096 + 1]), known.max()) if known.size else (0, 0, 0)
        least, median, most = map(float, ends)
        at_maximum = int(is_at_maximum(values).sum())
        return DepthFile(source, kind_of(values), least, median, most, at_maximum, known.size, values.size)

    def _stored(self, source: Source) -> np.ndarray:
        return stored_depths(source, hole=self.labels.missing_depth or 0)

    def _is_known(self, values: np.ndarray) -> np.ndarray:
        known = np.isfinite(values) & (values > 0) & (values != self.labels.missing_depth)
        return known if kind_of(values) == "8-bit" else known & ~is_at_maximum(values)

    def read(self, source: Source) -> Target:
        values = self._stored(source)
        if not (scale := self.scale_of(kind_of(values))):
            raise _no_unit(source)
        metres = np.where(self._is_known(values), values, 0).astype(np.float32) / np.float32(scale)
        return Target.of(metres, metres > 0)

    def from_array(self, values: np.ndarray) -> Target:
        if values.dtype.kind != "f":
            raise InputError("depth targets must be floats in metres; divide millimetres by 1000")
        values = one_plane(values, self.task.name)
        metres = np.where(self._is_known(values), values, 0).astype(np.float32)
        if 2 * np.count_nonzero(metres > FARTHEST_TYPICAL) > np.count_nonzero(metres):
            cure = "an array is read as metres, so divide millimetres by 1000"
            warnings.warn(f"a target's typical depth is over {FARTHEST_TYPICAL}; {cure}", stacklevel=2)
        return Target.of(metres, metres > 0)

    def resize_one(self, values: np.ndarray, labelled: np.ndarray, size: Size) -> tuple[np.ndarray, np.ndarray]:
        """Resize by the nearest neighbour, since a blend with a missing 0 would be a false depth."""
        metres = resize(values, size, nearest=True).clip(0, np.finfo(np.float16).max).astype(np.float16)
        return metres, metres > 0

    def labelled_by_default(self, values: np.ndarray) -> np.ndarray:
        return values > 0


def stored_depths(source: Source, hole: float | None = None) -> np.ndarray:
    """Return a file's depths as stored. A target gives `hole`, its value of a missing depth.

    The transparent pixels of a target become 0, and so are missing too.
    """
    if isinstance(source, CocoImage):
        raise InputError(f"{source.file}: a COCO file holds masks, not depths")
    pixels = read_pixels(source).as_shown()
    if pixels.stretched:
        raise FileError(source, STRETCHED)
    if pixels.is_colour and not is_grey(pixels.values):
        raise FileError(source, "a colour picture, not depths; save them as a 16-bit grey PNG in millimetres")
    values = pixels.values[..., 0] if pixels.is_colour else pixels.values
    if pixels.lossy and hole is not None and (values == hole).any():
        raise FileError(source, "is a JPEG, whose compression smears its holes into false depths; export it as PNG")
    if hole is not None and (missing := without_data(replace(pixels, values=values, alpha=None))) is not None:
        values = np.where(missing, 0, values)
    if hole is not None and pixels.alpha is not None and pixels.alpha.any():
        return values * (pixels.alpha > 0)
    return values


def kind_of(values: np.ndarray) -> str:
    """Return the key of `USUAL_SCALES` for these values. Wider whole numbers count as 16-bit."""
    return "floating-point" if values.dtype.kind == "f" else "8-bit" if values.itemsize == 1 else "16-bit"


def is_at_maximum(values: np.ndarray) -> np.ndarray:
    """Return where a sensor saturated or a renderer saw the sky. Wider types often hold what were 16 bits."""
    if values.dtype.kind == "f":
        finite = np.where(np.isfinite(values), values, 0).astype(np.float64)
        is_a_limit = np.isin(finite, (2**16 - 1, float(np.finfo(np.float16).max)))
        return (finite >= SKY) | (is_a_limit & (finite == finite.max()))
    highest = 1 if values.dtype == np.bool_ else np.iinfo(values.dtype).max
    return values == (2**16 - 1 if values.max() == 2**16 - 1 else highest)


def _check_the_unit(files: Sequence[DepthFile], least: float, most: float, findings: Findings) -> None:
    found = f"its values run from {least:g} to {most:g}"
    line = "add `depth_scale` to dataset.yaml (or --depth-scale)"
    is_far = np.median([file.median for file in files]) > FARTHEST_TYPICAL
    if files[0].kind == "floating-point" and (most <= 1 or is_far):
        cure = f"{line}: 1 for metres, or 1000 for millimetres"
        findings.problem("floating-point depth", f"{found}, which may not be metres; {cure}")
    elif files[0].kind == "16-bit" and most <= 255:
        findings.warn("depth", f"{found}, and are read as millimetres. If they are not, {line}")


def _no_unit(source: Source) -> FileError:
    cure = "add the value of one metre to dataset.yaml, as `depth_scale: 25.5` if 255 is 10 m, or give --depth-scale"
    return FileError(source, f"8-bit depth has no usual unit; {cure}")
