"""Results of the published studies, scored afresh from their statistics."""

import json
from fnmatch import fnmatch

from support import ROOT

from denseuq.report.results import read_results


def rescored(study, *jobs):
    """The results of the jobs that match these patterns, and the settings of the study's tables."""
    record = json.loads((ROOT / "results" / study / "provenance/tables/all.json").read_bytes())
    inputs = record["inputs"].items()
    files = {job: ROOT / file["path"] for job, file in inputs if any(fnmatch(job, pattern) for pattern in jobs)}
    return read_results(files, record["params"]), record["params"]
