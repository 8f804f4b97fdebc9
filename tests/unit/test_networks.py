import math

import pytest
import torch
import torch.nn.functional as F
from support import all_labelled, small_runs, task_for, training

from denseuq.config.method import DropoutWeights
from denseuq.config.recipe import Augment, MidasDecoder
from denseuq.methods.weights.dropout import Sampler, dropout_mask
from denseuq.networks.decoders.midas import Decoder
from denseuq.networks.decoders.tokens import Attention
from denseuq.networks.layers import normalised
from denseuq.networks.network import Network
from denseuq.networks.split_network import Features
from denseuq.tasks.binary.objective import edge_weights
from denseuq.training.augmentation import augmented


def loss(logits, mask, structure_weight=1):
    objective = task_for("sod").objective
    return objective.loss(logits, all_labelled(mask), objective.pixel_loss, training(structure_weight=structure_weight))


def square_mask():
    mask = torch.zeros(1, 1, 128, 128)
    mask[..., 32:96, 32:96] = 1
    return mask


def test_edge_weights_equal_the_pooled_form():
    mask = (torch.rand(2, 1, 40, 23, generator=torch.Generator().manual_seed(0)) > 0.5).float()
    torch.testing.assert_close(edge_weights(all_labelled(mask)), 1 + 5 * (F.avg_pool2d(mask, 31, 1, 15) - mask).abs())


def test_structure_loss_by_hand():
    # Two pixels, one of them object, both predicted at a half. The box mean is 1/961 at each.
    on, off = 1 + 5 * 960 / 961, 1 + 5 / 961
    missed = 1 - (on / 2 + 1) / (on + off / 2 + 1)
    pair = torch.zeros(1, 1, 1, 2), torch.tensor([[[[1.0, 0.0]]]])
    assert loss(*pair).item() == pytest.approx(math.log(2) + missed)
    assert loss(*pair, structure_weight=4).item() == pytest.approx(math.log(2) + 4 * missed)


def test_the_edge_weights_reach_the_cross_entropy():
    mask = square_mask()

    def with_error_at(column, logit):
        logits = (mask * 2 - 1) * 30
        logits[0, 0, 64, column] = logit
        return loss(logits, mask).item()

    # The IoU term is the same for both of these saturated errors, so the difference is cross-entropy alone.
    at_edge, inside = (with_error_at(column, -130) - with_error_at(column, -30) for column in (32, 64))
    assert at_edge / inside == pytest.approx(1 + 5 * 15 / 31, rel=1e-3)


def test_midas_has_its_published_size_less_the_unit_that_it_never_uses():
    decoder = Decoder(MidasDecoder(kind="midas", width=256), [256, 512, 1024, 2048], outputs=1, latent=0)
    assert sum(weight.numel() for weight in decoder.parameters()) == 18_620_609 - 1_180_160


@pytest.mark.parametrize("kind", ["midas", "light", "tokens", "fine"])
def test_any_size_comes_back_and_z_and_every_weight_matter(kind):
    torch.manual_seed(0)
    (settings,) = small_runs("base", f"network.decoder={{kind: {kind}, width: 32}}")
    network = Network(settings.network, None, outputs=1, latent=8)
    decode = network.heads[0].bind(network.trunk(torch.rand(2, 3, 50, 70)))
    (first,), (second,) = decode(torch.randn(2, 8)), decode(torch.randn(2, 8))
    assert first.shape == (2, 1, 50, 70)
    assert not torch.equal(first, second)
    first.square().sum().backward()
    assert [name for name, weight in network.named_parameters() if weight.grad is None or not weight.grad.any()] == []


def test_images_are_standardised_per_channel():
    image = torch.tensor([0.485 + 0.229, 0.456, 0.406 - 0.45]).view(1, 3, 1, 1).expand(2, 3, 4, 5)
    torch.testing.assert_close(normalised(image), torch.tensor([1.0, 0, -2]).view(1, 3, 1, 1).expand(2, 3, 4, 5))


@pytest.mark.parametrize("rate", [0, 0.3, 0.9])
def test_dropout_drops_its_rate_independently_and_keeps_the_mean(rate):
    mask = dropout_mask(torch.empty(1, 4, 251, 251), 2, rate, torch.Generator().manual_seed(0))
    dropped = (mask == 0).float()
    assert dropped.mean((0, 2, 3)).tolist() == pytest.approx([rate] * 4, abs=0.005)
    assert (dropped[:, 0] * dropped[:, 1]).mean().item() == pytest.approx(rate**2, abs=0.005)
    assert mask.mean().item() == pytest.approx(1 - rate, abs=0.005)
    sampler = Sampler(DropoutWeights(kind="dropout", rate=rate, draws=1))
    for kind in torch.float32, torch.bfloat16:
        (level,) = sampler.training_features(Features([torch.ones(2, 4, 251, 251, dtype=kind)], [], (9, 9))).levels
        assert level.dtype == kind and level.float().mean().item() == pytest.approx(1, abs=0.015)


def test_image_and_target_move_together_and_only_the_image_changes_colour():
    torch.manual_seed(0)
    mask = square_mask().repeat(4, 1, 1, 1)
    image, (target, _) = augmented(
        mask.repeat(1, 3, 1, 1), all_labelled(mask), Augment(crop=0.3, rotate=20), "bilinear"
    )
    torch.testing.assert_close(image[:, :1], target)
    assert (target - mask).abs().mean() > 0.02
    grey = torch.full((4, 3, 128, 128), 0.5)
    image, (target, _) = augmented(grey, all_labelled(mask), Augment(colour=0.2), "bilinear")
    assert torch.equal(target, mask) and 0.01 < (image - grey).abs().max() <= 0.1


def test_attention_is_torchs_over_the_means_of_squares_of_tokens():
    torch.manual_seed(0)
    layer = Attention(8)
    tokens = torch.randn(2, 4, 6, 8)
    normed = layer.norm(tokens)
    squares = [normed[:, row : row + 3, column : column + 3].mean((1, 2)) for row in (0, 3) for column in (0, 3)]
    own = torch.nn.MultiheadAttention(8, 4, batch_first=True)
    own.in_proj_weight.data = torch.cat([layer.queries.weight, layer.keys_and_values.weight])
    own.in_proj_bias.data = torch.cat([layer.queries.bias, layer.keys_and_values.bias])
    own.out_proj.load_state_dict(layer.joined.state_dict())
    read, _ = own(normed.flatten(1, 2), torch.stack(squares, 1), torch.stack(squares, 1))
    torch.testing.assert_close(layer(tokens), tokens + read.view(tokens.shape))
