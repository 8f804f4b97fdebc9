"""Novelty: its two distances by hand, its size, and what it does on generated scenes."""

import csv
import json
import shutil

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from safetensors.torch import save
from scipy.stats import ortho_group

import denseuq
from denseuq.methods.novelty import Novelty, summarised
from denseuq.metrics.familiarity import are_too_many
from denseuq.networks.guided_enlarging import enlarged_along_edges
from denseuq.predicting import predict
from denseuq.training.novelty import _scales_for

TILED = ("network={size: null, tile: 32, decoder: {kind: fine, width: 8}}", "training.patch=[32, 32]")


def as_level(vectors):
    return torch.as_tensor(vectors, dtype=torch.float32)[:, :, None, None]


def grey(level, pixels=1):
    return torch.full((len(level), 3, *(pixels * side for side in level.shape[2:])), 0.5)


def test_a_patch_is_as_novel_as_its_mean_cosine_distance_to_the_four_nearest_prototypes():
    known = torch.eye(6)[:5]
    level = as_level([[5, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0, 2], [3, 4, 0, 0, 0, 0], [1, 1, 1, 1, 1, 0]])
    patches, _ = Novelty(summarised(known, [known]) | {"nearest": torch.tensor(4)})([level], grey(level))
    np.testing.assert_allclose(patches.ravel(), [3 / 4, 1, 1 - 1.4 / 4, 1 - 0.2**0.5], atol=1e-3)


def test_with_few_prototypes_a_patch_takes_the_nearest_and_a_mean_with_its_neighbours():
    known = torch.eye(3)[:2].repeat(50, 1)
    summary = summarised(known, [known])
    row = torch.eye(3)[[0, 0, 0, 2]].T[None, :, None]
    np.testing.assert_allclose(Novelty(summary)([row], grey(row, 8))[0].ravel(), [0, 0, 1 / 3, 1 / 2], atol=1e-3)


def test_a_cell_takes_the_value_of_the_patches_that_have_its_colour():
    # The bright object fills the third patch, and reaches one cell into the second.
    image = torch.zeros(1, 3, 8, 32)
    image[..., 14:24] = 1
    cells = enlarged_along_edges(torch.tensor([[[0.0, 0, 1, 0]]]), image)
    expected = (torch.arange(16) >= 7) & (torch.arange(16) < 12)
    np.testing.assert_allclose(cells[0], expected.expand(4, -1), atol=1e-3)


def test_a_patch_weighs_less_by_a_gaussian_of_its_difference_in_colour():
    image = torch.zeros(1, 3, 2, 4)
    image[..., 2:] = 0.09
    # The first patch is also its own left neighbour. The second is one deviation off in colour.
    apart = np.exp(-1 / (2 * 0.65**2))
    other = apart * np.exp(-1 / 2)
    found = enlarged_along_edges(torch.tensor([[[0.0, 1]]]), image)[0, 0, 0]
    assert found == pytest.approx(other / (1 + apart + other), rel=1e-4)


def test_in_an_even_image_a_cell_takes_a_gaussian_mean_of_its_neighbours():
    values = torch.tensor([[[0.0, 0, 0], [0, 0, 0], [1, 0, 0]]])
    cells = enlarged_along_edges(values, grey(values[:, None], 4))
    # The lower left cell of the middle patch lies a quarter of a patch from its centre, each way.
    weights = np.exp(-np.square([0.75, 0.25, 1.25]) / (2 * 0.65**2))
    assert cells.shape == (1, 6, 6) and cells[0, 3, 2] == pytest.approx((weights[0] / weights.sum()) ** 2, rel=1e-4)


def test_the_prototypes_are_the_means_of_clusters():
    torch.manual_seed(0)
    angles = torch.arange(8) * torch.pi / 4
    noisy = (angles + 0.1 * torch.randn(2000, 8)).ravel()
    patches = torch.stack([noisy.cos(), noisy.sin()], 1)
    prototypes = summarised(patches, [patches])["prototypes"].float()
    np.testing.assert_allclose(prototypes, torch.stack([angles.cos(), angles.sin()], 1), atol=0.01)


