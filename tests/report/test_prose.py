"""Every number in the prose of the findings is checked against its source.

Each function below writes the passages of one page that hold a number, with the number taken from a published study,
or from the one page that is its home. A page must hold each of its passages, and no number outside them. To quote a
new number, add its passage here. test_manual.py checks the tables of scores.
"""

import re
from functools import cache
from statistics import mean

import pytest
from published import plain_results, published_scores, rows_of, statistics_files
from support import ROOT

from denseuq.metrics.bootstrap import Estimate
from denseuq.metrics.statistics import read_statistics
from denseuq.report.results import BySeed

TEST_SETS = {"laptop": "DUTS-TE", "lidc": "LIDC-test", "camvid": "CamVid-test"}
TEST_SETS["lidc, long"] = TEST_SETS["lidc"]
LATENT_METHODS = ("abp", "ebm", "cgan", "ssn", "bcvae", "cvae", "mixture")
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


def from_page(name, pattern):
    """Return what the pattern's group matches on the page that is the home of a measurement outside the studies."""
    (found,) = re.findall(pattern, page(name))
    return found


def level_sets():
    return from_page("docs/results.md", r"They have a GED of (\S+ \(.*?\))")


def level_with_the_level_sets():
    """Return the latent methods whose GED is level with that of the level sets, and the leads of the others."""
    table = page("docs/results.md").partition("| Method, less the level sets |")[2]
    gaps = {name: re.search(rf"`{name}` \| (\S+) \((\S+), (\S+)\)", table).groups() for name in LATENT_METHODS}
    level = [name for name, (_, low, high) in gaps.items() if float(low) < 0 < float(high)]
    return level, [-float(gap) for name, (gap, _, _) in gaps.items() if name not in level]


def higher_bound():
    return statistic("cases", "mean bound on base's Dice less one bound for all")


SAMPLERS = ("md", "ensemble", "bootstrap")


def shares_of_the_change():
    return [statistic("more-data", f"{method}'s mean epistemic over the mean change") for method in SAMPLERS]


