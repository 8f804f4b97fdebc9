"""This module finds the pairs in each layout that is read, and says how to convert the formats that are not.

Layout | Example:
    Two folders: `images/a.jpg` and `targets/a.png`
    A suffix that the targets share: `images/a.jpg` and `masks/a_mask.png`, or both in one folder
    Splits: `train/images` and `train/targets`, or `images/train` and `targets/train`, and likewise `val` and `test`
    Several annotators: `images/a.jpg`, `targets/first/a.png` and `targets/second/a.png`
    COCO: A JSON file in the folder or in `annotations/`, with the images in `images/` or beside it
    A DICOM series: The slices in `images/a/`, and `targets/a.nii.gz`
    The Decathlon's: `imagesTr/a.nii.gz`, with any modalities along a fourth axis, and `labelsTr/a.nii.gz`
    nnU-Net's: `imagesTr/a_0000.nii.gz` and so on for each modality, and `labelsTr/a.nii.gz`
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path, PurePosixPath, PureWindowsPath

from denseuq.data.coco import CocoImage, read_coco
from denseuq.data.decathlon import DESCRIPTION
from denseuq.data.findings import Findings
from denseuq.data.modalities import by_case, lacks_a_modality
from denseuq.data.pairs import (
    ARRAY,
    IMAGE_SUFFIXES,
    ByStem,
    Pair,
    annotator_folders,
    by_stem,
    common_suffix,
    list_files,
    match,
    match_annotators,
    normalised,
    note_passed_over,
    without_suffix,
)
from denseuq.errors import InputError

MOST_JSON_FILES = 12  # more are one file for each image, which COCO's never are
ADVICE = {
    (".json",): (
        "JSON that is not COCO's",
        "convert labelme's with `labelme2coco FOLDER`, and export any other tool's as COCO or as PNG masks",
    ),
    (".txt",): ("text files, perhaps YOLO's polygons", "convert them to COCO, as supervision's DetectionDataset does"),
    (".xml",): ("XML, perhaps CVAT's or VOC's", "export them as COCO or as PNG masks"),
    (".geojson", ".shp"): ("vector shapes", "draw them into a TIFF for each image, as gdal_rasterize does"),
    (".mat", ".h5", ".hdf5", ".npz"): ("containers of arrays", "save each image's array alone, with numpy.save"),
    (".exr", ".pfm"): ("floating-point pictures", "read them with OpenCV, and save each with numpy.save"),
    (".avif",): ("AVIF pictures", "save them as JPEG or PNG"),
}
# (images, targets): the plain layout, then those of the benchmarks.
SIDE_BY_SIDE = [
    ("images", "targets"),
    ("DUTS-TR-Image", "DUTS-TR-Mask"),
    ("DUTS-TE-Image", "DUTS-TE-Mask"),
    ("DUT-OMRON-image", "pixelwiseGT-new-PNG"),
    ("images", "masks"),
    ("Imgs", "GT"),
    ("input", "target"),
    ("images", "labels"),
    ("images", "annotations"),
    ("imagesTr", "labelsTr"),
    ("imagesTs", "labelsTs"),
    ("JPEGImages", "SegmentationClass"),
]
REALBLUR_LIST = "RealBlur_J_test_list.txt"
# For each list, the folders below it to which its paths may be relative.
LISTS = {
    "nyudepthv2_train_files_with_gt.txt": ("sync", "."),
    **dict.fromkeys(
        ["eigen_train_files_with_gt.txt", "eigen_test_files_with_gt.txt"],
        (".", "train", "val", "data_depth_annotated/train", "data_depth_annotated/val"),
    ),
    REALBLUR_LIST: (".",),
}


def json_files(path: Path) -> list[Path]:
    """Return the files that may be COCO's: the path itself, or a few in the folder or in its annotations."""
    if path.is_file():
        return [path] if path.suffix.lower() == ".json" else []
    found = [file for inner in (".", "annotations", "targets") for file in sorted((path / inner).glob("[!.]*.json"))]
    return found if len(found) <= MOST_JSON_FILES else []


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
    in_full = len(stems) < len(images)
    named = {normalised(_coco_name(_listed_path(image), in_full)): image for image in images}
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


def _coco_name(listed: PureWindowsPath, in_full: bool) -> str:
    """Return an image's stem, and `in_full` its folders too, which tell the frames of several clips apart."""
    folders = [part for part in listed.parent.parts if part != listed.anchor]
    return "_".join([*folders, listed.stem]) if in_full else listed.stem


