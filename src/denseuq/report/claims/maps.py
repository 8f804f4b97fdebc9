"""Section 4.4 claims what the maps show, and whose are better. Kendall and Gal claim that they raise precision."""

from collections.abc import Iterator
from itertools import product

from denseuq.report.claims.accuracy import GENERATIVE
from denseuq.report.results import COLLAPSED_BELOW
from denseuq.report.verdicts import KENDALL_GAL, Comparison, Reading, Scores, claim, control, needs
from denseuq.report.wording import difference, level, ratio

WHITE_NOISE = "white_noise"  # the method
# The first is ours, and the others are the paper's (Eq. 42-44).
MAP_SCORES = {
    "error_auroc": "error AUROC",
    "pavpu": "PAvPU",
    "p_accurate_certain": "p(accurate|certain)",
    "p_uncertain_inaccurate": "p(uncertain|inaccurate)",
}
RANKING_SCORES = {"error_auroc": "error AUROC", "error_ap": "error AP"}
LANGEVIN = ("abp", "ebm")
AMORTISED = ("cvae", "cgan")
ON_THE_LOGITS = "white noise on the logits"
THE_EDGES = "dropping the pixels at the predicted edges"


def better_map(score: Scores, first: str, second: str, kind: str = "") -> list[Reading]:
    """Return readings that say that the total map of `first` beats that of `second`, or its map of that `kind`.

    The paper's scores reward a faint map, so they compare only totals, which share a scale.
    """
    suffix = f"_{kind}" if kind else ""
    of_map = f"the {kind} map of " if kind else ""
    return [
        Reading(
            f"{name} of {of_map}{first} less {second}'s",
            difference(f"the {name} of {first}'s {kind or 'total'} map", f"that of {second}"),
            score(metric + suffix, first) - score(metric + suffix, second),
            score.bounds.auroc_lead,
            null=0,
        )
        for metric, name in (RANKING_SCORES if kind else MAP_SCORES).items()
    ]


def finds_errors(score: Scores, method: str, kind: str = "total") -> Reading:
    """Return a reading that says that the map finds errors, which neither a constant nor a random map does."""
    metric = "error_auroc" if kind == "total" else f"error_auroc_{kind}"
    lead = score(metric, method) - score("error_auroc_control_random", method)
    subject = f"error AUROC of {method}'s {kind} map"
    words = difference(f"the {subject}", "that of a random map")
    return Reading(f"{subject} less a random map's", words, lead, score.bounds.auroc_lead, null=0)


@claim("ABP and EBM give better maps than CVAE and GAN", "Section 4.4.2", "a random map", compares_runs=True)
def _better_maps(score: Scores) -> Iterator[Comparison]:
    for method, rival in product(LANGEVIN, AMORTISED):
        denial = f"{GENERATIVE[method]} gives no better maps than {GENERATIVE[rival]}"
        yield needs(*better_map(score, method, rival), denial=denial)
    yield from (control(finds_errors(score, method)) for method in LANGEVIN)


@claim(
    "ABP and EBM collapse less than CVAE and GAN", "Section 4.4.2", "a latent that is only noise", compares_runs=True
)
def _less_collapse(score: Scores) -> Iterator[Comparison]:
    for method, rival in product(LANGEVIN, AMORTISED):
        lead = score("latent_share", method) - score("latent_share", rival)
        words = difference(f"the latent share of {method}", f"that of {rival}")
        reading = Reading(f"latent share of {method} less {rival}'s", words, lead, COLLAPSED_BELOW, null=0)
        yield needs(reading, denial=f"{GENERATIVE[method]} makes no more use of its latent than {GENERATIVE[rival]}")
    for method in LANGEVIN:
        statistic = f"posterior gain of {method}"
        gain = score.in_training("posterior_gain", method)
        yield control(Reading(statistic, level(f"the {statistic}"), gain, COLLAPSED_BELOW, null=0))


