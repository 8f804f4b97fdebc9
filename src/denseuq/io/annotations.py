"""The targets of the images that `denseuq predict` is given, to show beside its samples."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from denseuq.data.annotators import read_target
from denseuq.data.folder import open_folder
from denseuq.data.layouts import layout_of
from denseuq.data.pairs import Pair
from denseuq.data.splits import tested_part
from denseuq.data.target import Target
from denseuq.errors import InputError
from denseuq.tasks.targets import Targets
from denseuq.tasks.task import Task


class Annotations:
    """A prediction needs no target, so one that cannot be read is left out. `denseuq check` says why."""

    def __init__(self, sources: Sequence[Path], task: Task) -> None:
        self._pairs: dict[Path, tuple[Pair, Targets]] = {}
        for source in sources:
            with suppress(InputError):
                if source.is_dir() and layout_of(part := tested_part(source)):
                    data = open_folder(part, task.targets)
                    self._pairs |= {pair.image: (pair, data.targets) for pair in data.pairs}

    def of(self, image: Path) -> Target | None:
        with suppress(InputError):
            return read_target(*self._pairs[image]) if image in self._pairs else None
        return None
