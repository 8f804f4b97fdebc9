"""These tests hold for any task, network and method.

Every method runs on classes, and some methods stand for the rest on the other tasks and networks. `make test` runs each
method and each task once, and the marker `learning` leaves the other cases to CI.
"""

import copy
import math
from itertools import cycle, islice, product

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.special import expit, softmax
from scipy.stats import entropy
from support import ROOT, dataset

import denseuq
from denseuq.config.loading import load_params
from denseuq.engine.answers import whole_samples
from denseuq.engine.device import Device
from denseuq.engine.runs import copied, load_model
from denseuq.engine.sampling import sample
from denseuq.methods.model import LATENT_STREAM
from denseuq.uncertainty.maps import planes_of

METHODS = list(load_params(ROOT / "params.yaml").methods)
# (weight draws, latent draws)
DRAWS = {
    **dict.fromkeys(["base", "base_paper_loss", "smoothed", "logit_noise", "dual_head", "dual_head_free"], (1, 1)),
    **dict.fromkeys(["logit_noise_homoscedastic", "dual_head_homoscedastic"], (1, 1)),
    **dict.fromkeys(["guided", "two_readouts", "resampled"], (1, 1)),
    "ensemble3": (3, 1),
    "masksembles": (4, 1),
    **dict.fromkeys(["de", "ensemble", "bootstrap"], (5, 1)),
    **dict.fromkeys(["se", "tta"], (6, 1)),
    **dict.fromkeys(["md", "laplace", "kendall_gal", "homoscedastic", "consistency", "consistency_free"], (10, 1)),
    "white_noise": (10, 1),
    "mixture": (1, 8),
    **dict.fromkeys(["cvae", "cvae_1000", "cgan", "abp", "ebm", "ebm_output"], (1, 10)),
    "ssn": (1, 16),
    **dict.fromkeys(["bcvae", "bgan", "babp", "bebm", "ecvae", "egan", "eabp"], (5, 5)),
    "distilled": (5, 5),  # those of its teacher
}
WITHOUT_CHANCE = {
    "base",
    "de",
    "se",
    "masksembles",
    "ensemble",
    "tta",
    "dual_head",
    "dual_head_free",
    "distilled",
    "smoothed",
    "guided",
    "two_readouts",
    "resampled",
    "bootstrap",
    "logit_noise",
    "ensemble3",
    "base_paper_loss",
    "logit_noise_homoscedastic",
    "dual_head_homoscedastic",
    "mixture",
}
DEVICE = Device.best("float32")
NETWORKS = {
    "deepdeblur": ["network.encoder={kind: deepdeblur, width: 4, blocks: 2}"],
    "mprnet": [
        "network.encoder={kind: mprnet, width: 6, blocks: 2}",
        "training={pixel_loss: charbonnier, structure_weight: 0.05}",
    ],
}
# Between them they hold every choice on every axis, and each meets each loss.
FOR_EACH_LOSS = (
    "de",
    "se",
    "masksembles",
    "ensemble3",
    "laplace",
    "white_noise",
    "tta",
    "abp",
    "ebm",
    "egan",
    "ssn",
    "mixture",
    "kendall_gal",
    "consistency",
    "distilled",
)
# And these hold each way in which a method touches a network: features, z, an extra output, the last layer, and views.
FOR_EACH_NETWORK = ("bcvae", "kendall_gal", "laplace", "tta", "distilled")
# (task, network, method)
CASES = [
    *(("binary" if method == "base_paper_loss" else "multiclass", "", method) for method in METHODS),
    *product(["binary", "depth", "deblur"], [""], FOR_EACH_LOSS),
    *product(["sod"], ["frozen"], FOR_EACH_NETWORK),
    *product(["deblur"], NETWORKS, FOR_EACH_NETWORK),
]
# Each method has one quick case, and a later entry replaces an earlier one.
QUICK = {
    **{method: (task, "", method) for task, _, method in CASES[: len(METHODS)]},
    **{method: (task, "", method) for task, method in zip(cycle(["depth", "deblur", "binary"]), FOR_EACH_LOSS)},
    "kendall_gal": ("deblur", "deepdeblur", "kendall_gal"),
    "tta": ("sod", "frozen", "tta"),
}


def parameters(cases):
    return [
        pytest.param(
            case, id="-".join(filter(None, case)), marks=() if case in QUICK.values() else pytest.mark.learning
        )
        for case in cases
    ]


def test_the_quick_cases_hold_every_method_and_every_task():
    quick = [case for case in CASES if case in QUICK.values()]
    assert sorted(method for _, _, method in quick) == sorted(METHODS)
    assert {task for task, _, _ in quick} == {task for task, _, _ in CASES}


