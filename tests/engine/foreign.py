"""Networks that know nothing of the package."""

import torch
import torch.nn.functional as F
from torch import nn


def block(inputs, outputs):
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class UNet(nn.Module):
    """Its skip connections meet only on sides that are multiples of 4."""

    def __init__(self, outputs=1, dropout=0.3, inputs=3):
        super().__init__()
        self.first, self.second, self.bottom = block(inputs, 6), block(6, 8), block(8, 12)
        self.pool, self.dropout = nn.MaxPool2d(2), nn.Dropout(dropout)
        self.up_second, self.up_first, self.out = block(20, 8), block(14, 6), nn.Conv2d(6, outputs, 1)
        nn.init.constant_(self.out.bias, -1.5)  # logits between 0 and 1 would be taken for probabilities

    def forward(self, images):
        first = self.first(images)
        second = self.second(self.pool(first))
        path = self.dropout(self.bottom(self.pool(second)))
        path = self.dropout(self.up_second(torch.cat([F.interpolate(path, scale_factor=2), second], 1)))
        return self.out(self.up_first(torch.cat([F.interpolate(path, scale_factor=2), first], 1)))


def segformer(classes):
    from transformers import SegformerConfig, SegformerForSemanticSegmentation

    sizes = {
        "hidden_sizes": [8, 8, 16, 16],
        "depths": [1] * 4,
        "num_attention_heads": [1] * 4,
        "sr_ratios": [2, 2, 1, 1],
    }
    rates = {"attention_probs_dropout_prob": 0.2, "drop_path_rate": 0.2, "initializer_range": 0.3}
    return SegformerForSemanticSegmentation(
        SegformerConfig(**sizes, **rates, decoder_hidden_size=8, num_labels=classes)
    )


def dpt():
    from transformers import DPTConfig, DPTForDepthEstimation

    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 4, "num_attention_heads": 2}
    neck = {"backbone_out_indices": [0, 1, 2, 3], "neck_hidden_sizes": [8] * 4, "fusion_hidden_size": 8}
    model = DPTForDepthEstimation(
        DPTConfig(**sizes, **neck, image_size=32, attention_probs_dropout_prob=0.3, initializer_range=0.15)
    )
    model.head.head[-2].bias.data.fill_(5)  # so that its last ReLU lets the depths through
    return model


def depth_anything(kind):
    from transformers import DepthAnythingConfig, DepthAnythingForDepthEstimation, Dinov2Config

    sizes = {"hidden_size": 16, "num_hidden_layers": 4, "num_attention_heads": 2, "image_size": 28, "patch_size": 14}
    encoder = Dinov2Config(**sizes, out_indices=[1, 2, 3, 4], reshape_hidden_states=False)
    neck = {"reassemble_hidden_size": 16, "neck_hidden_sizes": [8] * 4, "fusion_hidden_size": 8, "head_hidden_size": 8}
    return DepthAnythingForDepthEstimation(
        DepthAnythingConfig(backbone_config=encoder, **neck, depth_estimation_type=kind, initializer_range=0.2)
    )


def mask2former(classes):
    from transformers import Mask2FormerConfig, Mask2FormerForUniversalSegmentation, SwinConfig

    stages = [f"stage{number}" for number in (1, 2, 3, 4)]
    encoder = SwinConfig(embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, window_size=2, out_features=stages)
    widths = ("feature_size", "mask_feature_size", "hidden_dim", "encoder_feedforward_dim", "dim_feedforward")
    counts = {"encoder_layers": 1, "decoder_layers": 2, "num_attention_heads": 2, "num_queries": 5}
    return Mask2FormerForUniversalSegmentation(
        Mask2FormerConfig(
            backbone_config=encoder, **dict.fromkeys(widths, 32), **counts, num_labels=classes, dropout=0.2
        )
    )


class Calling(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, images):
        return self.function(images)


def constant(value, channels=1):
    return Calling(lambda x: torch.full_like(x[:, :channels], value))


def hand_written_loop(module, images, draws, seed=0):
    """As people write it: all in training mode but the normalisations. It leaves the module so."""
    for layer in module.train().modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.eval()
    torch.manual_seed(seed)
    with torch.no_grad():
        return [module(images) for _ in range(draws)]
