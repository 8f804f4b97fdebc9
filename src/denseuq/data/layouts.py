"""The folder layouts that are read: the plain one, and each benchmark's own."""

import logging
from pathlib import Path, PurePosixPath

from denseuq.data.pairs import IMAGE_SUFFIXES, Pair, by_stem, list_files, match
from denseuq.errors import InputError

log = logging.getLogger(__name__)

Found = tuple[list[Pair], list[str]]  # the pairs, and a message for each file that is in none

# (images, targets): the plain layout, then those of the benchmarks.
SIDE_BY_SIDE = [
    ("images", "targets"),
    ("DUTS-TR-Image", "DUTS-TR-Mask"),
    ("DUTS-TE-Image", "DUTS-TE-Mask"),
    ("DUT-OMRON-image", "pixelwiseGT-new-PNG"),
    ("images", "masks"),
    ("Imgs", "GT"),
    ("input", "target"),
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


def layout_of(folder: Path) -> tuple[Path, Path] | None:
    candidates = [(folder / images, folder / targets) for images, targets in SIDE_BY_SIDE]
    candidates.append((folder, folder.parent / f"{folder.name}annot"))  # SegNet's CamVid: train beside trainannot
    return next((pair for pair in candidates if all(side.is_dir() for side in pair)), None)


def _clips(folder: Path) -> list[Path]:
    """GoPro's. Of its two kinds of input this reads `blur`, as MPRNet does, and not `blur_gamma`."""
    return [path.parent for path in sorted(folder.glob("[!.]*/blur")) if (path.parent / "sharp").is_dir()]


def _hide_parts(folder: Path) -> list[Path]:
    return sorted(folder.glob("test/test-*/")) if (folder / "GT").is_dir() else []


def _lists(path: Path) -> list[Path]:
    """A list counts only beside the files that it names."""
    candidates = [path] if path.name in LISTS else [path / name for name in LISTS]
    return [c for c in candidates if c.is_file() and any(_place(c, image) for image, _ in listed_rows(c)[:100])]


def is_laid_out(path: Path) -> bool:
    return bool(layout_of(path) or _lists(path) or _clips(path) or _hide_parts(path))


def find_pairs(path: Path) -> Found:
    """`path` is a folder, or one of the lists in it."""
    if sides := layout_of(path):
        found = match(list_files(sides[0]), list_files(sides[1]))
    elif lists := _lists(path):
        if len(lists) > 1:
            raise InputError(f"{path}: holds {' and '.join(each.name for each in lists)}; give the one that you mean")
        found = _from_list(lists[0])
    elif clips := _clips(path):
        found = _from_clips(clips)
    elif parts := _hide_parts(path):
        images = [image for part in parts for image in list_files(part)]
        stems = by_stem(images)  # GT holds the sharp images of every split
        found = match(
            images, [p for stem, group in by_stem(list_files(path / "GT")).items() if stem in stems for p in group]
        )
    else:
        cause = "no images/ and targets/ inside" if path.exists() else "no such folder"
        raise InputError(f"{path}: {cause}; expected images/ beside targets/, paired by file stem")
    return found if any(found) else ([], [f"{path}: holds no images ({', '.join(sorted(IMAGE_SUFFIXES))})"])


def _from_clips(clips: list[Path]) -> Found:
    pairs, problems = [], []
    for clip in clips:
        matched, unmatched = match(list_files(clip / "blur"), list_files(clip / "sharp"))
        pairs += [Pair(f"{clip.name}_{pair.name}", pair.image, pair.target) for pair in matched]  # stems repeat
        problems += unmatched
    return pairs, problems


def listed_rows(listing: Path) -> list[tuple[str, str]]:
    """(image, target), less the rows whose target is `None`."""
    rows = [line.split()[:2] for line in listing.read_text("utf-8-sig", "replace").splitlines() if line.strip()]
    if any(len(row) < 2 or ".." in "/".join(row).split("/") for row in rows):
        raise InputError(f"{listing}: each line must name an image and a target below its folder")
    order = -1 if listing.name == REALBLUR_LIST else 1  # there the sharp image comes first
    ordered = (row[::order] for row in rows)
    return [(image.lstrip("/"), target.lstrip("/")) for image, target in ordered if target != "None"]


def _place(listing: Path, relative: str) -> Path | None:
    return next((path for top in LISTS[listing.name] if (path := listing.parent / top / relative).is_file()), None)


def _from_list(listing: Path) -> Found:
    pairs, problems = {}, []
    for row in listed_rows(listing):
        image, target = (_place(listing, relative) for relative in row)
        if image and target:
            name = PurePosixPath(row[0]).with_suffix("").as_posix().replace("/", "_")
            pairs[name] = Pair(name, image, target)
        else:
            problems.append(f"{listing}: names {row[bool(image)]}, which is not there")
    if skipped := listing.read_bytes().split().count(b"None"):
        log.warning("%s: %d rows have no depth, and are left out", listing, skipped)
    return [pairs[name] for name in sorted(pairs)], problems
