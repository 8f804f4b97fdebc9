"""A network learns from volumes and rasters, and all that it writes lies where its input does."""

import json
import shutil

import numpy as np
import pytest
import rasterio
import SimpleITK as sitk
import torch
from rasterio.control import GroundControlPoint
from saving import photograph, save
from scanning import QUICK, oblique, phantom, rasters_in, save_raster, save_series, save_volume, scene, volumes_in
from support import denseuq as command

import denseuq
from denseuq import blockwise
from denseuq.io.arrays import read_arrays
from denseuq.predicting import predict
from denseuq.suggesting import suggest

pytestmark = pytest.mark.filterwarnings("ignore:.*larger or smaller voxels")


def train(data, task, method="md", steps=2, **changes):
    settings = QUICK | {"training.epochs": 1, "training.min_steps": steps, "training.learning_rate": 0.02} | changes
    out = data.with_name(f"{data.name}-{method}")
    denseuq.train(data, task=task, method=method, out=out, settings=settings)
    return out


@pytest.fixture(scope="module")
def volume_run(tmp_path_factory):
    changes = {"method.weights.draws": 2}
    return train(volumes_in(tmp_path_factory.mktemp("volumes") / "data"), "multiclass", steps=150, **changes)


@pytest.fixture(scope="module")
def raster_run(tmp_path_factory):
    changes = {"method.weights.draws": 2, "network.tile": 64}
    return train(rasters_in(tmp_path_factory.mktemp("rasters") / "data"), "binary", steps=80, **changes)


def test_volumes_are_learnt_predicted_and_scored_as_cases(volume_run, tmp_path):
    values, classes = phantom(50)
    save_volume(tmp_path / "test/imagesTs/new_0000.nii.gz", values)
    save_volume(tmp_path / "test/labelsTs/new.nii.gz", classes)
    assert command("predict", volume_run, tmp_path / "test", "--out", tmp_path / "out").returncode == 0
    predicted = sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "out/new.nii.gz"))
    dice = np.mean(
        [
            2 * ((predicted == c) & (classes == c)).sum() / ((predicted == c).sum() + (classes == c).sum())
            for c in (1, 2)
        ]
    )
    scores = command("score", tmp_path / "out", tmp_path / "test", "--task", "multiclass").stdout.split()
    assert dice > 0.7 and scores[:2] == ["n", "1"]
    assert float(scores[scores.index("case_dice") + 1]) == pytest.approx(dice, abs=1e-4)


def test_a_volume_gets_the_same_maps_however_it_is_stored_and_scaled(volume_run, tmp_path):
    model = denseuq.load(volume_run)
    values = phantom(50)[0]
    plain = model.predict(values)
    assert plain.total.shape == values.shape and not plain.is_batch and plain.epistemic.any()
    for orientation in "RAS", "SLP", "AIR":
        image = sitk.DICOMOrient(sitk.GetImageFromArray(values * np.float32(64)), orientation)
        sitk.WriteImage(image, tmp_path / "a.nrrd")
        maps = model.predict(tmp_path / "a.nrrd")
        total = sitk.GetImageFromArray(maps.total)
        total.CopyInformation(image)
        np.testing.assert_allclose(sitk.GetArrayFromImage(sitk.DICOMOrient(total, "LPS")), plain.total, atol=1e-2)
        answers = model.draws(tmp_path / "a.nrrd", 2)
        assert np.mean(answers == maps.mask) > 0.97


