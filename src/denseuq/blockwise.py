"""A large raster is read and predicted in blocks, each of which gives what the whole raster would there."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from denseuq.data.decoding import MOST_CHANNELS
from denseuq.data.findings import Findings, readable
from denseuq.data.geometry import RasterGeometry
from denseuq.data.intensities import mean_and_deviation
from denseuq.data.modalities import ImageFiles
from denseuq.data.rasters import BLOCK, Region
from denseuq.data.reader import ImageReader
from denseuq.data.scans import case_header
from denseuq.engine.tiles import spans
from denseuq.errors import FileError
from denseuq.io.blocks import Block
from denseuq.predictor import Predictor
from denseuq.uncertainty.components import box_within
from denseuq.uncertainty.maps import Maps, planes_of
from denseuq.work import progress

# A raster goes in blocks if its pixels times its bands and classes exceed the first. A block has about the second.
MOST_VALUES_WHOLE, VALUES_IN_A_BLOCK = 2**25, 2**24
MOST_PIXELS_IN_BLOCKS = 4 * 10**9


def large_raster(image: ImageFiles, predictor: Predictor) -> RasterGeometry | None:
    """Return the geometry of an image that is predicted in blocks, or else None."""
    header = case_header(image.files)
    if not (header and isinstance(header.geometry, RasterGeometry) and header.geometry.is_placed):
        return None
    pixels = math.prod(header.geometry.size)
    if pixels > MOST_PIXELS_IN_BLOCKS:
        raise FileError(image.path, f"has over {MOST_PIXELS_IN_BLOCKS:,} pixels; cut it into parts")
    is_large = pixels * (header.channels + predictor.of_task.channels) > MOST_VALUES_WHOLE
    takes_tiles = predictor.settings.network.tile and not predictor.of_task.targets.pixel_for_pixel
    return header.geometry if is_large and takes_tiles and header.channels <= MOST_CHANNELS else None


def predicted_blocks(
    predictor: Predictor,
    reader: ImageReader,
    image: ImageFiles,
    size: tuple[int, ...],
    seed: int,
    calibrator: str | None,
    findings: Findings,
) -> Iterator[Block]:
    """Yield the prediction of each block of a raster of this size."""
    name = readable(str(image.path))
    channels = (reader.scans.stored_channels if reader.scans else 3) + predictor.of_task.channels
    side = max(math.isqrt(VALUES_IN_A_BLOCK // channels) // BLOCK, 1) * BLOCK
    parts = ([slice(start, min(start + side, length)) for start in range(0, length, side)] for length in size)
    regions = list(product(*parts))
    statistics = None
    if reader.scans and "scan" in reader.scans.normalise:
        statistics = mean_and_deviation(reader.scan_in(image.files, region) for region in regions)
    tile = predictor.settings.network.tile
    assert tile
    for region in progress(regions, f"predicting {image.stem}", len(regions), announce=True):
        read = tuple(_with_its_tiles(part, length, tile) for part, length in zip(region, size, strict=True))
        picture = reader.of_scan(name, reader.scan_in(image.files, read), image.path, findings, statistics)
        (prediction,) = predictor.predictions([picture], seed, calibrator)
        inside = box_within(region, read)
        yield Block(
            region, picture.pixels[inside], _cut(prediction.maps, inside), _cut(prediction.uncalibrated, inside)
        )
        del picture, prediction


def _with_its_tiles(part: slice, length: int, tile: int) -> slice:
    """Return what the whole raster's tiles read, as far as they count within this part of an axis."""
    each = spans(length, tile, whole=True, blend=True)
    reads = [read for read, kept, _ in each if kept.start < part.stop and part.start < kept.stop]
    return slice(reads[0].start, reads[-1].stop)


def _cut(maps: Maps, inside: Region) -> Maps:
    origin = maps.origin
    planes = {name: plane[inside] for name, plane in planes_of(maps).items()}
    valid = None if origin.valid is None else origin.valid[inside]
    return replace(maps, **planes).with_origin(replace(origin, valid=valid, images=()))
