"""Every check on a user's module holds whatever its output is packed in, and in training as in prediction."""

import warnings
from collections import UserDict, namedtuple
from dataclasses import dataclass
from operator import attrgetter, itemgetter
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from foreign import Calling
from support import task_for
from torch import nn

import denseuq
from denseuq import InputError
from denseuq.methods.modules.network import UserModule
from denseuq.networks.split_network import Inputs

IMAGES = torch.rand(2, 3, 16, 16, generator=torch.Generator().manual_seed(0))
LOGITS = 8 * IMAGES - 4
Pair = namedtuple("Pair", ["logits", "other"])


@dataclass(frozen=True)
class Output:
    logits: object
    other: object = None


class Opaque:
    def __init__(self, logits):
        self.logits = logits


# How a tensor is packed, and how it is taken out again.
NAMED = {
    "dict": (lambda x: {"logits": x}, itemgetter("logits")),
    "mapping": (lambda x: UserDict(logits=x), itemgetter("logits")),
    "namedtuple": (lambda x: Pair(x, None), attrgetter("logits")),
    "dataclass": (Output, attrgetter("logits")),
    "namespace": (lambda x: SimpleNamespace(logits=x), attrgetter("logits")),
}
PACKINGS = NAMED | {
    "bare": (lambda x: x, lambda x: x),
    "tuple": (lambda x: (x, None), itemgetter(0)),
    "list": (lambda x: [x], itemgetter(0)),
    "nested": (lambda x: [Output({"a": x})], lambda output: output[0].logits["a"]),
}
in_every_packing = pytest.mark.parametrize(("pack", "unpack"), PACKINGS.values(), ids=PACKINGS)


def maps_of(output, task, read=None):
    return denseuq.sample(Calling(lambda _: output), IMAGES, task=task, method="base", read=read)


def training_output(function, task, read=None):
    network = UserModule(Calling(function), task_for(task).objective, read).train()
    return network.heads[0](network.features(Inputs(IMAGES)))[0]


@pytest.mark.parametrize("packing", NAMED)
def test_a_prediction_with_a_usual_name_needs_no_read(packing):
    pack, _ = NAMED[packing]
    np.testing.assert_allclose(maps_of(pack(LOGITS), "multiclass").mean, LOGITS.softmax(1).movedim(1, 3), atol=1e-6)


@in_every_packing
@pytest.mark.parametrize(("task", "classes"), [("binary", 2), ("multiclass", 4)])
def test_the_logit_of_a_softmax_gives_its_probabilities_back(pack, unpack, task, classes):
    probabilities = LOGITS[:, [0, 1, 2, 0][:classes]].softmax(1)
    expected = probabilities[:, 1] if task == "binary" else probabilities.movedim(1, 3)

    def read(output):
        return torch.logit(unpack(output))

    np.testing.assert_allclose(maps_of(pack(probabilities), task, read).mean, expected, atol=1e-5)
    trained = task_for(task).objective.prediction(training_output(lambda _: pack(probabilities), task, read))
    np.testing.assert_allclose(trained.value, expected, atol=1e-5)


@in_every_packing
@pytest.mark.parametrize(("task", "squash"), [("binary", nn.Sigmoid()), ("multiclass", nn.Softmax(1))])
def test_probabilities_are_named_in_prediction_and_in_training(pack, unpack, task, squash):
    layer = nn.Conv2d(3, task_for(task).channels, 1)
    with pytest.warns(UserWarning, match=r"read=torch\.logit"):
        maps_of(pack(squash(layer(IMAGES))), task, unpack)
    with pytest.warns(UserWarning, match=r"read=torch\.logit"):
        training_output(lambda images: pack(squash(layer(images))), task, unpack)


def test_untrained_logits_between_0_and_1_are_not_taken_for_probabilities():
    layer = nn.Conv2d(3, 1, 1)
    with warnings.catch_warnings(action="error"):
        output = training_output(lambda images: 0.5 + layer(images) / 100, "binary")
    assert output.min() > 0 and output.max() < 1


@pytest.mark.parametrize(
    ("task", "logits", "expected"),
    [
        ("binary", [torch.inf], 1),
        ("binary", [-torch.inf, -torch.inf], 0.5),
        ("multiclass", [0, torch.inf, -torch.inf], [0, 1, 0]),
    ],
)
def test_infinite_logits_are_read_for_masks_and_for_classes(task, logits, expected):
    maps = maps_of(torch.tensor(logits)[:, None, None].expand(2, -1, 16, 16), task)
    np.testing.assert_allclose(maps.mean[0, 0, 0], expected, atol=1e-6)
    assert maps.total.isfinite().all()


