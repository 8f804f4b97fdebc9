"""Which sampling times may stand side by side."""

from denseuq.report.results import Result
from denseuq.work import grouped


def comparable_seconds(results: list[Result], including: str | None = None) -> dict[str, float]:
    """By method, its least time on the one machine that timed the most methods. An unknown machine gives none."""
    machines = grouped((r for r in results if r.seconds and r.machine), lambda r: r.machine)
    timed = [
        {method: min(r.seconds or 0 for r in runs) for method, runs in grouped(own, lambda r: r.method).items()}
        for own in machines.values()
    ]
    return max((seconds for seconds in timed if including in (None, *seconds)), key=len, default={})
