"""Results of the published studies, scored afresh from their statistics."""

import json
from fnmatch import fnmatch

from support import ROOT

from denseuq.report.results import read_results


def statistics_files(study, *jobs):
    """Return the files of the jobs that match these patterns, and the settings of the study's tables."""
    record = json.loads((ROOT / "results" / study / "provenance/tables/all.json").read_bytes())
    inputs = record["inputs"].items()
    files = {job: ROOT / file["path"] for job, file in inputs if any(fnmatch(job, pattern) for pattern in jobs)}
    return files, record["params"]


def rescored(study, *jobs):
    """Return the results of the jobs that match these patterns, and the settings of the study's tables."""
    files, params = statistics_files(study, *jobs)
    return read_results(files, params), params
