"""Which files a study used, on which side of the split, and their hashes."""

import gzip

from denseuq.data.prepared import open_prepared, split_of
from denseuq.data.sources import hash_of
from denseuq.files import atomic, csv_text, inert, sha256_of
from denseuq.study.job import Work
from denseuq.study.stages.reading import pairs_for


def run(work: Work) -> None:
    pairs, fraction = pairs_for(work), work.params["validation_fraction"]
    with open_prepared(work.inputs["prepared"]) as prepared:
        held_out = set(split_of(prepared, fraction or 0)[1])
    rows = [["name", "split", "image_sha256", "target_sha256"]]
    for index, pair in enumerate(pairs):
        side = "test" if fraction is None else "validation" if index in held_out else "train"
        rows.append([inert(pair.name), side, sha256_of(pair.image), " ".join(map(hash_of, pair.targets))])
    with atomic(work.outputs["manifest"]) as partial:
        partial.write_bytes(gzip.compress(csv_text(rows).encode(), mtime=0))
