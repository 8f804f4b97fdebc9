"""`denseuq.wrap`: the contract for modules that are not ours, and each way in which a module can be awkward."""

import copy
import pickle
import warnings

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from foreign import Calling, UNet, constant, depth_anything, dpt, hand_written_loop, mask2former, segformer
from PIL import Image
from scipy.stats import entropy
from torch import nn

import denseuq
from denseuq.engine.runs import copied
from denseuq.networks.layers import as_grid
from denseuq.uncertainty.maps import planes_of

IMAGES = torch.rand(2, 3, 32, 32, generator=torch.Generator().manual_seed(0))
# The module, the options of wrap, and its prediction among its outputs.
MODULES = {
    "unet": (UNet, {"task": "binary"}, lambda out: out),
    "segformer": (lambda: segformer(4), {"task": "multiclass", "num_classes": 4}, lambda out: out.logits),
    "dpt": (dpt, {"task": "depth"}, lambda out: out.predicted_depth[:, None]),
}


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def all_about(module):
    """What sampling must leave as it is."""
    flags = [(layer.training, len(layer._forward_hooks), "forward" in vars(layer)) for layer in module.modules()]
    weights = [(weight.requires_grad, weight.stride(), weight.grad) for weight in module.parameters()]
    state = {name: tensor.tolist() for name, tensor in copied(module.state_dict()).items()}
    return flags, weights, state, [id(buffer) for buffer in module.buffers()], torch.get_rng_state().tolist()


def by_hand(outputs, task):
    """The mean, the total and the epistemic map of raw outputs."""
    draws = torch.stack([F.interpolate(output, 32, mode="bilinear") for output in outputs]).double()
    if task == "depth":
        return draws.mean(0)[:, 0], draws.var(0, correction=0)[:, 0], draws.var(0, correction=0)[:, 0]
    p = torch.cat([draws.sigmoid(), 1 - draws.sigmoid()], 2) if task == "binary" else draws.softmax(2)
    total = entropy(p.mean(0), base=2, axis=1)
    mean = p.mean(0)[:, 0] if task == "binary" else p.mean(0).movedim(1, 3)
    return mean, total, total - entropy(p, base=2, axis=2).mean(0)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("method", ["base", "md", "ensemble", "tta"])
