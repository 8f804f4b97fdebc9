"""This module turns a benchmark's archives, or else its repack, into a folder with only the files that are used.

A download tries each address in turn, resumes a partial file, and checks any published hash. A set gets its folder only
once it has the expected number of pairs. Archives wait in `cache/archives` until every set in them is unpacked, and
those that you placed are never touched.
"""

import logging
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from denseuq.data.archives import unpack
from denseuq.data.catalogue import Benchmark, catalogue, nearby
from denseuq.data.conversions import convert, convert_nyu
from denseuq.data.download import (
    LARGE,
    DownloadError,
    GoneError,
    bytes_left,
    download,
    gigabytes,
    manual_cure,
    require_space,
)
from denseuq.data.findings import Findings, messages
from denseuq.data.layouts import find_pairs, is_laid_out, listed_rows
from denseuq.data.remote import Remote
from denseuq.errors import FileError, InputError
from denseuq.files import read_json, remove, sha256_of, write_json

log = logging.getLogger(__name__)

PER_DRIVE = "{drive}"
# For each archive, its `sha256`, where it came `from`, and `repack: true` if it is one.
Sources = dict[str, dict[str, str | bool]]


def obtain(name: str, data: Path, kept_archives: Path) -> Sources:
    """Make the folder `data`/`name`. Its repack is used if the user has fetched it, or an official file is gone."""
    if (data / name).exists():
        raise InputError(f"{data / name}: holds no known layout of pairs; remove it, and {name} will be downloaded")
    known = catalogue().sets[name]
    official = _Unpacking(name, known, data, kept_archives, data / f".{name}.unfinished")
    if not (repacked := known.repacked()):
        return official.run()
    # It is unpacked apart, so that a set never mixes the files of two sources.
    repack = _Unpacking(name, repacked, data, kept_archives, data / f".{name}.repack.unfinished")
    sources = _official_or_repack(official, repack)
    remove(official.staging)
    remove(repack.staging)
    return sources


def _official_or_repack(official: "_Unpacking", repack: "_Unpacking") -> Sources:
    data = official.data
    (remote,) = (remote for remote in repack.remotes if remote not in official.remotes)
    failures = []
    if not _placed(remote, data) or all(_placed(each, data) for each in official.remotes):
        try:
            return official.run()
        except GoneError as error:
            log.warning("%s", error)
            failures.append(str(error))
        except DownloadError as error:
            offer = "To make do with someone else's repack, which has no known hash, fetch"
            raise DownloadError(f"{error}\n{offer} {remote.addresses[0]} and put it at {data / remote.file}.") from None
    log.warning("%s comes from the repack %s, which has no known hash", official.name, remote.file)
    try:
        sources = repack.run()
    except DownloadError as error:
        raise DownloadError("\n".join([*failures, f"The repack failed: {error}"])) from None
    sources[remote.file]["repack"] = True
    return sources


def _placed(remote: Remote, data: Path) -> Path | None:
    """Return the archive that the user has put into the data folder, if any."""
    return next((path for path in nearby(data, remote.file) if path.is_file()), None)


