"""This module finds the COCO file of a data folder, and the images that it lists."""

from collections import Counter
from pathlib import Path, PureWindowsPath

from denseuq.data.coco import CocoImage, read_coco
from denseuq.data.findings import Findings
from denseuq.data.pairs import Pair, list_files, normalised
from denseuq.errors import InputError

MOST_FILES = 12  # more are one file for each image, which COCO's never are


def json_files(path: Path) -> list[Path]:
    """Return the files that may be COCO's: the path itself, or a few in the folder or in its annotations."""
    if path.is_file():
        return [path] if path.suffix.lower() == ".json" else []
    found = [file for inner in (".", "annotations", "targets") for file in sorted((path / inner).glob("[!.]*.json"))]
    return found if len(found) <= MOST_FILES else []


def coco_images(path: Path) -> dict[str, CocoImage] | None:
    """Return the images of a COCO file by name, or None if the path is no such file and holds none."""
    contents = ((file, read_coco(file)) for file in json_files(path))
    found = [(file, images) for file, images in contents if images is not None]
    if len(found) > 1:
        raise InputError(f"{path}: holds the COCO files {found[0][0]} and {found[1][0]}; give the one that you mean")
    if not found:
        return None
    file, images = found[0]
    stems = Counter(_listed_path(image).stem for image in images)
    named = {normalised(_name(_listed_path(image), in_full=len(stems) < len(images))): image for image in images}
    if len(named) < len(images) or not images:
        raise InputError(f"{file}: must list at least one image, and no two under one `file_name` or stem")
    return named


def coco_pairs(images: dict[str, CocoImage], findings: Findings) -> list[Pair]:
    """Pair each image of a COCO file with its photograph, and note those that are missing or unlisted."""
    pairs: dict[Path, Pair] = {}
    for name, image in sorted(images.items()):
        if not (path := photograph_of(image)):
            findings.problem(image, "is not there; put the images in images/, or beside the COCO file")
        elif pairs.setdefault(path, Pair(name, path, image)).name != name:
            findings.problem(image, "is not there, and the file of that name belongs to another entry", str(path))
    # Several COCO files often share one folder of images.
    if len(json_files(next(iter(images.values())).file.parent)) == 1:
        folders = {path.parent for path in pairs}
        for path in sorted({file for folder in folders for file in list_files(folder)} - set(pairs)):
            findings.warn(path, "the COCO file does not list it; ignored")
    return list(pairs.values())


def photograph_of(image: CocoImage) -> Path | None:
    """Return the file of a listed image, or None. For annotations/instances_val2017.json it is in val2017/."""
    here = image.file.parent
    listed = _listed_path(image)
    tops = [here, here.resolve().parent if here.name in ("", "..") else here.parent]
    split = image.file.stem.rpartition("_")[2]
    folders = [top / inner for top in tops for inner in (split, f"images/{split}", "images", ".")]
    # Some tools write the path that the image had on their own machine.
    below = [] if listed.anchor or ".." in listed.parts else [listed.as_posix()]
    places = (folder / name for name in (*below, listed.name) for folder in folders)
    return next((path for path in places if path.is_file()), None)


def _listed_path(image: CocoImage) -> PureWindowsPath:
    """Return an image's `file_name` as a Windows path, since that takes either kind of slash."""
    return PureWindowsPath(image.entry.file_name)


def _name(listed: PureWindowsPath, in_full: bool) -> str:
    """Return an image's stem, and `in_full` its folders too, which tell the frames of several clips apart."""
    folders = [part for part in listed.parent.parts if part != listed.anchor]
    return "_".join([*folders, listed.stem]) if in_full else listed.stem