@pytest.mark.parametrize("kind", MODULES)
def test_maps_equal_a_plain_loop_and_the_module_stays_as_it_was(kind, method):
    build, options, read = MODULES[kind]
    members = [build().train() for _ in range(3 if method == "ensemble" else 1)]
    for member in members:
        member(IMAGES)  # transformers adds its own hooks on the first call
    next(members[0].children()).eval()
    before = [all_about(member) for member in members]
    model = denseuq.wrap(members if method == "ensemble" else members[0], method=method, **options)
    maps, samples = model.predict(IMAGES, seed=3), model.draws(IMAGES[0], 5)
    assert [all_about(member) for member in members] == before
    assert isinstance(model, denseuq.Predictor) and samples.shape == (5, 32, 32)
    with torch.no_grad():
        outputs = [read(member.eval()(IMAGES)) for member in members]
        outputs += [read(members[0](IMAGES.flip(-1))).flip(-1)] * (method == "tta")
    if method == "md":
        outputs = list(map(read, hand_written_loop(members[0], IMAGES, 10, seed=3)))
    mean, total, epistemic = by_hand(outputs, options["task"])
    np.testing.assert_allclose(maps.mean, mean, rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(maps.total, total, rtol=1e-3, atol=1e-5)
    np.testing.assert_allclose(maps.epistemic, epistemic, rtol=1e-2, atol=1e-7)
    assert maps.epistemic.any() == (method != "base")
    if (kind, method) == ("dpt", "base"):
        np.testing.assert_allclose(samples[0], mean[0], rtol=1e-4)


@pytest.mark.parametrize("kind", MODULES)
def test_maps_come_at_any_size_and_follow_the_seed(kind):
    build, options, _ = MODULES[kind]
    model = denseuq.wrap(build(), method="md", size=32 if kind == "dpt" else None, **options)
    image = np.random.default_rng(0).integers(256, size=(50, 71, 3), dtype=np.uint8)
    first, other, again = (model.predict(image, seed) for seed in (1, 2, 1))
    for name, plane in planes_of(first).items():
        assert plane.shape[:2] == (50, 71) and plane.dtype == np.float32 and np.isfinite(plane).all()
        assert np.array_equal(plane, getattr(again, name))
    assert not np.array_equal(first.mean, other.mean)


class Failing(UNet):
    """It counts its calls in a buffer, and fails at a chosen one."""

    def __init__(self, failing):
        super().__init__()
        self.failing, self.calls = failing, []
        self.register_buffer("count", torch.zeros(()))

    def forward(self, images):
        self.count += 1
        self.calls.append(None)
        output = super().forward(images)
        if len(self.calls) == self.failing:
            raise KeyboardInterrupt
        return output


@pytest.mark.parametrize("trunk", [None, "bottom"])
def test_a_module_stays_as_it_was_wherever_it_raises(trunk):
    raised = 0
    for failing in range(1, 14):
        module = Failing(failing).train()
        before = all_about(module)
        try:
            denseuq.wrap(module, task="binary", method="md", draws=3, trunk=trunk).predict(IMAGES[..., :28])
        except KeyboardInterrupt:
            raised += 1
        assert all_about(module) == before
    assert raised >= 6


class Hidden(nn.Module):
    """Dropout that is no layer, beside a faint one that is."""

    def __init__(self, kind, faint=0.01):
        super().__init__()
        self.kind, self.embed, self.drop = kind, nn.Conv2d(3, 16, 8, 8), nn.Dropout(0.3)
        self.attention = nn.MultiheadAttention(16, 2, dropout=0.3, batch_first=True)
        self.layer = nn.TransformerEncoderLayer(16, 2, 16, 0.3, batch_first=True)
        self.head = nn.Sequential(nn.Dropout(faint), nn.Linear(16, 1))

    def forward(self, images):
        h = 4 * self.embed(images).flatten(2).mT
        match self.kind:
            case "attention":
                h = self.attention(h, h, h, need_weights=False)[0]
            case "encoder layer":
                h = self.layer(h)
            case "scaled dot product":
                h = F.scaled_dot_product_attention(h, h, h, dropout_p=0.3 * self.training)
            case "torch.dropout":
                h = torch.dropout(h, 0.3, self.training)
            case "function behind if":
                h = F.dropout(h, 0.3) if self.training else h
            case "layer behind if":
                h = self.drop(h) if self.training else h
            case "stochastic depth":
                h = h + h * (torch.empty(len(h), 1, 1).bernoulli_(0.7) / 0.7 if self.training else 1)
        return 4 * self.head(h).view(-1, 1, 4, 4)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("faint", [0.01, 0])
@pytest.mark.parametrize(
    "kind",
    [
        "attention",
        "encoder layer",
        "scaled dot product",
        "torch.dropout",
        "function behind if",
        "layer behind if",
        "stochastic depth",
    ],
)
def test_every_kind_of_dropout_is_on(kind, faint):
    module = Hidden(kind, faint).eval()
    maps = denseuq.sample(module, IMAGES, task="binary", method="md", draws=30)
    _, _, epistemic = by_hand(hand_written_loop(module, IMAGES, 30), "binary")
    assert epistemic.mean() > 1e-3
    np.testing.assert_allclose(maps.epistemic, epistemic, rtol=1e-2, atol=1e-6)


class Moody(nn.Module):
    """Training mode changes more than its dropout."""

    def __init__(self, change):
        super().__init__()
        self.change = change
        self.register_buffer("centre", torch.zeros(1))
        self.register_buffer("spread", torch.ones(1))

    def forward(self, images):
        h = F.dropout(torch.full_like(images[:, :1], -2), 0.5, self.training)
        if self.change == "statistics":
            return F.batch_norm(torch.dropout(h, 1e-9, self.training), self.centre, self.spread, training=self.training)
        if not self.training:
            return h.sigmoid() if self.change == "logits" else h
        if self.change == "fails":
            raise ValueError("needs targets")
        h = torch.dropout(h, 0.5, True)
        return h if self.change == "logits" else (h, h)


@pytest.mark.parametrize(
    ("change", "warning"),
    [("outputs", "Moody stays off"), ("logits", "Moody stays off"), ("fails", "needs targets"), ("statistics", None)],
)
def test_what_else_training_mode_does_stays_off_and_lost_dropout_is_named(change, warning):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        read = torch.logit if change == "logits" else None
        maps = denseuq.sample(Moody(change), IMAGES, task="binary", method="md", draws=40, read=read)
    assert [warning in str(each.message) for each in caught] == [True] * bool(warning)
    assert maps.mean.mean().item() == pytest.approx((0.5 + 1 / (1 + np.exp(4))) / 2, abs=0.005)


@pytest.mark.parametrize("in_place", [False, True])
def test_a_trunk_runs_once_and_changes_no_draw(in_place):
    module, calls = UNet(), []
    module.dropout.inplace = in_place
    plain = denseuq.wrap(module, task="binary", method="md").predict(IMAGES)
    model = denseuq.wrap(module, task="binary", method="md", trunk="bottom")
    model.predict(IMAGES)
    for layer in module.first[0], module.bottom[0], module.out:
        layer.register_forward_hook(lambda layer, *_: calls.append(layer))
    reused = model.predict(IMAGES)
    assert [calls.count(layer) for layer in (module.first[0], module.bottom[0], module.out)] == [1, 1, 10]
    assert np.array_equal(reused.epistemic, plain.epistemic) and plain.epistemic.any()
    with torch.inference_mode():
        assert np.array_equal(model.predict(IMAGES).epistemic, plain.epistemic)


def test_dropout_within_a_trunk_is_named_and_a_trunk_that_cannot_be_reused_is_refused():
    with pytest.warns(UserWarning, match="its dropout stays off: segformer"):
        denseuq.wrap(segformer(2), task="binary", method="md", trunk="segformer").predict(IMAGES)

    class InPlace(nn.Module):
        def __init__(self):
            super().__init__()
            self.relu, self.conv = nn.ReLU(inplace=True), nn.Conv2d(3, 3, 1)

        def forward(self, images):
            skip = images - 0.5
            return (self.conv(self.relu(skip)) + skip)[:, :1]

    with pytest.raises(denseuq.InputError, match="changes its input in place"):
        denseuq.wrap(InPlace(), task="binary", method="base", trunk="conv").predict(IMAGES)
    with pytest.raises(denseuq.InputError, match="did you mean 'bottom'"):
        denseuq.wrap(UNet(), task="binary", method="md", trunk="botom")


@pytest.mark.parametrize("trunk", [None, "0"])
def test_inserted_dropout_has_its_closed_form_and_a_warning(trunk):
    module = nn.Sequential(constant(1.0, 3), nn.Conv2d(3, 1, 1, bias=False))
    nn.init.ones_(module[1].weight)
    with pytest.raises(denseuq.InputError, match=r"dropout=0\.2"):
        denseuq.wrap(module, task="depth", method="md", trunk=trunk).predict(IMAGES)
    with pytest.warns(UserWarning, match="how sensitive"):
        model = denseuq.wrap(module, task="depth", method="md", dropout=0.2, trunk=trunk, draws=200)
    maps = model.predict(IMAGES)
    assert (maps.mean.mean(), maps.epistemic.mean()) == pytest.approx((3, 3 * 0.2 / 0.8), rel=0.02)
    assert (module(IMAGES) == 3).all()


def test_a_calibrated_trunk_gives_novelty_that_marks_a_strange_patch(scenes_for):
    folder = scenes_for("sod", 100)
    model = denseuq.wrap(UNet(), task="binary", method="md", trunk="bottom", draws=2)
    image = np.array(Image.open(folder / "images/scene-7-00000.png"))
    assert model.predict(image).novelty is None
    familiar = model.calibrate(folder).predict(sorted((folder / "images").iterdir()))
    assert 0.97 < np.mean([(plane < 1).mean() for plane in familiar.novelty]) < 1
    assert np.less(familiar.image_novelty, 1).mean() > 0.85
    image[:16, :16] = np.indices((16, 16)).sum(0)[..., None] % 2 * 255
    strange = model.predict(image).novelty
    assert strange[:12, :12].max() > 1 > strange[32:, 32:].max()


def test_calibration_undoes_a_known_overconfidence_and_a_known_variance():
    logits = 2 * torch.randn(12, 1, 48, 48)
    batches = [(logits[rows], torch.rand(6, 48, 48) < logits[rows, 0].sigmoid()) for rows in (slice(6), slice(6, 12))]
    model = denseuq.wrap(Calling(lambda x: 3 * x), task="binary", method="base").calibrate(iter(batches))
    calibrated = model.predict(logits[0], calibrator="temperature")
    assert np.abs(calibrated.mean - logits[0, 0].sigmoid().numpy()).mean() < 0.01

    logits = 2 * torch.randn(6, 4, 48, 48)
    classes = torch.distributions.Categorical(logits=logits.movedim(1, 3))
    model = denseuq.wrap(Calling(lambda x: 3 * x), task="multiclass", num_classes=4, method="base")
    calibrated = model.calibrate([(logits, classes.sample())]).predict(logits, calibrator="temperature")
    assert np.abs(calibrated.mean - classes.probs.numpy()).mean() < 0.01

    model = denseuq.wrap(constant(5.0), task="depth", method="base", read=lambda y: (y, y / 500))
    model.calibrate([(IMAGES, 5 + 0.3 * torch.randn(2, 32, 32))])
    assert model.predict(IMAGES, calibrator="variance").total.mean() == pytest.approx(0.09, rel=0.1)
    with pytest.raises(denseuq.InputError, match="gives no variance"):
        denseuq.wrap(constant(5.0), task="depth", method="base").calibrate([(IMAGES, torch.ones(2, 32, 32))])


def test_size_mean_std_and_a_grey_input_are_as_by_hand():
    pixels = np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8)
    image, mean = torch.tensor(pixels).permute(2, 0, 1)[None] / 255, torch.tensor([0.1, 0.2, 0.3])
    colour, grey = UNet().eval(), UNet(inputs=1).eval().double()
    model = denseuq.wrap(colour, task="binary", method="base", mean=mean, std=0.25)
    expected = colour((image - mean[:, None, None]) / 0.25).sigmoid()[0, 0].detach()
    np.testing.assert_allclose(model.predict(pixels).mean, expected, atol=1e-5)
    with pytest.raises(denseuq.InputError, match="applies mean and std itself"):
        model.predict(4 * image - 2)
    brightness = torch.tensor(pixels @ [0.299, 0.587, 0.114] / 255)[None, None]
    found = denseuq.wrap(grey, task="binary", method="base").predict(pixels).mean
    np.testing.assert_allclose(found, grey(brightness).sigmoid()[0, 0].detach(), atol=1e-5)
    seen = []
    spy = Calling(lambda x: seen.append(x.shape) or x[:, :1] - 2)
    assert denseuq.wrap(spy, task="binary", method="base", size=(64, 96)).predict(pixels).mean.shape == (32, 32)
    assert seen == [(1, 3, 64, 96)]


