"""What the pages say of made-up results."""

import html
import math
import re
from dataclasses import replace

import numpy as np
import pytest
from made_up import SEVERE, VARIANCE, WORLD, changed, results

from denseuq.config.experiments import Claims
from denseuq.metrics.bootstrap import Estimate
from denseuq.report import comparison, page
from denseuq.report.judgements import judge_claims
from denseuq.report.plots import FAVOURED, draw_plots
from denseuq.report.wording import difference, level, ratio

GAP = difference("the F of a", "that of b")


@pytest.mark.parametrize(
    ("words", "numbers", "expected"),
    [
        (GAP, (-0.0141, -0.0212, -0.0076), "The F of a is 0.014 below that of b (95% interval: 0.008 to 0.021 below)."),
        (GAP, (0.2, -0.1, 0.5), "The F of a is 0.20 above that of b (95% interval: 0.10 below to 0.50 above)."),
        (GAP, (0, 0, 0), "The F of a is the same as that of b."),
        (GAP, (0.2, -math.inf, math.inf), "The F of a is 0.20 above that of b (too few cases for an interval)."),
        (ratio("x", "y"), (1.5, 1.2, 1.8), "X is 1.50 times y (95% interval: 1.20 to 1.80)."),
        (level("x"), (0.5, 0.49, 0.51), "X is 0.500 (95% interval: 0.490 to 0.510)."),
    ],
)
def test_a_statistic_is_a_sentence_with_its_interval(words, numbers, expected):
    assert words.state(Estimate(*numbers)) == expected


def test_a_bound_is_worded_as_its_statistic_is():
    assert [GAP.requirement(bound, math.inf) for bound in (0.002, -0.01)] == [
        *("more than 0.002 above", "less than 0.01 below")
    ]
    assert ratio("x", "y").requirement(0.9, 1.1) == "more than 0.9 and less than 1.1 times"


def test_each_reading_is_worded_as_the_kind_of_number_that_it_is():
    for judgement in judge_claims(results(), Claims(), "laptop"):
        for each in judgement.comparisons:
            assert each.denial or each.is_control
            for reading in each.readings:
                kinds = {"difference": " less ", "ratio": " over "}
                stated = [kind for kind, word in kinds.items() if word in reading.statistic] or ["level"]
                assert reading.words.relation in stated or reading.statistic.startswith("the same for")


def text_of(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup)).split())


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """ABP and EBM beat the CVAE but not the GAN, and the learnt variance rises in the one training that was shifted."""
    world = changed({"cgan": {"latent_share": 0.3}, "kendall_gal" + SEVERE: {VARIANCE: 0.2}})
    kinds = {"abp": {"weights": "point", "latent": "abp"}}
    made = [r for r in results(world) if r.experiment != "shift" or r.seed == 0]
    made = [replace(r, kinds=kinds.get(r.method, {"weights": "dropout"})) for r in made]
    params = {"study": "mine", "datasets": ["DUTS-TE"], "resolved": {"claims": {}, "methods": {}}}
    file = tmp_path_factory.mktemp("wording") / "report.html"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(page, "draw_plots", lambda *_: [])
        page.write_page(made, {}, [], params, file, file.parent / "plots")
    return file.read_text("utf-8")


def part(report, tag, words):
    return next(text for text in map(text_of, re.findall(rf"(?s)<{tag}\b.*?</{tag}>", report)) if words in text)


def test_a_reversed_claim_is_told_as_what_was_seen_with_its_caveat(report):
    line = part(report, "li", "ABP and EBM collapse less")
    assert line.startswith("ABP makes no more use of its latent than the GAN. The latent share of abp is 0.10 below")
    assert "But the claim holds in part. The latent share of abp is 0.15 above that of cvae" in line
    line = part(report, "li", "On corrupted images epistemic uncertainty rises, and a learnt")
    assert line.startswith("The learnt variance rises under") and "It rests on one training" in line


def test_a_card_explains_its_intervals_methods_and_scores(report):
    card = part(report, "article", "ABP and EBM collapse less")
    assert "reversed in part" in card and card.count("95% interval") == 6
    assert "alternating back-propagation" in card and "The share of the total uncertainty that comes from z" in card
    cards = text_of(" ".join(re.findall(r"(?s)<article.*?</article>", report)))
    assert not re.search(r"less \w+'s|Evidence:", cards)


def compared(gap, further_scores):
    """Return the findings on two models whose Dice differs by `gap`, with a standard error of 0.001."""
    world = {"a": {"dice": 0.8} | further_scores, "b": {"dice": 0.8} | further_scores}
    first, second = results(world, seeds=[0], task="binary")
    better = 0.8 + gap + np.append(0, np.linspace(-1, 1, 40)) * 0.00196 / 0.95
    first = replace(first, replicates=first.replicates | {"dice": better})
    return part(comparison.comparison_page([first, second], {"sets": []}, {}, {}), "section", "Findings")


def test_a_comparison_allows_for_the_number_of_its_scores_and_gives_the_size_of_a_lead():
    """A lead of 2.3 standard errors is clear alone, but one of five needs 2.6."""
    more = dict.fromkeys(("iou", "ece", "nll", "brier"), 0.5)
    alone = compared(0.0023, {})
    assert "a is clearly better than b in Dice by 0.0023 (95% interval: 0.0003 to 0.0043)." in alone
    among_five = compared(0.0023, more)
    assert "clearly better" not in among_five and "Among 5 comparisons" in among_five
    assert "b is clearly better than a in Dice by 0.0030 (95% interval: 0.0010" in compared(-0.003, more)


def test_an_advised_method_has_a_name_in_the_plots_however_many_there_are():
    world = dict.fromkeys((*FAVOURED, "mine", "another"), WORLD["de"])
    ranked = {"ranking.total": np.ones((3, 8))}
    made = results(world, seeds=[0], sums=ranked)
    legend = draw_plots(made, "md", ["mine"])[0].panels[2]
    assert ">mine<" in legend and ">other methods<" in legend and ">another<" not in legend
