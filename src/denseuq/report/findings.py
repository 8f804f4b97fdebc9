"""Each claim's verdict on each test set, and the table of them."""

from dataclasses import dataclass

from denseuq.config.experiments import Claims
from denseuq.metrics.columns import Column
from denseuq.report.captions import counted
from denseuq.report.claims import CLAIMS, Claim, Scores
from denseuq.report.formats import Table, Value
from denseuq.report.results import Result, grouped
from denseuq.report.verdicts import Part, Verdict, judge

COLUMNS = (
    *("claim", "made in", "task", "verdict", "why", "statistic", "value", "must be", "evidence"),
    *("number of seeds", "recipe", "data"),
)
NOTES = [
    "Each verdict holds only for the recipe and the data in its row. Intervals are 95% paired bootstrap intervals, "
    "over images and seeds.",
    "A claim is supported if every interval lies within its bounds, and contradicted if one lies wholly outside. "
    "The bounds are under claims in config.yaml.",
    "The Snakemake target claims runs the experiments and further seeds that some claims need.",
]


@dataclass(frozen=True)
class Finding:
    claim: Claim
    place: tuple[str, str, str]  # task, variant and test set
    verdict: Verdict
    why: str
    parts: list[Part]
    read: list[Result]

    @property
    def data(self) -> str:
        if not self.read:
            return self.place[2]
        first, most = self.read[0], max(r.training_images for r in self.read)
        tested = next(r for r in self.read if not r.condition.startswith("shifted-to-"))
        trained = counted(first.trained_on, most, False)
        return f"{counted(tested.dataset, tested.n, tested.generated)}, after training on {trained}"


def findings(results: list[Result], bounds: Claims) -> list[Finding]:
    """The paper's claims are about the tasks that its tables show. A set of unknown objects is no test set."""
    current = (r for r in results if r.reporting.paper_tables and not r.outdated and r.experiment != "unknown")
    places, found = grouped(current, lambda r: r.place), []
    for claim in CLAIMS:
        for place, of_place in places.items():
            parts = list(claim.parts(scores := Scores(of_place, bounds)))
            verdict = judge(
                parts,
                bounds.seeds if claim.compares_runs else 1,
                of_place[0].generated or of_place[0].trained_on_scenes,
            )
            found.append(Finding(claim, place, *verdict, parts, scores.read))
    return found


def claims_table(found: list[Finding], study: str) -> Table:
    rows: list[list[Value]] = [
        [
            *(f.claim.text, f.claim.source, f.place[0], f.verdict, f.why),
            *(part.statistic, part.values.estimate, part.requirement, part.evidence, len(part.values)),
            *(f"{study} ({f.place[1]})", f.data),
        ]
        for f in found
        for part in (f.parts[:1] if f.verdict == "not run" else f.parts)
    ]
    run_ids = tuple(dict.fromkeys(r.run_id for finding in found for r in finding.read))
    columns = [Column(name, decimals=4) for name in COLUMNS]
    return Table("claims", "The claims, and the statistics behind each verdict", columns, rows, NOTES, True, run_ids)
