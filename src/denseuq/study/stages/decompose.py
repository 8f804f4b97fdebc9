"""This stage turns the moments of the draws into the maps of uncertainty."""

from denseuq.data.store import Store, write_store
from denseuq.study.job import Work
from denseuq.uncertainty.maps import pack, unpack_moments
from denseuq.work import progress


def run(work: Work) -> None:
    with (
        Store(work.inputs["moments"], "moments") as moments,
        write_store(work.outputs["maps"], "maps") as maps,
    ):
        for index in progress(range(len(moments.names)), "decomposing", len(moments.names)):
            stored = moments[index]
            samples = {"samples": stored["samples"]} if "samples" in stored else {}
            maps.add(index, pack(unpack_moments(stored).decompose()) | samples)
        maps.header |= {key: value for key, value in moments.header.items() if key not in ("format", "version")}
