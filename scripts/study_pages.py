"""Write the page of each published study, and their index results/README.md. It needs no data, and takes seconds.

python scripts/study_pages.py
"""

from collections.abc import Iterable
from contextlib import chdir
from pathlib import Path

from denseuq.files import write_text
from denseuq.report.claims import CLAIMS
from denseuq.report.formats import markdown_table
from denseuq.report.judgements import ONE_TRAINING
from denseuq.report.readme.page import stored_verdicts
from denseuq.study.layout import Layout
from denseuq.study.readme import read_notes, readme_text
from denseuq.work import grouped

ROOT = Path(__file__).parents[1]
INDEX = """\
<!-- Written by scripts/study_pages.py. Edits here are lost, so put yours into results/notes.yaml. -->

# The published studies

Each study's page gives its data, its caveats, its verdicts and its main scores. [Findings](../docs/findings.md) says \
what they add up to, and [Audit](../docs/audit.md) how to check any number.

{studies}

Git holds each table as Markdown and as CSV. `snakemake --cores 1 --config study=NAME -- summaries` also writes it as \
LaTeX, and adds the plots and `report.html`.

## Every verdict

[The reference](../docs/reference/claims.md) says how a claim is judged. A † marks a verdict that rests on one training.

{verdicts}
"""
Row = dict[str, str]


def pages() -> dict[Path, str]:
    """Return the text of each page by its path in the project."""
    with chdir(ROOT):
        layouts = [Layout(path.parent.name) for path in sorted(Path("results").glob("*/published.json"))]
        studies = [[f"[`{each.study}`]({each.study}/README.md)", first_sentence(each.study)] for each in layouts]
        index = INDEX.format(studies=markdown_table(["study", "what it is"], studies), verdicts=verdict_table(layouts))
        return {Path("results/README.md"): index} | {layout.readme: readme_text(layout) for layout in layouts}


def first_sentence(study: str) -> str:
    """Return the first sentence of what the notes say about a study."""
    return read_notes(study).about.strip().partition(". ")[0].removesuffix(".") + "."


def verdict_table(layouts: list[Layout]) -> str:
    """Return a row for each claim that any study judged, with the studies under their verdicts."""
    stored = [row | {"study": each.study} for each in layouts for row in stored_verdicts(each.results / "tables")]
    rows = []
    for claim in CLAIMS:
        verdicts = grouped((row for row in stored if row["claim"] == claim.text), lambda row: row["finding"])
        if not verdicts:
            continue
        supported = places(verdicts.pop("supported", ()))
        undecided = places(verdicts.pop("inconclusive", ()))
        others = " ".join(f"*{verdict.capitalize()}:* {places(found)}." for verdict, found in verdicts.items())
        rows.append([claim.text, supported, others, undecided])
    return markdown_table(["claim", "supported", "otherwise decided", "inconclusive"], rows)


def places(verdicts: Iterable[Row]) -> str:
    """Return the studies of these verdicts, each with its test sets if it has several."""
    texts = []
    for study, own in grouped(verdicts, lambda row: row["study"]).items():
        sets = ", ".join(row["place"] + ("†" if ONE_TRAINING in row["why"] else "") for row in own)
        texts.append(f"`{study}` on {sets}" if own[0]["place"] else f"`{study}`{sets}")
    return "; ".join(texts)


if __name__ == "__main__":
    for path, text in pages().items():
        write_text(ROOT / path, text)
