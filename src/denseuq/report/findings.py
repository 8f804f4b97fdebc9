"""Each claim's verdict on each test set, and the table of them."""

from dataclasses import dataclass, replace

from denseuq.config.experiments import Claims
from denseuq.metrics.columns import Column
from denseuq.report.captions import counted
from denseuq.report.claims import CLAIMS
from denseuq.report.claims.claim import KENDALL_GAL, Claim, Scores
from denseuq.report.formats import Table, Value
from denseuq.report.results import Result
from denseuq.report.tables import is_reproduction
from denseuq.report.verdicts import Comparison, Part, Verdict, judge
from denseuq.work import grouped

# Those of release fea731d come first. Its `verdict` and `evidence` keep its words.
STORED = (
    *("claim", "made in", "task", "verdict", "why", "statistic", "value", "must be", "evidence"),
    *("number of seeds", "recipe", "data"),
    *("test set", "finding", "against the paper", "control", "role", "in the paper", "shows"),
)
# For people, by heading.
SHOWN = {
    **{"claim": "claim", "data set": "test set", "verdict": "finding", "why": "why", "role": "role"},
    **{name: name for name in ("statistic", "value", "must be", "in the paper", "shows")},
    **{"seeds": "number of seeds", "recipe": "recipe"},
}
ONE_TRAINING = "it rests on one training"
NOTES = [
    "Each verdict holds only for the recipe and the data in its row, and only the paper's own recipe can speak "
    "against the paper. The 95% intervals are paired, and join the spread between images with that between "
    "seeds, if there are several.",
    "A claim is supported if every interval lies within its bounds, those against its control included. It is "
    "reversed if the effect runs the other way. No effect here means that the interval holds zero and excludes the "
    "paper's effect or, where the paper prints none, the bound. The bounds are under claims in config.yaml.",
    "The Snakemake target claims runs the experiments and further seeds that some claims need.",
]


@dataclass(frozen=True)
class Finding:
    claim: Claim
    place: tuple[str, str, str]  # task, variant and test set
    verdict: Verdict
    why: str
    comparisons: list[Comparison]
    read: list[Result]
    study: str
    reproduction: bool  # whether the recipe and the data are the paper's own

    @property
    def recipe(self) -> str:
        return f"{self.study} ({self.place[1]})"

    @property
    def data(self) -> str:
        if not self.read:
            return self.place[2]
        first, most = self.read[0], max(r.training_images for r in self.read)
        tested = next(r for r in self.read if not r.condition.startswith("shifted-to-"))
        trained = counted(first.trained_on, most, False)
        return f"{counted(tested.dataset, tested.n, tested.generated)}, after training on {trained}"

    @property
    def fails(self) -> bool:
        return self.verdict in ("reversed", "no effect here")

    @property
    def against_the_paper(self) -> bool:
        return self.fails and self.claim.is_the_papers and self.reproduction

    @property
    def reason(self) -> str:
        seeds = min(comparison.seeds for comparison in self.comparisons if not comparison.is_control)
        is_luck = seeds == 1 and (self.fails or self.verdict == "supported")
        return "; ".join(filter(None, [self.why, ONE_TRAINING * is_luck, self._excuse]))

    @property
    def _excuse(self) -> str:
        if not self.fails or self.against_the_paper:
            return ""
        if self.read[0].generated or self.read[0].trained_on_scenes:
            return "generated scenes cannot contradict the paper"
        return "this is not the authors' recipe, so it does not contradict them" * (not self.claim.is_ours)


def findings(results: list[Result], bounds: Claims, study: str) -> list[Finding]:
    """A set of unknown objects is no test set."""
    places = grouped((r for r in results if not r.outdated and r.experiment != "unknown"), lambda r: r.place)
    found = []
    for claim in CLAIMS:
        for place, of_place in places.items():
            # The paper shows results only for masks, and Kendall and Gal for regression too.
            if of_place[0].of_task.likelihood == "gaussian" and KENDALL_GAL not in claim.source:
                continue
            comparisons = list(claim.comparisons(scores := Scores(of_place, bounds)))
            verdict, why = judge(comparisons, bounds.seeds if claim.compares_runs else 1)
            if verdict != "not run" or of_place[0].reporting.paper_tables:
                reproduction = bool(plain := [r for r in of_place if r.plain]) and is_reproduction(plain, study)
                found.append(Finding(claim, place, verdict, why, comparisons, scores.read, study, reproduction))
    return found


def claims_table(found: list[Finding]) -> Table:
    """People get fewer columns, and no claim that was not run."""
    rows = [
        _row(finding, comparison, part)
        for finding in found
        for comparison, part in _parts(finding)[: 1 if finding.verdict == "not run" else None]
    ]
    run_ids = tuple(dict.fromkeys(r.run_id for finding in found for r in finding.read))
    columns, cells = [Column(name, decimals=4) for name in STORED], [[row[name] for name in STORED] for row in rows]
    stored = Table("claims", "The claims, and the statistics behind each verdict", columns, cells, NOTES, True, run_ids)
    judged = [row for row in rows if row["finding"] != "not run"] or rows
    columns = [Column(name, decimals=4) for name in SHOWN]
    shown = replace(stored, columns=columns, rows=[[row[name] for name in SHOWN.values()] for row in judged])
    return replace(stored, for_people=shown)


def _parts(finding: Finding) -> list[tuple[Comparison, Part]]:
    return [(comparison, part) for comparison in finding.comparisons for part in comparison.readings]


def _row(finding: Finding, comparison: Comparison, part: Part) -> dict[str, Value]:
    claim, shows = finding.claim, part.evidence()
    as_released = finding.verdict if finding.verdict in ("supported", "not run") else "inconclusive"
    return {
        "claim": claim.text,
        "made in": claim.source,
        "task": finding.place[0],
        "verdict": "contradicted" if finding.against_the_paper else as_released,
        "why": finding.reason,
        "statistic": part.statistic,
        "value": part.values.estimate,
        "must be": part.requirement,
        "evidence": {"reversed": "against", "no effect": "against", "a smaller effect": "neither"}.get(shows, shows),
        "number of seeds": len(part.values),
        "recipe": finding.recipe,
        "data": finding.data,
        "test set": finding.place[2],
        "finding": finding.verdict,
        "against the paper": "yes" if finding.against_the_paper else "no",
        "control": claim.control,
        "role": "control" if comparison.is_control else "claim",
        "in the paper": part.reported,
        "shows": shows,
    }
