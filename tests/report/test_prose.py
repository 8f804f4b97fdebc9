"""Every number in the prose of the findings is checked against its source.

Each function below writes the passages of one page that hold a number, with the number taken from a published study.
A page must hold each of its passages, and no number outside them. To quote a
new number, add its passage here. test_manual.py checks the tables of scores.
"""

import re
from functools import cache
from statistics import mean

import pytest
from published import plain_results, published_scores, rows_of, statistics_files
from support import ROOT

from denseuq.metrics.bootstrap import Estimate
from denseuq.report.results import BySeed

TEST_SETS = {"laptop": "DUTS-TE", "lidc": "LIDC-test", "camvid": "CamVid-test"}
TEST_SETS["lidc, long"] = TEST_SETS["lidc"]
WORDS = [
    "zero",
    "one",
    "two",
    "three",
    "four",
    "five",
    "six",
    "seven",
    "eight",
    "nine",
    "ten",
    "eleven",
    "twelve",
    "thirteen",
    "fourteen",
    "fifteen",
]
DIGITS = r"(?<![\w.])\d*\.?\d+"
NUMBER_WORDS = rf"\b(?:{'|'.join(WORDS[2:])}|\w+teen|\w+fold|twenty|thirty|hundred|half|twice|third|quarter|tenth)\b"


def page(name):
    return (ROOT / name).read_text("utf-8")


def quoted(value, decimals, factor=1):
    """Write a number, or an estimate with its interval, as the manual does. A factor of -1 turns a lead into a loss."""
    if isinstance(value, Estimate):
        low, high = sorted([factor * value.low, factor * value.high])
        return f"{quoted(value.value, decimals, factor)} ({quoted(low, decimals)}, {quoted(high, decimals)})"
    return re.sub(r"^(-?)0\.", r"\1.", f"{round(factor * value, decimals) + 0:.{decimals}f}")


def by_seed(study, method, metric):
    return [float(row["value"]) for row in published_scores(study)[TEST_SETS[study], method, metric]]


def score(study, method, metric):
    return mean(by_seed(study, method, metric))


def methods_of(study, seeds=None):
    """Return the study's methods, or those that have that many seeds."""
    rows = {method: rows for (_, method, metric), rows in published_scores(study).items() if metric == "nll"}
    return [method for method in rows if seeds in (None, len(rows[method]))]


@cache
def _runs(study, method):
    name, _, variant = study.partition(", ")
    return plain_results(name, f"evaluate/*/{variant or '*'}/{method}/*")


def paired(study, method, metric):
    """Return a score's replicates, whose differences and ratios have paired intervals."""
    return BySeed.of(_runs(study, method), metric)


def lead_in_error_ap(method):
    return (paired("laptop", method, "error_ap") - paired("laptop", "base", "error_ap")).estimate


def statistic(study, name, claim=""):
    """Return an estimate from the study's table of claims."""
    rows = rows_of(f"{study}/tables/claims.csv")
    row = next(row for row in rows if row["statistic"] == name and row["claim"].startswith(claim))
    return Estimate(*(float(row[f"value{end}"]) for end in ("", " low", " high")))


def higher_bound():
    return statistic("cases", "mean bound on base's Dice less one bound for all")


SAMPLERS = ("md", "ensemble", "bootstrap")


def shares_of_the_change():
    return [statistic("more-data", f"{method}'s mean epistemic over the mean change") for method in SAMPLERS]


def more_data_passages():
    def behind_the_entropy(method):
        name = f"AP for overturned pixels of {method}'s epistemic map less its total map's"
        return quoted(statistic("more-data", name), 3, -1)

    images = statistics_files("more-data")[1]["resolved"]["experiments"]["few_images"]
    return [
        f"trained on {images} photographs",
        "is {} for dropout, {} for an ensemble, and {} for".format(
            *(quoted(each, 2) for each in shares_of_the_change())
        ),
        "entropy by {}, the ensemble by {}, and the bootstrap by {}".format(*map(behind_the_entropy, SAMPLERS)),
    ]


def ece_under_one_temperature(study):
    wanted = "base", "calibrated-temperature", "ece"
    rows = (
        row for row in rows_of(f"{study}/metrics.csv") if (row["method"], row["condition"], row["metric"]) == wanted
    )
    return quoted(mean(float(row["value"]) for row in rows), 3)


def calibration_passages():
    def ratio(name):
        return quoted(statistic("calibration", name), 2)

    over_base, over_even = (ratio(f"ECE of guided over {rival}'s") for rival in ("base", "smoothed"))
    corrupted = ratio("NLL of guided under the severest corruptions over smoothed's")
    return [
        f"is {over_base} times that of `base`, and {over_even} times that of even",
        f"corruptions, the NLL of `guided` is {corrupted} times",
    ]


def gain_in_correlation():
    correlations = {name: score("lidc", name, "annotator_correlation_aleatoric") for name in methods_of("lidc")}
    return quoted(max(correlations.values()) - correlations["base"], 2)


@cache
def readme_passages():
    usual, plain = (score("lidc", name, "annotator_correlation_aleatoric") for name in ("base_paper_loss", "base"))
    novelty, entropy = (
        float(published_scores("camvid")["RoadAnomaly", "base", f"unknown_ap_{kind}"][0]["value"])
        for kind in ("novelty", "total")
    )
    shares = [share.value for share in shares_of_the_change()]
    return [
        f"disagreement is {quoted(usual, 2)} under the usual",
        f"{quoted(plain, 2)} with plain cross-entropy",
        f"mean is {quoted(min(shares), 2)} to {quoted(max(shares), 2)} of that change",
        f"on average {quoted(higher_bound().value, 2)} higher",
        f"average precision of {quoted(novelty, 2)}, where entropy has {quoted(entropy, 2)}",
    ]