def test_files_after_normalised_tensors_are_warned_of():
    model = denseuq.wrap(UNet(inputs=5), task="binary", method="base")
    assert model.predict(torch.randn(2, 5, 32, 32)).mean.shape == (2, 32, 32)
    model = denseuq.wrap(UNet(), task="binary", method="base")
    model.predict(4 * IMAGES - 2)
    with pytest.warns(UserWarning, match="mean and std"):
        model.predict(np.zeros((32, 32, 3), np.uint8))


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("form", [lambda y: {"out": y, "aux": -y}, lambda y: (y, y.mean((2, 3))), lambda y: y[:, 0]])
def test_the_usual_forms_of_output_need_no_read(form):
    maps = denseuq.sample(Calling(lambda x: form(x[:, :1] - 2)), IMAGES, task="binary", method="base")
    torch.testing.assert_close(maps.mean, (IMAGES[:, 0] - 2).sigmoid())


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_a_softmax_is_warned_of_and_either_cure_gives_its_probabilities(task):
    logits = torch.tensor([0.01, 0.7, 0.99]).logit().view(1, 1, 1, 3)
    images = torch.cat([0 * logits, logits], 1)
    with pytest.warns(UserWarning, match=r"read=torch\.logit"):
        denseuq.sample(nn.Softmax(1), images, task=task, method="base")
    for read in torch.logit, torch.log, lambda p: p.logit(1e-6):
        mean = denseuq.sample(nn.Softmax(1), images, task=task, method="base", read=read).mean
        assert (mean if task == "binary" else mean[..., 1]).ravel().tolist() == pytest.approx([0.01, 0.7, 0.99], 1e-4)


