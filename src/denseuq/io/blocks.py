"""A large raster's prediction is written block by block, so that its maps never lie in memory together.

A model that predicts in tiles reads and writes a large GeoTIFF in blocks, unless it is given `--samples` or
`--guarantee`. That allows {blockwise.MOST_PIXELS_IN_BLOCKS} pixels. Above {data.decoding.MOST_PIXELS}, the `.npz` holds
no arrays and cannot be scored.
"""

import math
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from denseuq.data.decoding import MOST_PIXELS, MOST_VALUES
from denseuq.data.geometry import RasterGeometry
from denseuq.data.modalities import ImageFiles
from denseuq.data.rasters import RasterWriter, Region, raster_writer
from denseuq.files import atomic, remove
from denseuq.io.arrays import header_for
from denseuq.io.deflating import write_npz
from denseuq.io.destination import Destination
from denseuq.io.scan_files import scan_makers
from denseuq.io.sources import IMAGE_NOTE, LEFT_OUT_NOTE, SCANS_NOTE, digest_of_file, notes_of
from denseuq.io.storage import ChosenMaps, as_stored
from denseuq.report.panels import panel
from denseuq.uncertainty.maps import Maps, planes_of

OVERVIEW_PIXELS = 2**21


class Block(NamedTuple):
    region: Region
    pixels: np.ndarray
    maps: Maps[np.ndarray]
    uncalibrated: Maps[np.ndarray]


class Overview:
    """An overview keeps every so many rows and columns of a raster's blocks, for its picture and its review."""

    def __init__(self, size: tuple[int, ...]) -> None:
        self._step = math.ceil(math.sqrt(math.prod(size) / OVERVIEW_PIXELS))
        self._size = tuple(math.ceil(side / self._step) for side in size)
        self._arrays: dict[tuple[str, str], np.ndarray] = {}
        self._novelties: list[float] = []

    def add(self, block: Block) -> None:
        self._origin = block.maps.origin
        if block.maps.image_novelty is not None:
            self._novelties.append(float(block.maps.image_novelty))
        arrays = {("image", "pixels"): block.pixels, ("image", "valid"): _valid_in(block)}
        for kind in "maps", "uncalibrated":
            arrays |= {(kind, name): plane for name, plane in planes_of(getattr(block, kind)).items()}
        picked = tuple(slice(-part.start % self._step, None, self._step) for part in block.region)
        place = tuple(slice(*(math.ceil(end / self._step) for end in (part.start, part.stop))) for part in block.region)
        for key, array in arrays.items():
            if key not in self._arrays:
                self._arrays[key] = np.zeros((*self._size, *array.shape[2:]), array.dtype)
            self._arrays[key][place] = array[picked]

    @property
    def pixels(self) -> np.ndarray:
        return self._arrays["image", "pixels"]

    def maps(self, kind: str = "maps") -> Maps[np.ndarray]:
        """Return the `maps`, or those that are `uncalibrated`."""
        planes = {name: plane for (of, name), plane in self._arrays.items() if of == kind}
        novelty = np.array(np.mean(self._novelties), np.float32) if self._novelties else None
        valid = self._arrays["image", "valid"]
        origin = replace(self._origin, images=[self.pixels], valid=None if valid.all() else valid)
        return Maps(**planes, image_novelty=novelty).with_origin(origin)


def write_blocks(
    destination: Destination, image: ImageFiles, geometry: RasterGeometry, blocks: Iterable[Block]
) -> Overview:
    """Write a raster's GeoTIFFs, its panel and its .npz, and return the overview of its maps."""
    files = destination.files_of(image)
    overview = Overview(geometry.size)
    left_out = set[str]()
    destination.folder.mkdir(parents=True, exist_ok=True)

    def noted(block: Block) -> Block:
        destination.chosen.require_among(block.maps)
        left_out.update(destination.chosen.lost_from(block.maps))
        _add_to_arrays(Path(scratch), geometry.size, block, destination.chosen)
        overview.add(block)
        return block

    with ExitStack() as naming, tempfile.TemporaryDirectory(prefix=".partial-", dir=destination.folder) as scratch:
        unfinished = _write_rasters(
            Path(scratch), files.scans[0].name, geometry, map(noted, blocks), destination.chosen
        )
        rasters = {
            place: file.replace(naming.enter_context(atomic(destination.folder / place)))
            for place, file in unfinished.items()
        }
        maps = overview.maps()
        if destination.with_panels:
            panel([(overview.pixels, maps)], destination.scoring).save(naming.enter_context(atomic(files.panel)))
        digests = {place.as_posix(): digest_of_file(file) for place, file in rasters.items()}
        notes = {
            IMAGE_NOTE: notes_of(maps.source, image.path)[IMAGE_NOTE],
            SCANS_NOTE: digests,
            LEFT_OUT_NOTE: sorted(left_out),
        }
        header = header_for(replace(maps).with_origin(replace(maps.origin, geometry=geometry)), notes)
        arrays = {file.stem: file for file in sorted(Path(scratch).glob("*.npy"))}
        write_npz(naming.enter_context(atomic(files.arrays)), arrays, header)
        for earlier in files.prediction, files.binary_mask, files.panel, *files.scans:
            remove(earlier)
    return overview


def _write_rasters(
    folder: Path, name: str, geometry: RasterGeometry, blocks: Iterable[Block], chosen: ChosenMaps
) -> dict[Path, Path]:
    """Write the prediction and each map as a GeoTIFF. Return those that are not zero throughout, by their places."""
    files: dict[Path, Path] = {}
    writers: dict[Path, RasterWriter] = {}
    used = {Path(name), Path("total", name)}
    with ExitStack() as stack:
        for block in blocks:
            for place, make in scan_makers(name, block.maps, chosen, with_zeros=True).items():
                plane = make()
                if place not in writers:
                    files[place] = folder / f"{len(files)}.tif"
                    opened = raster_writer(files[place], geometry, np.atleast_3d(plane).shape[2], plane.dtype)
                    writers[place] = stack.enter_context(opened)
                writers[place].write(plane, block.maps.origin.valid, block.region)
                if plane.any():
                    used.add(place)
            del block, make, plane  # or they would outlive the next block's prediction
    return {place: file for place, file in files.items() if place in used}


def _valid_in(block: Block) -> np.ndarray:
    valid = block.maps.origin.valid
    return np.ones(block.pixels.shape[:2], bool) if valid is None else valid


def _add_to_arrays(folder: Path, size: tuple[int, ...], block: Block, chosen: ChosenMaps) -> None:
    """Write a block into an .npy for each chosen plane, unless those would be too large to score."""
    pixels = math.prod(size)
    if pixels > MOST_PIXELS or pixels * math.prod(block.maps.mean.shape[2:]) > MOST_VALUES:
        return
    for name, plane in (planes_of(block.maps) | {"valid": _valid_in(block)}).items():
        if name not in chosen:
            continue
        file = folder / f"{name}.npy"
        if not file.exists():
            np.lib.format.open_memmap(file, "w+", plane.dtype, (*size, *plane.shape[2:]))
        if plane.any():
            origin = block.maps.origin
            np.lib.format.open_memmap(file, "r+")[block.region] = as_stored(name, plane, origin.task, origin.scale)
