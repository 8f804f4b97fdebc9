"""This is the list of a study's tables."""

from collections.abc import Mapping
from typing import Any

from denseuq.config.experiments import Claims
from denseuq.report.experiments import experiment_tables
from denseuq.report.formats import Table
from denseuq.report.judgements import claims_table, judge_claims
from denseuq.report.results import Result
from denseuq.report.tables import study_tables


def all_tables(results: list[Result], params: Mapping[str, Any]) -> list[Table]:
    """Return the table of the claims, those of the plain test sets, and those of the experiments."""
    study = params["study"]
    judgements = judge_claims(results, Claims(**params["resolved"]["claims"]), study)
    claims = [claims_table(judgements)] if judgements else []
    return [*claims, *study_tables(results, study), *experiment_tables(results, study)]
