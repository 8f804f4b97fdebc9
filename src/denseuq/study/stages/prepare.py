"""This stage checks a set's pairs, and resizes them to the network."""

from dataclasses import replace

from denseuq.config.scans import Scans
from denseuq.data.prepared import open_prepared, prepare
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
    if "trained_on" in work.inputs:
        with open_prepared(work.inputs["trained_on"]) as trained_on:
            scans = trained_on.header.get("scans")
        data = replace(data, trained_with=scans and Scans(**scans))
    prepare(data, work.outputs["prepared"], work.params["size"], work.site.threads)