def test_the_pairs_leave_out_no_choice():
    methods = load_params(ROOT / "params.yaml").methods
    sources = {methods[name].of for name in FOR_EACH_LOSS} - {None}
    covered = {choice for name in (*FOR_EACH_LOSS, *sources) for choice in methods[name].kinds.items()}
    assert covered == {choice for method in methods.values() for choice in method.kinds.items()}


@pytest.fixture(params=parameters(CASES))
def run(request, trained, frozen):
    task, network, method = request.param
    return trained(method, *(NETWORKS | {"frozen": frozen}).get(network, ()), task=task, count=10)


@pytest.fixture
def model(run):
    return DEVICE.place(load_model(run))


@pytest.fixture
def prepared(model, scenes_for):
    return scenes_for(model.settings.task, 10).parent / "prepared.npz"


def inputs_of(prepared, *indices):
    with dataset(prepared) as data:
        return data.batch(indices).inputs(DEVICE)


def read_off(model, output, raw_noise):
    """Return one draw's value and variance, each (height, width, channels), written out for each task."""
    task, output = model.settings.task, output.double()
    if task not in ("depth", "deblur"):
        if model.method.kinds.get("noise") == "logit_noise":
            output = output / (1 + math.pi / 8 * F.softplus(raw_noise) ** 2).sqrt()
        value = variance = output.softmax(1) if task == "multiclass" else output.sigmoid()
    elif task == "depth":
        value = 3 * output.exp()
        variance = (0.15 * value) ** 2 * (8 * (raw_noise / 8).tanh()).exp()
    else:
        value, variance = output.clamp(0, 1), 0.04**2 * (8 * (raw_noise / 8).tanh()).exp().expand_as(output)
    return [plane[0].permute(1, 2, 0).cpu().numpy() for plane in (value, variance)]


@torch.no_grad()
def plain_loop(model, image, seed):
    """Return the values, the variances and the masks' raw outputs, by (weight draw, latent draw).

    The whole network runs again for each draw.
    """
    masks, weights = torch.Generator(DEVICE.target).manual_seed(seed), model.weights.settings
    views = list(product(weights.scales, (False, True))) if weights.kind == "views" else [(1, False)]
    repeats = range(getattr(weights, "draws", getattr(weights, "masks", 1)))
    rows, channels = [], model.task.channels
    for (scale, mirrored), network, repeat in product(views, model.networks, repeats):
        view = F.interpolate(image, round(32 * scale), mode="bilinear").flip([-1] * mirrored)
        for head in network.heads:
            before, noise = masks.get_state(), torch.Generator(DEVICE.target).manual_seed(seed ^ LATENT_STREAM)
            count = DRAWS[model.settings.method_name][1]
            rows.append([])
            for z in latents_of(model, network.trunk(view), noise, count):
                features = network.trunk(view)
                choices = model.weights.sampled_features(features, masks.set_state(before))
                sampled = next(islice(choices, repeat if weights.kind == "masks" else 0, None))
                drawn_head = with_drawn_weights(model, head, masks) if weights.kind == "laplace" else head
                output = decoded(model, drawn_head, sampled, z)
                if weights.kind == "white_noise":
                    output += weights.deviation * torch.randn(output.shape, generator=masks, device=DEVICE.target)
                used = channels * (1 + model.two_readouts)
                raw_noise = network.variance(view, features) if network.variance else output[:, used:]
                raw_noise = model.constant_noise(output) if model.constant_noise else raw_noise
                restored = view if model.settings.task == "deblur" else 0
                change = torch.cat([output[:, :used] - restored, raw_noise], 1)
                change = F.interpolate(change.flip([-1] * mirrored), 32, mode="bilinear")
                seen = image if model.settings.task == "deblur" else 0
                start = change[:, used - channels : used] + seen
                mask = model.refinement.bind(image)(start, noise)[0] if model.refinement else start
                output = change[:, :channels] + seen + mask - start
                rows[-1].append([*read_off(model, output, change[:, used:]), mask[0].permute(1, 2, 0).cpu().numpy()])
    return np.moveaxis(np.array(rows), 2, 0)


def with_drawn_weights(model, head, generator):
    head = copy.deepcopy(head)
    for layer, posterior in zip(head.last_layers, model.weights.posteriors, strict=True):
        noise = torch.randn(*posterior.root.shape[:2], 1, generator=generator, device=DEVICE.target)
        change, size = (posterior.root @ noise)[..., 0], layer.weight[0].numel()
        layer.weight += change[:, :size].reshape(layer.weight.shape)
        if layer.bias is not None:
            layer.bias += change[:, size]
    return head


def latents_of(model, features, noise, count):
    if model.method.kinds.get("latent") == "mixture":
        return torch.eye(count, device=DEVICE.target)[:, None]
    return model.latent.priors(features, count, noise) if model.latent else [None] * count


