"""For the formats that are not read, a message says how to convert them."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from denseuq.errors import InputError

SLICES = "save each slice as a 16-bit or floating-point TIFF, or as .npy"
ADVICE = {
    (".json",): (
        "JSON that is not COCO's",
        "convert labelme's with `labelme2coco FOLDER`, and export any other tool's as COCO or as PNG masks",
    ),
    (".txt",): ("text files, perhaps YOLO's polygons", "convert them to COCO, as supervision's DetectionDataset does"),
    (".xml",): ("XML, perhaps CVAT's or VOC's", "export them as COCO or as PNG masks"),
    (".geojson", ".shp"): ("vector shapes", "draw them into a TIFF for each image, as gdal_rasterize does"),
    (".nii", ".gz", ".nrrd", ".mha", ".mhd", ".dcm"): ("medical volumes", f"read them with SimpleITK, and {SLICES}"),
    (".mat", ".h5", ".hdf5", ".npz"): ("containers of arrays", "save each image's array alone, with numpy.save"),
    (".exr", ".pfm"): ("floating-point pictures", "read them with OpenCV, and save each with numpy.save"),
    (".heic", ".avif"): ("HEIC or AVIF pictures", "save them as JPEG or PNG"),
}


def conversion_advice(folders: Iterable[Path]) -> InputError | None:
    """Return how to convert the commonest unread format in the first folder that has one, if any has."""
    by_suffix = {suffix: advice for suffixes, advice in ADVICE.items() for suffix in suffixes}
    for folder in folders:
        files = [folder] if folder.is_file() else sorted(folder.glob("[!.]*.*"))
        suffixes = [file.suffix.lower() for file in files]
        if kinds := Counter(by_suffix[suffix] for suffix in suffixes if suffix in by_suffix):
            kind, cure = max(kinds, key=kinds.__getitem__)
            return InputError(f"{folder}: holds {kind}, which denseuq does not read; {cure}")
    return None
