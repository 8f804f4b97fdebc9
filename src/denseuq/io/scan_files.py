"""The volumes or rasters that are written for a case, so that its prediction and maps open over its image."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import numpy as np

from denseuq.data.geometry import VolumeGeometry
from denseuq.data.scans import geometry_of, written_suffix
from denseuq.errors import InputError
from denseuq.io.arrays import is_arrays, read_arrays
from denseuq.metrics.uncertainty_scores import JUDGED_MAPS
from denseuq.tasks.scoring import Scoring
from denseuq.uncertainty.maps import SETS, Maps, planes_of, prediction_in, sets_of

FOLDERS = (*JUDGED_MAPS, "relative", "relative_shape", *SETS)  # one for each map that there may be


def scan_name(stem: str, image: Path) -> str | None:
    """Return the name of the files that are written for this image, or None if it has no geometry."""
    with suppress(InputError):  # it is named once it is read
        if not is_arrays(image):
            return stem + written_suffix(image) if geometry_of(image) else None
        if geometry := read_arrays(image).geometry:
            return stem + (".nii.gz" if isinstance(geometry, VolumeGeometry) else ".tif")
    return None


def scan_places(name: str) -> list[Path]:
    """Return each place within the output folder where a file of this name may be written."""
    return [Path(name), *(Path(folder, name) for folder in FOLDERS)]


def scan_planes(
    name: str, maps: Maps[np.ndarray], scoring: Scoring, kinds: Collection[str] | None = None
) -> dict[Path, np.ndarray]:
    """Return the prediction and each map, by their places within the output folder.

    By default a map that is zero throughout is left out. The windows of one raster should all get the same `kinds`.
    """
    planes = planes_of(maps) | sets_of(maps)
    if kinds is None:
        kinds = [kind for kind, plane in planes.items() if kind in ("total", *SETS) or plane.any()]
    predicted = prediction_in(planes)
    segments = scoring.segments(predicted)
    written = {Path(name): predicted if segments is None else segments}
    return written | {Path(kind, name): planes[kind] for kind in FOLDERS if kind in kinds and kind in planes}