def decoded(model, head, features, z):
    if model.method.kinds.get("latent") not in ("ssn", "mixture"):
        return head(features, z)[0]
    centre, *offsets = head(features)[0].chunk(1 + z.shape[1], 1)
    unit = {"depth": 0.04, "deblur": 0.01}.get(model.settings.task, 1)
    unit /= math.sqrt(z.shape[1]) if model.method.kinds["latent"] == "ssn" else 1
    return centre + unit * sum(number * offset for number, offset in zip(z[0], offsets, strict=True))


def probabilities_of(logits):
    return softmax(logits, -1) if logits.shape[-1] > 1 else expit(logits)


def bits(p):
    return entropy([p, 1 - p], base=2) if p.shape[-1] == 1 else entropy(p, base=2, axis=-1, keepdims=True)


def test_maps_equal_a_plain_loop_over_the_same_draws(model, prepared):
    inputs = inputs_of(prepared, 0)
    maps = sample(model, inputs, DEVICE, 3)[0].decompose()
    assert (maps.noise is not None) == bool(model.noise)
    assert (maps.novelty is None) == (maps.image_novelty is None) == (model.settings.task == "deblur")
    if model.one_pass:  # its own maps are checked in the next test
        maps = sample(model, inputs, DEVICE, 3, teacher=True)[0].decompose()
    p, variance, mask = plain_loop(model, inputs.image, 3)
    chances = None
    if model.method.kinds.get("latent") == "mixture":
        chances = model.latent.log_probabilities(model.networks[0].trunk(inputs.image))[0].double().exp().cpu().numpy()

    def over_z(values):
        return np.average(values, 1, chances)

    of_weights = over_z(p)
    if model.settings.task not in ("depth", "deblur"):
        total, aleatoric, floor = bits(of_weights.mean(0)), bits(of_weights).mean(0), 1e-8
        latent = aleatoric - over_z(bits(p)).mean(0)
    else:
        latent, floor = over_z(np.square(p - of_weights[:, None])).mean(0), 1e-11
        aleatoric = latent + over_z(variance).mean(0)
        total = aleatoric + of_weights.var(0)
    assert (maps.mask is not None) == model.two_readouts
    if model.two_readouts:
        np.testing.assert_allclose(maps.mask, over_z(probabilities_of(mask)).mean(0).squeeze(), atol=1e-5)
    assert p.shape[:2] == DRAWS[model.settings.method_name]
    np.testing.assert_allclose(maps.mean, of_weights.mean(0).squeeze(), atol=1e-5, rtol=1e-5)
    np.testing.assert_allclose(maps.total, total.mean(2), atol=1000 * floor, rtol=1e-5)
    np.testing.assert_allclose(maps.epistemic, (total - aleatoric).mean(2), rtol=1e-2, atol=floor)
    np.testing.assert_allclose(maps.latent, latent.mean(2), rtol=1e-2, atol=floor)
    # A map that lay within the tolerance of zero would have passed whatever it held.
    for plane, draws in zip((maps.epistemic, maps.latent), p.shape[:2], strict=True):
        assert plane.max() > 3 * floor if draws > 1 else not plane.any()


@pytest.mark.parametrize("run", parameters(case for case in CASES if case[2] == "distilled"), indirect=True)
@torch.no_grad()
def test_distilled_maps_are_the_heads_correction_of_one_plain_pass(model, prepared):
    inputs = inputs_of(prepared, 0)
    readout = model.taught.heads.readout
    readout.weight.zero_()
    readout.bias.copy_(torch.tensor([0, math.log(0.5), 0, 2]))  # half of the guess, and half of that is epistemic
    maps = sample(model, inputs, DEVICE, 3)[0].decompose()

    (network,) = model.networks
    features = network.trunk(inputs.image)
    output = network.heads[0](features, model.latent.prior_encoder(features)[0])[0][:, : model.task.channels]
    value, variance = read_off(model, output, network.raw_variance(inputs.image, features))
    guess = (variance if model.gaussian else bits(value)).mean(2)
    np.testing.assert_allclose(maps.mean, value.squeeze(), atol=1e-5, rtol=1e-5)
    np.testing.assert_allclose([maps.total, maps.epistemic], [guess / 2, guess / 4], rtol=1e-3)


