"""What is said of a folder of masks: how it was read, and what in it may have been meant otherwise."""

from collections.abc import Sequence

import numpy as np

from denseuq.config.labels import Labels
from denseuq.data.contents import COLOUR, Contents, listed, union, written
from denseuq.data.findings import Findings
from denseuq.tasks.binary.encodings import MOST_CLASS_LEVELS, mid_greys

MOST_NAMED = 6
OTHERWISE = "if they are a void or other classes, add `ignore_index` or `foreground`"


def described(background: np.ndarray, objects: np.ndarray, has_greys: bool) -> list[str]:
    roles = (background, "background"), (objects, "object")
    parts = [f"{_either(values)} {role}" for values, role in roles if values.size]
    return [*parts, "greys between them a share of the object"] if has_greys else parts


def warn_of_greys(files: Sequence[Contents], white: float, labels: Labels, findings: Findings) -> None:
    """For masks that are read as shares of `white`."""
    values, is_unconfirmed = union(file.values for file in files), white > 1 and not labels.graded
    as_shares = f"are read as shares of the object. If that is right, add `graded: true` to dataset.yaml; {OTHERWISE}"
    for file in files:
        flat = file.areas[mid_greys(file.areas / white)]
        if len(file.values) > 1 and file.values[-1] / white <= 128 / 255 and not labels.inverted:
            mistake = f"its object vanishes, since only greys above half of {white} are scored as object"
            findings.warn(file.source, mistake, f"at most {file.values[-1]:.4g}")
        elif is_unconfirmed and flat.size:
            findings.warn(file.source, f"has areas of grey, which {as_shares}", listed(flat))
        elif is_unconfirmed and len(values) <= MOST_CLASS_LEVELS and not np.isin(file.values, (0, white)).all():
            findings.warn(file.source, f"holds a few greys, which {as_shares}", listed(file.values))


def warn_of_several_objects(objects: np.ndarray, findings: Findings) -> None:
    first = written(objects[:1], objects[0] >= COLOUR)[0]
    key = "foreground_colours" if objects[0] >= COLOUR else "foreground"
    findings.warn(
        "masks",
        f"the object is {_either(objects)} in different files, and all are read as object. If one is a void or "
        f"another class, add a line such as `{key}: [{first}]` to dataset.yaml",
    )


def warn_of_lost_edges(files: Sequence[Contents], findings: Findings) -> None:
    """For masks whose foreground is declared."""
    for file in files:
        if len(file.values) > len(file.areas) + MOST_CLASS_LEVELS:
            mistake = "has soft or compressed edges, which are read as background, since only listed values are object"
            findings.warn(file.source, mistake)


def _either(values: np.ndarray) -> str:
    texts = [written([value], value >= COLOUR)[0] for value in values[:MOST_NAMED]]
    return " or ".join(texts + [f"{len(values) - MOST_NAMED} more"] * (len(values) > MOST_NAMED))
