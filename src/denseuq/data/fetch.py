"""This module turns a benchmark's archives into a folder in its official layout, with only the files that are used.

Three benchmarks come in forms of their own, and are converted to the plain layout.
"""

import logging
import re
import shutil
from collections.abc import Collection
from pathlib import Path

import numpy as np
import yaml

from denseuq.data.archives import unpack
from denseuq.data.catalogue import Benchmark, catalogue, nearby
from denseuq.data.download import LARGE, Refused, check_file, download, gigabytes, require_space
from denseuq.data.findings import Findings, messages
from denseuq.data.images import write_image
from denseuq.data.layouts import find_pairs, is_laid_out, listed_rows
from denseuq.data.pixels import read_pixels
from denseuq.data.remote import Remote
from denseuq.errors import InputError
from denseuq.files import read_json, remove, sha256_of, write_json
from denseuq.work import progress

log = logging.getLogger(__name__)

LIDC_ANNOTATORS = ("mask-0", "mask-1", "mask-2", "mask-3")
# The nodules are centred, and in 99% of the slices of 128x128 pixels all four masks lie within this middle.
LIDC_MIDDLE = np.s_[32:96, 32:96]
PER_DRIVE = "{drive}"
Sources = dict[str, dict[str, str]]  # for each archive, its `sha256` and where it came `from`


def convert_lidc(unpacked: Path, folder: Path, splits: Collection[str]) -> None:
    """Write a subfolder of LIDC-IDRI's slices for each of `splits`. A stem names its patient, nodule and slice."""
    listed = yaml.safe_load(Path(__file__).with_name("lidc.yaml").read_bytes())
    split_of = {f"LIDC-IDRI-{number:04d}": split for split, numbers in listed.items() for number in numbers}
    paths = sorted(path for top in nearby(unpacked, "LIDC-IDRI-slices") for path in top.glob("*/*/images/[!.]*.png"))
    images = [(split_of.get(path.parts[-4], "train"), path) for path in paths]
    images = [(split, path) for split, path in images if split in splits]
    for split, image in progress(images, "converting", len(images)):
        nodule = image.parents[1]
        name = f"{nodule.parent.name}_{nodule.name}_{image.name}"
        masks = {f"targets/{annotator}": nodule / annotator / image.name for annotator in LIDC_ANNOTATORS}
        for side, source in {"images": image, **masks}.items():
            write_image(folder / split / side / name, read_pixels(source).values[LIDC_MIDDLE])


def convert_nyu(labelled: Path, splits: Path, folder: Path, split: str, depths: str) -> None:
    """Write NYUv2's frames under MATLAB's frame numbers, which start at 1. Its arrays are stored transposed."""
    import h5py
    from scipy.io import loadmat

    numbers = loadmat(splits)[split].ravel().tolist()
    with h5py.File(labelled) as frames:
        for number in progress(numbers, "converting", len(numbers)):
            millimetres = np.rint(frames[depths][number - 1].T * 1000).astype(np.uint16)
            write_image(folder / f"images/{number:04d}.png", frames["images"][number - 1].T)
            write_image(folder / f"targets/{number:04d}.png", millimetres)


def convert_road_anomaly(unpacked: Path, folder: Path) -> None:
    """Write RoadAnomaly's frames with masks. Its labels mark the unknown objects with 2, and all else with 0."""
    (folder / "images").mkdir(parents=True, exist_ok=True)
    for image in sorted(path for top in nearby(unpacked, "frames") for path in top.glob("[!.]*.jpg")):
        labels = read_pixels(image.with_suffix(".labels") / "labels_semantic.png").values
        write_image(folder / "targets" / f"{image.stem}.png", np.uint8(255) * (labels > 0))
        shutil.copyfile(image, folder / "images" / image.name)


def obtain(name: str, data: Path, kept_archives: Path) -> Sources:
    """Make the folder `data`/`name`. A stopped attempt carries on after the last archive that it unpacked."""
    known = catalogue().sets[name]
    remotes = catalogue().remotes(name)
    staging = data / f".{name}.unfinished"
    if (data / name).exists():
        raise InputError(f"{data / name}: holds no known layout of pairs; remove it, and {name} will be downloaded")
    _announce(name, remotes, data, kept_archives)
    notes = staging / ".sources.json"
    sources: Sources = read_json(notes) if notes.exists() else {}

    def file_of(remote: Remote) -> tuple[Path, dict[str, str]]:
        path = _local_copy(remote, data)
        origin = "a local file"
        if path is None:
            path = kept_archives / remote.file
            origin = download(remote, path, data / remote.file) or "an earlier download"
        return path, {"sha256": sha256_of(path), "from": origin}

    if known.matlab:
        labelled, sources[remotes[0].file] = file_of(remotes[0])
        splits, sources[remotes[1].file] = file_of(remotes[1])
        convert_nyu(labelled, splits, staging, known.matlab["split"], known.matlab["depths"])
    for template in () if known.matlab else remotes:
        for remote in _for_each_drive(template, staging, known):
            if remote.file not in sources:
                path, sources[remote.file] = file_of(remote)
                _unpack_wanted(path, staging, known)
                write_json(notes, sources)
                if remote is not template:  # KITTI's drives are far too large to keep
                    remove(kept_archives / remote.file)
    finish = _convert if known.conversion else _keep_pairs
    finish(name, staging, data / name, kept_archives)
    remove(staging)
    for remote in remotes:
        if all((data / other).exists() for other, entry in catalogue().sets.items() if remote.file in entry.archives):
            remove(kept_archives / remote.file)
    return sources


