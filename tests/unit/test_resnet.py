import pytest
import torch
from miniatures import save_small_resnet

from denseuq import InputError
from denseuq.config.recipe import ResnetEncoder
from denseuq.networks.encoders.resnet import Encoder, fetch


def test_it_gives_the_features_of_transformers_resnet_from_torchvisions_names(tmp_path):
    reference = save_small_resnet(tmp_path / "model")
    settings = ResnetEncoder(kind="resnet", name=str(tmp_path / "model"), width=4, blocks=(1, 1, 1, 1))
    encoder = Encoder(settings, fetch(settings))
    encoder.load_pretrained(torch.nn.ModuleList())
    image = torch.randn(2, 3, 70, 97)
    expected = reference(image, output_hidden_states=True).hidden_states[1:]
    torch.testing.assert_close(encoder.eval()(image), list(expected))


def test_weights_of_another_network_are_refused_before_any_training(tmp_path):
    save_small_resnet(tmp_path / "model")
    with pytest.raises(InputError, match="give the encoder the kind `pretrained`"):
        fetch(ResnetEncoder(kind="resnet", name=str(tmp_path / "model")))
