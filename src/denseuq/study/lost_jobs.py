"""Snakemake's SLURM plugin waits for ever for a job that was preempted and cancelled, or that left `squeue` unseen.

This module looks at the jobs that the plugin takes for active, and ends its wait for those.
"""

import subprocess
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from snakemake.io import is_flagged

GONE = "GONE"
# SLURM would have moved a job on from these by the next look, if it were going to queue it again.
ENDED_BY_THE_SITE = ("PREEMPTED", "NODE_FAIL")


def watch_for_lost_jobs(executor: Any) -> None:
    """Have the plugin's executor report each job that is found gone or ended at two of its checks in a row."""
    check_active_jobs = executor.check_active_jobs
    suspects = set[str]()

    async def still_active(jobs: list[Any]) -> AsyncIterator[Any]:
        active = [job async for job in check_active_jobs(jobs)]
        states = _states(executor.run_uuid) if active else None
        earlier = set(suspects)
        suspects.clear()
        for job in active:
            number = job.external_jobid
            state = None if states is None else states.get(number, GONE)
            if state in (GONE, *ENDED_BY_THE_SITE):
                suspects.add(number)
            if number in suspects & earlier:
                _report(executor, job, str(state))
            else:
                yield job
        if suspects:  # the plugin looks ever more rarely while it sees no job end
            settings = executor.workflow.executor_settings
            executor.next_seconds_between_status_checks = settings.init_seconds_before_status_checks

    executor.check_active_jobs = still_active


def _states(name: str) -> dict[str, str] | None:
    """Return the state of each job of this name by its number, or None if SLURM does not answer."""
    command = ["squeue", "--noheader", "--states=all", "--array", f"--name={name}", "--format=%i %T"]
    try:
        answer = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60)
    except (OSError, subprocess.SubprocessError):
        return None
    return dict(line.split() for line in answer.stdout.splitlines())


def _report(executor: Any, submitted: Any, state: str) -> None:
    """Report a lost job as finished if it has written its outputs, and else as failed, to be submitted again."""
    job = submitted.job
    members = job if job.is_group() else [job]
    outputs = [Path(file) for member in members for file in member.output if not is_flagged(file, "pipe")]
    if state == GONE and all(path.exists() for path in outputs):
        executor.report_job_success(submitted)
        return
    if state == "PREEMPTED":
        job.attempt -= 1  # it is no fault of the job's, and so costs none of its retries
    cause = "left the queue unfinished" if state == GONE else f"was ended by SLURM ({state})"
    executor.report_job_error(submitted, msg=f"SLURM job {submitted.external_jobid} {cause}. ")