@in_every_packing
@pytest.mark.parametrize(("task", "value", "message"), [("binary", torch.nan, "NaN"), ("depth", torch.inf, "infinity")])
def test_what_is_no_number_is_refused(pack, unpack, task, value, message):
    with pytest.raises(InputError, match=message):
        maps_of(pack(torch.full((2, 1, 16, 16), value)), task, unpack)


@pytest.mark.parametrize("pair", [tuple, list])
def test_a_variance_is_read_and_checked_as_its_mean_is(pair):
    depth = 2 + IMAGES[:, :1]

    def with_variance(variance):
        return maps_of(depth, "depth", lambda mean: pair([mean, variance]))

    np.testing.assert_allclose(with_variance(depth / 4).aleatoric, depth[:, 0] / 4)
    mistakes = {"has 3 channels": IMAGES, "negative": -depth, "infinity": depth / 0, "shaped": torch.tensor(0.1)}
    for message, variance in mistakes.items():
        with pytest.raises(InputError, match=message):
            with_variance(variance)
    with pytest.warns(UserWarning, match="gives 12x12 pixels for 16x16"):
        with_variance(depth[..., 2:-2, 2:-2])
    with pytest.raises(InputError, match="training cannot use"):
        training_output(lambda _: depth, "depth", lambda mean: pair([mean, mean]))


def test_a_read_that_does_not_fit_is_named():
    def unpack_three(output):
        first, _, _ = output
        return first

    with pytest.raises(InputError, match="read does not fit"):
        maps_of((LOGITS, LOGITS), "multiclass", unpack_three)
    with pytest.raises(InputError, match="read gives a tuple"):
        maps_of((LOGITS, LOGITS), "multiclass", lambda output: output)


class Packed(nn.Module):
    """Both its encoder and the whole module pack what they give. `finish(self, features)` makes the logits."""

    def __init__(self, pack, unpack, finish=lambda _, features: features, encode=lambda images: 8 * images - 4):
        super().__init__()
        self.encoder = Calling(lambda images: pack(encode(images)))
        self.pack = pack
        self.unpack = unpack
        self.finish = finish

    def forward(self, images):
        return self.pack(self.finish(self, self.unpack(self.encoder(images))))


def wrapped(module, **options):
    return denseuq.wrap(module, task="multiclass", num_classes=3, read=module.unpack, **options)


@pytest.mark.parametrize(
    ("pack", "unpack"), [*PACKINGS.values(), (Opaque, attrgetter("logits"))], ids=[*PACKINGS, "opaque"]
)
def test_a_trunk_with_a_side_effect_is_refused(pack, unpack):
    stored = []

    def encode(images):
        stored.append(1)
        return 8 * images - 4

    def finish(_, features):
        count = len(stored)
        stored.clear()
        return features + count

    with pytest.raises(InputError, match="gives another output"):
        wrapped(Packed(pack, unpack, finish, encode), method="base", trunk="encoder").predict(IMAGES[0])
    assert wrapped(Packed(pack, unpack), method="base", trunk="encoder").predict(IMAGES[0]).total.any()


@in_every_packing
@pytest.mark.filterwarnings("ignore:inserted dropout")
def test_dropout_is_inserted_after_a_trunk(pack, unpack):
    maps = wrapped(Packed(pack, unpack), method="md", trunk="encoder", dropout=0.5).predict(IMAGES[0])
    assert maps.epistemic.mean() > 0.1


@pytest.mark.filterwarnings("ignore:inserted dropout")
def test_a_trunk_whose_tensors_cannot_be_found_is_refused_for_inserted_dropout():
    model = wrapped(Packed(Opaque, attrgetter("logits")), method="md", trunk="encoder", dropout=0.5)
    with pytest.raises(InputError, match="gives no tensors"):
        model.predict(IMAGES[0])


@pytest.mark.parametrize("pack", [Pair, Output, lambda a, b: SimpleNamespace(logits=a, other=b)])
def test_dropout_that_reaches_only_another_output_is_refused(pack):
    module = Calling(lambda images: pack(8 * images - 4, F.dropout(images, training=module.training)))
    with pytest.raises(InputError, match="ran none for its prediction"):
        denseuq.sample(module, IMAGES, task="multiclass", method="md", read=attrgetter("logits"))


@in_every_packing
def test_a_module_that_gives_logits_only_in_training_mode_is_not_switched_to_it(pack, unpack):
    def finish(module, features):
        if module.training:
            return F.dropout(features) + torch.randn_like(features)
        return F.dropout(features, training=False).softmax(1)

    with pytest.warns(UserWarning) as caught:
        wrapped(Packed(pack, unpack, finish), method="md").predict(IMAGES[0])
    assert any("another kind of output" in str(warning.message) for warning in caught)


