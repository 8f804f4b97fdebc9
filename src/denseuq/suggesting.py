"""denseuq suggest: the images that are most worth labelling next."""

import logging
from collections.abc import Iterator
from pathlib import Path

from denseuq.data.findings import Findings, messages, readable
from denseuq.data.images import Picture
from denseuq.data.listing import as_cases, find_images
from denseuq.engine.candidates import MOST_CHOSEN
from denseuq.engine.description import run_folder
from denseuq.errors import InputError
from denseuq.files import csv_text, inert, write_text
from denseuq.predictor import Predictor
from denseuq.work import progress

log = logging.getLogger(__name__)
COLUMNS = ("rank", "image", "uncertainty", "novelty")


def suggest(run: Path, sources: list[Path], count: int, out: Path, seed: int = 0) -> tuple[int, list[str]]:
    """Write the list. Return the number of images on it, and a message for each source that could not be read."""
    if not 1 <= count <= MOST_CHOSEN:
        raise InputError(f"--count must be from 1 to {MOST_CHOSEN:,}, not {count}; label in several rounds")
    _require_free(out)
    findings = Findings()
    windows = find_images(sources, findings, to_learn_from=True)
    predictor = Predictor(run_folder(run), precision="float32")
    images = as_cases(windows, predictor.reader.files, findings)
    digests = set[str]()
    passed_over = list[str]()

    def pictures() -> Iterator[Picture]:
        for image in progress(images, "assessing", len(images), announce=len(images) > 20):
            with findings.noting():
                reader = predictor.reader.within(windows[image.path])
                picture = predictor.intake.read(readable(str(image.path)), image.files, reader, findings)
                digest = predictor.digest_of(picture)
                if digest in digests or predictor.seen.get(digest) in ("training", "validation"):
                    passed_over.append(picture.name)
                else:
                    digests.add(digest)
                    yield picture

    from denseuq.engine.candidates import assess, suggested  # only now, since torch takes seconds

    backend = predictor.in_torch
    scored_by = predictor.of_task.scoring.scored_by(predictor.calibration)
    names = []
    found = []
    for batch in backend.batches(pictures()):
        names += [picture.name for picture in batch]
        found += assess(backend.model, backend.inputs(batch), backend.device, seed, scored_by)
    for warning in messages(findings.warnings):
        log.warning(warning)
    if not found:
        findings.require_none()
        raise InputError("the run already has the labels of all these images; give some that have no label")
    if passed_over:
        log.info("passed over %d images that have a label or a copy, such as %s", len(passed_over), passed_over[0])
    if not predictor.seen:
        log.warning("the run does not list its images, so some of those suggested may already have a label")
    if len(found) < count:
        log.warning("only %d images are left to label, so all of them are listed", len(found))

    rows: list[list[object]] = [list(COLUMNS)]
    for rank, place in enumerate(suggested(found, count), 1):
        uncertainty, novelty, _ = found[place]
        rows.append([rank, inert(names[place]), f"{uncertainty:.6g}", "" if novelty is None else f"{novelty:.4g}"])
    write_text(out, csv_text(rows))
    return len(rows) - 1, messages(findings.problems)


def _require_free(out: Path) -> None:
    """Raise unless the file is new or an earlier list. One that has gained a column holds someone's notes."""
    if out.is_dir():
        raise InputError(f"{out}: is a folder; name a file, such as {out / 'next.csv'}")
    if out.exists() and out.read_bytes().partition(b"\n")[0] != ",".join(COLUMNS).encode():
        raise InputError(f"{out}: exists, and is not a list as `denseuq suggest` wrote it; name another file")
