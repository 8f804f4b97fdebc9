"""This is torchvision's ResNet-50, from which the paper starts. It needs neither torchvision nor timm."""

from pathlib import Path

import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn

from denseuq.config.recipe import ResnetEncoder
from denseuq.errors import InputError
from denseuq.networks.encoders.bottleneck import build_stages, stage_channels
from denseuq.networks.encoders.hub import folder_of, hash_of_weights, recorded_folder, weight_files
from denseuq.networks.encoders.identity import EncoderIdentity
from denseuq.networks.layers import levels_of


def fetch(settings: ResnetEncoder) -> EncoderIdentity:
    """Fetch the model's files if need be, and return its identity."""
    folder = folder_of(settings.name, settings.revision)
    identity = EncoderIdentity(
        name=settings.name,
        revision=settings.revision if Path(settings.name).is_dir() else folder.name,
        sha256=hash_of_weights(folder),
        channels=stage_channels(settings.width),
        architecture={},
    )
    Encoder(settings, identity).load_pretrained(nn.ModuleList())  # so that other weights fail before any training
    return identity


class Encoder(nn.Module):
    def __init__(self, settings: ResnetEncoder, identity: EncoderIdentity) -> None:
        super().__init__()
        self.settings = settings
        self.identity = identity
        self.channels = identity.channels
        self.conv1 = nn.Conv2d(3, settings.width, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(settings.width)
        stages = build_stages(settings.width, settings.blocks, narrowing=4, groups=1)
        self.layer1, self.layer2, self.layer3, self.layer4 = stages

    def load_pretrained(self, heads: nn.ModuleList) -> None:
        """Load the published weights, less those of the classifier."""
        folder = recorded_folder(self.settings.name, self.identity.revision, self.identity.sha256)
        stored = {name: tensor for file in weight_files(folder) for name, tensor in load_file(file).items()}
        try:
            self.load_state_dict({name: tensor for name, tensor in stored.items() if not name.startswith("fc.")})
        except RuntimeError as error:
            raise InputError(
                f"encoder {self.settings.name}: it is no ResNet with torchvision's names and the blocks "
                f"{list(self.settings.blocks)}. For any other model, give the encoder the kind `pretrained`"
            ) from error

    def forward(self, image: Tensor) -> list[Tensor]:
        stem = F.max_pool2d(self.bn1(self.conv1(image)).relu_(), 3, 2, 1)
        return levels_of([self.layer1, self.layer2, self.layer3, self.layer4], stem)
