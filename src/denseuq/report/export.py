"""metrics.csv, with every score, and metrics.json, with a few."""

from denseuq.files import csv_text
from denseuq.metrics.bootstrap import estimate, percentile_interval
from denseuq.report.results import Result, over_seeds
from denseuq.work import grouped

COLUMNS = (
    *("task", "variant", "method", "seed", "dataset", "condition"),
    *("metric", "value", "ci_low", "ci_high", "n", "run_id", "t_low", "t_high"),
)
HEADLINE = ("pavpu", "ece", "ause", "error_auroc")  # after the task's own two


def metrics_csv(results: list[Result]) -> str:
    rows = []
    for r in results:
        for metric, replicates in r.replicates.items():
            plain, widened = percentile_interval(replicates), estimate([replicates], r.units)
            value, *ends = (f"{x:.6g}" for x in (plain.value, plain.low, plain.high, widened.low, widened.high))
            run = r.task, r.variant, r.method, r.seed, r.dataset, r.circumstances
            rows.append([*run, metric, value, *ends[:2], r.images_behind(metric), r.run_id, *ends[2:]])
    return csv_text([COLUMNS, *rows])


def headline(results: list[Result]) -> dict[str, dict[str, float]]:
    """A few scores per method and test set, averaged over seeds: short enough for `dvc metrics diff`."""
    groups = grouped(
        (r for r in results if r.plain and not r.outdated), lambda r: f"{r.task}/{r.variant}/{r.method}/{r.dataset}"
    )
    return {
        name: {
            metric: round(found.value, 5)
            for metric in (*group[0].reporting.headline, *HEADLINE)
            if (found := over_seeds(group, metric))
        }
        for name, group in groups.items()
    }
