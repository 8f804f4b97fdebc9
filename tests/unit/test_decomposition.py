import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import entropy
from support import task_for

from denseuq import InputError, Maps, decompose
from denseuq.uncertainty.maps import planes_of

SHAPES = st.tuples(st.integers(1, 5), st.integers(1, 5), st.just(3))
H_QUARTER = 0.8112781244591328


def bits(p):
    return entropy([p, 1 - p], base=2)


def parts(maps):
    return [float(x) for x in (maps.mean, maps.total, maps.aleatoric, maps.epistemic, maps.latent)]


@pytest.mark.parametrize(
    ("samples", "expected"),
    [
        ([[0.0], [1.0]], [0.5, 1, 0, 1, 0]),  # two sure models that disagree
        ([[0.5], [0.5]], [0.5, 1, 1, 0, 0]),  # two that agree on a coin toss
        ([[0.0, 1.0]], [0.5, 1, 1, 0, 1]),  # one model whose z decides
        ([[0.0, 0.5], [0.5, 1.0]], [0.5, 1, H_QUARTER, 1 - H_QUARTER, H_QUARTER - 0.5]),
    ],
)
def test_entropy_by_hand(samples, expected):
    assert parts(decompose(samples)) == pytest.approx(expected, abs=1e-12)


def test_variance_by_hand():
    # The weight draws have means 2 and 8, and variances over z of 1 and 4. The noise averages 2.5.
    maps = decompose([[1.0, 3.0], [6.0, 10.0]], "variance", noise=[[1.0, 2.0], [3.0, 4.0]])
    assert parts(maps) == pytest.approx([5, 14, 5, 9, 2.5])


@given(arrays(np.float64, SHAPES, elements=st.floats(0, 1)))
def test_entropy_equals_its_definition(p):
    maps, per_weight = decompose(p), p.mean(1)
    assert maps.total == pytest.approx(bits(p.mean((0, 1))), abs=1e-9)
    assert maps.aleatoric == pytest.approx(bits(per_weight).mean(0), abs=1e-9)
    assert maps.latent == pytest.approx((bits(per_weight) - bits(p).mean(1)).mean(0), abs=1e-9)
    assert maps.total == pytest.approx(maps.aleatoric + maps.epistemic)
    assert (maps.epistemic >= 0).all() and (maps.latent >= 0).all() and (maps.latent <= maps.aleatoric).all()


@given(arrays(np.float64, SHAPES, elements=st.floats(-100, 100)), st.floats(0, 10))
def test_law_of_total_variance(means, noise):
    maps = decompose(means, "variance", noise=noise)
    assert maps.total == pytest.approx(means.var((0, 1)) + noise, abs=1e-8)
    assert maps.epistemic == pytest.approx(means.mean(1).var(0), abs=1e-8)
    assert maps.latent == pytest.approx(means.var(1).mean(0), abs=1e-8)


@given(arrays(np.float32, (1, 3, 4), elements=st.floats(0, 1, width=32)), st.sampled_from(["entropy", "variance"]))
def test_equal_weight_draws_leave_exactly_no_epistemic_map(one, measure):
    assert not decompose(np.repeat(one, 7, axis=0), measure).epistemic.any()


def test_a_faint_spread_survives_float32():
    assert decompose(np.float32([[4096.25], [4095.75]]), "variance").epistemic == 0.0625
    step = 2.0**-14  # to second order, the mutual information is step^2 / (2 p (1 - p) ln 2)
    found = decompose(np.float32([[0.5 + step], [0.5 - step]])).epistemic
    assert found == pytest.approx(2 * step**2 / np.log(2), rel=1e-4)


def test_a_confident_foreground_keeps_its_faint_maps_as_the_background_does():
    logits = np.array([18.0, 20.0]).reshape(2, 1, 1, 1) * [1, -1]
    exact = decompose(1 / (1 + np.exp(-logits)))
    maps = task_for("sod").scoring.resize_maps(Maps(*map(np.float32, planes_of(exact).values())), (1, 2))
    assert maps.epistemic[0, 0] == pytest.approx(maps.epistemic[0, 1], rel=1e-3) and maps.epistemic[0, 0] > 0


