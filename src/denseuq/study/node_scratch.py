"""A training reads its images in every epoch. A copy on the node's own disk spares the shared one."""

import logging
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from denseuq.errors import InputError
from denseuq.study.job import Work

log = logging.getLogger(__name__)

COPIED = ("prepared", "features")


def scratch_folder(setting: str) -> Path:
    """Return the folder that `cluster.node_scratch` names on this node."""
    folder = Path(os.path.expandvars(setting))
    if not folder.is_dir():
        raise InputError(f"cluster.node_scratch: {folder} is no folder on this node")
    return folder


@contextmanager
def reading_from_the_node(work: Work) -> Iterator[Work]:
    """Yield the work with its images copied to the node's disk, or as it is if there is no such disk or no room."""
    shared = {role: work.inputs[role] for role in COPIED if role in work.inputs}
    folder = work.site.node_scratch and scratch_folder(work.site.node_scratch)
    if folder and shutil.disk_usage(folder).free < sum(path.stat().st_size for path in shared.values()):
        log.warning("%s has no room for the images, so they are read from the shared disk", folder)
        folder = None
    if not folder:
        yield work
        return
    with tempfile.TemporaryDirectory(prefix="denseuq-", dir=folder) as own:
        copies = {role: shutil.copyfile(path, Path(own, f"{role}.npz")) for role, path in shared.items()}
        log.debug("reading the images from %s", own)
        yield replace(work, inputs=work.inputs | copies)