def findings_passages():
    dropout = statistic("laptop", "adaptive F of md less base's")
    dense = statistic("paper-small", "md's mean F under dense, less that without")
    below_abp = statistic("laptop", "mean F of cgan less abp's")
    gain_in_miou = paired("camvid", "logit_noise", "miou") - paired("camvid", "base", "miou")
    lead_in_ged = paired("lidc, long", "base", "ged") - paired("lidc, long", "mixture", "ged")
    (lidc_seeds,) = {len(by_seed("lidc, long", name, "ged")) for name in methods_of("lidc, long")}
    over_edge = paired("laptop", "base", "error_ap") - paired("laptop", "base", "error_ap_control_edge")
    best = max(methods_of("laptop", 5), key=lambda name: score("laptop", name, "error_ap"))
    (samples,) = {name.split()[0] for name in rows_of("lidc/tables/annotators_binary.csv")[0] if "samples:" in name}
    images = published_scores("laptop")["DUTS-TE", "base", "nll"][0]["n"]
    return [
        f"lowers adaptive F by {quoted(dropout, 3, -1)}",
        f"lowers mean F by {quoted(dense.value, 3, -1)}",
        f"{quoted(below_abp, 3, -1)} below ABP's",
        f"DINOv2-base and {WORDS[len(by_seed('camvid', 'md', 'miou'))]} seeds",
        f"that of `logit_noise`, is {quoted(gain_in_miou.estimate, 3)} of mIoU",
        *more_data_passages(),
        *calibration_passages(),
        f"already gives {quoted(score('camvid', 'base', 'precision_kept_90_control_edge'), 3)}",
        f"takes the ECE of `base` to {ece_under_one_temperature('camvid')}",
        f"compared {samples} sampled masks",
        f"a mean of {WORDS[lidc_seeds]} seeds",
        f"gains only {gain_in_correlation()} on the plain entropy",
        f"leads the control by {quoted(lead_in_ged.estimate, 3)}",
        f"leads the outline by {quoted(over_edge.estimate, 2)} of error AP",
        f"dropout adds {quoted(lead_in_error_ap('md'), 3)}",
        f"five seeds, the largest gain is {quoted(lead_in_error_ap(best), 3)}, for `{best}`",
        f"Our {images} images of DUTS-TE",
        f"the mean bound rises by {quoted(higher_bound(), 2)}",
        "queue has {} times".format(quoted(statistic("cases", "AURC of whole cases of ensemble over base's"), 2)),
        "95% intervals",
    ]


def prose_of(name):
    """Return a page without its links' addresses and its tables of scores. Of the README, only the findings."""
    text = page(name)
    if name == "README.md":
        text = text.partition("\n## Findings\n")[2].partition("\n## ")[0]
    text = re.sub(r"(?m)^\| Study \| Test set \| Method \|.*\n(\|.*\n?)+", "", text)
    text = re.sub(r"(?s)## Measured outside the studies.*?(?=## )", "", text)  # it says that no statistics back it
    # The last column of this table counts trials that were never published.
    start, heading, table = text.partition("| Test set | Published in |")
    text = start + heading + re.sub(r"(?m)\|[^|\n]*\|$", "|", table)
    return re.sub(r"\[(.*?)\]\(.*?\)", r"\1", text)


def mistakes(prose, passages, number=DIGITS):
    """Return each passage that the prose lacks, and each number outside the passages."""
    found = []
    for passage in passages:
        prose, count = re.subn(rf"(?<![\w.-]){re.escape(passage)}(?!\.?\d)", "…", prose)
        if not count:
            found.append(f"the page should say: {passage}")
    prose = re.sub(r"`.*?`", "…", prose)
    for match in re.finditer(number, prose, re.IGNORECASE):
        found.append(f"nothing checks the {match[0]} in: {prose[max(match.start() - 30, 0) : match.end() + 30]}")
    return found


def readme_mistakes(prose):
    return mistakes(prose, readme_passages(), f"{DIGITS}|{NUMBER_WORDS}")


def test_every_number_in_the_readmes_findings_is_right():
    assert readme_mistakes(prose_of("README.md")) == []


def test_every_number_in_the_prose_of_the_findings_is_right():
    assert mistakes(prose_of("docs/findings.md"), findings_passages()) == []


def test_a_change_to_any_digit_of_the_readmes_findings_is_found():
    prose = prose_of("README.md")
    before = readme_mistakes(prose)
    digits = [place for number in re.finditer(DIGITS, prose) for place in range(*number.span()) if prose[place] != "."]
    assert len(digits) > 10
    for place in digits:
        assert readme_mistakes(f"{prose[:place]}{(int(prose[place]) + 1) % 10}{prose[place + 1 :]}") not in ([], before)


@pytest.mark.parametrize("sentence", ["Dropout gains .02.", "It is 3 times as fast.", "Six methods do so."])
def test_a_new_number_in_the_readmes_findings_is_found(sentence):
    prose = prose_of("README.md")
    assert len(readme_mistakes(prose + sentence)) == len(readme_mistakes(prose)) + 1
