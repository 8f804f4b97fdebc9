"""Print the verdicts of all published studies as one Markdown table, which docs/results.md holds.

python scripts/claims.py
"""

import csv
from collections.abc import Iterable
from pathlib import Path

from denseuq.report.claims import CLAIMS
from denseuq.report.judgements import ONE_TRAINING
from denseuq.work import grouped

RESULTS = Path(__file__).parents[1] / "results"
HEADINGS = ("Claim", "Supported", "Otherwise decided", "Inconclusive")
Row = dict[str, str]


def published_rows() -> list[Row]:
    rows = []
    for path in sorted(RESULTS.glob("*/tables/claims.csv")):
        study = path.parents[1]
        if (study / "published.json").exists():
            with path.open(encoding="utf-8", newline="") as file:
                rows += [row | {"study": study.name} for row in csv.DictReader(file) if row["finding"] != "not run"]
    return rows


def place_names(rows: list[Row]) -> dict[tuple[str, str], str]:
    """Return a name for each recipe and test set. A test set or a network is named only where there are several."""
    places = {(row["recipe"], row["test set"]): row["study"] for row in rows}
    names = {}
    for (recipe, test_set), study in places.items():
        siblings = [place[1] for place, other in places.items() if other == study]
        variant = recipe.removeprefix(study) if siblings.count(test_set) > 1 else ""
        names[recipe, test_set] = test_set + variant if len(siblings) > 1 else ""
    return names


def table(rows: list[Row]) -> str:
    names = place_names(rows)

    def places(found: Iterable[Row]) -> str:
        texts = []
        for study, own in grouped(found, lambda row: row["study"]).items():
            marks = {names[row["recipe"], row["test set"]]: "†" if ONE_TRAINING in row["why"] else "" for row in own}
            sets = ", ".join(name + mark for name, mark in marks.items())
            texts.append(f"`{study}` on {sets}" if any(marks) else f"`{study}`{sets}")
        return "; ".join(texts)

    lines = [HEADINGS]
    for claim in CLAIMS:
        verdicts = grouped((row for row in rows if row["claim"] == claim.text), lambda row: row["finding"])
        if not verdicts:
            continue
        supported, undecided = (places(verdicts.pop(verdict, ())) for verdict in ("supported", "inconclusive"))
        others = " ".join(f"*{verdict.capitalize()}:* {places(found)}." for verdict, found in verdicts.items())
        lines.append((claim.text, supported, others, undecided))
    head, *body = (f"| {' | '.join(cells)} |" for cells in lines)
    return "\n".join([head, "|---" * len(HEADINGS) + "|", *body])


if __name__ == "__main__":
    print(table(published_rows()))