@in_every_packing
@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_independent_sigmoids_are_refused_and_the_advice_works(pack, unpack, task):
    # The pixels have neither class, the first alone, and both.
    probabilities = torch.tensor([[0.02, 0.98, 0.98], [0.001, 0.02, 0.98]]).view(1, 2, 1, 3)

    def mean_of(task, read, given=probabilities):
        module = Calling(lambda _: pack(given))
        return denseuq.sample(module, given, task=task, method="base", read=lambda o: read(unpack(o))).mean

    with pytest.raises(InputError, match="overlapping classes are not supported"):
        mean_of(task, torch.logit)
    np.testing.assert_allclose(mean_of("binary", lambda o: o[:, 0].logit()), probabilities[:, 0], atol=1e-6)
    shares = (probabilities / probabilities.sum(1)).movedim(1, 3)
    for given in probabilities, probabilities / 20:
        np.testing.assert_allclose(mean_of("multiclass", torch.log, given), shares, atol=1e-6)


@pytest.mark.parametrize("keys", [("class_queries_logits", "masks_queries_logits"), ("logits", "pred_masks")])
def test_queries_vote_with_their_masks(keys):
    masks = torch.tensor([0.9, 0.2])[None, :, None, None].expand(2, 2, 4, 4).logit()

    def mean_of(task, classes):
        output = dict(zip(keys, [torch.tensor([classes] * 2).log(), masks], strict=True))
        return maps_of(output, task).mean[0, 0, 0]

    # The two classes score 0.7 * 0.9 + 0.1 * 0.2 = 0.65 and 0.2 * 0.9 + 0.5 * 0.2 = 0.28.
    two_classes = [[0.7, 0.2, 0.1], [0.1, 0.5, 0.4]]
    np.testing.assert_allclose(mean_of("multiclass", two_classes), [65 / 93, 28 / 93], atol=1e-6)
    np.testing.assert_allclose(mean_of("binary", two_classes), 28 / 93, atol=1e-6)
    np.testing.assert_allclose(mean_of("binary", [[0.7, 0.3], [0.1, 0.9]]), 0.65, atol=1e-6)


@pytest.mark.parametrize(
    ("pack", "advice"),
    [
        (lambda *parts: parts, "o[1]"),
        (lambda tokens, masks: {"tokens": tokens, "masks": masks}, "o['masks']"),
        (lambda tokens, masks: SimpleNamespace(tokens=tokens, masks=masks), "o.masks"),
    ],
)
def test_the_advised_read_picks_the_largest_map(pack, advice):
    with pytest.raises(InputError) as refusal:
        maps_of(pack(torch.zeros(2, 5, 4), LOGITS), "multiclass")
    assert str(refusal.value).endswith(f"read=lambda o: {advice}")


def ramp(height, width):
    return (1 + torch.arange(height)[:, None] / 8 + torch.arange(width) / 16)[None, None]


@pytest.mark.parametrize(("stride", "size"), [(8, (33, 65)), (2, (9, 5)), (16, (65, 65))])
def test_cells_on_the_corners_grid_go_back_to_the_pixels_that_they_came_from(stride, size):
    depth = ramp(*size)
    options = {"task": "depth", "method": "base", "read": lambda output: (output, output)}
    module = nn.MaxPool2d(1, stride)
    maps = denseuq.sample(module, depth, **options)
    np.testing.assert_allclose(maps.mean, depth[0], atol=1e-5)
    np.testing.assert_allclose(maps.aleatoric, depth[0], atol=1e-5)
    expected = F.interpolate(module(depth), size, mode="bilinear")[0]
    np.testing.assert_allclose(denseuq.sample(module, depth, align_corners=False, **options).mean, expected, atol=1e-5)


def test_corners_are_aligned_at_other_sizes_only_on_request():
    depth = ramp(32, 32)
    module = Calling(lambda images: F.interpolate(images, (4, 4), mode="bilinear", align_corners=True))
    aligned = denseuq.wrap(module, task="depth", method="base", align_corners=True).predict(depth[0])
    np.testing.assert_allclose(aligned.mean, depth[0, 0], atol=1e-5)
    plain = denseuq.wrap(module, task="depth", method="base").predict(depth[0])
    np.testing.assert_allclose(plain.mean, F.interpolate(module(depth), 32, mode="bilinear")[0, 0], atol=1e-5)
