"""Every table of a study."""

from collections.abc import Mapping
from typing import Any

from denseuq.config.experiments import Claims
from denseuq.report.experiments import experiment_tables
from denseuq.report.findings import claims_table, findings
from denseuq.report.formats import Table
from denseuq.report.results import Result
from denseuq.report.tables import study_tables


def all_tables(results: list[Result], params: Mapping[str, Any]) -> list[Table]:
    study = params["study"]
    found = findings(results, Claims(**params["resolved"]["claims"]), study)
    claims = [claims_table(found)] if found else []
    return [*claims, *study_tables(results, study), *experiment_tables(results, study)]
