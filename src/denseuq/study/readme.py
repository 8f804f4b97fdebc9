"""A study's README.md is written from its tables and records, so it needs no job and has no record of its own."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path

from denseuq.config.section import Section
from denseuq.config.yaml_reading import parse_yaml
from denseuq.errors import InputError
from denseuq.files import write_text
from denseuq.provenance.hashing import Content
from denseuq.provenance.record import Record
from denseuq.report.readme.facts import Facts
from denseuq.report.readme.page import MARK, page_text
from denseuq.report.results import read_unscored_results
from denseuq.study.layout import HASHER, MEASUREMENTS, SUMMARIES, Layout, read_manifest

log = logging.getLogger(__name__)
# The notes are not in params.yaml, since they are true of the results in this folder and not of a study's settings.
NOTES_FILE = Path("results", "notes.yaml")


class Notes(Section):
    """The notes say in Markdown what no record can say of a study."""

    about: str = ""
    """What the study is for, which opens its page."""
    caveats: tuple[str, ...] = ()
    """What limits its results, beside the caveats that follow from its records."""


def read_notes(study: str) -> Notes:
    """Return what the author has written on this study, which may be nothing."""
    by_study = parse_yaml(NOTES_FILE.read_bytes(), NOTES_FILE) if NOTES_FILE.exists() else None
    if not isinstance(by_study, dict | None):
        raise InputError(f"{NOTES_FILE}: give a block for each study, as in {study}: {{about: ..., caveats: [...]}}")
    return Notes.read((by_study or {}).get(study) or {}, f"{NOTES_FILE}: {study}")


def readme_text(layout: Layout) -> str:
    """Return the page of a study that has its tables and their statistics."""
    records = {record.job: record for record in layout.records()}
    tables = records["tables/all"]
    publication = layout.publication()
    pinned_to = {publication.commit_of(record) for record in records.values() if record.stage in MEASUREMENTS}
    manifests = sorted(layout.results.glob("manifests/*/[!.]*.csv.gz"))
    notes = read_notes(layout.study)
    facts = Facts(
        params=tables.params,
        results=read_unscored_results({job: Path(used.path) for job, used in tables.inputs.items()}, tables.params),
        records=[record for record in records.values() if record.stage not in SUMMARIES],
        commits=sorted(filter(None, pinned_to)),
        splits={(path.parent.name, path.name.removesuffix(".csv.gz")): _images_by_side(path) for path in manifests},
        tables=layout.outputs("tables")["tables"],
        notes=[" ".join(text.split()) for text in notes.caveats],
    )
    return page_text(facts, notes.about.strip())


def _images_by_side(manifest: Path) -> Counter[str]:
    return Counter(side for _, side, *_ in read_manifest(manifest)[1:])


def write_readme(layout: Layout) -> None:
    """Write a study's page, unless its tables are not those of its statistics, or the file is the user's own."""
    record = layout.record("tables/all")
    if record is None or not has_its_inputs(record, HASHER.content):
        return
    tables = record.outputs["tables"]
    found = HASHER.content(Path(tables.path))
    if found is None or without_latex(found.files) != without_latex(tables.files):
        return
    if layout.readme.exists() and not is_generated(layout.readme):
        log.warning("%s is your own, and stays. For the study's page, move its text into %s", layout.readme, NOTES_FILE)
        return
    write_text(layout.readme, readme_text(layout))


def has_its_inputs(record: Record, content_of: Callable[[Path], Content | None]) -> bool:
    """Return whether each input of a job is here as the job read it."""
    contents = ((used, content_of(Path(used.path))) for used in record.inputs.values())
    return all(content and content.sha256 == used.sha256 for used, content in contents)


def without_latex(files: Mapping[str, str] | None) -> dict[str, str]:
    """Return the hashes of a folder's files, but for the LaTeX tables. A study may be published without those."""
    return {name: sha256 for name, sha256 in (files or {}).items() if not name.endswith(".tex")}


def is_generated(readme: Path) -> bool:
    """Return whether this file exists and was written by us."""
    return readme.exists() and readme.read_bytes().startswith(MARK.encode())
