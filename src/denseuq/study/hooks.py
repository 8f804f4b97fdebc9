"""What happens around a Snakemake run: the tracker follows it, and a failure still leaves tables."""

import shlex
import subprocess
import sys
from contextlib import suppress

from denseuq.study.layout import SUMMARIES
from denseuq.study.scheduling import Schedule

SECONDS_FOR_THE_LAST_SYNC = 600


class Hooks:
    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self._tracker: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        params = self._schedule.graph.params
        if params.tracking:
            # In a session of its own, so that Ctrl-C lets it record how the runs ended.
            command = [sys.executable, "-m", "denseuq.study.tracking", params.study]
            self._tracker = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)

    def succeed(self) -> None:
        if self._tracker:
            with suppress(subprocess.TimeoutExpired):
                self._tracker.communicate(timeout=SECONDS_FOR_THE_LAST_SYNC)
            self._tracker.kill()

    def fail(self) -> None:
        if any(self._schedule.layout.results.glob("statistics/**/[!.]*.npz")):
            print("Some jobs failed. The tables and figures will hold what did finish.", file=sys.stderr)
            for stage in SUMMARIES:
                subprocess.run([*shlex.split(self._schedule.command), f"{stage}/all", "--finished-only"], check=False)
        self.succeed()
