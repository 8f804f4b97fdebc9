from dataclasses import replace

import pytest
from made_up import results

from denseuq.report.advice import advise

KINDS = {"base": {"weights": "point"}, "white_noise": {"weights": "white_noise"}}
CONTROLS = {"error_ap_control_edge": 0.4, "error_ap_control_random": 0.1}
LEVEL = {"slow": {"mean_f": 0.9}, "quick": {"mean_f": (0.89, 0.91)}, "poor": {"mean_f": 0.8}}


def advice(world, timings=None, **changes):
    made = [replace(r, kinds=KINDS.get(r.method, {}), **(timings or {}).get(r.method, {})) for r in results(world)]
    (found,) = advise([replace(r, **changes) for r in made])
    return found.pick and found.pick.method, found.why


@pytest.mark.parametrize(
    ("seconds", "machines", "expected"),
    [(1, "aa", "quick"), (2, "aa", "slow"), (1, "ab", "slow"), (1, (None, None), "slow")],
)
def test_speed_decides_only_among_equals_that_one_machine_timed_far_apart(seconds, machines, expected):
    timings = {
        "slow": {"seconds": 3, "machine": machines[0]},
        "quick": {"seconds": seconds, "machine": machines[1]},
        "poor": {"seconds": 0.1, "machine": machines[0]},
    }
    assert advice(LEVEL, timings) == (expected, "faster" if expected == "quick" else "best")


def test_a_plain_network_is_picked_unless_it_is_clearly_behind():
    assert advice(LEVEL | {"base": LEVEL["quick"]}) == ("base", "plain")
    assert advice(LEVEL | {"base": LEVEL["poor"]}) == ("slow", "best")


@pytest.mark.parametrize(("score", "pick"), [(0.5, "md"), ((0.5, 0.3), None), (0.3, None)])
def test_a_map_is_recommended_only_if_it_clearly_beats_every_control(score, pick):
    assert advice({"md": CONTROLS | {"error_ap": score}})[0] == pick


def test_the_best_score_does_not_win_if_it_loses_to_its_own_control():
    world = {"md": CONTROLS | {"error_ap": 0.5}, "de": {"error_ap": 0.6, "error_ap_control_edge": 0.7}}
    assert advice(world)[0] == "md"


@pytest.mark.parametrize(("of_noise", "pick"), [(0.45, "md"), (0.55, None)])
def test_an_epistemic_map_must_also_beat_white_noise(of_noise, pick):
    world = {"md": CONTROLS | {"error_ap_epistemic": 0.5}, "white_noise": {"error_ap_epistemic": of_noise}}
    assert advice(world)[0] == pick


def test_no_epistemic_map_is_advised_where_white_noise_was_not_run():
    assert list(advise(results({"md": CONTROLS | {"error_ap_epistemic": 0.5}}))) == []


@pytest.mark.parametrize(("gain", "pick"), [(0.5, "base"), ((0.5, -0.5), None)])
def test_deblurring_must_beat_doing_nothing(gain, pick):
    assert advice({"base": {"psnr": 30, "psnr_gain": gain}}, task="deblur")[0] == pick
