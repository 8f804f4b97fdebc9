"""Miniatures of the encoders that people use, saved as their classifiers are published."""

import json

import numpy as np
import pytest
import torch
import transformers

import denseuq
from denseuq.config.recipe import PretrainedEncoder
from denseuq.networks.encoders.pretrained import Encoder, fetch, library_of
from denseuq.networks.split_network import Trunk

STAGES = {"hidden_sizes": [8, 8, 16, 16], "depths": [1] * 4}
WINDOWS = {"embed_dim": 8, "depths": [1] * 4, "num_heads": [1] * 4}
TOKENS = {"hidden_size": 16, "num_hidden_layers": 4, "num_attention_heads": 2, "intermediate_size": 16, "patch_size": 8}
PYRAMID, FLAT = [(16, 24), (8, 12), (4, 6), (2, 3)], [(8, 12)] * 4
ITS_OWN = [(16, 16), (8, 8), (4, 4), (2, 2)]
# Each with the sizes of its levels for 64x96 pixels.
KINDS = {
    "swin": (WINDOWS | {"window_size": 2}, PYRAMID),
    "convnext": (STAGES, PYRAMID),
    "pvt_v2": (STAGES | {"num_attention_heads": [1] * 4}, PYRAMID),
    "segformer": (STAGES | {"num_attention_heads": [1] * 4}, PYRAMID),
    "pvt": (STAGES | {"num_attention_heads": [1] * 4, "image_size": 64}, ITS_OWN),
    "hiera": (WINDOWS | {"image_size": [64, 64]}, ITS_OWN),
    "vit": (TOKENS | {"image_size": 32}, FLAT),
    "beit": (TOKENS | {"image_size": 32}, FLAT),
}
IMAGE = torch.rand(1, 3, 64, 96, generator=torch.Generator().manual_seed(0))


def saved(kind, folder, **options):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **KINDS[kind][0])
    model = transformers.AutoModelForImageClassification.from_config(config)
    model.save_pretrained(folder, **options)
    return model.eval()


def levels_of(folder, frozen):
    settings = PretrainedEncoder(kind="pretrained", name=str(folder), frozen=frozen)
    encoder = Encoder(settings, fetch(settings)).eval()
    encoder.load_pretrained([])
    levels = Trunk(encoder)(IMAGE).levels
    assert [level.shape[1] for level in levels] == encoder.channels
    return levels


@pytest.mark.parametrize("kind", KINDS)
def test_frozen_and_fine_tuned_give_the_same_four_levels_and_both_train(kind, trained, tmp_path):
    saved(kind, tmp_path)
    frozen, tuned = levels_of(tmp_path, True), levels_of(tmp_path, False)
    assert [level.shape[2:] for level in frozen] == KINDS[kind][1] and all(level.std() > 1e-3 for level in frozen)
    torch.testing.assert_close(frozen, tuned, atol=4e-3, rtol=2e-3)
    is_frozen = list(KINDS).index(kind) % 2 == 0
    encoder = f"network.encoder={{kind: pretrained, name: {tmp_path}, frozen: {is_frozen}}}"
    run = trained("base", encoder, "network.size=[64, 64]", "network.decoder={kind: tokens, width: 8}", count=6)
    assert np.isfinite(denseuq.load(run).predict(IMAGE[0]).total).all()


def test_an_encoder_gets_its_own_statistics_and_sharded_weights_are_read(tmp_path):
    model = saved("vit", tmp_path, max_shard_size="8KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    (tmp_path / "preprocessor_config.json").write_text(json.dumps({"image_mean": [0.5, 0.4, 0.3], "image_std": 0.5}))
    seen = (IMAGE - torch.tensor([0.5, 0.4, 0.3])[:, None, None]) / 0.5
    tokens = model.vit(seen, interpolate_pos_encoding=True).last_hidden_state[:, 1:]  # its last norm is still plain
    torch.testing.assert_close(levels_of(tmp_path, False)[-1].flatten(2).mT, tokens, atol=2e-2, rtol=2e-2)


def test_a_model_that_takes_no_images_and_a_folder_without_weights_are_named(tmp_path):
    settings = PretrainedEncoder(kind="pretrained", name=str(tmp_path), frozen=True)
    transformers.BertConfig().save_pretrained(tmp_path)
    with pytest.raises(denseuq.InputError, match=r"has no model\.safetensors"):
        fetch(settings)
    (tmp_path / "model.safetensors").touch()
    with pytest.raises(denseuq.InputError, match="no backbone"):
        fetch(settings)


def test_a_torchvision_for_another_torch_is_named(tmp_path, monkeypatch):
    (tmp_path / "timm.py").write_text("raise RuntimeError('operator torchvision::nms does not exist')")
    monkeypatch.syspath_prepend(tmp_path)
    library = library_of(PretrainedEncoder(kind="pretrained", name="timm/any", frozen=True), {"pretrained_cfg": {}})
    with pytest.raises(denseuq.InputError, match="torchvision was built for another torch"):
        library.build()
