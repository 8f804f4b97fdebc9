"""This module turns a benchmark's archives into a folder in its official layout, with only the files that are used."""

import logging
import re
import shutil
from pathlib import Path

from denseuq.data.archives import unpack
from denseuq.data.catalogue import Benchmark, catalogue, nearby
from denseuq.data.conversions import convert_lidc, convert_nyu, convert_road_anomaly
from denseuq.data.download import LARGE, Refused, check_file, download, gigabytes, require_space
from denseuq.data.findings import Findings, messages
from denseuq.data.layouts import find_pairs, is_laid_out, listed_rows
from denseuq.data.remote import Remote
from denseuq.errors import InputError
from denseuq.files import read_json, remove, sha256_of, write_json

log = logging.getLogger(__name__)

PER_DRIVE = "{drive}"
Sources = dict[str, dict[str, str]]  # for each archive, its `sha256` and where it came `from`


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
    log.log(
        logging.WARNING if size > LARGE else logging.INFO,
        "%s: %s to download%s. By %s. Terms: %s.",
        name,
        gigabytes(size),
        ", and then one drive after another" if any(PER_DRIVE in r.file for r in remotes) else "",
        known.citation,
        known.licence,
    )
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
