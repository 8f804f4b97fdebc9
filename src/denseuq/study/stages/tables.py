"""This stage writes metrics.csv, metrics.json, config.yaml and the tables."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from denseuq.files import write_json, write_text
from denseuq.report.export import all_tables, headline, metrics_csv
from denseuq.report.formats import write_tables
from denseuq.report.results import read_results
from denseuq.study.job import Work


def run(work: Work) -> None:
    write_summary(work.inputs, work.params, work.outputs)


def write_summary(statistics: Mapping[str, Path], params: Mapping[str, Any], outputs: Mapping[str, Path]) -> None:
    results = read_results(statistics, params)
    write_text(outputs["metrics"], metrics_csv(results))
    write_json(outputs["headline"], headline(results))
    write_text(outputs["settings"], yaml.safe_dump(params["resolved"], sort_keys=False, default_flow_style=None))
    write_tables(all_tables(results, params), outputs["tables"])
