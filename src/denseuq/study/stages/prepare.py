"""This stage checks a set's pairs, and resizes them to the network."""

from denseuq.data.prepared import prepare
from denseuq.study.job import Work
from denseuq.study.stages.reading import folder_for


def run(work: Work) -> None:
    prepare(folder_for(work), work.outputs["prepared"], work.params["size"], work.site.threads)