@dataclass(frozen=True)
class _Unpacking:
    """This makes a set's folder from one list of archives, by way of the hidden folder `staging`."""

    name: str
    known: Benchmark
    data: Path
    kept_archives: Path
    staging: Path

    @property
    def remotes(self) -> list[Remote]:
        return [catalogue().remote(file) for file in self.known.archives]

    @property
    def notes(self) -> Path:
        """Return the file that lists the archives which are unpacked so far."""
        return self.staging / ".sources.json"

    def run(self) -> Sources:
        """Make the folder. A stopped attempt carries on after the last archive that it unpacked."""
        if not self.notes.exists():
            remove(self.staging)
        self._announce()
        sources: Sources = read_json(self.notes) if self.notes.exists() else {}
        if self.known.matlab:
            labelled, splits = (self._archive(remote, sources) for remote in self.remotes)
            convert_nyu(labelled, splits, self.staging, self.known.matlab["split"], self.known.matlab["depths"])
        else:
            self._unpack_all(sources)
        root = self._convert() if self.known.conversion else self._keep_pairs()
        root.replace(self.data / self.name)
        remove(self.staging)
        self._remove_used_archives()
        return sources

    def _announce(self) -> None:
        """Log the size and the terms of the download, and raise if there is no room for it."""
        known = self.known
        absent = [remote for remote in self.remotes if not _placed(remote, self.data)]
        size = sum(bytes_left(remote, self.kept_archives / remote.file) for remote in absent)
        is_unknown = any(remote.bytes is None and remote.file != known.listing for remote in absent)
        amount = "an unknown amount" if is_unknown else gigabytes(size)
        drives = ", and then one drive after another" if any(PER_DRIVE in file for file in known.archives) else ""
        level = logging.WARNING if size > LARGE or is_unknown else logging.INFO
        log.log(level, f"{self.name}: {amount} to download{drives}. By {known.citation}. Terms: {known.licence}.")
        require_space(self.kept_archives, size, f"downloading {self.name}")
        if not self.staging.exists():
            require_space(self.data, size + known.pairs * known.pair_bytes, f"downloading and unpacking {self.name}")

    def _archive(self, remote: Remote, sources: Sources) -> Path:
        """Return the user's copy of an archive, or else download it, and add it to `sources`."""
        if path := _placed(remote, self.data):
            if mismatch := remote.mismatch(path):
                raise InputError(f"{path}: not the published file, since {mismatch}. Replace it, or unpack it yourself")
            origin = "a local file"
        else:
            path = self.kept_archives / remote.file
            origin = download(remote, path, self.data / remote.file) or "an earlier download"
        sources[remote.file] = {"sha256": sha256_of(path), "from": origin}
        return path

    def _unpack_all(self, sources: Sources) -> None:
        """Unpack each archive that is not yet among `sources`."""
        for template in self.remotes:
            for remote in self._for_each_drive(template):
                if remote.file in sources:
                    continue
                path = self._archive(remote, sources)
                try:
                    self._unpack_wanted(path)
                except FileError as error:
                    raise self._reject([remote], str(error)) from None
                write_json(self.notes, sources)
                if remote is not template:  # KITTI's drives are far too large to keep
                    remove(self.kept_archives / remote.file)

    def _for_each_drive(self, remote: Remote) -> list[Remote]:
        """Return the archive of each listed drive if the remote stands for KITTI's drives, or else the remote."""
        if PER_DRIVE not in remote.file:
            return [remote]
        rows = listed_rows(self.staging / str(self.known.listing))
        drives = sorted({Path(image).parts[1].removesuffix("_sync") for image, _ in rows})
        log.warning("fetching %d drives, about %s in all", len(drives), gigabytes(len(drives) * (remote.bytes or 0)))
        return [Remote.model_validate_json(remote.model_dump_json().replace(PER_DRIVE, drive)) for drive in drives]

    def _unpack_wanted(self, path: Path) -> None:
        self.staging.mkdir(parents=True, exist_ok=True)
        if path.name == self.known.listing:
            shutil.copyfile(path, self.staging / path.name)
        elif self.known.listing in self.known.archives:
            listed = {file for row in listed_rows(self.staging / str(self.known.listing)) for file in row}
            # The lists leave out the archives' top folder: `sync`, or KITTI's `train` and `val`.
            unpack(path, self.staging, lambda member: member in listed or member.partition("/")[2] in listed)
        else:
            unpack(path, self.staging, re.compile(self.known.keep).search)

    def _keep_pairs(self) -> Path:
        """Return the folder of the unpacked set if it is complete, after removing the files that are in no pair."""
        listing = self.known.listing or ""
        folders = [self.staging, *sorted(self.staging.glob("**/*/"))]
        root = next((path for path in folders if is_laid_out(path / listing)), None)
        pairs, findings = find_pairs(root / listing) if root else ([], Findings())
        self._require_all(len(pairs), messages(findings.problems))
        assert root
        used = {path for pair in pairs for path in (pair.image, *pair.targets)}
        for path in root.rglob("*"):
            if path.is_file() and path not in used and path.name != listing:
                path.unlink()
        return root

    def _convert(self) -> Path:
        """Return a folder that holds the unpacked set in the plain layout, if it is complete."""
        converted = self.staging / self.name
        convert(self.known, self.staging, converted)
        self._require_all(len(list(converted.glob("**/images/*"))), [])
        return converted

    def _require_all(self, pairs: int, problems: list[str]) -> None:
        """Raise if pairs are missing or faulty, and make the next attempt start afresh."""
        if not problems and pairs == self.known.pairs:
            return
        remove(self.notes)
        found = f"{self.name}: its archives hold {pairs} pairs, and {self.known.pairs} are expected."
        place = f"They lie in {self.staging} until the next run starts afresh."
        accept = f"If they will do, put the folder that holds them at {self.data / self.name}. If not:"
        archives = [remote for remote in self.remotes if remote.file != self.known.listing]
        raise self._reject(archives, "\n".join([found, *problems, f"{place} {accept}"]))

    def _reject(self, remotes: list[Remote], reason: str) -> DownloadError:
        """Remove the downloads of these archives that no hash vouches for, and return the error for the user."""
        for remote in remotes:
            if not remote.has_hash:
                remove(self.kept_archives / remote.file)
        cures = [manual_cure(remote, _placed(remote, self.data) or self.data / remote.file) for remote in remotes]
        return DownloadError("\n".join([reason, *cures]))

    def _remove_used_archives(self) -> None:
        """Remove this set's downloads, except those that a set which is still absent could use."""
        absent = [known for name, known in catalogue().sets.items() if not (self.data / name).exists()]
        needed = {file for known in absent for source in (known, known.repack) if source for file in source.archives}
        for file in set(self.known.archives) - needed:
            remove(self.kept_archives / file)
