"""Time each command and public function beside the least that its job needs: python scripts/speed (Linux)

It prints the table of docs/speed.md. Peers are timed where they are installed:
pip install --no-deps torchmetrics lightning-utilities monai torch-uncertainty einops
"""

import argparse
import tempfile
from pathlib import Path

import commands
import functions
import studies
from inputs import Inputs
from timing import HEADER, Clock

ROWS = commands.ROWS + studies.ROWS + functions.ROWS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    names = [row.name for row in ROWS]
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"By default all of these: {', '.join(names)}.")
    parser.add_argument("--photographs", type=Path, help="A folder of JPEG files, in place of generated ones.")
    parser.add_argument("--work", type=Path, help="A folder that keeps the inputs for the next call.")
    parser.add_argument("--slices", type=int, default=100, help="Those of the large volume, which are 512x512.")
    parser.add_argument("--processor-time", action="store_true", help="Count that, as a busy machine requires.")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(names):
        parser.error(f"there is no row named {', '.join(sorted(unknown))}")

    clock = Clock(options.processor_time)
    with tempfile.TemporaryDirectory() as scratch:
        inputs = Inputs(options.work or Path(scratch, "inputs"), Path(scratch), options.photographs, options.slices)
        print(HEADER)
        for row in ROWS:
            if row.name in (options.rows or names):
                print(row.line(inputs, clock), flush=True)


if __name__ == "__main__":
    main()
