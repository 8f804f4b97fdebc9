"""Section 4.4 claims what the maps show, and whose are better."""

from collections.abc import Iterator
from itertools import product

from denseuq.report.claims.claim import (
    KENDALL_GAL,
    WHITE_NOISE,
    Scores,
    Topic,
    better_map,
    control,
    finds_errors,
    needs,
)
from denseuq.report.results import COLLAPSED_BELOW
from denseuq.report.verdicts import Comparison, Reading

CLAIMS = Topic()
LANGEVIN = ("abp", "ebm")
AMORTISED = ("cvae", "cgan")
ON_THE_LOGITS = "white noise on the logits"
THE_EDGES = "dropping the pixels at the predicted edges"


@CLAIMS.claim("ABP and EBM give better maps than CVAE and GAN", "Section 4.4.2", "a random map", compares_runs=True)
def _better_maps(score: Scores) -> Iterator[Comparison]:
    yield from (needs(*better_map(score, method, rival)) for method, rival in product(LANGEVIN, AMORTISED))
    yield from (control(finds_errors(score, method)) for method in LANGEVIN)


@CLAIMS.claim(
    "ABP and EBM collapse less than CVAE and GAN", "Section 4.4.2", "a latent that is only noise", compares_runs=True
)
def _less_collapse(score: Scores) -> Iterator[Comparison]:
    for method, rival in product(LANGEVIN, AMORTISED):
        lead = score("latent_share", method) - score("latent_share", rival)
        yield needs(Reading(f"latent share of {method} less {rival}'s", lead, COLLAPSED_BELOW, null=0))
    for method in LANGEVIN:
        gain = score.in_training("posterior_gain", method)
        yield control(Reading(f"posterior gain of {method}", gain, COLLAPSED_BELOW, null=0))


@CLAIMS.claim("Aleatoric uncertainty sits on object boundaries", "Section 4.4.1", "a constant map")
def _boundaries(score: Scores) -> Iterator[Comparison]:
    share = score("boundary_share_aleatoric")
    bounds = score.bounds
    statistic = f"share of {bounds.method}'s aleatoric map near the true outline"
    yield needs(Reading(statistic, share, bounds.boundary_share, null=0))
    density = share / score("boundary_area")
    yield needs(Reading("that share over a constant map's", density, bounds.boundary_density, null=1))


@CLAIMS.claim("Epistemic uncertainty covers less area than aleatoric", "Section 4.4.1", ON_THE_LOGITS)
def _extent(score: Scores) -> Iterator[Comparison]:
    method = score.bounds.method
    bound = 1 - score.bounds.change
    own = score("extent_epistemic") / score("extent_aleatoric")
    of_noise = score("extent_epistemic", WHITE_NOISE) / score("extent_aleatoric", WHITE_NOISE)
    yield needs(Reading(f"extent of {method}'s epistemic map over its aleatoric's", own, below=bound, null=1))
    yield control(Reading(f"that ratio over {WHITE_NOISE}'s", own / of_noise, below=bound, null=1))


@CLAIMS.claim("Epistemic uncertainty marks hard regions", "Section 4.4.1", ON_THE_LOGITS)
def _hard_regions(score: Scores) -> Iterator[Comparison]:
    method = score.bounds.method
    statistic = f"p(accurate|certain) of {method}'s epistemic map less a constant map's"
    on_patches = Reading(statistic, score("p_accurate_gain_epistemic"), 0, null=0)
    yield needs(finds_errors(score, method, "epistemic"), on_patches)
    yield control(*better_map(score, method, WHITE_NOISE, "epistemic"))


def _fewer_errors(score: Scores, method: str, kind: str, rival: str, bound: float) -> Reading:
    """Return a map's AURC over a control's. The AURC is the area over Kendall and Gal's curve of precision."""
    ratio = score("aurc" if kind == "total" else f"aurc_{kind}", method) / score(f"aurc_control_{rival}", method)
    return Reading(f"AURC of {method}'s {kind} map over that of the {rival} control", ratio, below=bound, null=1)


@CLAIMS.claim("Dropping uncertain pixels raises precision", KENDALL_GAL, THE_EDGES)
def _precision(score: Scores) -> Iterator[Comparison]:
    method = score.bounds.method
    bound = score.bounds.precision_gain
    readings = [
        _fewer_errors(score, method, "total", "random", 1 - score.bounds.change),
        Reading(f"p(accurate|certain) of {method} less a constant map's", score("p_accurate_gain"), bound, null=0),
    ]
    if of_masks := score("precision_certain") - score("precision"):
        readings.insert(0, Reading(f"{method}'s precision on certain pixels less that on all", of_masks, bound, null=0))
    yield Comparison(readings)
    yield control(_fewer_errors(score, method, "total", "edge", 1))


@CLAIMS.claim("Dropping pixels of high learnt variance raises precision", KENDALL_GAL, THE_EDGES)
def _precision_by_variance(score: Scores) -> Iterator[Comparison]:
    # There is no reading on patches, since PAvPU needs a largest value, and a variance of logits has none.
    method = score.bounds.variance_method
    yield needs(_fewer_errors(score, method, "noise", "random", 1 - score.bounds.change))
    yield control(_fewer_errors(score, method, "noise", "edge", 1))
