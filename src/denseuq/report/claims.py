"""The claims of the paper, and of Kendall and Gal, each as the statistics that would bear it out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import reduce
from itertools import product
from operator import add

from denseuq.config.experiments import Claims
from denseuq.report.results import BySeed, Result
from denseuq.report.verdicts import Part

ALEATORIC, EPISTEMIC = "mean_uncertainty_aleatoric", "mean_uncertainty_epistemic"


@dataclass
class Scores:
    """Those of one network on one test set. It notes which results were read."""

    results: list[Result]
    bounds: Claims
    read: list[Result] = field(default_factory=list)

    def __call__(self, metric: str, method: str = "", condition: str = "clean", calibrator: str = "") -> BySeed:
        wanted = method or self.bounds.method, condition, calibrator
        found = [r for r in self.results if (r.method, r.condition, r.calibrator) == wanted]
        self.read += found
        return BySeed.of(found, metric)

    def conditions(self, experiment: str) -> list[str]:
        found = (r for r in self.results if (r.experiment, r.method) == (experiment, self.bounds.method))
        return list(dict.fromkeys(r.condition for r in found))


@dataclass(frozen=True)
class Claim:
    text: str
    source: str
    parts: Callable[[Scores], Iterator[Part]]
    # Whether it compares separate trainings, whose luck shows only over several seeds.
    compares_runs: bool


CLAIMS: list[Claim] = []


def claim(
    text: str, source: str, *, compares_runs: bool = False
) -> Callable[[Callable[[Scores], Iterator[Part]]], None]:
    return lambda parts: CLAIMS.append(Claim(text, source, parts, compares_runs))


def _lead(score: Scores, first: str, second: str, margin: float) -> Part:
    return Part(f"mean F of {first} less {second}'s", score("mean_f", first) - score("mean_f", second), margin)


@claim("Dropout keeps accuracy", "Section 4.4.1", compares_runs=True)
def _dropout(score: Scores) -> Iterator[Part]:
    yield _lead(score, "md", "base", -score.bounds.accuracy_kept)


@claim("Several decoders (de) are less accurate than base", "Section 4.4.1", compares_runs=True)
def _decoders(score: Scores) -> Iterator[Part]:
    yield _lead(score, "base", "de", score.bounds.accuracy_lead)


@claim("The GAN leads the generative models", "Section 4.4.2", compares_runs=True)
def _gan(score: Scores) -> Iterator[Part]:
    for rival in "cvae", "abp", "ebm":
        yield _lead(score, "cgan", rival, score.bounds.accuracy_lead)


@claim("ABP and EBM give better maps than CVAE and GAN", "Section 4.4.2", compares_runs=True)
def _langevin(score: Scores) -> Iterator[Part]:
    for chained, rival in product(("abp", "ebm"), ("cvae", "cgan")):
        lead = score("error_auroc", chained) - score("error_auroc", rival)
        yield Part(f"error AUROC of {chained} less {rival}'s", lead, score.bounds.auroc_lead)


@claim("Aleatoric uncertainty sits on object boundaries", "Section 4.4.1")
def _boundaries(score: Scores) -> Iterator[Part]:
    share, bounds = score("boundary_share_aleatoric"), score.bounds
    yield Part(f"share of {bounds.method}'s aleatoric map near the true outline", share, bounds.boundary_share)
    yield Part("that share over the share of pixels there", share / score("boundary_area"), bounds.boundary_density)


@claim("Epistemic uncertainty covers less area than aleatoric", "Section 4.4.1")
def _extent(score: Scores) -> Iterator[Part]:
    ratio = score("extent_epistemic") / score("extent_aleatoric")
    yield Part(
        f"extent of {score.bounds.method}'s epistemic map over its aleatoric's", ratio, below=1 - score.bounds.change
    )


def _with_more_data(score: Scores, metric: str, name: str) -> tuple[str, BySeed]:
    least = next(iter(score.conditions("size")), "train-25%")
    ratio = score(metric, condition="train-100%") / score(metric, condition=least)
    return (
        f"{score.bounds.method}'s mean {name} on all training images, over that on {least.removeprefix('train-')}",
        ratio,
    )


@claim("Epistemic uncertainty falls with more data", "Section 1", compares_runs=True)
def _more_data(score: Scores) -> Iterator[Part]:
    yield Part(*_with_more_data(score, EPISTEMIC, "epistemic"), below=1 - score.bounds.change)


@claim("Aleatoric uncertainty stays as it is with more data", "Section 1", compares_runs=True)
def _irreducible(score: Scores) -> Iterator[Part]:
    yield Part(*_with_more_data(score, ALEATORIC, "aleatoric"), 1 - score.bounds.change, 1 + score.bounds.change)


def _under_shift(score: Scores, conditions: list[str], where: str) -> Iterator[Part]:
    def rise(metric: str) -> BySeed:
        ratios = [score(metric, condition=name) / score(metric, condition="uncorrupted") for name in conditions]
        return BySeed({seed: total / len(ratios) for seed, total in reduce(add, ratios).items()} if ratios else {})

    bound, method = 1 + score.bounds.change, score.bounds.method
    yield Part(f"{method}'s mean epistemic {where}, over that on the test set", rise(EPISTEMIC), bound)
    yield Part("the same for its mean aleatoric", rise(ALEATORIC), below=bound)


@claim("On corrupted images epistemic uncertainty rises, and aleatoric does not", "Section 5.2; Kendall and Gal")
def _corruption(score: Scores) -> Iterator[Part]:
    graded = [name for name in score.conditions("shift") if not name.startswith(("uncorrupted", "shifted-to-"))]
    severest = {name.partition("-")[0]: name for name in graded}
    return _under_shift(score, list(severest.values()), "under the severest corruptions")


@claim("On another data set epistemic uncertainty rises, and aleatoric does not", "Section 5.2; Kendall and Gal")
def _data_set_shift(score: Scores) -> Iterator[Part]:
    others = [name for name in score.conditions("shift") if name.startswith("shifted-to-")]
    names = " and ".join(name.removeprefix("shifted-to-") for name in others)
    return _under_shift(score, others, f"on {names or 'another set'}")


@claim("Dropping uncertain pixels raises precision", "Kendall and Gal")
def _precision(score: Scores) -> Iterator[Part]:
    gain = score("precision_certain") - score("precision")
    yield Part(
        f"{score.bounds.method}'s precision on certain pixels less that on all", gain, score.bounds.precision_gain
    )


def _head_spread(score: Scores, method: str) -> tuple[str, BySeed]:
    ratio = score("deviation_noise", method) / score("deviation_aleatoric", method)
    return f"deviation of {method}'s head over its aleatoric map's", ratio


@claim("The dual head collapses to a constant", "Section 3.1")
def _collapse(score: Scores) -> Iterator[Part]:
    yield Part(*_head_spread(score, "dual_head"), below=score.bounds.collapse)


@claim("The consistency loss cures that collapse", "Section 3.1")
def _cure(score: Scores) -> Iterator[Part]:
    yield Part(*_head_spread(score, "consistency"), score.bounds.collapse)
    agreement = score("correlation_aleatoric_noise", "consistency")
    yield Part("rank correlation of the two", agreement, score.bounds.head_correlation)


@claim("Distilled heads match sampling", "Section 3.2")
def _distilled(score: Scores) -> Iterator[Part]:
    for name, bound in ("total", score.bounds.total_correlation), ("epistemic", score.bounds.epistemic_correlation):
        agreement = score(f"correlation_teacher_{name}", "distilled")
        images = f", on {score.read[0].imitated:,} images" if score.read else ""
        yield Part(f"rank correlation of the {name} map with the teacher's{images}", agreement, bound)


def _dense_against(score: Scores, rival: str) -> Iterator[Part]:
    for metric in "ece", "nll":
        ratio = score(metric, calibrator="dense") / score(metric, calibrator=rival)
        statistic = f"{score.bounds.method}'s {metric.upper()} under dense, over that under {rival}"
        yield Part(statistic, ratio, below=1 - score.bounds.calibration_gain)


@claim("Dense calibration beats one temperature", "Sections 5.1 and 5.3")
def _dense(score: Scores) -> Iterator[Part]:
    return _dense_against(score, "temperature")


@claim("The uncertainty maps help calibration beyond what the logit does", "Section 5.3")
def _beyond_the_logit(score: Scores) -> Iterator[Part]:
    return _dense_against(score, "logit")
