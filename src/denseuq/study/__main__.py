"""What each Snakemake rule calls: python -m denseuq.study JOB --config JSON --threads N."""

import argparse
import json
import logging
import sys
from pathlib import Path

from denseuq.config.loading import load_study
from denseuq.errors import InputError
from denseuq.provenance.hashing import Hasher
from denseuq.study.layout import HASH_MEMO, PARAMS_FILE, SUMMARIES
from denseuq.study.plan import add_summaries, plan_runs
from denseuq.study.runner import run_job

log = logging.getLogger("denseuq")


def _log_to(path: Path) -> None:
    """Everything goes to the job's log. The terminal gets warnings and errors, beside the progress bars."""
    path.parent.mkdir(parents=True, exist_ok=True)
    file, terminal = logging.FileHandler(path, encoding="utf-8"), logging.StreamHandler()
    file.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    terminal.setLevel(logging.WARNING)
    logging.basicConfig(handlers=[file, terminal], format="%(message)s")
    logging.captureWarnings(True)
    log.setLevel(logging.DEBUG)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job")
    parser.add_argument("--config", type=json.loads, default={})
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    try:
        graph, hasher = plan_runs(*load_study(PARAMS_FILE, arguments.config)), Hasher(HASH_MEMO)
        _log_to(graph.layout.log(arguments.job))
        if arguments.job.startswith(SUMMARIES):
            add_summaries(graph, hasher)
        if arguments.job not in graph.jobs:
            raise InputError(f"{PARAMS_FILE} has no such job any more; start snakemake again")
        run_job(graph.jobs[arguments.job], graph.layout, hasher, arguments.threads)
    except (InputError, OSError) as error:
        log.error("error in %s: %s", arguments.job, error)
        sys.exit(1)
    except Exception:
        log.exception("%s failed", arguments.job)
        sys.exit(1)


if __name__ == "__main__":
    main()