def test_an_image_is_as_novel_as_its_mahalanobis_distance():
    rng = np.random.default_rng(0)
    mixing = np.diag([5, 3, 2, 0.5, 0.5, 0.5]) @ ortho_group.rvs(6, random_state=0)
    features = torch.tensor(rng.normal(size=(20_000, 6)) @ mixing + 10, dtype=torch.float32)
    novelty = Novelty(summarised(F.normalize(features[:100]), [features, features, features]))
    standard = rng.normal(size=(5, 6)) * 3
    levels = [as_level(each @ mixing + 10) for each in (standard[::-1], standard, 0 * standard)]
    content = np.sqrt((standard**2).mean(1) / 2)
    grain = np.sqrt((standard[::-1] ** 2).mean(1))
    novelty.scales[2] = 1.4
    assert (content > grain / 1.4).any() and (content < grain / 1.4).any()
    np.testing.assert_allclose(novelty(levels, grey(levels[0]))[1], np.maximum(content, grain / 1.4), rtol=0.03)


def test_an_image_counts_as_unfamiliar_beyond_tukeys_fence_or_with_far_more_grain_than_usual():
    content = torch.arange(1.0, 100)  # its quartiles are 25 and 75
    grain = 10 + content / 50
    scales = _scales_for([content], [torch.stack([content, grain], 1)])
    assert scales.tolist() == pytest.approx([99, 150, 2.5 * 11])
    content[-10:] = grain[-1] = 1000
    assert _scales_for([content], [torch.stack([content, grain], 1)]).tolist() == [1000] * 3


@pytest.mark.parametrize("channels", [[384] * 4, [256, 512, 1024, 2048]])
def test_the_summary_stays_under_two_megabytes(channels):
    torch.manual_seed(0)
    summary = summarised(torch.randn(1600, channels[-1]), [torch.randn(260, count) for count in channels])
    assert 1e6 < len(save(summary)) < 2e6
    assert summary.get("nearest") == {384: 4, 2048: None}[channels[-1]]  # of 1,536 and of 341 prototypes


@pytest.mark.parametrize(
    ("method", "changes"), [("md", ("network.size=[96, 96]",)), ("se", ()), ("ensemble3", ()), ("base", TILED)]
)
def test_at_most_one_validation_image_in_twenty_is_unfamiliar(method, changes, trained, scenes_for):
    run = trained(method, "training.validation_fraction=0.5", *changes, count=40)
    names, model = json.loads((run / "run.json").read_text())["validation_names"], denseuq.load(run)
    found = [model.predict(scenes_for("sod", 40) / "images" / f"{name}.png") for name in names]
    of_images = sorted(maps.image_novelty for maps in found)
    assert len(found) == 20 and of_images[-2] < 1.001 and of_images[-1] > 0.6
    pixels = np.concatenate([maps.novelty.ravel() for maps in found])
    assert np.quantile(pixels, 0.99) == pytest.approx(1, rel=0.15)
    assert all(np.allclose(maps.total, maps.aleatoric + maps.epistemic) for maps in found)


def test_predict_flags_noise_and_stores_the_map(trained, scenes, tmp_path, caplog):
    (images := tmp_path / "images").mkdir()
    for path in sorted((scenes / "images").iterdir())[:5]:
        shutil.copy(path, images)
    Image.fromarray(np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8)).save(images / "noise.png")
    predict(trained("md", "training.validation_fraction=0.5", count=40), [images], tmp_path / "out", 0)
    rows = list(csv.DictReader((tmp_path / "out/review.csv").read_text().splitlines()))
    flagged = [row["image"] for row in rows if row["unfamiliar"] == "1"]
    assert str(images / "noise.png") in flagged and len(flagged) <= 2 and "less trust" not in caplog.text
    with np.load(tmp_path / "out/noise.npz") as stored:
        assert stored["novelty"].shape == (32, 32)


def test_a_run_with_no_validation_images_is_scaled_by_images_left_out_of_its_summary(trained, scenes):
    model = denseuq.load(trained("base", "training.validation_fraction=0"))
    found = [model.predict(path).image_novelty for path in (scenes / "images").iterdir()]
    assert sum(novelty > 1 for novelty in found) <= 2 and max(found) > 0.5


def test_a_damaged_summary_is_refused(trained, tmp_path):
    run = shutil.copytree(trained("base"), tmp_path / "run")
    (run / "novelty.safetensors").write_bytes(save({"scales": torch.ones(2)}))
    with pytest.raises(denseuq.InputError, match=r"novelty\.safetensors: damaged"):
        denseuq.load(run)


def test_a_share_of_unfamiliar_images_is_too_high_only_beyond_chance():
    # Two of two come by chance in 0.05^2 of calls, and two of four in 1.4%.
    counts = (0, 1), (1, 1), (2, 2), (2, 4), (101, 2537), (50, 300)
    assert [are_too_many(*each) for each in counts] == [False, False, True, False, False, True]