def conversion_advice(folders: Iterable[Path]) -> InputError | None:
    """Return how to convert the commonest unread format in the first folder that has one, if any has."""
    by_suffix = {suffix: advice for suffixes, advice in ADVICE.items() for suffix in suffixes}
    for folder in folders:
        files = [folder] if folder.is_file() else sorted(folder.glob("[!.]*.*"))
        suffixes = [file.suffix.lower() for file in files if file.name not in (DESCRIPTION, "class_names.txt")]
        if kinds := Counter(by_suffix[suffix] for suffix in suffixes if suffix in by_suffix):
            kind, cure = max(kinds, key=kinds.__getitem__)
            return InputError(f"{folder}: holds {kind}, which denseuq does not read; {cure}")
    return None


def layout_of(folder: Path) -> tuple[Path, Path] | None:
    """Return the folders of the images and of the targets, if the layout has one of each."""
    candidates = [(folder / images, folder / targets) for images, targets in SIDE_BY_SIDE]
    candidates.append((folder, folder.parent / f"{folder.name}annot"))  # SegNet's CamVid: train beside trainannot
    above = folder.parent  # images/train beside targets/train
    candidates += [
        (folder, above.parent / targets / folder.name) for images, targets in SIDE_BY_SIDE if images == above.name
    ]
    return next((pair for pair in candidates if all(side.is_dir() for side in pair)), None)


def holds_targets(folder: Path) -> bool:
    """Return whether a folder is the targets' side of a data folder."""
    names = {targets for _, targets in SIDE_BY_SIDE}
    return folder.name in names or folder.parent.name in names or folder.name.endswith("annot")


def _clips(folder: Path) -> list[Path]:
    """Return GoPro's clips. Of its two kinds of input, `blur` is read, as by MPRNet, and not `blur_gamma`."""
    return [path.parent for path in sorted(folder.glob("[!.]*/blur")) if (path.parent / "sharp").is_dir()]


def _hide_parts(folder: Path) -> list[Path]:
    """Return the folders of HIDE's blurred test images."""
    return sorted(folder.glob("test/test-*/")) if (folder / "GT").is_dir() else []


def _lists(path: Path) -> list[Path]:
    """Return the benchmarks' lists of pairs at a path. A list counts only beside the files that it names."""
    candidates = [path] if path.name in LISTS else [path / name for name in LISTS]
    return [c for c in candidates if c.is_file() and any(_find_listed(c, image) for image, _ in listed_rows(c)[:100])]


def is_laid_out(path: Path) -> bool:
    return bool(layout_of(path) or _lists(path) or _clips(path) or _hide_parts(path))


def find_pairs(path: Path, mask_suffix: str | None = None) -> tuple[list[Pair], Findings]:
    """Return the pairs of a folder, of one of the lists in it, or of a COCO file."""
    findings = Findings()
    sides = layout_of(path)
    if sides and list_files(sides[1]):
        pairs = _side_by_side(*sides, mask_suffix, findings)
    elif lists := _lists(path):
        if len(lists) > 1:
            raise InputError(f"{path}: holds {' and '.join(each.name for each in lists)}; give the one that you mean")
        pairs = _from_list(lists[0], findings)
    elif clips := _clips(path):
        pairs = [pair for clip in clips for pair in _from_clip(clip, findings)]
    elif parts := _hide_parts(path):
        images = by_stem(image for part in parts for image in list_files(part))
        sharp = by_stem(list_files(path / "GT"))  # those of every split
        pairs = match(images, {stem: files for stem, files in sharp.items() if stem in images}, findings)
    elif drawn := coco_images(path):
        pairs = coco_pairs(drawn, findings)
    elif sides:
        pairs = _side_by_side(*sides, mask_suffix, findings)
    else:
        pairs = _in_one_folder(path, mask_suffix, findings)
    if not pairs and (advice := conversion_advice(side for side in sides or () if not list_files(side))):
        return [], Findings([advice])
    if not pairs and not findings.problems:
        findings.problem(path, f"holds no images ({', '.join(sorted({*IMAGE_SUFFIXES, ARRAY}))})")
    return pairs, findings


def listed_targets(folder: Path, stems: ByStem, mask_suffix: str | None, findings: Findings) -> ByStem:
    """Return a folder's targets under the stems of their images or predictions."""
    files = list_files(folder, [stem + (mask_suffix or "") for stem in stems])
    note_passed_over(folder, files, findings)
    targets = without_suffix(by_stem(files), stems, mask_suffix, findings)
    if ending := common_suffix(stems, {name: files for name, files in targets.items() if name not in stems}):
        line = f"if those with it are the targets, add `mask_suffix: {ending}` to dataset.yaml"
        findings.problem(folder, f"holds files with and without the ending {ending}; {line}")
    return targets


