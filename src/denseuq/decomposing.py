"""Maps from folders of any tool's stored probabilities, as `denseuq decompose` writes them. It needs no torch."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path

import numpy as np

from denseuq.calibration.stored import Calibration, read_calibration
from denseuq.config.labels import Labels
from denseuq.data.findings import Findings, messages, readable
from denseuq.data.geometry import grid_difference
from denseuq.data.images import describe_sizes
from denseuq.data.modalities import ImageFiles, stem_of
from denseuq.data.pairs import pick, read_target
from denseuq.data.scans import geometry_of
from denseuq.errors import FileError, InputError, blaming, unknown
from denseuq.evaluation.calibrating import IMAGES, fit_calibration
from denseuq.evaluation.checks import CaseChecks
from denseuq.io.case import Case
from denseuq.io.destination import Destination, drop_duplicate_stems
from denseuq.io.in_memory import case_of
from denseuq.io.members import Member, member_files, open_member
from denseuq.io.predictions import Photographs, paired_where_possible, tested_targets
from denseuq.io.sources import digest_of_file
from denseuq.io.storage import ChosenMaps
from denseuq.provenance.hashing import digest_of
from denseuq.report.review import RankedImage
from denseuq.tasks.task import Task
from denseuq.uncertainty.ensembles import Ensemble
from denseuq.uncertainty.maps import ALWAYS_THERE, Maps, PredictionSource
from denseuq.work import map_within, progress, usable_cores

log = logging.getLogger(__name__)
CALIBRATION = "calibration.json"
USUAL_CALIBRATOR = "temperature"
CALIBRATORS = ("smoothing", "temperature", "logit", "dense")

Reviewed = tuple[RankedImage, np.ndarray | None, Maps[np.ndarray]]  # what the review queue takes of a case


@dataclass(frozen=True)
class _Members:
    """These are all members of one case, whose headers agree."""

    name: str
    each: Sequence[Member]

    @property
    def placed(self) -> Member:
        """Return the member that gives the case its geometry and the format of its files."""
        return next((member for member in self.each if member.geometry), self.each[0])

    @property
    def files(self) -> ImageFiles:
        paths = [self.placed.placed_by or self.placed.path, *(member.path for member in self.each)]
        return ImageFiles(stem_of(self.placed.path), tuple(paths))

    @property
    def values(self) -> int:
        return prod(self.placed.size) * self.placed.classes

    @property
    def labels(self) -> Labels:
        names = next(filter(None, (member.source.class_names for member in self.each)), None)
        return Labels(num_classes=self.placed.classes, class_names=names)

    @property
    def model(self) -> str:
        """Return a name for the ensemble. Other tools' files name no model, so it tells only some ensembles apart."""
        names = sorted(member.source.model or "" for member in self.each)
        members = "one member" if len(names) == 1 else f"{len(names)} members"
        return f"{members} with {self.placed.classes} classes" + (f" {digest_of(names)[:6]}" if any(names) else "")

    def digest(self) -> str:
        """Return the hash by which a calibration knows this case, whatever its name and the order of the folders."""
        return digest_of(sorted(digest_of_file(member.path) for member in self.each))[:16]

    def maps(self, task: Task) -> Maps[np.ndarray]:
        """Read the members and return their maps. Those that must be read whole are read one after another."""
        ensemble = Ensemble(self.placed.size, self.placed.classes)
        if streamed := [member.read() for member in self.each if member.is_streamed]:
            ensemble.add(streamed)
        for member in (member for member in self.each if not member.is_streamed):
            ensemble.add([member.read()])
        maps = ensemble.maps(is_mask=task.likelihood == "bernoulli")
        seen = {member.source.has_seen for member in self.each}
        has_seen = True if True in seen else None if None in seen else False
        source = PredictionSource(self.model, has_seen, class_names=task.labels.class_names)
        return maps.with_origin(replace(maps.origin, task=task, sources=[source], geometry=self.placed.geometry))