def test_a_cropped_output_is_warned_of_and_the_cure_works():
    with pytest.warns(UserWarning, match=r"ReflectionPad2d\(5\)"):
        denseuq.sample(nn.ZeroPad2d(-5), IMAGES[:, :1] - 2, task="binary", method="base")
    with warnings.catch_warnings(action="error"):
        cured = nn.Sequential(nn.ReflectionPad2d(5), nn.ZeroPad2d(-5))
        maps = denseuq.sample(cured, IMAGES[:, :1] - 2, task="binary", method="base")
        denseuq.sample(nn.AvgPool2d(4), IMAGES[:, :1, :30, :30] - 2, task="binary", method="base")
    torch.testing.assert_close(maps.mean, (IMAGES[:, 0] - 2).sigmoid())


@pytest.mark.parametrize("read", [torch.exp, lambda y: (y, y.exp())])
def test_an_infinite_depth_or_variance_is_refused(read):
    with pytest.raises(denseuq.InputError, match="infinity"):
        denseuq.sample(constant(12.0), IMAGES.half(), task="depth", method="tta", read=read)


def test_sides_that_a_unet_refuses_are_padded_and_stay_in_place():
    def strict(images):
        return torch.cat([images, F.interpolate(F.avg_pool2d(images, 16), scale_factor=16)], 1)[:, :1] + 1

    ramp = torch.linspace(0, 1, 240).expand(1, 1, 240, 240)
    maps = denseuq.sample(Calling(strict), ramp, task="depth", method="tta", scales=(0.75, 1, 1.25))
    torch.testing.assert_close(maps.mean, ramp[:, 0] + 1, atol=2e-3, rtol=0)


