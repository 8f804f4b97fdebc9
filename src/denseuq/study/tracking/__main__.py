"""This process follows a study while Snakemake runs. Standard input closes when Snakemake ends, however it ends."""

import select
import sys

from denseuq.study.layout import Layout
from denseuq.study.tracking.sync import sync

SECONDS_BETWEEN_PASSES = 10


def follow(layout: Layout) -> None:
    """Copy the runs to MLflow every few seconds, and once more when standard input closes."""
    running = True
    warned = False
    while running:
        running = not select.select([sys.stdin], [], [], SECONDS_BETWEEN_PASSES)[0]
        try:
            sync(layout, "RUNNING" if running else "KILLED")
        except Exception as error:  # whatever is wrong with the tracker, the study goes on
            if not warned or not running:
                print(
                    f"warning: MLflow is not up to date ({str(error).splitlines()[0][:200]}). Nothing is lost: "
                    f"`denseuq track --study {layout.study}` catches up.",
                    file=sys.stderr,
                )
            warned = True


if __name__ == "__main__":
    follow(Layout(sys.argv[1]))