def _announce(name: str, remotes: list[Remote], data: Path, kept_archives: Path) -> None:
    """Log the size and the terms of a download, and raise if there is no room for it."""
    known = catalogue().sets[name]
    absent = [r for r in remotes if not (kept_archives / r.file).exists() and not any(nearby(data, r.file))]
    size = sum(remote.bytes or 0 for remote in absent)
    drives = ", and then one drive after another" if any(PER_DRIVE in r.file for r in remotes) else ""
    level = logging.WARNING if size > LARGE else logging.INFO
    log.log(level, f"{name}: {gigabytes(size)} to download{drives}. By {known.citation}. Terms: {known.licence}.")
    require_space(kept_archives, size, f"downloading {name}")
    if not (data / f".{name}.unfinished").exists():
        require_space(data, size + known.pairs * known.pair_bytes, f"downloading and unpacking {name}")


def _local_copy(remote: Remote, data: Path) -> Path | None:
    """Return the archive that the user has put into the data folder, if any, or raise if it is not the right one."""
    path = next((path for path in nearby(data, remote.file) if path.is_file()), None)
    try:
        if path:
            check_file(path, None if remote.repacks else remote.sha256)
    except Refused as error:
        raise InputError(f"{path}: not the published file, since {error}. Replace it, or unpack it yourself") from None
    if path and remote.repacks and remote.sha256 not in (None, sha256_of(path)):
        log.warning("%s is not the published file, and is taken for a repack of it", path)
    return path


def _for_each_drive(remote: Remote, staging: Path, known: Benchmark) -> list[Remote]:
    """Return the archive of each listed drive if the remote stands for KITTI's drives, or else the remote."""
    if PER_DRIVE not in remote.file:
        return [remote]
    rows = listed_rows(staging / str(known.listing))
    drives = sorted({Path(image).parts[1].removesuffix("_sync") for image, _ in rows})
    log.warning("fetching %d drives, about %s in all", len(drives), gigabytes(len(drives) * (remote.bytes or 0)))
    return [Remote.model_validate_json(remote.model_dump_json().replace(PER_DRIVE, drive)) for drive in drives]


def _unpack_wanted(path: Path, staging: Path, known: Benchmark) -> None:
    staging.mkdir(parents=True, exist_ok=True)
    if path.name == known.listing:
        shutil.copyfile(path, staging / path.name)
    elif known.listing in known.archives:
        listed = {file for row in listed_rows(staging / str(known.listing)) for file in row}
        # The lists leave out the archives' top folder: `sync`, or KITTI's `train` and `val`.
        unpack(path, staging, lambda member: member in listed or member.partition("/")[2] in listed)
    else:
        unpack(path, staging, re.compile(known.keep).search)


def _keep_pairs(name: str, staging: Path, folder: Path, kept_archives: Path) -> None:
    """Move the unpacked set to its folder if it is complete, without the files that are in no pair."""
    listing = catalogue().sets[name].listing or ""
    root = next((path for path in [staging, *sorted(staging.glob("**/*/"))] if is_laid_out(path / listing)), None)
    pairs, findings = find_pairs(root / listing) if root else ([], Findings())
    _require_all(name, len(pairs), messages(findings.problems), staging, folder, kept_archives)
    assert root
    used = {path for pair in pairs for path in (pair.image, *pair.targets)}
    for path in root.rglob("*"):
        if path.is_file() and path not in used and path.name != listing:
            path.unlink()
    root.replace(folder)


def _convert(name: str, staging: Path, folder: Path, kept_archives: Path) -> None:
    known = catalogue().sets[name]
    converted = staging / name
    if known.conversion == "lidc":
        convert_lidc(staging, converted, known.lidc_splits)
    else:
        convert_road_anomaly(staging, converted)
    _require_all(name, len(list(converted.glob("**/images/*"))), [], staging, folder, kept_archives)
    converted.replace(folder)


def _require_all(name: str, pairs: int, problems: list[str], staging: Path, folder: Path, kept_archives: Path) -> None:
    expected = catalogue().sets[name].pairs
    if problems or pairs != expected:
        cure = f"They are unpacked in {staging}: if they will do, put the folder that holds them at {folder}"
        found = f"{name}: its archives hold {pairs} pairs, and {expected} are expected."
        raise InputError("\n".join([found, *problems, f"{cure}; to start again, remove them and {kept_archives}"]))
