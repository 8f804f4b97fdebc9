"""The findings follow from made-up scores by their rule, and those of the published studies are the manual's."""

from dataclasses import replace

import pytest
from made_up import results
from published import plain_results, rescored

from denseuq.config.experiments import Claims
from denseuq.report.findings import main_findings

KINDS = {"base": {"weights": "point"}, "white_noise": {"weights": "white_noise"}}
BASE = {"error_ap": 0.5, "error_ap_control_edge": 0.3, "error_ap_control_random": 0.1}
EVERYTHING = BASE | {"mean_f": 0.8, "ece": 0.02, "overconfidence": 2}


def runs(world, **changes):
    return [replace(r, kinds=KINDS.get(r.method, {"weights": "dropout"})) for r in results(world, **changes)]


def told(made):
    """Return each finding as the page words it."""
    return [
        f"{each.headline}. {each.detail.format(*(f'{quote.scores.mean:.3f}' for quote in each.quotes))}"
        for each in main_findings(made, Claims())
    ]


def spread(mean, step):
    """Over three seeds, this score's t is 3 ** 0.5 times its lead over the step."""
    return lambda seed: mean + (seed - 1) * step


@pytest.mark.parametrize(
    ("own", "words"),
    [(0.5, "is better"), (0.2, "is worse"), (0.3, "is no better"), ((0.3, 0.5), "is not clearly better")],
)
def test_a_map_is_set_beside_its_strongest_control(own, words):
    (finding,) = told(runs({"base": BASE | {"error_ap": own}}))
    assert f"{words} than marking its predicted edges" in finding and "0.300 for the control" in finding


@pytest.mark.parametrize(
    ("rival", "words"),
    [
        (0.52, "other methods add little"),
        (0.6, "dropout improves on it"),
        (0.45, "no other method clearly improves on it"),
        (spread(0.52, 0.1), "no other method clearly improves on it"),  # it may add much
    ],
)
def test_what_other_methods_add_is_told_by_its_size(rival, words):
    (finding,) = told(runs({"md": {"error_ap": rival}, "base": BASE}))
    assert words in finding and "a plain network is better" in finding


@pytest.mark.parametrize(("others", "words"), [(0, "dropout is more"), (2, "no other method is clearly more")])
def test_the_best_of_several_needs_a_clearer_lead(others, words):
    """Its t is 5.2: beyond the 4.3 of one comparison, and short of the 7.6 of three."""
    world = {"base": {"mean_f": 0.8}, "md": {"mean_f": spread(0.83, 0.01)}}
    (finding,) = told(runs(world | {f"other{number}": {"mean_f": 0.7} for number in range(others)}))
    assert finding.startswith(words) and "a gap of 0.030 (95% interval: 0.005 to 0.055)" in finding


def test_a_method_with_too_few_seeds_is_left_out_where_others_have_enough():
    made = runs({name: {"mean_f": 0.8} for name in ("base", "md", "de")}) + runs({"se": {"mean_f": 0.9}}, seeds=[0])
    (finding,) = told(made)
    assert "the best of 2 others with 3 or more trainings" in finding and "0.900" not in finding


@pytest.mark.parametrize(
    ("ratio", "words"), [(2, "is overconfident"), (0.5, "is underconfident"), ((1.2, 0.9), "is not clearly over")]
)
def test_confidence_is_judged_against_one(ratio, words):
    assert words in told(runs({"base": {"ece": 0.02, "overconfidence": ratio}}))[0]


@pytest.mark.parametrize(("share", "words"), [(0.8, "are too narrow"), (0.97, "are too wide")])
def test_intervals_are_judged_against_their_promise(share, words):
    assert words in told(runs({"base": {"coverage_90": share}}, task="depth"))[0]


@pytest.mark.parametrize(("ged", "words"), [(0.2, "the samples of dropout match"), (0.4, "no method's samples")])
def test_a_lower_energy_distance_is_the_better(ged, words):
    assert told(runs({"base": {"ged_control_levels": 0.3}, "md": {"ged": ged}}))[0].startswith(words)


def test_one_method_with_one_seed_gives_three_findings_and_an_outdated_one_none():
    headlines = [text.partition(". ")[0] for text in told(runs({"md": EVERYTHING}, seeds=[0]))]
    assert headlines[1:] == ["dropout is overconfident", "the mean F of dropout is 0.800"]
    assert told(runs({"md": EVERYTHING}, outdated=True)) == []


def test_a_score_that_is_not_defined_answers_no_question():
    undefined = dict.fromkeys(("error_ap", "overconfidence"), float("nan"))
    (finding,) = told(runs({"base": EVERYTHING | undefined}))
    assert finding.startswith("the mean F of a plain network is 0.800")


@pytest.mark.parametrize(("score", "tasks"), [(0.2, ["sod", "cod", "sod"]), (0.5, ["sod", "sod", "sod"])])
def test_tasks_take_turns_and_no_answer_is_given_twice(score, tasks):
    made = runs({"base": EVERYTHING}) + runs({"base": EVERYTHING | {"error_ap": score}}, task="cod")
    assert [each.run.task for each in main_findings(made, Claims())] == tasks


@pytest.mark.audit
def test_the_findings_of_laptop_are_the_manuals():
    methods = "base", "md", "cgan", "white_noise"
    errors, epistemic, confidence = told(plain_results("laptop", *(f"evaluate/*/{name}/*" for name in methods)))
    assert "is better than marking its predicted edges, and other methods add little" in errors
    assert "a gap to base of 0.025 (95% interval: 0.007 to 0.044)" in errors
    assert (
        "dropout is no better than white noise" in epistemic and "0.299 (md), and that of the noise 0.301" in epistemic
    )
    assert "a plain network is overconfident. It makes 1.86 times" in confidence


@pytest.mark.audit
@pytest.mark.parametrize(
    ("study", "jobs", "words"),
    [
        ("lidc", "evaluate/*/unet/base*", "from 0.44 (base_paper_loss) to 0.63 (base)"),
        ("camvid", "probe/*", "is better than the total uncertainty. Its average precision is 0.843, against 0.369"),
        ("labels", "probe/*", "are not clearly better than equal ones"),
        ("cases", "evaluate/*/base/*", "is higher with the maps than without them"),
        ("hippocampus", "evaluate/*/base/*", "is not clearly higher with the maps"),
    ],
)
def test_a_study_tells_what_it_was_made_to_ask(study, jobs, words):
    assert words in " ".join(told(rescored(study, jobs)[0]))