def more_data_passages():
    def behind_the_entropy(method, kind="epistemic", decimals=3):
        name = f"AP for overturned pixels of {method}'s {kind} map less its total map's"
        return quoted(statistic("more-data", name), decimals, -1)

    images = statistics_files("more-data")[1]["resolved"]["experiments"]["few_images"]
    return [
        f"trained on {images} photographs",
        "is {} for dropout, {} for an ensemble, and {} for".format(
            *(quoted(each, 2) for each in shares_of_the_change())
        ),
        "entropy by {}, the ensemble by {}, and the bootstrap by {}".format(*map(behind_the_entropy, SAMPLERS)),
        f"Novelty trails it by {behind_the_entropy('md', 'novelty', 2)}",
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
    places = "under the severest corruptions", "on CAMO"
    corrupted, foreign = (ratio(f"NLL of guided {where} over smoothed's") for where in places)
    return [
        f"is {over_base} times that of `base`, and {over_even} times that of even",
        f"has an ECE of {ece_under_one_temperature('calibration')}",
        f"NLL is {corrupted} times as high under the severest corruptions, and {foreign} times on CAMO",
    ]


def gain_in_correlation():
    correlations = {name: score("lidc", name, "annotator_correlation_aleatoric") for name in methods_of("lidc")}
    return quoted(max(correlations.values()) - correlations["base"], 2)


def lead_over_the_band(method):
    own, band = (score("lidc, long", method, f"annotator_correlation_{name}") for name in ("aleatoric", "control_band"))
    return own - band


def seeds_of_the_studies():
    counts = {len(rows) for study in TEST_SETS if study != "laptop" for rows in published_scores(study).values()}
    most = len(by_seed("laptop", "md", "nll"))
    return f"compares have {WORDS[most]} seeds. All others have {' or '.join(WORDS[n] for n in sorted(counts))}"


def radiologists():
    return from_page("docs/results.md", r"## (\w+) radiologists on LIDC").lower()


@cache
def readme_passages():
    usual, plain = (score("lidc", name, "annotator_correlation_aleatoric") for name in ("base_paper_loss", "base"))
    novelty, entropy = (
        float(published_scores("camvid")["RoadAnomaly", "base", f"unknown_ap_{kind}"][0]["value"])
        for kind in ("novelty", "total")
    )
    shares = [share.value for share in shares_of_the_change()]
    level, _ = level_with_the_level_sets()
    speed = "docs/performance.md"
    from_reuse, draws = from_page(speed, r"Reusing it makes prediction (\S+) times as fast as (\w+) passes")
    return [
        f"{radiologists()} radiologists is {quoted(usual, 2)} under the usual",
        f"{quoted(plain, 2)} with plain cross-entropy",
        f"adds more than {gain_in_correlation()}",
        f"distance is {level_sets().split()[0]}, which {WORDS[len(level)]} latent",
        f"best one reaches {quoted(min(score('lidc', name, 'ged') for name in LATENT_METHODS), 3)}",
        f"and {quoted(score('lidc, long', 'mixture', 'ged'), 3)} with a longer",
        f"mean is {quoted(min(shares), 2)} to {quoted(max(shares), 2)} of that change",
        f"on average {quoted(higher_bound().value, 2)} higher",
        f"average precision of {quoted(novelty, 2)}, where entropy has {quoted(entropy, 2)}",
        "On {} CPU cores".format(from_page(speed, r"(?s)\A.*?(\w+) (?:CPU )?cores").lower()),
        "takes {} s for one photograph".format(from_page(speed, r"One image from a cold start \| (\S+)")),
        "{} s for each further one".format(from_page(speed, r"Each further image, with panels \| (\S+)")),
        f"its {draws} draws share makes that {from_reuse} times as fast as {draws} passes",
        "int8 another {} times".format(from_page(speed, r"int8 makes it another (\S+) times")),
    ]


def findings_passages():
    dropout = statistic("laptop", "adaptive F of md less base's")
    dense = statistic("paper-small", "md's mean F under dense, less that without")
    below_abp, below_cvae = (statistic("laptop", f"mean F of cgan less {name}'s") for name in ("abp", "cvae"))
    rise = statistic("laptop", "the same for its mean noise", "On corrupted images")
    usual, second = (paired("laptop", name, "ece") for name in ("base_paper_loss", "base"))
    ece_left = (second / usual).estimate
    ece_cut = Estimate(1 - ece_left.value, 1 - ece_left.high, 1 - ece_left.low)
    level, leads = level_with_the_level_sets()
    dice_lost = score("lidc", "base", "dice") - min(score("lidc", name, "dice") for name in LATENT_METHODS)
    longer = {name: paired("lidc, long", name, "ged") for name in methods_of("lidc, long")}
    over_edge = paired("laptop", "base", "error_ap") - paired("laptop", "base", "error_ap_control_edge")
    best = {
        seeds: max(methods_of("laptop", seeds), key=lambda name: score("laptop", name, "error_ap")) for seeds in (1, 5)
    }
    epistemic = paired("laptop", "md", "error_auroc_epistemic") - paired("laptop", "base", "error_auroc")
    thresholds = from_page("docs/results.md", r"is the (\d+) level sets")
    (samples,) = {name.split()[0] for name in rows_of("lidc/tables/annotators_binary.csv")[0] if "samples:" in name}
    images = published_scores("laptop")["DUTS-TE", "base", "nll"][0]["n"]
    return [
        seeds_of_the_studies(),
        f"lowers adaptive F by {quoted(dropout, 3, -1)}",
        f"lowers mean F by {quoted(dense.value, 3, -1)}",
        f"{quoted(below_abp, 3, -1)} below ABP's, and {quoted(below_cvae, 3, -1)} below that of the CVAE",
        f"DINOv2-base and {WORDS[len(by_seed('camvid', 'md', 'miou'))]} seed",
        *more_data_passages(),
        *calibration_passages(),
        f"already gives {quoted(score('camvid', 'base', 'precision_kept_90_control_edge'), 3)}",
        f"takes the ECE of `base` to {ece_under_one_temperature('camvid')}",
        f"it rose {quoted(rise, 1)} times",
        "cuts the ECE by " + quoted(ece_cut, 0, 100).replace(" ", "% ", 1),
        f"In LIDC, {radiologists()} radiologists",
        f"compared {samples} sampled masks",
        f"gains only {gain_in_correlation()} on the plain entropy",
        f"at {thresholds} evenly spaced thresholds",
        "GED of {}. `{}`, `{}`, `{}` and `{}` are level".format(level_sets(), *level),
        f"clearly ahead, by {quoted(min(leads), 3)} to {quoted(max(leads), 3)}",
        f"reaches a GED of {quoted(longer['mixture'].estimate, 3)}",
        f"level sets of `base` by {quoted((longer['base'] - longer['mixture']).estimate, 3)}",
        f"by at least {quoted(min(map(lead_over_the_band, longer)), 2)}",
        f"lose up to {quoted(dice_lost, 2)} of Dice",
        f"leads the outline by {quoted(over_edge.estimate, 2)} of error AP",
        f"dropout adds {quoted(lead_in_error_ap('md'), 3)}",
        f"the largest gain is {quoted(lead_in_error_ap(best[5]), 3)}, for `{best[5]}`",
        f"the {WORDS[len(methods_of('laptop', 1))]} with one seed is `{best[1]}`",
        f"which gains {quoted(lead_in_error_ap(best[1]), 2)}",
        f"ahead of plain entropy, by {quoted(epistemic.estimate, 3)}",
        f"Our {images} images of DUTS-TE",
        f"the mean bound rises by {quoted(higher_bound(), 2)}",
        "queue has {} times".format(quoted(statistic("cases", "AURC of whole cases of ensemble over base's"), 2)),
        f"are means of {WORDS[len(by_seed('laptop', 'base', 'nll'))]} seeds",
        # These are no results.
        *("et al., 2021", "Gal (2017)", "95% intervals", "go below 1, so the head gives 1", "the output to 0.5"),
    ]


def choosing_passages():
    (file,) = statistics_files("laptop", "evaluate/*/md/seed0/*")[0].values()
    columns = read_statistics(file)["clean"].columns
    images = len(columns["mean_f"])
    worst, first = (columns[name].argsort()[: images // 10] for name in ("mean_f", "queue.expected_dice"))
    caught = len(set(worst) & set(first))
    level, _ = level_with_the_level_sets()
    return [
        f"on {images} salient images",
        f"as well as {WORDS[len(level)]} of the latent methods",
        f"the first {images // 10} of {images} held {caught} of the {images // 10} worst",
    ]


def prose_of(name):
    """Return a page without its links' addresses and its tables of scores. Of the README, only the findings."""
    text = page(name)
    if name == "README.md":
        text = text.partition("\n## Findings\n")[2].partition("\n## ")[0]
    text = re.sub(r"(?m)^\| Study \| Test set \| Method \|.*\n(\|.*\n?)+", "", text)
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


def test_the_ratios_that_the_findings_give_in_words_hold():
    def nll_gain(method, over):
        return score("laptop", over, "nll") - score("laptop", method, "nll")

    noise = by_seed("laptop", "kendall_gal", "mean_uncertainty_noise")
    over_one, over_logit = (
        float(from_page("docs/results.md", pattern))
        for pattern in (r"the ECE of `dense` is (\S+)", r"which reads no map, the ratios are (\S+)")
    )
    overconfidence = [score(study, "base_paper_loss", "overconfidence") for study in ("lidc", "laptop")]
    best_sampling = max(nll_gain(name, "base") for name in methods_of("laptop"))
    ged = mean(score("lidc", name, "ged") for name in LATENT_METHODS)
    flagged = int(from_page("docs/results.md", r"It flags (\d+)% of the CAMO images"))
    holds = {
        "differs thirtyfold between seeds": 25 < max(noise) / min(noise) < 35,
        "more than half of the gain needed no uncertainty map": 1 - over_one / over_logit > (1 - over_one) / 2,
        "between two and about four times as many errors": [round(ratio) for ratio in overconfidence] == [2, 4],
        "lowers the NLL more than twice as much": nll_gain("base", "base_paper_loss") > 2 * best_sampling,
        "about half the GED of dropout": all(
            0.4 < ged / score("lidc", name, "ged") < 0.6 for name in ("md", "ensemble")
        ),
        "only about half of those from another data set": 40 < flagged < 60,
    }
    assert [words for words, is_true in holds.items() if not is_true or words not in page("docs/findings.md")] == []


def test_every_number_in_the_advice_is_right():
    assert mistakes(prose_of("docs/choosing.md"), choosing_passages()) == []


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
