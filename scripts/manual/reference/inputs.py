"""This page holds the keys of dataset.yaml, and the rules by which files are read."""

from collections.abc import Iterator

from denseuq.config.labels import Labels
from denseuq.data.layouts import SIDE_BY_SIDE
from denseuq.data.pairs import ARRAY, IMAGE_SUFFIXES
from denseuq.tasks.registry import TASKS, task_of

from .docstrings import details
from .keys import rows
from .markdown import joined, names, table

RULES = {
    "Several annotators": ("data.pairs:match_annotators",),
    "COCO": ("data.coco",),
    "Splits and groups": ("data.splits",),
    "Photographs": ("data.folder:shared_window",),
    "Scans and rasters": ("data.surveying", "data.scans", "data.geometry"),
    "Limits": ("data.decoding", "io.blocks"),
    "Masks": ("tasks.binary.encodings",),
    "Classes": ("tasks.multiclass.targets", "tasks.numbering"),
    "Pixels without a label": ("tasks.targets",),
    "Depth": ("tasks.depth.targets",),
    "Sharp images": ("tasks.deblurring.targets",),
    "Stored predictions": ("io.predictions", "evaluation.checks", "io.members"),
}


def blocks() -> Iterator[str]:
    yield (
        "All commands read a folder by these rules, and `denseuq check` prints what they decide for yours. "
        "A *problem* stops a command, and a *warning* does not."
    )
    yield "## dataset.yaml"
    keys = ((f"`{key}`", _tasks_with(key), values, meaning) for key, values, _, meaning in rows(Labels))
    yield table(("Key", "Tasks", "Values", "Meaning"), keys)
    yield from details("config.labels:Labels", "data.declarations")
    yield "## Layouts"
    yield from details("data.layouts", "data.decathlon")
    folders = (f"`{images}/` with `{targets}/`" for images, targets in SIDE_BY_SIDE)
    yield f"The two folders may be {joined(folders, 'or')}."
    yield f"The files may end in {joined(names(sorted({*IMAGE_SUFFIXES, ARRAY})), 'or')}."
    yield from details("data.pairs")
    for heading, places in RULES.items():
        yield f"## {heading}"
        yield from details(*places)


def _tasks_with(key: str) -> str:
    tasks = [name for name in TASKS if key in task_of(name).understood]
    return "All" if len(tasks) == len(TASKS) else ", ".join(names(tasks))