def test_every_voxel_of_every_output_lies_where_the_inputs_does(volume_run, tmp_path):
    rng = np.random.default_rng(0)
    values = phantom(50)[0][:20, 2:24, 4:]
    inputs = {"series.nii.gz": save_series(tmp_path / "in/series", values, 2.5 * np.arange(20))}
    for number, suffix in enumerate([".nii.gz", ".nii", ".nrrd", ".mha"]):
        place = rng.uniform(0.5, 3, 3), rng.uniform(-200, 200, 3), oblique(rng)
        inputs[f"{number}{suffix}"] = save_volume(tmp_path / f"in/{number}{suffix}", values, *place)
    assert predict(volume_run, [tmp_path / "in"], tmp_path / "out", 0) == (5, [])
    model = denseuq.load(volume_run)
    for name, source in inputs.items():
        given = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(source) if source.is_dir() else source)
        maps = model.predict(source)
        planes = {
            ".": maps.mask,
            "total": maps.total,
            "aleatoric": maps.aleatoric,
            "epistemic": maps.epistemic,
        }
        for folder, plane in planes.items():
            written = sitk.ReadImage(tmp_path / "out" / folder / name)
            places = [
                sitk.GetArrayFromImage(
                    sitk.PhysicalPointSource(
                        sitk.sitkVectorFloat64, each.GetSize(), each.GetOrigin(), each.GetSpacing(), each.GetDirection()
                    )
                )
                for each in (given, written)
            ]
            np.testing.assert_allclose(*places, atol=1e-3)
            np.testing.assert_allclose(sitk.GetArrayFromImage(written), plane, atol=1e-3)


def test_every_pixel_of_a_rasters_outputs_does_too_and_no_data_stays_none(raster_run, tmp_path):
    rng = np.random.default_rng(0)
    values, mask = scene(50, (72, 100))
    values[:9] = -9999
    points = [GroundControlPoint(row, column, column * 2, -row, 0) for row, column in ((0, 0), (72, 0), (0, 100))]
    profiles = [
        {"transform": rasterio.Affine(*rng.uniform(-30, 30, 6)), "crs": crs} for crs in ("EPSG:4326", "EPSG:3857")
    ]
    for number, profile in enumerate([*profiles, {"transform": None, "gcps": points}]):
        save_raster(tmp_path / f"in/{number}.tif", values, nodata=-9999, **profile)
    assert predict(raster_run, [tmp_path / "in"], tmp_path / "out", 0) == (3, [])
    for source in (tmp_path / "in").iterdir():
        for folder in ".", "total", "epistemic":
            with rasterio.open(source) as given, rasterio.open(tmp_path / "out" / folder / source.name) as written:
                assert (written.crs, written.transform, written.gcps[1]) == (given.crs, given.transform, given.gcps[1])
                assert [(p.row, p.col, p.x, p.y) for p in written.gcps[0]] == [
                    (p.row, p.col, p.x, p.y) for p in given.gcps[0]
                ]
                assert np.array_equal(written.read_masks(1), given.read_masks(1))
                assert folder != "." or np.mean(written.read(1)[9:] == mask[9:]) > 0.95


def test_a_photographs_network_keeps_a_geotiffs_place_and_refuses_bands(trained, tmp_path):
    pixels = np.where(np.arange(32)[:, None] < 4, np.uint8(255), photograph(0).clip(0, 254))
    save_raster(tmp_path / "in/a.tif", pixels, nodata=255)
    save(tmp_path / "in/b.png", pixels)
    save_raster(tmp_path / "in/c.tif", scene(0)[0])
    done, (problem,) = predict(trained("base"), [tmp_path / "in"], tmp_path / "out", 0)
    assert done == 2 and "c.tif" in problem and "takes photographs" in problem
    with rasterio.open(tmp_path / "out/total/a.tif") as written:
        assert written.crs == "EPSG:32633"
        np.testing.assert_allclose(written.read(1)[:, 4:], np.load(tmp_path / "out/b.npz")["total"][:, 4:], atol=1e-3)
        assert np.isnan(written.read(1)[:, :4]).all()


def test_each_band_changes_the_prediction(raster_run):
    model = denseuq.load(raster_run)
    values = scene(50)[0]
    plain = model.predict(values).mean
    for band in range(6):
        changed = values.copy()
        changed[..., band] = changed[::-1, :, band]
        assert np.abs(model.predict(changed).mean - plain).max() > 1e-3


