"""The benchmarks, and where a named data set lies."""

from pathlib import Path

from denseuq.data.pairs import layout_of
from denseuq.errors import InputError

OFFICIAL_PAIRS = {
    "DUTS-TR": 10_553,
    "DUTS-TE": 5_019,
    "DUT-OMRON": 5_168,
    "HKU-IS": 4_447,
    "PASCAL-S": 850,
    "COD-TrainDataset": 4_040,
    "CAMO": 250,
    "CHAMELEON": 76,
    "COD10K": 2_026,
    "NC4K": 4_121,
}


def locate(root: Path, name: str) -> Path | None:
    """The folder called `name` that holds pairs, at most three levels below `root`."""
    nearby = (path for depth in range(3) for path in sorted(root.glob("*/" * depth + name)))
    found = [path for path in nearby if "__MACOSX" not in path.parts and layout_of(path)]
    if len(found) > 1:
        raise InputError(f"{found[0]} and {found[1]} are both called {name}; point data= at just one of them")
    return found[0] if found else None