def decompose_folders(
    folders: Sequence[Path],
    task: Task,
    out: Path,
    *,
    images: Path | None = None,
    calibrate: Path | None = None,
    calibration_file: Path | None = None,
    calibrator: str | None = None,
    panels: bool = True,
    stored_maps: str | None = None,
) -> tuple[int, list[str]]:
    """Write each case's files and the review queue. Return how many are done, and a message for each failure."""
    calibrator = _settled_calibrator(calibrator, calibrate, calibration_file)
    chosen = ChosenMaps.of(stored_maps, ALWAYS_THERE)
    findings = Findings()
    cases = _opened(folders, task, findings)
    own_task = task.declared(cases[0].labels)
    photographs = _photographs(images, cases)
    destination = Destination(out, own_task.scoring, panels, chosen)
    destination.require_free([case.files for case in cases])
    calibration = Calibration()
    if calibrate:
        if (out / CALIBRATION).exists():
            read_calibration(out / CALIBRATION)  # which refuses a file that is not ours to write over
        calibration = _fitted(cases, task, own_task, calibrate)
        calibration.save(out / CALIBRATION)
    elif calibration_file:
        calibration = _stored(calibration_file, cases[0])
    queue = destination.new_queue(calibration)

    def write(case: _Members) -> list[Reviewed]:
        with findings.noting(), blaming(case.placed.path):
            maps = case.maps(own_task)
            name = readable(str(photographs.files.get(case.name, case.files.path)))
            entry = destination.queue_entry(queue, name, maps)
            if calibrator:
                maps = _calibrated(maps, calibration, calibrator, case.digest() in (calibration.fitted_on or ()))
            read_image = photographs.reader_of(case.name)
            pixels = read_image() if read_image else None
            if pixels is not None and maps.origin.axes + 1 != len(pixels.shape):
                raise InputError("only one of it and its image is a volume; check --images")
            destination.write(case.files, pixels, maps)
            return [(entry, pixels, maps)]
        return []

    each = map_within(write, cases, usable_cores(), lambda case: case.values)
    for written in progress(each, "decomposing", len(cases), announce=len(cases) > 20):
        if written and not queue.entries:
            destination.remove_the_earlier_review()
        while written:  # emptied, or a large case's maps would outlive it
            queue.add(*written.pop())
    if queue.entries:
        queue.write(destination.review_table, destination.review_sheet)
    return len(queue.entries), messages(findings.problems)


def _settled_calibrator(name: str | None, targets: Path | None, file: Path | None) -> str | None:
    """Return the calibrator to apply, if any, or raise if the options do not fit together."""
    if targets and file:
        raise InputError("--calibrate fits a calibration, and --calibration applies an earlier one; leave one out")
    if name and not (targets or file):
        raise InputError("--calibrator needs --calibrate with a folder of targets, or --calibration with its file")
    if name and name not in CALIBRATORS:
        raise unknown("calibrator", name, CALIBRATORS)
    return name or (USUAL_CALIBRATOR if targets or file else None)


def _opened(folders: Sequence[Path], task: Task, findings: Findings) -> list[_Members]:
    """Return the cases from their files' headers, or raise unless every folder has each one, on the same grid."""
    if task.likelihood == "gaussian":
        raise InputError(f"this command takes probabilities; for {task.name}, use denseuq.decompose in Python")
    if len({folder.resolve() for folder in folders}) < len(folders):
        raise InputError("a folder is given twice, which would count one member as two; give each once")
    listed = list(map(member_files, folders))
    cases: list[_Members] = []
    for name in sorted(set().union(*listed)):
        with findings.noting():
            present = [files[name] for files in listed if name in files]
            if lacking := [folder for folder, files in zip(folders, listed, strict=True) if name not in files]:
                cure = "each folder is one member and needs all cases, so decompose other sets of cases by themselves"
                raise FileError(present[0], f"has no file of the same stem in {lacking[0]}; {cure}")
            case = _Members(name, [open_member(path, task) for path in present])
            _check(case, cases[0] if cases else case)
            cases.append(case)
    findings.problems += map(InputError, drop_duplicate_stems([case.files for case in cases])[1])
    findings.require_none()
    return cases