def _side_by_side(images: Path, targets: Path, mask_suffix: str | None, findings: Findings) -> list[Pair]:
    files = list_files(images)
    note_passed_over(images, files, findings)
    folders = annotator_folders(targets) if files else []
    cases = cases_of_modalities(files, folders or [targets], findings)
    stems = {name: [files[0]] for name, files in cases.items()} or by_stem(files)
    if folders:
        listed = {folder.name: listed_targets(folder, stems, mask_suffix, findings) for folder in folders}
        pairs = match_annotators(stems, listed, findings)
    else:
        pairs = match(stems, listed_targets(targets, stems, mask_suffix, findings), findings)
    return [replace(pair, modalities=cases[pair.name][1:]) for pair in pairs] if cases else pairs


def cases_of_modalities(files: list[Path], targets: Iterable[Path], findings: Findings) -> dict[str, tuple[Path, ...]]:
    """Return each case's files by its name, if they are numbered as nnU-Net's are and their targets are not."""
    if not (cases := by_case(files)):
        return {}
    named = {normalised(case.stem): case for case in cases}
    stems = {name for folder in targets for name in by_stem(list_files(folder))}
    if len(stems & named.keys()) <= len(stems & by_stem(files).keys()):
        return {}
    count = max(len(case.files) for case in cases)
    findings.read_as.append(f"names: each image has its target's stem, followed by _0000 up to _{count - 1:04}")
    for case in cases:
        if lacks_a_modality(case, count):
            findings.problem(case.path, f"its case needs one file for each number from _0000 to _{count - 1:04}")
    return {name: case.files for name, case in named.items()}


def suffix_of_masks(files: ByStem) -> str | None:
    """Return the ending that marks the masks among images and masks in one folder, if there is one."""
    longer = {name for name in files for cut in range(1, len(name)) if name[:cut] in files and not name[cut].isdigit()}
    return common_suffix(files.keys() - longer, files)


def _in_one_folder(folder: Path, mask_suffix: str | None, findings: Findings) -> list[Pair]:
    """Pair the images and the masks of one folder, as 0.jpg with 0_mask.png."""
    files = by_stem(list_files(folder)) if folder.is_dir() else {}
    suffix = normalised(mask_suffix) if mask_suffix else suffix_of_masks(files)
    if not files or not suffix:
        cause = "no images/ and targets/ inside" if folder.exists() else "no such folder"
        unknown = InputError(f"{folder}: {cause}; expected images/ beside targets/, paired by file stem")
        raise conversion_advice([folder, folder / "images"]) or unknown
    targets = {name: files.pop(name) for name in list(files) if name.endswith(suffix)}
    return match(files, without_suffix(targets, files, suffix, findings), findings)


def _from_clip(clip: Path, findings: Findings) -> list[Pair]:
    matched = match(by_stem(list_files(clip / "blur")), by_stem(list_files(clip / "sharp")), findings)
    return [Pair(f"{clip.name}_{pair.name}", pair.image, pair.target) for pair in matched]  # stems repeat


def listed_rows(listing: Path) -> list[tuple[str, str]]:
    """Return the image and the target in each row of a list, without the rows whose target is `None`."""
    rows = [line.split()[:2] for line in listing.read_text("utf-8-sig", "replace").splitlines() if line.strip()]
    if any(len(row) < 2 or ".." in "/".join(row).split("/") for row in rows):
        raise InputError(f"{listing}: each line must name an image and a target below its folder")
    if listing.name == REALBLUR_LIST:  # there the sharp image comes first
        rows = [row[::-1] for row in rows]
    return [(image.lstrip("/"), target.lstrip("/")) for image, target in rows if target != "None"]


def _find_listed(listing: Path, relative: str) -> Path | None:
    places = (listing.parent / top / relative for top in LISTS[listing.name])
    return next(filter(Path.is_file, places), None)


def _from_list(listing: Path, findings: Findings) -> list[Pair]:
    pairs = {}
    for row in listed_rows(listing):
        image, target = (_find_listed(listing, relative) for relative in row)
        if image and target:
            name = PurePosixPath(row[0]).with_suffix("").as_posix().replace("/", "_")
            pairs[name] = Pair(name, image, target)
        else:
            findings.problem(row[1] if image else row[0], f"{listing} names it, but it is not there")
    if skipped := listing.read_bytes().split().count(b"None"):
        findings.read_as.append(f"{listing}: {skipped} rows have no depth, and are left out")
    return [pairs[name] for name in sorted(pairs)]
