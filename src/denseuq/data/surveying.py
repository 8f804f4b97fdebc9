"""This module tells whether a folder holds scans or photographs, and settles how its scans are read.

Volumes, GeoTIFFs of more than 8 bits, and images with two channels or more than three are read as scans. Any of the
keys `channels`, `normalise` and `no_data` makes plain pictures count as scans too.

`normalise` | What it does:
    `scan`: Each image is standardised by its own mean and deviation. This is the default for any volume that is not CT.
    `dataset`: A window is fitted to at most {IMAGES_SURVEYED} training images, without {data.intensities.OUTLYING:%} of
        the values at either end. This is the default for rasters, and for CT, where the window spans the labelled
        objects.
    `[lowest, highest]`: The values are cut to that window.

Without a `dataset.json`, a volume counts as CT if over {SHARE_OF_AIR:%} of its voxels lie below {LUNG}, as air does.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from denseuq.config.labels import Labels, Scaling
from denseuq.config.scans import Rule, Scans
from denseuq.data.geometry import VolumeGeometry
from denseuq.data.intensities import fitted_window
from denseuq.data.pairs import Pair, pick
from denseuq.data.pixels import is_deep
from denseuq.data.scans import Scan, bands_in_array, has_transparency, read_scan, scan_header, without_transparency
from denseuq.data.tiffs import is_tiff, tiff_header
from denseuq.errors import InputError
from denseuq.work import progress

IMAGES_TRIED, IMAGES_SURVEYED = 8, 50
PIXELS_SAMPLED = 20_000  # of each image
# A volume is CT if this share of its voxels lies below the Hounsfield units of lungs, and its median above those of
# the padding that scanners add.
SHARE_OF_AIR, LUNG, PADDING = 0.01, -500, -3100


def are_scans(images: Sequence[Sequence[Path]], labels: Labels) -> bool:
    """Return whether images with these files are read at their own depth, and not as photographs in 8-bit RGB."""
    if labels.channels or labels.normalise or labels.no_data is not None:
        return True
    for files in images[:IMAGES_TRIED]:
        with suppress(InputError):  # whoever reads the images names those that cannot be read
            if len(files) > 1 or is_a_scan(files[0]):
                return True
    return False


def is_a_scan(path: Path) -> bool:
    """Return whether a file is a volume, has bands that are no colours, or is a map of more than 8 bits."""
    if bands_in_array(path) is not None:
        return not has_transparency(path, read_scan([path]))
    if not is_tiff(path):
        return scan_header(path) is not None
    header = tiff_header(path)
    if not header.is_picture or (header.is_placed and is_deep(path)):
        return True
    return header.has_alpha and not has_transparency(path, read_scan([path]))


def surveyed(pairs: Sequence[Pair], labels: Labels, objects_of: Callable[[Pair], np.ndarray]) -> Scans:
    """Return how to read the scans of these training pairs. `objects_of` tells where a pair's objects are."""
    names = pick([pair.name for pair in pairs], IMAGES_SURVEYED, "intensities")
    chosen = [pair for pair in pairs if pair.name in names]
    errors = []
    samples = []
    for pair in progress(chosen, "surveying", len(chosen)):
        try:
            samples.append(_Sample(pair, labels, objects_of))
        except InputError as error:
            errors.append(error)
    if not samples:
        raise errors[0]
    shapes = [sample.shape for sample in samples]
    samples = [sample for sample in samples if sample.shape == max(shapes, key=shapes.count)]
    axes, stored = samples[0].shape
    channels = labels.channels or tuple(range(stored))
    if max(channels) >= stored:
        raise InputError(f"channels: the images have {stored}, which are numbered from 0 to {stored - 1}")
    everywhere = np.concatenate([sample.everywhere for sample in samples])
    on_objects = np.concatenate([sample.on_objects for sample in samples])
    rules = []
    for channel, asked in zip(channels, _asked(labels, len(channels)), strict=True):
        rules.append(_rule(asked, everywhere[:, channel], on_objects[:, channel], is_medical=bool(samples[0].spacing)))
    scans = Scans(
        files=len(chosen[0].image_files),
        stored_channels=stored,
        channels=channels,
        normalise=tuple(rules),
        no_data=labels.no_data,
        spacing=np.median([sample.spacing for sample in samples], 0).round(4).tolist() if axes == 3 else None,
    )
    # Thick slices are less like their neighbours.
    return scans.model_copy(update={"neighbours": min(len(scans.sliced_axes), 2)})


def described(scans: Scans) -> str:
    """Return a line that says how scans are read."""
    rules = [
        "by each image's own mean and deviation" if rule == "scan" else f"from {rule[0]:.10g} to {rule[1]:.10g}"
        for rule in scans.normalise
    ]
    each = "; ".join(f"channel {channel} is scaled {rule}" for channel, rule in zip(scans.channels, rules, strict=True))
    kind = f"volumes with voxels of {' x '.join(f'{side:g}' for side in scans.spacing[::-1])}" if scans.spacing else ""
    return f"{kind or 'images'}: {each}"


class _Sample:
    """A sample holds some of one scan's values, from all over it and from its objects."""

    def __init__(self, pair: Pair, labels: Labels, objects_of: Callable[[Pair], np.ndarray]) -> None:
        scan = read_scan(pair.image_files)
        scan = (scan if pair.modalities else without_transparency(pair.image, scan)).without_value(labels.no_data)
        self.shape = len(scan.size), scan.channels
        self.spacing = scan.geometry.upright_spacing if isinstance(scan.geometry, VolumeGeometry) else ()
        self.everywhere = scan.sample(count=PIXELS_SAMPLED).astype(np.float64)
        self.on_objects = _on_objects(scan, objects_of, pair).astype(np.float64)


def _on_objects(scan: Scan, objects_of: Callable[[Pair], np.ndarray], pair: Pair) -> np.ndarray:
    with suppress(InputError):
        objects = objects_of(pair)
        if objects.shape == scan.size:
            return scan.sample(objects, PIXELS_SAMPLED)
    return np.empty((0, scan.channels))


def _asked(labels: Labels, count: int) -> Sequence[Scaling | None]:
    """Return the declared rule of each channel that is used, or None where there is none."""
    rules = labels.scalings or (labels.window,)
    if len(rules) not in (1, count):
        raise InputError(f"normalise: has {len(rules)} entries, and {count} channels are used; give one for each")
    return rules * (count // len(rules))


def _rule(asked: Scaling | None, everywhere: np.ndarray, on_objects: np.ndarray, *, is_medical: bool) -> Rule:
    """Return a channel's rule. The values of CT and of rasters mean the same in every image, and MRI's do not."""
    if asked and asked != "dataset":
        return asked
    is_ct = is_medical and np.mean(everywhere < LUNG) > SHARE_OF_AIR and np.median(everywhere) > PADDING
    if is_medical and not is_ct and not asked:
        return "scan"
    return fitted_window(everywhere, on_objects, is_ct=is_medical)