def _check(case: _Members, first: _Members) -> None:
    """Raise unless a case's members lie on one grid, and have the classes of the first case."""
    placed = case.placed
    for member in case.each:
        difference = grid_difference(member.geometry, placed.geometry)
        if difference or member.size != placed.size:
            detail = difference or describe_sizes(member.size, placed.size, "fellow")
            raise FileError(member.path, f"lies on another grid than its case in {placed.path.parent}", detail)
        if member.classes != first.placed.classes or member.source.class_names not in (None, first.labels.class_names):
            raise FileError(member.path, f"has other classes than {first.placed.path}; give those of one kind of model")


def _photographs(images: Path | None, cases: Sequence[_Members]) -> Photographs:
    """Return the images to show beside the maps, or raise if one is missing or lies on another grid."""
    photographs = Photographs.of_folder(images, None) if images else Photographs({}, None)
    findings = Findings()
    for case in cases if images else ():
        if case.name not in photographs.files:
            findings.problem(case.placed.path, f"needs exactly one image of its stem in {images}")
            continue
        geometry = geometry_of(photographs.files[case.name])
        size = case.placed.size
        is_unlike = len(size) > 2 and (not geometry or geometry.size != size)
        if (difference := grid_difference(geometry, case.placed.geometry)) or is_unlike:
            findings.problem(photographs.files[case.name], "lies on another grid than its prediction", difference or "")
    findings.require_none()
    return photographs


def _fitted(cases: Sequence[_Members], task: Task, own_task: Task, targets: Path) -> Calibration:
    """Fit the calibrators to the cases that have a target. `own_task` is the `task` with the members' classes."""
    findings = Findings()
    part, declared = tested_targets(targets, task, findings)
    by_name = {case.name: case for case in cases}
    files = {case.name: [case.placed.path] for case in cases}
    pairs = paired_where_possible(files, part, declared.labels.mask_suffix, findings)
    findings.require_none()
    chosen = pick([pair.name for pair in pairs], IMAGES, "calibration")
    if not (pairs := [pair for pair in pairs if pair.name in chosen]):
        raise InputError(f"{targets}: has no target with the stem of a prediction, so nothing can be calibrated")
    sources = [source for pair in pairs for source in pair.targets]
    reader = declared.targets.settled_for(own_task.labels, sources, findings)
    findings.report()

    def labelled() -> Iterator[Case]:
        for pair in progress(pairs, "calibrating", len(pairs)):
            with blaming(pair.image):
                case = case_of(pair.name, by_name[pair.name].maps(own_task), read_target(pair, reader))
            yield case._replace(has_known_numbering=reader.has_known_numbering, file=pair.image)

    checked = CaseChecks(own_task, findings).passed(labelled())
    examples = ((case.name, case.at_the_targets_size(own_task), case.target) for case in checked)
    calibration = fit_calibration(own_task, examples, held_out=True)
    findings.report()
    if not calibration.names:
        raise InputError("there is nothing to calibrate: no target has a labelled pixel, or no prediction has a doubt")
    log.info("Calibrated on %d of the %d cases, which can no longer support a guarantee.", len(pairs), len(cases))
    fitted_on = tuple(by_name[pair.name].digest() for pair in pairs)
    return calibration.model_copy(update={"model": cases[0].model, "fitted_on": fitted_on})


def _stored(path: Path, case: _Members) -> Calibration:
    """Return an earlier calibration, or raise if it was surely fitted to another ensemble."""
    calibration = read_calibration(path)
    if calibration.model != case.model:
        raise InputError(
            f"{path}: was fitted to {calibration.model or 'another model'}, and these are {case.model}; give the "
            "same members, or fit it again with --calibrate"
        )
    return calibration


def _calibrated(maps: Maps[np.ndarray], calibration: Calibration, name: str, was_fitted_on: bool) -> Maps[np.ndarray]:
    source = maps.source._replace(model=f"{maps.source.model}{calibration.label_of(name)}")
    origin = replace(maps.origin, sources=[source._replace(has_seen=was_fitted_on or source.has_seen)])
    return origin.task.calibrators.apply(calibration, name, maps).with_origin(origin)