def test_tensors_give_tensors_and_any_array_is_accepted():
    samples = np.random.default_rng(0).random((3, 2, 4), np.float32)
    from_tensor = decompose(torch.tensor(samples)).total
    assert from_tensor.dtype == torch.float32
    assert np.array_equal(decompose(samples[..., ::-1]).total[::-1], from_tensor.numpy())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0.1, 0.2],), "draw_axes=1"),
        (([[2.0]],), "sigmoid"),
        (([[np.nan]],), "NaN"),
        (([[0.5]], "varience"), "did you mean 'variance'"),
        (([[0.5]], "entropy", 1.0), "only to"),
        (([[0.5]], "variance", -1.0), "log-variances"),
        (([[[0.5, 0.5]]], "variance", [1.0, 1.0, 1.0]), "does not fit"),
    ],
)
def test_bad_input_names_its_cure(arguments, message):
    with pytest.raises(InputError, match=message):
        decompose(*arguments)


@given(arrays(np.float32, (3, 2, 5, 4), elements=st.floats(0, 1, width=32)), st.sampled_from([(11, 9), (3, 2)]))
def test_identities_survive_resizing(samples, size):
    maps = task_for("sod").scoring.resize_maps(decompose(samples), size)
    assert maps.total.shape == size
    assert maps.total == pytest.approx(bits(maps.mean.astype(float)), abs=3e-6)
    assert maps.total == pytest.approx(maps.aleatoric + maps.epistemic, abs=1e-6)
    assert (maps.aleatoric >= maps.latent).all() and (maps.latent >= 0).all() and (maps.epistemic >= 0).all()


SOFTMAX = np.random.default_rng(0).dirichlet(np.ones(5), (3, 2, 4, 6))


def test_classes_have_the_categorical_entropy_wherever_their_axis_lies():
    def bits(p):
        return entropy(p, base=2, axis=-1)

    total, aleatoric = bits(SOFTMAX.mean((0, 1))), bits(SOFTMAX.mean(1)).mean(0)
    for axis in 2, 3, -1:
        maps = decompose(np.moveaxis(SOFTMAX, -1, axis), class_axis=axis)
        np.testing.assert_allclose(maps.mean, np.moveaxis(SOFTMAX, -1, axis).mean((0, 1)))
        np.testing.assert_allclose([maps.total, maps.epistemic], [total, total - aleatoric])
        np.testing.assert_allclose(maps.latent, aleatoric - bits(SOFTMAX).mean((0, 1)))
    assert decompose(np.full((1, 11), 1 / 11), class_axis=1, draw_axes=1).total == pytest.approx(3.459, abs=1e-3)


def test_with_one_axis_of_draws_a_batch_stays_a_batch():
    draws = SOFTMAX[..., 0]
    maps = decompose(draws, draw_axes=1)
    assert maps.total.shape == draws.shape[1:] and not maps.latent.any()
    np.testing.assert_allclose(maps.epistemic[1], decompose(draws[:, 1, None]).epistemic)
    variances = decompose(draws, "variance", noise=draws[0], draw_axes=1)
    np.testing.assert_allclose(variances.total, draws.var(0) + draws[0])


@pytest.mark.parametrize(
    ("samples", "cure"),
    [
        (SOFTMAX, "class_axis=4$"),
        (torch.tensor(SOFTMAX).movedim(-1, 2).bfloat16(), "class_axis=2$"),
        (np.moveaxis(SOFTMAX[0], -1, 1), "class_axis=1 and draw_axes=1$"),
    ],
)
def test_a_softmax_without_its_axis_is_warned_of(samples, cure):
    with pytest.warns(UserWarning, match=cure):
        decompose(samples)


@pytest.mark.filterwarnings("error")
def test_probabilities_that_sum_to_one_by_chance_are_not():
    for samples in np.full((2, 2, 4, 4), 0.5), [[0.0, 1.0]], SOFTMAX[..., :2]:
        assert decompose(samples).total.max() <= 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"class_axis": 1}, "after the first 2"),
        ({"class_axis": 9}, "must be an axis"),
        ({"class_axis": 2}, "do not sum to 1"),
        ({"class_axis": -1, "measure": "variance"}, "applies only"),
        ({"draw_axes": 3}, "must be 1, or 2"),
    ],
)
def test_axes_that_cannot_be_meant_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        decompose(SOFTMAX, **options)
