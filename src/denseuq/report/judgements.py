"""Each claim is judged on each test set, and the verdicts are gathered in one table.

A study judges each claim on each test set of masks or classes, and those of Kendall and Gal on depth and deblurring
too. `tables/claims.csv` has the verdict in its column `finding`. A verdict holds only for the recipe and the data that
it names. Only the studies `paper` and `paper-tables`, on whole data sets, can speak against the paper. On generated
scenes, "supported" says only that the effect can be produced.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from denseuq.config.experiments import Claims
from denseuq.report.captions import describe_images, describe_other_code
from denseuq.report.claims import CLAIMS
from denseuq.report.families import Place
from denseuq.report.formats import Table, Value
from denseuq.report.glossary import terms_in
from denseuq.report.results import Result
from denseuq.report.tables import is_reproduction
from denseuq.report.verdicts import KENDALL_GAL, Claim, Comparison, Scores, Verdict, clear_failures, judge
from denseuq.tasks.reporting import Column
from denseuq.work import grouped

# People see these columns of claims.csv, and a few of them under another heading.
SHOWN = (
    *("claim", "test set", "finding", "why", "role", "statistic", "value", "must be", "in the paper", "shows"),
    *("number of seeds", "recipe"),
)
HEADINGS = {"test set": "data set", "finding": "verdict", "number of seeds": "seeds"}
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
class Judgement:
    """The verdict on one claim for one network and test set, with all that it rests on."""

    claim: Claim
    place: Place
    verdict: Verdict
    why: str
    comparisons: list[Comparison]
    results: list[Result]  # that the comparisons read
    study: str
    is_reproduction: bool  # whether the recipe and the data are the paper's own
    failures: list[Comparison]  # that decide against the claim

    @property
    def recipe(self) -> str:
        return f"{self.study} ({self.place.variant})"

    @property
    def data(self) -> str:
        """Return words for the test images and the training images."""
        if not self.results:
            return self.place.dataset
        tested = next(r for r in self.results if not r.condition.startswith("shifted-to-"))
        training = describe_images(self.results[0].trained_on, max(r.training_images for r in self.results))
        return f"{describe_images(tested.dataset, tested.n, generated=tested.generated)}, after training on {training}"

    @property
    def fails(self) -> bool:
        return self.verdict in ("reversed", "no effect here")

    @property
    def successes(self) -> list[Comparison]:
        """Return the comparisons that bear the claim out, without the controls."""
        return [each for each in self.comparisons if not each.is_control and each.evidence() == {"for"}]

    @property
    def label(self) -> str:
        """Return the verdict as the report names it. A claim may fail against one rival, and hold against another."""
        return f"{self.verdict} in part" if self.fails and self.successes else self.verdict

    @property
    def against_the_paper(self) -> bool:
        return self.fails and self.claim.is_the_papers and self.is_reproduction

    @property
    def reason(self) -> str:
        """Return why the verdict is what it is, and what limits it."""
        return "; ".join(filter(None, [self.why, *self._caveats()]))

    @property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(r.method for r in self.results))

    @property
    def terms(self) -> dict[str, str]:
        """Return the meaning of each term in the sentences on its readings."""
        words = (reading.words for comparison in self.comparisons for reading in comparison.readings)
        return terms_in(" ".join(f"{each.subject} {each.reference}" for each in words))

    def _caveats(self) -> Iterator[str]:
        if self.verdict == "not run":
            return
        seeds = min(comparison.seeds for comparison in self.comparisons if not comparison.is_control)
        if seeds == 1 and (self.fails or self.verdict == "supported"):
            yield ONE_TRAINING
        if self.fails and not self.against_the_paper:
            if self.results[0].generated or self.results[0].trained_on_scenes:
                yield "generated scenes cannot contradict the paper"
            elif not self.claim.is_ours:
                yield "this is not the authors' recipe, so it does not contradict them"
        if sources := describe_other_code(self.results):
            yield f"it reads results from other code ({sources})"


def judge_claims(results: list[Result], bounds: Claims, study: str) -> list[Judgement]:
    """Judge each claim on each network and test set. Outdated results and sets of unknown objects do not count."""
    places = grouped((r for r in results if not r.outdated and r.experiment != "unknown"), lambda r: r.place)
    judgements = []
    for claim in CLAIMS:
        for place, of_place in places.items():
            # The paper shows results only for masks, and Kendall and Gal for regression too.
            if of_place[0].described_task.likelihood == "gaussian" and KENDALL_GAL not in claim.source:
                continue
            scores = Scores(of_place, bounds)
            comparisons = list(claim.comparisons(scores))
            seeds_needed = bounds.seeds if claim.compares_runs else 1
            verdict, why = judge(comparisons, seeds_needed)
            if verdict != "not run" or of_place[0].reporting.paper_tables:
                plain = [r for r in of_place if r.plain]
                reproduces = bool(plain) and is_reproduction(plain, study)
                failures = clear_failures(comparisons, seeds_needed)
                judgements.append(
                    Judgement(claim, place, verdict, why, comparisons, scores.read, study, reproduces, failures)
                )
    return judgements


def claims_table(judgements: list[Judgement]) -> Table:
    """Return a row for each statistic. The table for people has fewer columns, and no claim that was not run."""
    rows = [row for judgement in judgements for row in _rows(judgement)]
    stored = Table(
        "claims",
        "The claims, and the statistics behind each verdict",
        [Column(name, decimals=4) for name in rows[0]],
        [list(row.values()) for row in rows],
        NOTES,
        show_intervals=True,
        run_ids=tuple(dict.fromkeys(r.run_id for judgement in judgements for r in judgement.results)),
    )
    judged = [row for row in rows if row["finding"] != "not run"] or rows
    columns = [Column(HEADINGS.get(name, name), decimals=4) for name in SHOWN]
    for_people = replace(stored, columns=columns, rows=[[row[name] for name in SHOWN] for row in judged])
    return replace(stored, for_people=for_people)


def _rows(judgement: Judgement) -> Iterator[dict[str, Value]]:
    """Yield a row of claims.csv for each reading, but only one for a claim that was not run."""
    reason = judgement.reason
    for comparison in judgement.comparisons:
        for reading in comparison.readings:
            yield {
                "claim": judgement.claim.text,
                "made in": judgement.claim.source,
                "task": judgement.place.task,
                "why": reason,
                "statistic": reading.statistic,
                "value": reading.values.estimate,
                "must be": reading.requirement,
                "number of seeds": len(reading.values),
                "recipe": judgement.recipe,
                "data": judgement.data,
                "test set": judgement.place.dataset,
                "finding": judgement.verdict,
                "against the paper": "yes" if judgement.against_the_paper else "no",
                "control": judgement.claim.control,
                "role": "control" if comparison.is_control else "claim",
                "in the paper": reading.reported,
                "shows": reading.evidence(),
            }
            if judgement.verdict == "not run":
                return