def test_a_large_raster_in_blocks_gets_what_it_would_get_whole(raster_run, tmp_path, monkeypatch):
    values = scene(50, (300, 530))[0]
    values[250:270] = -9999
    source = save_raster(tmp_path / "a.tif", values, nodata=-9999)
    predict(raster_run, [source], tmp_path / "whole", 0)
    monkeypatch.setattr(blockwise, "MOST_VALUES_WHOLE", 1000)
    monkeypatch.setattr(blockwise, "VALUES_IN_A_BLOCK", 1000)
    for _ in range(2):  # the second knows the first's files for its own
        assert predict(raster_run, [source], tmp_path / "blocks", 0) == (1, [])
    assert not (tmp_path / "blocks/a.png").exists() and not list((tmp_path / "blocks").glob("**/.partial*"))
    for file in (tmp_path / "whole").glob("**/*.tif"):
        with (
            rasterio.open(file) as whole,
            rasterio.open(tmp_path / "blocks" / file.relative_to(tmp_path / "whole")) as parts,
        ):
            np.testing.assert_allclose(parts.read(), whole.read(), atol=1e-3)
            assert parts.transform == whole.transform
    whole, parts = (denseuq.Maps.load(tmp_path / folder / "a.npz") for folder in ("whole", "blocks"))
    assert parts.origin.geometry == whole.origin.geometry and np.array_equal(parts.origin.valid, whole.origin.valid)
    np.testing.assert_allclose(parts.mean, whole.mean, atol=1e-3)
    predict(raster_run, [source], tmp_path / "blocks", 0, stored_maps="aleatoric")
    assert [file.parent.name for file in tmp_path.glob("blocks/*/a.tif")] == ["aleatoric"]
    arrays = read_arrays(tmp_path / "blocks/a.npz")
    assert arrays.planes.keys() - {"mask"} == {"mean", "aleatoric"} and "total" in arrays.left_out


def test_views_are_the_three_planes_whose_disagreement_is_epistemic(tmp_path):
    data = volumes_in(tmp_path / "data", 3)
    values = phantom(50)[0]
    maps = denseuq.load(train(data, "multiclass", "tta", steps=10)).predict(values)
    base = denseuq.load(train(data, "multiclass", "base", steps=10))
    views = np.stack([np.moveaxis(base.predict(np.moveaxis(values, axis, 0)).mean, 0, axis) for axis in range(3)])

    def bits(p):
        return -(p * np.log2(p)).sum(-1)

    np.testing.assert_allclose(maps.mean, views.mean(0), atol=1e-4)
    np.testing.assert_allclose(maps.novelty, base.predict(values).novelty, atol=1e-4)
    np.testing.assert_allclose(maps.aleatoric, bits(views).mean(0), atol=1e-3)
    np.testing.assert_allclose(maps.epistemic, bits(views.mean(0)) - bits(views).mean(0), atol=1e-3)


def test_thick_slices_are_cut_in_their_own_plane_alone(tmp_path):
    run = train(volumes_in(tmp_path / "data", 2, spacing=(5, 1, 1)), "multiclass", "base")
    scans = denseuq.load(run).settings.network.scans
    assert (scans.sliced_axes, scans.inputs) == ((2,), 3)


@pytest.mark.parametrize("method", ["cgan", "distilled", "laplace", "kendall_gal", "ebm_output"])
def test_other_methods_take_volumes(method, tmp_path):
    maps = denseuq.load(train(volumes_in(tmp_path / "data", 2), "multiclass", method)).predict(phantom(50)[0][:3])
    np.testing.assert_allclose(maps.mean.sum(3), 1, atol=1e-4)
    np.testing.assert_allclose(maps.total, maps.aleatoric + maps.epistemic, atol=1e-5)


@pytest.mark.parametrize("frozen", [True, False])
def test_a_pretrained_encoder_takes_bands_and_slices(frozen, vit, tmp_path):
    settings = {"network.encoder.name": str(vit), "network.encoder.frozen": frozen, "network.size": [56, 56]}
    options = {"method": "base", "recipe": "laptop", "epochs": 1, "settings": settings}
    model = denseuq.train(rasters_in(tmp_path / "rasters", 3), task="binary", out=tmp_path / "a", **options)
    values = scene(50)[0]
    changed = values.copy()
    changed[..., 4] = 0
    assert np.abs(model.predict(values).mean - model.predict(changed).mean).max() > 1e-5
    model = denseuq.train(volumes_in(tmp_path / "volumes", 3), task="multiclass", out=tmp_path / "b", **options)
    maps = model.predict(phantom(50)[0])
    np.testing.assert_allclose(maps.total, -(maps.mean * np.log2(maps.mean)).sum(3), atol=1e-3)