@claim("Aleatoric uncertainty sits on object boundaries", "Section 4.4.1", "a constant map")
def _boundaries(score: Scores) -> Iterator[Comparison]:
    share = score("boundary_share_aleatoric")
    bounds = score.bounds
    statistic = f"share of {bounds.method}'s aleatoric map near the true outline"
    reading = Reading(statistic, level(f"the {statistic}"), share, bounds.boundary_share, null=0)
    yield needs(reading, denial="little aleatoric uncertainty sits on object boundaries")
    density = share / score("boundary_area")
    words = ratio(f"the {statistic}", "that of a constant map")
    reading = Reading("that share over a constant map's", words, density, bounds.boundary_density, null=1)
    yield needs(reading, denial="aleatoric uncertainty is no denser on object boundaries than elsewhere")


@claim("Epistemic uncertainty covers less area than aleatoric", "Section 4.4.1", ON_THE_LOGITS)
def _extent(score: Scores) -> Iterator[Comparison]:
    method = score.bounds.method
    bound = 1 - score.bounds.change
    own = score("extent_epistemic") / score("extent_aleatoric")
    of_noise = score("extent_epistemic", WHITE_NOISE) / score("extent_aleatoric", WHITE_NOISE)
    words = ratio(f"the extent of {method}'s epistemic map", "that of its aleatoric map")
    reading = Reading(f"extent of {method}'s epistemic map over its aleatoric's", words, own, below=bound, null=1)
    yield needs(reading, denial="epistemic uncertainty covers no less area than aleatoric")
    words = ratio("that ratio", f"that of {WHITE_NOISE}")
    yield control(Reading(f"that ratio over {WHITE_NOISE}'s", words, own / of_noise, below=bound, null=1))


@claim("Epistemic uncertainty marks hard regions", "Section 4.4.1", ON_THE_LOGITS)
def _hard_regions(score: Scores) -> Iterator[Comparison]:
    method = score.bounds.method
    subject = f"p(accurate|certain) of {method}'s epistemic map"
    words = difference(f"the {subject}", "that of a constant map")
    on_patches = Reading(f"{subject} less a constant map's", words, score("p_accurate_gain_epistemic"), 0, null=0)
    denial = "epistemic uncertainty does not mark hard regions"
    yield needs(finds_errors(score, method, "epistemic"), on_patches, denial=denial)
    yield control(*better_map(score, method, WHITE_NOISE, "epistemic"))


def _fewer_errors(score: Scores, method: str, kind: str, rival: str, bound: float) -> Reading:
    """Return a map's AURC over a control's. The AURC is the area over Kendall and Gal's curve of precision."""
    share = score("aurc" if kind == "total" else f"aurc_{kind}", method) / score(f"aurc_control_{rival}", method)
    subject = f"AURC of {method}'s {kind} map"
    reference = f"that of the {rival} control"
    return Reading(f"{subject} over {reference}", ratio(f"the {subject}", reference), share, below=bound, null=1)


@claim("Dropping uncertain pixels raises precision", KENDALL_GAL, THE_EDGES)
def _precision(score: Scores) -> Iterator[Comparison]:
    method = score.bounds.method
    bound = score.bounds.precision_gain
    readings = []
    if gain := score("precision_certain") - score("precision"):
        words = difference(f"the precision of {method} on certain pixels", "that on all pixels")
        readings.append(Reading(f"{method}'s precision on certain pixels less that on all", words, gain, bound, null=0))
    readings.append(_fewer_errors(score, method, "total", "random", 1 - score.bounds.change))
    subject = f"p(accurate|certain) of {method}"
    words = difference(f"the {subject}", "that of a constant map")
    readings.append(Reading(f"{subject} less a constant map's", words, score("p_accurate_gain"), bound, null=0))
    yield needs(*readings, denial="dropping uncertain pixels does not raise precision")
    yield control(_fewer_errors(score, method, "total", "edge", 1))


@claim("Dropping pixels of high learnt variance raises precision", KENDALL_GAL, THE_EDGES)
def _precision_by_variance(score: Scores) -> Iterator[Comparison]:
    # There is no reading on patches, since PAvPU needs a largest value, and a variance of logits has none.
    method = score.bounds.variance_method
    reading = _fewer_errors(score, method, "noise", "random", 1 - score.bounds.change)
    yield needs(reading, denial="dropping pixels of high learnt variance does not raise precision")
    yield control(_fewer_errors(score, method, "noise", "edge", 1))


CLAIMS = [_better_maps, _less_collapse, _boundaries, _extent, _hard_regions, _precision, _precision_by_variance]
