"""The hooks run around Snakemake: jobs start warm, the tracker follows them, and a failure still leaves tables."""

import multiprocessing
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress

from snakemake.executors.local import Executor as LocalExecutor

from denseuq.engine.cuda import require_a_usable_gpu
from denseuq.study import warm
from denseuq.study.layout import SUMMARIES
from denseuq.study.locking import note_the_machine
from denseuq.study.lost_jobs import watch_for_lost_jobs
from denseuq.study.resources import needs_gpu
from denseuq.study.rules import StudyRules, without_a_traceback
from denseuq.study.settings import params_file, take_snapshot

SECONDS_FOR_THE_LAST_SYNC = 600
THREADS_FOR_A_STREAM = 4


def _require_a_usable_gpu() -> None:
    """End the study before its downloads if torch cannot use this machine's GPU."""
    if not shutil.which("nvidia-smi"):
        return
    # In a process of its own, since one that has used the GPU holds some of its memory until it ends.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool, without_a_traceback():
        pool.submit(require_a_usable_gpu).result()


def _make_room_for_streams(executor: LocalExecutor) -> None:
    """Give the executor enough threads for a stream on each core.

    It has five more than there are cores, and a stream takes one for each of its jobs and one that waits for them.
    Once they ran out, the jobs that had started would wait for ever for the other ends of their pipes.
    """
    executor.workers *= THREADS_FOR_A_STREAM
    executor.pool = ThreadPoolExecutor(executor.workers)


class Hooks:
    def __init__(self, study: StudyRules) -> None:
        self._study = study
        self._tracker: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        """Check the GPU, freeze the settings, watch any SLURM jobs, and start the tracker and the warm process."""
        params = self._study.settings
        request = self._study.request
        networks = sum(needs_gpu(request.graph.jobs[name]) for name in request.to_run)
        here = not params.cluster and not self._study.is_deployed
        if networks and here:
            _require_a_usable_gpu()
        take_snapshot(self._study.params_text)
        self._study.drop_the_default_rate_limit()
        executor = self._study.executor
        if self._study.running:
            note_the_machine(self._study.running, is_local=isinstance(executor, LocalExecutor))
        if isinstance(executor, LocalExecutor):
            _make_room_for_streams(executor)
        elif type(executor).__module__ == "snakemake_executor_plugin_slurm":
            watch_for_lost_jobs(executor)
        if params.tracking:
            # In a session of its own, so that Ctrl-C lets it record how the runs ended.
            command = [sys.executable, "-m", "denseuq.study.tracking", params.study]
            self._tracker = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
        # Forking a process that has loaded torch is known to be safe only on Linux, and without CUDA.
        if networks > 1 and here and sys.platform == "linux" and not shutil.which("nvidia-smi"):
            self._warm_up()

    def _warm_up(self) -> None:
        """Start the process that jobs fork from. If that fails, they start cold."""
        self._private = tempfile.TemporaryDirectory()
        with socket.socket(socket.AF_UNIX) as listener, suppress(OSError):
            address = f"{self._private.name}/jobs"
            listener.bind(address)
            listener.listen()
            self._server = subprocess.Popen(
                [sys.executable, "-m", warm.__name__, str(listener.fileno()), params_file()],
                stdin=subprocess.PIPE,
                pass_fds=[listener.fileno()],
                # NumPy reads these only once. Each job tells torch its own number.
                env=os.environ | dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
            )
            os.environ[warm.ADDRESS] = address

    def succeed(self) -> None:
        self._stop_tracking()
        self._study.require_members()
        self._write_the_page()

    def _write_the_page(self) -> None:
        """Write the study's README.md. It reads the records of all jobs, so it waits for the last one."""
        from denseuq.study.readme import write_readme  # which a dry run need not load

        with without_a_traceback():
            write_readme(self._study.layout)

    def _stop_tracking(self) -> None:
        if self._tracker:
            with suppress(subprocess.TimeoutExpired):
                self._tracker.communicate(timeout=SECONDS_FOR_THE_LAST_SYNC)
            self._tracker.kill()

    def fail(self) -> None:
        """Write the summaries of whatever did finish."""
        scored = any(self._study.layout.results.glob("statistics/**/[!.]*.npz"))
        if scored and not self._study.asked_for("summaries"):
            print("Some jobs failed. The tables and figures will hold what did finish.", file=sys.stderr)
            command = [sys.executable, *shlex.split(self._study.command)[1:], "--results=finished"]
            for stage in SUMMARIES:
                subprocess.run([*command, f"{stage}/all"], check=False)
        self._stop_tracking()
        self._write_the_page()
