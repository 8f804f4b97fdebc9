"""Each Snakemake rule runs one job with: python -m denseuq.study JOB --config JSON --threads N."""

import argparse
import atexit
import gc
import json
import logging
import math
import os
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from denseuq.allocator import keep_freed_memory
from denseuq.errors import InputError, OutOfTime, Stopped
from denseuq.provenance.hashing import Hasher
from denseuq.study import slurm
from denseuq.study.gpus import free_gpu, require_gpu
from denseuq.study.graph import Graph
from denseuq.study.job import Site
from denseuq.study.layout import HASH_MEMO, SUMMARIES
from denseuq.study.plan import OF_A_RUN, add_summaries, find_job, plan_runs
from denseuq.study.resources import needs_gpu
from denseuq.study.runner import run_job
from denseuq.study.settings import load_settings, params_file

log = logging.getLogger("denseuq")


def _log_to(path: Path) -> None:
    """Send everything to the job's log. The terminal gets warnings and errors, beside the progress bars."""
    path.parent.mkdir(parents=True, exist_ok=True)
    file = logging.FileHandler(path, encoding="utf-8", errors="backslashreplace")
    file.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    terminal = logging.StreamHandler()
    terminal.setLevel(logging.WARNING)
    logging.basicConfig(handlers=[file, terminal], format="%(message)s")
    logging.captureWarnings(True)
    log.setLevel(logging.DEBUG)


def _run(name: str, config: dict[str, Any], threads: int, results: str) -> None:
    """Plan and run one job. For a summary, `results` says which results it takes."""
    params, selection = load_settings(params_file(), config)
    # A run's job is described by its name alone, and planning the whole study takes longer than many of them.
    is_planned = results == "chosen" and name.partition("/")[0] not in OF_A_RUN
    graph = plan_runs(params, selection) if is_planned else Graph(params)
    hasher = Hasher(HASH_MEMO)
    layout = graph.layout
    _log_to(layout.log(name))
    if name.startswith(SUMMARIES):
        add_summaries(graph, hasher, finished_only=results == "finished")
    job = find_job(graph, name)
    deadline = slurm.deadline() if params.cluster and job.stage == "train" else math.inf
    site = Site(
        threads,
        layout.cache / "checkpoints",
        params.checkpoint_minutes * 60,
        deadline,
        layout.live(job.name),
        node_scratch=params.cluster.node_scratch if params.cluster else None,
    )
    submitted_to = params.cluster if "SLURM_JOB_ID" in os.environ else None
    if needs_gpu(job) and submitted_to and submitted_to.gpu:
        require_gpu()
    with free_gpu() if needs_gpu(job) and not submitted_to else nullcontext():
        run_job(job, graph, hasher, site)


def main() -> int:
    """Run the job that the command line names, and return the exit status."""
    # Importing torch makes a million lasting objects. Searching them for garbage costs a small job a second.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    keep_freed_memory()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job")
    parser.add_argument("--config", type=json.loads, default={})
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--results", choices=("chosen", "recorded", "finished"), default="chosen", help="to summarise")
    arguments = parser.parse_args()
    try:
        _run(arguments.job, arguments.config, arguments.threads, arguments.results)
    except OutOfTime as stop:
        log.warning("%s is near its time limit: %s", arguments.job, stop)
        slurm.requeue()
    except (InputError, OSError, Stopped) as error:
        log.error("error in %s: %s", arguments.job, error)
    except KeyboardInterrupt:
        log.error("%s was interrupted", arguments.job)
    except Exception:
        log.exception("%s failed", arguments.job)
    else:
        return 0
    return 1
