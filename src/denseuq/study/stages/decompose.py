"""This stage turns the moments of the draws into the maps of uncertainty, and passes them on or keeps them.

With `keep_maps`, `maps/.../<set>.all.npz` holds every test image's maps at the network's size, as `<number>/mean` and
so on. It leaves out `total` and any map that is zero. Sampled masks that come in eights are `sample_bits`, which
`numpy.unpackbits` opens along the first axis.
"""

from denseuq.data.store import GrowingStore, StoreWriter
from denseuq.data.stream import Arrays, StreamReader
from denseuq.study.job import Work
from denseuq.study.stages.saving import images_done, save_in_parts
from denseuq.uncertainty.maps import STORED_SAMPLES, pack, unpack_moments


def run(work: Work) -> None:
    done = images_done(work)
    with StreamReader(work.inputs["moments"]) as moments:
        if work.stream:
            work.stream.write_header(moments.header, moments.first)
            for arrays in moments:
                work.stream.write(_decomposed(arrays))
            return
        store = GrowingStore(work.progress)
        save_in_parts(work, store, map(_decomposed, moments.frames_from(done)), StoreWriter.add)
        store.finish(work.outputs["maps"], "maps", moments.header)


def _decomposed(moments: Arrays) -> Arrays:
    samples = {name: moments[name] for name in STORED_SAMPLES if name in moments}
    return pack(unpack_moments(moments).decompose()) | samples
