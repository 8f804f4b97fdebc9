"""A manifest lists the files that a study used, with their side of the split and their hashes."""

import gzip
from pathlib import Path

from denseuq.data.prepared import open_prepared, split_of
from denseuq.data.sources import hash_of
from denseuq.files import atomic, csv_text, inert
from denseuq.study.job import Work
from denseuq.study.stages.reading import pairs_for


def run(work: Work) -> None:
    rows = manifest_rows(work, work.inputs["prepared"], work.params["validation_fraction"])
    with atomic(work.outputs["manifest"]) as partial:
        partial.write_bytes(gzip.compress(csv_text(rows).encode(), mtime=0))


def manifest_rows(work: Work, prepared_path: Path, validation_fraction: float | None) -> list[list[str]]:
    """Return the header, and a row for each pair of the job's set. A test set has no `validation_fraction`."""
    with open_prepared(prepared_path) as prepared:
        held_out = set(split_of(prepared, validation_fraction or 0)[1])
    rows = [["name", "split", "image_sha256", "target_sha256"]]
    for index, pair in enumerate(pairs_for(work)):
        side = "validation" if index in held_out else "train"
        if validation_fraction is None:
            side = "test"
        hashes = (" ".join(map(hash_of, sources)) for sources in (pair.image_files, pair.targets))
        rows.append([inert(pair.name), side, *hashes])
    return rows
