"""These are the caveats that follow from a study's records. Each is a sentence or two in Markdown."""

from collections import Counter
from collections.abc import Iterator

from denseuq.data.catalogue import official_pairs
from denseuq.report.formats import markdown_text
from denseuq.report.readme.facts import Facts, listed, named
from denseuq.report.tables import is_reproduction
from denseuq.work import grouped

# With fewer groups than this, a bootstrap has little to draw from.
FEW_GROUPS = 20


def caveats(facts: Facts) -> list[str]:
    """Return the author's notes, and then every caveat that the records give."""
    computed = (_recipe, _samples, _copies, _seeds, _groups, _precision, _code, _warnings)
    return [*facts.notes, *(text for caveat in computed for text in caveat(facts))]


def _recipe(facts: Facts) -> Iterator[str]:
    if not is_reproduction(facts.plain, facts.name):
        yield "The recipe or the data is not the paper's, so no result here contradicts the paper."
    if any(r.generated for r in facts.results):
        yield "Scores on generated scenes say little about real images."
    if encoders := sorted({record.pretrained["name"] for record in facts.records if record.pretrained}):
        names = listed(map(markdown_text, encoders))
        yield f"The pretrained weights ({names}) were learnt elsewhere, perhaps also from these test images."


def _samples(facts: Facts) -> Iterator[str]:
    """Yield a sentence on the sets of which the study read only a part."""
    limit = facts.params["resolved"]["studies"][facts.name].get("limit", {})
    samples = []
    for (_, dataset), sides in facts.splits.items():
        count = sum(sides.values())
        if whole := official_pairs(dataset):
            if count < whole:
                samples.append(f"`{dataset}` ({count:,} of {whole:,})")
        elif count == limit.get("test" if "test" in sides else "train"):
            samples.append(f"`{dataset}` (at most {count:,})")
    if samples:
        yield f"The study takes a sample of {listed(samples)}, so its scores do not compare with those on whole sets."


def _copies(facts: Facts) -> Iterator[str]:
    """Yield a sentence for each task that has test images among its training images."""
    for task, results in grouped((r for r in facts.plain if r.leaks and not r.outdated), lambda r: r.task).items():
        counts = listed(f"{len(r.leaks)} of `{r.dataset}`" for r in results)
        text = f"Some test images are also training images: {counts}."
        if (facts.tables / f"leakfree_{task}.md").exists():
            text += f" [A further table](tables/leakfree_{task}.md) leaves them out."
        yield text


def _seeds(facts: Facts) -> Iterator[str]:
    rows = grouped(facts.results, lambda r: (r.place, r.method, r.experiment, r.condition))
    single = [runs[0] for runs in rows.values() if len({r.seed for r in runs}) == 1]
    luck = "their intervals leave out the variation between trainings"
    if len(single) == len(rows):
        yield f"All rows have one seed, so {luck}."
        return
    if any(not r.experiment for r in single):
        yield f"Some rows of the main scores have one seed, so {luck}."
    if experiments := [r.experiment for r in single if r.experiment]:
        yield f"Some rows of the experiments ({named(experiments)}) have one seed, so {luck}."


def _groups(facts: Facts) -> Iterator[str]:
    """Yield what limits the intervals on the test sets that have groups."""
    for dataset, groups in {r.dataset: r.groups for r in facts.plain if r.groups}.items():
        if groups < FEW_GROUPS:
            yield f"The intervals on `{dataset}` resample only {groups} groups of images, so they are rough."
        # Release 0.2 stored an experiment's statistics without their groups. A set that is shifted to has its own.
        probed = [r for r in facts.results if r.experiment and not r.condition.startswith("shifted-to-")]
        if any(r.dataset == dataset and not r.groups for r in probed):
            yield f"The experiments on `{dataset}` resample images and not groups, so their intervals are too narrow."


def _precision(facts: Facts) -> Iterator[str]:
    sampling = facts.records_of("infer", "probe")
    if rounded := sum("bfloat16" in record.device for record in sampling):
        jobs = "The networks" if rounded == len(sampling) else f"{rounded} of the {len(sampling)} jobs that sample"
        yield f"{jobs} predicted in bfloat16, so `denseuq predict`, which uses float32, may give other scores."


def _code(facts: Facts) -> Iterator[str]:
    """Yield a sentence for each way in which the results are not those of one committed code."""
    for code, results in grouped((r for r in facts.results if r.from_other_code), lambda r: r.code).items():
        places = grouped(results, lambda r: r.variant)
        methods = "; ".join(f"{named(r.method for r in own)} on `{variant}`" for variant, own in places.items())
        yield f"Some results come from other code (`{code}`) than the rest of the study: {methods}."
    if outdated := [r.method for r in facts.results if r.outdated]:
        yield f"Some rows of {named(outdated)} are outdated: their settings, code or data have changed since."
    if stages := [record.stage for record in facts.records if record.git and record.git.dirty]:
        yield f"Some jobs ({len(stages)}, of {named(stages)}) ran with changes that were not committed."
    reasons = Counter(record.accepted[-1].reason for record in facts.records if record.accepted)
    for reason, count in reasons.items():
        yield f"Some jobs ({count}) were kept after a change to the code, with the reason “{markdown_text(reason)}”."


def _warnings(facts: Facts) -> Iterator[str]:
    """Yield each distinct warning that scoring gave."""
    yield from dict.fromkeys(f"`{r.dataset}`: {markdown_text(text)}" for r in facts.plain for text in r.warnings)