def test_whole_samples_are_level_sets_or_draws_of_the_plain_loop(model, prepared, monkeypatch):
    inputs = inputs_of(prepared, 0)
    values, _, masks = plain_loop(model, inputs.image, 3)
    weight_draws, latent_draws = masks.shape[:2]
    if model.gives_level_sets:
        (samples,) = whole_samples(model, inputs, DEVICE, 3, 256)
        shares = samples.mean(0) if samples.dtype == bool else np.eye(model.task.channels)[samples].mean(0)
        (moments,) = sample(model, inputs, DEVICE, 3)
        np.testing.assert_allclose(shares, moments.mean, atol=0.002 if samples.dtype == bool else 0.08)
        return
    count = max(weight_draws, latent_draws)
    # A threshold would hide most differences between draws, so the raw outputs are compared too.
    raw = []
    sample_of = model.objective.sample_of
    monkeypatch.setattr(model.objective, "sample_of", lambda output: raw.append(output) or sample_of(output))
    (samples,) = whole_samples(model, inputs, DEVICE, 3, count)
    raw = torch.cat(raw).movedim(1, 3).cpu().numpy()

    places = [(number % weight_draws, number % latent_draws) for number in range(count)]
    if model.method.kinds.get("latent") == "mixture":  # its components come by their probabilities
        places = [(0, np.abs(masks[0] - output).sum((1, 2, 3)).argmin()) for output in raw]
    distinct = len(np.unique([masks[place] for place in places], axis=0))
    assert len(np.unique(raw, axis=0)) == distinct >= min(count, 2)
    if model.refinement and model.latent:  # the maps restart the chains' noise at each weight draw
        places = places[:1]
    for number, place in enumerate(places):
        np.testing.assert_allclose(raw[number], masks[place], atol=2e-5, rtol=1e-5)
        if model.gaussian:
            np.testing.assert_allclose(samples[number], values[place].squeeze(), atol=2e-5, rtol=1e-4)
        else:
            classes = raw[number].argmax(2) if model.task.channels > 1 else raw[number][..., 0] > 0
            assert np.array_equal(samples[number], classes)


def test_maps_are_finite_at_any_size_and_follow_the_seed(run):
    predictor = denseuq.load(run)
    image = np.random.default_rng(0).integers(256, size=(50, 71, 3), dtype=np.uint8)
    first, other = predictor.predict(image, seed=1), predictor.predict(image, seed=2)
    again = denseuq.load(run).predict(image, seed=1)
    for name, plane in planes_of(first).items():
        assert plane.shape == (50, 71, *{"deblur": [3], "multiclass": [4]}.get(predictor.task, []) * (name == "mean"))
        is_of_classes = (name, predictor.task) == ("mask", "multiclass")
        assert plane.dtype == (np.uint8 if is_of_classes else np.float32) and np.isfinite(plane).all()
        assert np.array_equal(plane, getattr(again, name))
    assert np.array_equal(first.mean, other.mean) == (predictor.method in WITHOUT_CHANCE)


def test_whole_samples_come_at_the_images_size_and_follow_the_seed(run):
    predictor = denseuq.load(run)
    image = np.random.default_rng(0).integers(256, size=(50, 71, 3), dtype=np.uint8)
    samples = predictor.draws(image, 7, seed=1)
    assert samples.shape == (7, 50, 71, *[3] * (predictor.task == "deblur"))
    assert samples.dtype == {"multiclass": np.uint8, "depth": np.float32, "deblur": np.float32}.get(
        predictor.task, bool
    )
    assert np.array_equal(samples, predictor.draws(image, 7, seed=1))


def test_a_batch_changes_neither_the_maps_nor_the_model(model, prepared):
    before = copied(model.state_dict())
    (alone,) = sample(model.train(), inputs_of(prepared, 2), DEVICE, 0)
    among_others = sample(model, inputs_of(prepared, 0, 1, 2), DEVICE, 0)[2]
    np.testing.assert_allclose(alone.mean, among_others.mean, atol=1e-4)
    assert all(torch.equal(before[name], after) for name, after in copied(model.state_dict()).items())


def test_deterministic_parts_run_once(model, prepared):
    calls = []
    for network in model.networks:
        network.trunk.encoder.register_forward_hook(lambda *_: calls.append("encoder"))
        network.trunk.register_forward_hook(lambda *_: calls.append("trunk"))
    sample(model, inputs_of(prepared, 0), DEVICE, 0)
    views = 6 if model.settings.method_name == "tta" else 1
    assert calls.count("trunk") == views * len(model.networks)
    assert calls.count("encoder") == views * (1 if model.settings.network.frozen else len(model.networks))


@pytest.mark.skipif(not DEVICE.is_gpu, reason="CPUs have their own test of bfloat16")
@pytest.mark.parametrize(("task", "method"), list(product(["binary", "depth", "deblur"], FOR_EACH_LOSS)))
def test_the_default_precision_trains_and_stays_near_float32(task, method, trained, scenes_for):
    model = DEVICE.place(load_model(trained(method, "training.precision=auto", task=task, count=10)))
    inputs = inputs_of(scenes_for(task, 10).parent / "prepared.npz", 0)
    exact, rounded = (sample(model, inputs, device, 0)[0].decompose() for device in (DEVICE, Device.best()))
    assert np.abs(rounded.mean - exact.mean).mean() < 0.02 * exact.mean.mean()
    assert np.abs(rounded.total - exact.total).mean() < 0.1 * exact.total.mean()
