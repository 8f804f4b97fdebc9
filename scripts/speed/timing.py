"""This module holds the clock, and the rows of the table."""

import math
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from inputs import Inputs

HEADER = """\
| Job | Small and large input | Small, s | Beside | Large, s | Beside | Peak, GB | Beside it stands |
|---|---|--:|--:|--:|--:|--:|---|"""
ENOUGH_SECONDS = 1
MOST_REPEATS = 9
# A child's peak memory starts from its parent's, so a small process starts it.
LAUNCHER = """
import os, subprocess, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=sys.stderr).pid, 0)
print(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9)
sys.exit(bool(status))
"""


class Cost(NamedTuple):
    seconds: float
    gigabytes: float | None = None


@dataclass(frozen=True)
class Clock:
    counts_processor_time: bool = False

    def python(self, *arguments: object, folder: Path | None = None) -> Cost:
        """Return the cost of a fresh Python process with these arguments."""
        command = [sys.executable, "-S", "-c", LAUNCHER, sys.executable, *map(str, arguments)]
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        done = subprocess.run(command, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(f"{' '.join(map(str, arguments))} failed:\n{done.stderr}")
        elapsed, busy, gigabytes = map(float, done.stdout.split())
        return Cost(busy if self.counts_processor_time else elapsed, gigabytes)

    def command(self, *arguments: object, folder: Path | None = None) -> Cost:
        """Return the cost of a command of denseuq."""
        return self.python("-m", "denseuq", *arguments, folder=folder)

    def plain(self, function: str, *arguments: object) -> Cost:
        """Return the cost of a function of plain.py, in a fresh process as a command has."""
        return self.python(Path(__file__).with_name("plain.py"), function, *arguments)

    def call(self, function: Callable[[], object]) -> Cost:
        """Return the median cost of a function, which is called again and again for about a second."""
        now = time.process_time if self.counts_processor_time else time.perf_counter
        seconds: list[float] = []
        while sum(seconds) < ENOUGH_SECONDS and len(seconds) < MOST_REPEATS:
            started = now()
            function()
            seconds.append(now() - started)
        return Cost(median(seconds))


Costs = tuple[Cost, Cost | None]  # ours, and that of what stands beside it


@dataclass(frozen=True)
class Row:
    name: str  # by which the command line chooses it
    title: str
    measure: Callable[["Inputs", Clock, object], Costs]
    sizes: Sequence[object]  # the small and any large one
    described: str
    beside: str

    def line(self, inputs: "Inputs", clock: Clock) -> str:
        """Time the job at each size, and return its line of the table."""
        costs = [self.measure(inputs, clock, size) for size in self.sizes]
        seconds = [_two_digits(cost.seconds) if cost else "" for pair in costs for cost in pair]
        seconds += [""] * (4 - len(seconds))
        peak = costs[-1][0].gigabytes
        described = self.described.format(*self.sizes, slices=inputs.slices)
        cells = self.title, described, *seconds, f"{peak:.2f}" if peak else "", self.beside
        return f"| {' | '.join(cells)} |"


def _two_digits(seconds: float) -> str:
    decimals = max(1 - math.floor(math.log10(max(abs(seconds), 1e-5))), 0)
    return f"{seconds:.{decimals}f}"
