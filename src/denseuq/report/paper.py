"""These are the scores that Zhang et al. (2021) print, and the ways in which we depart from them."""

import csv
from functools import cache
from importlib.resources import files
from statistics import fmean

# The `paper` recipe departs from the authors' code in these ways.
DEPARTURES = (
    "As the paper says, and unlike its code: 30 epochs (50), five decoders (three), and z of 8 dimensions (32).",
    "The adversarial term trains the generator; the code computes it on a detached prediction.",
    "ABP descends the loss, with the prior, from a stored z; the code ascends it, without either.",
    "The CVAE has one decoder; the code has two, and tests the one that never saw a posterior z.",
    "Gradients of discriminators and energies are cleared at each step; the code lets them add up.",
    "The structure loss's edge weights act on both of its terms; in the code they miss the cross-entropy.",
    "Training masks get no salt-and-pepper noise, and every method trains with batches of 8.",
    "The encoder starts from microsoft/resnet-50, not from torchvision's ImageNet V1 weights.",
    "The learning rate rises to 5e-4 and falls again; the code's constant 2.5e-5 is far too slow for those weights.",
    "2% of the training set is held out for validation.",
)


def reported_lead(task: str, dataset: str, first: str, second: str) -> float | None:
    """Return the paper's F of `first` less that of `second`. For a set that it lacks, average over the task's sets."""
    scores = paper_scores()
    printed = [name for of_task, method, name, metric in scores if (of_task, method, metric) == (task, first, "mean_f")]
    sets = [dataset] if dataset in printed else printed
    leads = [scores[task, first, name, "mean_f"] - scores[task, second, name, "mean_f"] for name in sets]
    return round(fmean(leads), 4) if leads else None


@cache
def paper_scores() -> dict[tuple[str, str, str, str], float]:
    """Return the scores of Tables 1-4, by task, method, data set and metric."""
    rows = csv.DictReader(files("denseuq.report").joinpath("paper_scores.csv").read_text("utf-8").splitlines())
    return {(r["task"], r["method"], r["dataset"], m): float(r[m]) for r in rows for m in ("mean_f", "mae")}
