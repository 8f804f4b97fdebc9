"""NYUv2's labelled frames, from their MATLAB file to the plain layout."""

from pathlib import Path

import numpy as np

from denseuq.data.images import write_image
from denseuq.work import progress


def write_frames(labelled: Path, splits: Path, folder: Path, split: str, depths: str) -> None:
    """The files are named by MATLAB's frame numbers, which start at 1. Its arrays are stored transposed."""
    import h5py
    from scipy.io import loadmat

    numbers = loadmat(splits)[split].ravel().tolist()
    with h5py.File(labelled) as frames:
        for number in progress(numbers, "converting", len(numbers)):
            millimetres = np.rint(frames[depths][number - 1].T * 1000).astype(np.uint16)
            write_image(folder / f"images/{number:04d}.png", frames["images"][number - 1].T)
            write_image(folder / f"targets/{number:04d}.png", millimetres)
