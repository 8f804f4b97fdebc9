"""A study that was killed leaves Snakemake's lock behind. Where that is certain, the next call removes it.

Snakemake and its local jobs each hold a shared lock of the operating system on one file, which ends with the process.
The file names the machine of the last local study. After a study on a cluster it names none, since that study's jobs
may be running on any node.
"""

import fcntl
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO

from denseuq.study.layout import STATE

RUNNING = STATE / "running"


@contextmanager
def marked_as_running() -> Iterator[IO[str] | None]:
    """Hold the shared lock, and yield its file, or None in a folder that cannot be written or locked."""
    with ExitStack() as stack:
        held = None
        with suppress(OSError):
            RUNNING.parent.mkdir(parents=True, exist_ok=True)
            file = stack.enter_context(RUNNING.open("a+"))
            fcntl.flock(file, fcntl.LOCK_SH)
            held = file
        yield held


def unlock_if_abandoned(file: IO[str], unlock: Callable[[], None]) -> None:
    """Call `unlock` if the last study ran on this machine, and none of its processes is left."""
    file.seek(0)
    with suppress(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if file.read() == socket.gethostname():
            unlock()
    fcntl.flock(file, fcntl.LOCK_SH)


def note_the_machine(file: IO[str], *, is_local: bool) -> None:
    """Note whether the study that starts now keeps to this machine."""
    file.truncate(0)
    file.write(socket.gethostname() if is_local else "")
    file.flush()