@pytest.mark.parametrize(("size", "stride", "further"), [((32, 48), 16, 1), ((70, 98), 14, 5), ((64, 64), 4, 0)])
def test_features_of_any_layout_become_one_grid(size, stride, further):
    grid = torch.rand(2, 7, size[0] // stride, size[1] // stride)
    tokens = torch.cat([torch.zeros(2, further, 7), grid.flatten(2).mT], 1)
    assert all(torch.equal(as_grid(layout, size), grid) for layout in (grid, grid.movedim(1, 3), tokens))


def test_maps_can_be_copied_and_hold_nothing_but_planes():
    maps = denseuq.wrap(UNet(), task="binary", method="md").predict(IMAGES[0])
    assert all(plane is None or plane.shape == (32, 32) for plane in vars(maps).values())
    for same in copy.deepcopy(maps), pickle.loads(pickle.dumps(maps)):
        assert np.array_equal(same.epistemic, maps.epistemic) and same


class Parts(nn.Module):
    """`forward` is a function of the module and the images."""

    def __init__(self, forward):
        super().__init__()
        self.grey, self.a, self.b, self.out = nn.Conv2d(1, 1, 1), nn.Conv2d(3, 4, 1), nn.Conv2d(4, 4, 1), UNet(inputs=4)
        self.out.dropout.p, self.drop, self.labels, self.run, self.stored = (
            0,
            nn.Dropout(),
            nn.Linear(4, 2),
            forward,
            [],
        )

    def forward(self, images):
        return self.run(self, images)


@pytest.mark.filterwarnings("ignore:the logits lie")
def test_the_first_convolution_to_run_decides_on_the_channels():
    module = Parts(lambda m, x: m.grey(m.out(m.a(x - torch.tensor([0.1, 0.5, 0.9])[:, None, None])))).eval()
    model, expected = denseuq.wrap(module, task="binary", method="base"), module(IMAGES).sigmoid()[:, 0].detach()
    np.testing.assert_allclose(model.predict(IMAGES).mean, expected, atol=1e-6)
    np.testing.assert_allclose(model.predict(torch.cat([IMAGES, IMAGES[:, :1]], 1)).mean, expected, atol=1e-6)
    grey = IMAGES[0, 0].numpy()
    assert np.array_equal(model.predict(grey).mean, model.predict(np.dstack([grey] * 3)).mean)
    with pytest.raises(denseuq.InputError, match="takes 3 channels, and the images have 5"):
        model.predict(torch.rand(5, 32, 32))


@pytest.mark.filterwarnings("ignore:inserted dropout", "ignore:the trunk runs once")
@pytest.mark.parametrize(
    ("forward", "trunk"),
    [
        (lambda m, x: (m.out(m.a(x)), m.labels(m.drop(m.a(x).mean((2, 3))))), None),
        (lambda m, x: m.out(m.b(F.dropout(m.a(x), 0.5, m.training))), "b"),
    ],
)
def test_dropout_that_never_reaches_the_prediction_counts_as_none(forward, trunk):
    with pytest.raises(denseuq.InputError, match="ran none"):
        denseuq.wrap(Parts(forward), task="binary", method="md", trunk=trunk).predict(IMAGES)
    inserted = denseuq.wrap(Parts(forward), task="binary", method="md", trunk=trunk, dropout=0.2)
    assert inserted.predict(IMAGES).epistemic.mean() > 1e-7


def test_a_grey_module_that_checks_its_sides_first_gets_padded_grey_images():
    module = nn.Sequential(Calling(lambda x: x.unflatten(-1, (-1, 16)).flatten(-2)), UNet(inputs=1))
    assert denseuq.wrap(module, task="binary", method="base").predict(IMAGES[..., :20]).mean.shape == (2, 32, 20)


def test_one_dropout_layer_on_both_sides_of_a_trunk_is_warned_of():
    with pytest.warns(UserWarning, match="its dropout stays off: drop"):
        denseuq.wrap(UNet(), task="binary", method="md", trunk="up_second").predict(IMAGES)


def test_a_trunk_that_stores_its_skips_is_refused():
    module = Parts(lambda m, x: m.out(m.a(x) + m.stored.pop()))
    module.a.forward = lambda x: module.stored.append(x[:, :1]) or x[:, [0, 1, 2, 2]]
    with pytest.raises(denseuq.InputError, match="stores something"):
        denseuq.wrap(module, task="binary", method="base", trunk="a").predict(IMAGES)


def test_draws_without_a_variance_get_a_factor_and_a_constant():
    spread = torch.rand(6, 1, 64, 64) ** 3  # often nearly 0
    members = [Calling(lambda x: 5 + x), Calling(lambda x: 5 - x)]
    variance = 0.25 * spread**2 + 0.01
    model = denseuq.wrap(members, task="depth", method="ensemble")
    model.calibrate([(spread, 5 + variance.sqrt() * torch.randn_like(spread))])
    maps = model.predict(spread, calibrator="variance")
    np.testing.assert_allclose(maps.total, variance[:, 0], rtol=0.15)
    np.testing.assert_allclose(maps.aleatoric, 0.01, rtol=0.15)
    np.testing.assert_allclose(maps.relative, np.sqrt(maps.total) / 5, rtol=1e-4)


@pytest.mark.parametrize(
    ("module", "options", "cure"),
    [
        (nn.Bilinear(1, 1, 1), {"method": "base"}, "must take the images alone"),
        (UNet(), {"method": "base", "read": lambda out: out.logits}, "read does not fit"),
        (UNet(), {"method": "md", "scales": (1, 2)}, "apply only to"),
        ([UNet()] * 2, {"method": "ensemble"}, "one module twice"),
    ],
)
def test_misuse_names_the_cure(module, options, cure):
    with pytest.raises(denseuq.InputError, match=cure):
        denseuq.wrap(module, task="binary", **options).predict(IMAGES)


def test_inverse_depth_is_refused_unless_read_makes_metres_of_it():
    images = IMAGES[..., :28, :28]
    relative = depth_anything("relative").eval()
    for module in relative, nn.Sequential(nn.Identity(), relative):
        with pytest.raises(denseuq.InputError, match="gives inverse depth"):
            denseuq.wrap(module, task="depth", method="base")
        with pytest.raises(denseuq.InputError, match="gives inverse depth"):
            denseuq.sample(module, images, task="depth", method="base")
    maps = denseuq.sample(relative, images, task="depth", method="base", read=lambda o: 1 / (2 * o.predicted_depth + 1))
    np.testing.assert_allclose(maps.mean, 1 / (2 * relative(images).predicted_depth.detach() + 1), atol=1e-5)
    metric = depth_anything("metric").eval()
    maps = denseuq.sample(metric, images, task="depth", method="base")
    np.testing.assert_allclose(maps.mean, metric(images).predicted_depth.detach(), atol=1e-5)


def test_a_dpt_from_a_checkpoint_is_not_trusted_to_give_metres(tmp_path):
    module = dpt()
    module.save_pretrained(tmp_path)
    with pytest.raises(denseuq.InputError, match="does not state its unit"):
        denseuq.wrap(type(module).from_pretrained(tmp_path), task="depth", method="base")


def test_mask2former_is_understood():
    images = torch.rand(2, 3, 64, 64)
    module = mask2former(3).eval()
    with torch.no_grad():
        output = module(images)
    classes = output.class_queries_logits.softmax(2)[..., :3, None, None]
    scores = (classes * output.masks_queries_logits.sigmoid()[:, :, None]).sum(1)
    expected = F.interpolate(scores.log(), 64, mode="bilinear").softmax(1).movedim(1, 3)
    np.testing.assert_allclose(
        denseuq.sample(module, images, task="multiclass", method="base").mean, expected, atol=1e-5
    )
    maps = denseuq.wrap(module, task="multiclass", num_classes=3, method="md", draws=3).predict(images[0])
    assert maps.mean.shape == (64, 64, 3) and maps.epistemic.any()
