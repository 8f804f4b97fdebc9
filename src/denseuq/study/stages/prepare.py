"""This stage checks a set's pairs, and resizes them to the network."""

from dataclasses import replace

from denseuq.data.prepared import prepare
from denseuq.files import inert
from denseuq.study.job import Work
from denseuq.study.stages.reading import folder_for


def run(work: Work) -> None:
    data = folder_for(work)
    if "validation_names" in work.params and not any(pair.split == "val" for pair in data.pairs):
        # A published study keeps its split, however today's code would group the images.
        held_out = set(work.params["validation_names"])
        pairs = [replace(pair, split="val" if inert(pair.name) in held_out else "train") for pair in data.pairs]
        data = replace(data, pairs=pairs)
    prepare(data, work.outputs["prepared"], work.params["size"], work.site.threads)
