"""Check the full-size studies on a GPU, and train and publish `paper-duts`: python scripts/full_size.py

Each step stores its result under cache/full-size, and a later call goes on from the first that has none. With
--minutes, a call saves and stops within that time, and its exit status is 3 until all is done. The last step prints
each figure beside its bound.
"""

import argparse
import csv
import io
import os
import signal
import subprocess
import sys
import tarfile
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from denseuq.files import read_json, write_json

FOLDER = Path("cache/full-size")
RELEASE = "f3435ee"
SCRIPTS = Path(__file__).parent
CALL_AGAIN = 3
SECONDS_TO_SAVE = 45
# Each times the training step with one thing changed, to show whether that pays on this card.
STEP_VARIANTS = {
    "not compiled": ({"TORCH_COMPILE_DISABLE": "1"}, []),
    "enlarging first": ({}, ["--enlarge-first"]),
    "with CUDA graphs": ({"TORCHINDUCTOR_CUDAGRAPHS": "1"}, []),
}
PAPER = {"mean_f": 0.842, "mae": 0.037}  # base on DUTS-TE, in Table 2


class OutOfTime(Exception):
    """The call's minutes are used up."""


class Steps:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments = arguments
        self.deadline = time.monotonic() + 60 * arguments.minutes - SECONDS_TO_SAVE

    def call(self, *command: object, environment: Mapping[str, str] | None = None) -> None:
        """Run a Python command. When the time is up, interrupt it as Ctrl-C would, on which a training saves."""
        if (left := self.deadline - time.monotonic()) <= 0:
            raise OutOfTime
        words = [sys.executable, *map(str, command)]
        process = subprocess.Popen(words, env=os.environ | dict(environment or {}), start_new_session=True)
        try:
            status = process.wait(left)
        except (subprocess.TimeoutExpired, KeyboardInterrupt):
            os.killpg(process.pid, signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                process.wait(SECONDS_TO_SAVE)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise OutOfTime from None
        if status:
            raise subprocess.CalledProcessError(status, words)

    def timed(self, what: str, environment: Mapping[str, str], options: list[str]) -> dict[str, float]:
        """Return what time_on_a_card.py measures, in a process of its own."""
        file = FOLDER / "timed.tmp"
        small = ["--small"] * self.arguments.small
        self.call(SCRIPTS / "time_on_a_card.py", what, file, *options, *small, environment=environment)
        return read_json(file)

    def other_step(self, environment: Mapping[str, str], options: list[str]) -> dict[str, float] | None:
        """Return the time of a variant of the step, or None if it fails, since the study does not need it."""
        with suppress(subprocess.CalledProcessError):
            return self.timed("step", environment, options)
        return None

    def released_step(self) -> dict[str, float]:
        source = self.arguments.released or FOLDER / RELEASE
        if not self.arguments.released:
            archive = subprocess.run(["git", "archive", RELEASE, "src", "params.yaml"], capture_output=True, check=True)
            with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
                files.extractall(source)
        return self.timed("step", {"PYTHONPATH": str(source.absolute() / "src")}, ["--released"])

    def estimate(self) -> dict[str, float]:
        from estimate import estimate

        rates = {
            "measured_on": result_of("folder")["device"],
            "training_seconds": result_of("step today")["seconds"],
            "sampling_seconds": result_of("folder")["sampling_seconds"],
        }
        write_json(FOLDER / "rates.json", rates)
        return estimate("paper-tables", FOLDER / "rates.json")

    def tests(self) -> None:
        self.call("-m", "pytest", "tests/engine/test_contract.py", "-m", "not learning", "-q")

    def study(self, name: str) -> None:
        settings = "checkpoint_minutes=1", *self.arguments.config
        self.call("-m", "snakemake", "--cores", "all", "--config", f"study={name}", *settings)

    def publish(self) -> list[dict[str, str]]:
        self.call("-m", "denseuq", "publish", "--study", self.arguments.study)
        with Path("results", self.arguments.study, "metrics.csv").open(newline="", encoding="utf-8") as file:
            return [row for row in csv.DictReader(file) if row["metric"] in PAPER and row["condition"] == "clean"]

    def in_order(self) -> dict[str, Callable[[], Any]]:
        return {
            "step released": self.released_step,
            "step today": partial(self.timed, "step", {}, []),
            **{f"step {name}": partial(self.other_step, *changes) for name, changes in STEP_VARIANTS.items()},
            "folder": partial(self.timed, "folder", {}, []),
            "estimate": self.estimate,
            "tests": self.tests,
            "demo": partial(self.study, "demo"),
            "study": partial(self.study, self.arguments.study),
            "publish": self.publish,
        }


def file_of(step: str) -> Path:
    return FOLDER / f"{step.replace(' ', '-')}.json"


def result_of(step: str) -> Any:
    return read_json(file_of(step))


def print_the_results() -> None:
    released = result_of("step released")["seconds"]
    print(f"A step of `paper`, where at least 2.5 times the speed of {RELEASE} is wanted:")
    for name in "released", "today", *STEP_VARIANTS:
        if not (timed := result_of(f"step {name}")):
            print(f"  {name:<20}  failed")
            continue
        seconds = timed["seconds"]
        print(f"  {name:<20}{1 / seconds:8.1f} images a second{released / seconds:7.2f} times")
    folder = result_of("folder")
    print("Ten `md` draws, where at least 8 times the speed of the plain loop is wanted:")
    print(f"  {'in memory':<20}{folder['plain_seconds'] / folder['sampling_seconds']:8.1f} times")
    print(f"  {'from file to file':<20}{folder['plain_file_seconds'] / folder['file_seconds']:8.1f} times")
    print(f"`paper-tables`, where at most 5 hours are wanted: {result_of('estimate')['GPU hours']:.1f} hours")
    for row in result_of("publish"):
        paper = f", and the paper has {PAPER[row['metric']]}" if row["method"] == "base" else ""
        print(f"{row['metric']} of {row['method']}: {float(row['value']):.3f}{paper}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10**5, help="stop within this time, such as 9")
    parser.add_argument("--released", type=Path, help=f"a checkout of {RELEASE}, by default taken from Git")
    parser.add_argument("--config", nargs="+", default=[], help="further settings for Snakemake, such as data=DIR")
    parser.add_argument("--study", default="paper-duts", help="the study to train and publish")
    parser.add_argument("--small", action="store_true", help="time a tiny network, to try this script without a GPU")
    steps = Steps(parser.parse_args())
    try:
        for name, step in steps.in_order().items():
            if not file_of(name).exists():
                print(f"== {name}", flush=True)
                write_json(file_of(name), step())
    except OutOfTime:
        print("Stopped. Call this again to go on.")
        return CALL_AGAIN
    except subprocess.CalledProcessError as error:
        sys.exit(f"error: {error}")
    print_the_results()
    return 0


if __name__ == "__main__":
    sys.exit(main())
