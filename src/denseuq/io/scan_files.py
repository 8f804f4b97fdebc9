"""The volumes or rasters that are written for a case, so that its prediction and maps open over its image.

A volume or a raster also gets files in its own format and with its geometry, and a DICOM series gets NIfTI.
`<stem>.nii.gz` or the like holds the class numbers, a mask of 0 and 1, or the depth in metres. `<map>/<stem>.nii.gz`
holds each map that is not zero throughout, and any set of a guarantee. A GeoTIFF marks no data as NaN or as the highest
value of its type, and other formats hold 0 there. A later call writes over these files only if they are unchanged, so
classes that you have corrected are safe.
"""

from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from denseuq.data.geometry import VolumeGeometry
from denseuq.data.scans import geometry_of, written_suffix
from denseuq.errors import InputError
from denseuq.io.arrays import is_arrays, read_arrays
from denseuq.io.storage import ChosenMaps, as_stored
from denseuq.metrics.uncertainty_scores import MAPS
from denseuq.planes import Make
from denseuq.uncertainty.maps import SETS, Maps, planes_of, prediction_in, sets_of

FOLDERS = (*MAPS, *SETS)  # one for each map that there may be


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


def scan_makers(name: str, maps: Maps[np.ndarray], chosen: ChosenMaps, *, with_zeros: bool = False) -> dict[Path, Make]:
    """Return what gives the prediction and each chosen map as it is stored, by its place within the output folder.

    A map that is zero throughout is left out, but the windows of one raster need all maps, `with_zeros`.
    """
    planes = planes_of(maps) | sets_of(maps)
    predicted = prediction_in(planes)
    task = maps.origin.task
    segments = task.scoring.segments(predicted)
    makers: dict[Path, Make] = {Path(name): lambda: predicted if segments is None else segments}
    for kind, plane in planes.items():
        if kind in FOLDERS and kind in chosen and (with_zeros or kind in ("total", *SETS) or plane.any()):
            makers[Path(kind, name)] = partial(as_stored, kind, plane, task, maps.origin.scale)
    return makers