def test_a_case_of_several_files_is_predicted_as_one(tmp_path):
    for index in range(2):
        values, classes = phantom(index)
        for number in range(2):
            save_volume(tmp_path / f"data/imagesTr/c{index}_{number:04}.nii.gz", values * (-1) ** number)
        save_volume(tmp_path / f"data/labelsTr/c{index}.nii.gz", classes)
    run = train(tmp_path / "data", "multiclass", "base")
    shutil.copytree(tmp_path / "data/imagesTr", tmp_path / "new")
    (tmp_path / "new/c1_0001.nii.gz").unlink()
    done, (problem,) = predict(run, [tmp_path / "new"], tmp_path / "out", 0)
    assert done == 1 and "c1_0000" in problem
    maps = denseuq.load(run).predict(tmp_path / "new/c0_0000.nii.gz")
    np.testing.assert_allclose(np.load(tmp_path / "out/c0.npz")["mean"], maps.mean, atol=1e-3)
    assert maps.source.has_seen


def test_an_image_of_another_kind_is_named(volume_run, raster_run):
    with pytest.raises(denseuq.InputError, match="the 6 channels of the training images"):
        denseuq.load(raster_run).predict(photograph(0))
    with pytest.raises(denseuq.InputError, match=r"shaped \(depth, height, width, channels\)"):
        denseuq.load(volume_run).predict(photograph(0)[..., 0])
    assert "takes photographs" in command("export", raster_run, "--out", raster_run.parent / "a.onnx").stderr


def test_volumes_are_compared_guaranteed_and_suggested_as_cases(volume_run, tmp_path):
    for index in range(50, 55):
        for side, values in zip(("images", "targets"), phantom(index), strict=True):
            save_volume(tmp_path / f"test/{side}/{index}.nii.gz", values)
    model = denseuq.load(volume_run)
    assert denseuq.compare({"md": model}, tmp_path / "test", out=tmp_path / "page")["md"]["n"] == 5
    guarantee = model.conformalize(tmp_path / "test", alpha=0.3)
    values = phantom(60)[0]
    assert model.predict(values, guarantee=guarantee).covered.shape == (*values.shape, 3)
    assert suggest(volume_run, [tmp_path / "test", volume_run.parent / "data"], 9, tmp_path / "next.csv") == (5, [])


def test_a_module_that_was_trained_on_photographs_gets_no_stored_values(scenes, tmp_path):
    module = torch.nn.Conv2d(3, 1, 1)
    model = denseuq.train(scenes, task="binary", method="base", out=tmp_path / "run", module=module, size=32, epochs=1)
    deep = save_raster(tmp_path / "a.tif", np.uint16(photograph(0)) * np.uint16(257))
    np.testing.assert_allclose(model.predict(deep).mean, model.predict(photograph(0)).mean, atol=1e-6)
    with pytest.raises(denseuq.InputError, match="takes photographs"):
        model.predict(save_volume(tmp_path / "a.nii", phantom(0)[0]))


def test_a_run_of_an_earlier_version_keeps_its_tiles_cut(raster_run, tmp_path):
    old = shutil.copytree(raster_run, tmp_path / "old")
    (old / "run.json").write_text(json.dumps(json.loads((old / "run.json").read_text()) | {"version": 3}))
    values = scene(50, (64, 112))[0]
    first_tile = denseuq.load(old).predict(values[:, :64]).mean[:, :56]
    np.testing.assert_allclose(denseuq.load(old).predict(values).mean[:, :56], first_tile, atol=1e-6)
    assert np.abs(denseuq.load(raster_run).predict(values).mean[:, :56] - first_tile).max() > 1e-5


def test_too_many_voxels_for_the_classes_are_refused_from_the_header(volume_run, tmp_path):
    file = tmp_path / "a.mha"
    file.write_text("NDims = 3\nDimSize = 600 600 600\nElementType = MET_SHORT\nElementDataFile = LOCAL\n")
    assert "times 3 classes exceed" in predict(volume_run, [file], tmp_path / "out", 0)[1][0]
    with pytest.raises(denseuq.InputError, match="times 3 classes exceed"):
        denseuq.load(volume_run).predict(file)
