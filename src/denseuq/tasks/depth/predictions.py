"""This module reads predicted depth from files, and lays relative depth onto the truth."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from denseuq.data.findings import Findings
from denseuq.errors import FileError
from denseuq.tasks.depth.targets import USUAL_SCALES, DepthTargets, is_at_maximum, kind_of, stored_depths


def depth_reader(targets: DepthTargets, is_relative: bool, findings: Findings) -> Callable[[Path], np.ndarray]:
    """Return the function that reads a prediction in metres or, if it is relative, as stored."""

    def read(path: Path) -> np.ndarray:
        values = stored_depths(path)
        if is_relative:
            return values.astype(np.float32)
        kind = kind_of(values)
        # A declared scale is the targets'. It says nothing of floats if they are whole numbers, or the reverse.
        is_like_the_targets = (kind == "floating-point") == ("floating-point" in targets.kinds)
        scale = targets.scale_of(kind) if is_like_the_targets else USUAL_SCALES[kind]
        if not scale:
            raise FileError(path, "8-bit depth has no usual unit; give --depth-scale, or --align if it is relative")
        if kind != "8-bit" and is_at_maximum(values).any():
            findings.warn(path, "holds its type's highest value, which is scored as a depth")
        findings.read_as.append(f"predictions: {kind}, with {scale:g} as one metre")
        return values.astype(np.float32) / np.float32(scale)

    return read
