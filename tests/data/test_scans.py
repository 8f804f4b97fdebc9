"""Volumes and rasters are read at their own depth, with their geometry, and scaled by rules that suit them."""

import gzip
import json
import shutil
import struct
import sys

import numpy as np
import pytest
import rasterio
import SimpleITK as sitk
import tifffile
from saving import checked, declare, photograph, save
from scanning import UTM, oblique, phantom, rasters_in, save_raster, save_series, save_volume, scene, volumes_in
from support import SHARED

from denseuq import InputError
from denseuq.data import decoding
from denseuq.data.findings import Findings
from denseuq.data.folder import open_folder
from denseuq.data.geometry import RasterGeometry, geometry_from, grid_difference
from denseuq.data.images import read_image
from denseuq.data.intensities import CONTRAST, GREY, mean_and_deviation, scaled
from denseuq.data.listing import as_cases, find_images
from denseuq.data.scans import Scan, geometry_of, read_scan, write_scan
from denseuq.tasks.registry import task_of

VALUES = np.arange(-1000, -1000 + 70 * 4 * 5 * 6, 70, dtype=np.int16).reshape(4, 5, 6)
MASK = np.pad(np.ones((8, 10), np.uint8), ((8, 8), (11, 11)))


def opened(root, task="multiclass"):
    data = open_folder(root, task_of(task).targets)
    read = list(data.read(1))
    data.findings.require_none()
    return data.reader.scans, read


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha", ".mhd"])
def test_a_volume_keeps_its_values_and_its_geometry(suffix, tmp_path):
    direction = oblique(np.random.default_rng(0))
    scan = read_scan([save_volume(tmp_path / f"a{suffix}", VALUES, (0.5, 0.75, 3), (1, -2, 30), direction)])
    assert scan.values.dtype == np.int16 and np.array_equal(scan.values[..., 0], VALUES)
    np.testing.assert_allclose(scan.geometry.steps, direction * (0.5, 0.75, 3), atol=1e-5)
    assert scan.geometry.origin == (1, -2, 30)
    assert geometry_from(json.loads(json.dumps(scan.geometry.plain()))) == scan.geometry


def test_the_decathlons_fourth_axis_and_a_vector_image_are_channels(tmp_path):
    sitk.WriteImage(
        sitk.JoinSeries([sitk.GetImageFromArray(each) for each in (VALUES, -VALUES)]), tmp_path / "a.nii.gz"
    )
    both = np.stack([VALUES, -VALUES], 3)
    for file in tmp_path / "a.nii.gz", save_volume(tmp_path / "b.nrrd", both):
        assert np.array_equal(read_scan([file]).values, both)


def test_a_series_is_ordered_and_spaced_by_its_positions(tmp_path):
    scan = read_scan([save_series(tmp_path / "data/images/patient.1", VALUES, [10, 12, 14, 16])])
    assert np.array_equal(scan.values[..., 0], VALUES)
    assert (scan.geometry.spacing, scan.geometry.origin) == ((0.5, 0.75, 2), (-5, 7, 10))
    save_volume(tmp_path / "data/targets/patient.1.nii.gz", np.uint8(VALUES > 0), (0.5, 0.75, 2), (-5, 7, 10))
    pairs, _, problems, warnings = checked(tmp_path / "data", "multiclass")
    assert (pairs, problems, warnings) == (1, [], [])


def test_a_series_with_a_missing_slice_is_refused(tmp_path):
    with pytest.raises(InputError, match="lie on no grid"):
        read_scan([save_series(tmp_path / "a", VALUES, [10, 12, 16, 18])])


@pytest.mark.skipif(not SHARED.exists(), reason="needs the samples")
def test_a_real_series_in_jpeg_2000_is_read():
    scan = read_scan([SHARED / "volumes/ct-dicom"])
    assert scan.size == (20, 512, 512) and scan.geometry.spacing[2] == 2 and scan.values.min() == -1024


def test_any_orientation_is_turned_upright_as_simpleitk_turns_it(tmp_path):
    rng = np.random.default_rng(0)
    for _ in range(20):
        direction = np.eye(3)[rng.permutation(3)] * rng.choice([-1, 1], 3)
        file = save_volume(tmp_path / "a.mha", VALUES, (1, 2, 3), direction=direction)
        geometry = geometry_of(file)
        expected = sitk.DICOMOrient(sitk.ReadImage(file), "LPS")
        assert np.array_equal(geometry.upright(VALUES), sitk.GetArrayFromImage(expected))
        assert geometry.upright_spacing == expected.GetSpacing()[::-1]
        assert np.array_equal(geometry.as_stored(geometry.upright(VALUES)), VALUES)


@pytest.mark.parametrize(
    ("changed", "named"),
    [
        ({"spacing": (1, 1, 2)}, "spacings 1x1x2 and 1x1x1"),
        ({"origin": (0, 0.5, 0)}, "origins (0, 0.5, 0) and (0, 0, 0)"),
        ({"direction": np.diag([-1, 1, 1])}, "different directions"),
        ({"origin": (0, 1e-4, 0)}, None),
    ],
)
def test_a_target_on_another_grid_is_named(changed, named, tmp_path):
    save_volume(volumes_in(tmp_path, 2) / "targets/case0.nii.gz", phantom(0)[1], **changed)
    pairs, _, problems, _ = checked(tmp_path, "multiclass")
    assert (pairs, len(problems)) == ((1, 1) if named else (2, 0))
    assert not named or ("another grid" in problems[0] and named in problems[0])


@pytest.mark.parametrize(
    ("changed", "named"),
    [
        ({"crs": "EPSG:32634"}, "different projections"),
        ({"transform": UTM["transform"] @ rasterio.Affine.translation(1, 0)}, "origins"),
    ],
)
def test_so_is_a_rasters(changed, named, tmp_path):
    save_raster(rasters_in(tmp_path, 2) / "targets/tile0.tif", scene(0)[1], **changed)
    pairs, _, problems, _ = checked(tmp_path)
    assert pairs == 1 and named in problems[0]


def nnunet_folder(root, modalities):
    for index in range(3):
        values, classes = phantom(index)
        ct = np.int16(np.take([-1000, 50, 90], classes))
        for number, each in enumerate((values, ct)):
            save_volume(root / f"imagesTr/case_{index}_{number:04}.nii.gz", each)
        save_volume(root / f"labelsTr/case_{index}.nii.gz", classes)
    labels = {"background": 0, "organ": 1, "lesion": 2, "ignore": 3}
    (root / "dataset.json").write_text(json.dumps({"labels": labels, "channel_names": modalities}))
    return root


@pytest.mark.parametrize("modalities", [{"0": "T1", "1": "CT"}, {}])
def test_nnunets_folder_is_read_with_mri_scaled_by_itself_and_ct_by_a_window(modalities, tmp_path):
    scans, read = opened(nnunet_folder(tmp_path, modalities))
    assert (scans.files, scans.normalise) == (2, ("scan", (50, 90)))
    assert [pair.name for pair, _, _ in read] == ["case_0", "case_1", "case_2"]
    for _, picture, target in read:
        mri, ct = np.moveaxis(picture.scaled.astype(float), 3, 0)
        assert (mri.mean(), mri.std()) == pytest.approx((GREY, CONTRAST), abs=1e-3)
        assert np.array_equal(ct, target.values[0] == 2)
    assert "classes: 0 to 2 (background, organ, lesion), 3 ignored" in " ".join(checked(tmp_path, "multiclass")[1])


def test_a_missing_modality_is_named(tmp_path):
    (nnunet_folder(tmp_path, {}) / "imagesTr/case_1_0000.nii.gz").unlink()
    assert "one file for each number from _0000 to _0001" in checked(tmp_path, "multiclass")[2][0]


def test_numbered_frames_stay_apart_and_nnunets_pictures_lose_their_number(tmp_path):
    for side, values in ("images", photograph(0)), ("targets", MASK):
        for number in range(2):
            save(tmp_path / f"frames/{side}/frame_{number:04}.png", values)
    save(tmp_path / "cases/images/case_0000.png", photograph(0))
    save(tmp_path / "cases/labels/case.png", MASK)
    for folder, stems in ("frames", ["frame_0000", "frame_0001"]), ("cases", ["case"]):
        assert [pair.name for pair, _, _ in opened(tmp_path / folder, "binary")[1]] == stems
        assert [image.stem for image in as_cases(find_images([tmp_path / folder], Findings()), 1, Findings())] == stems


def test_vocs_folders_are_paired(tmp_path):
    save(tmp_path / "JPEGImages/a.jpg", photograph(0))
    save(tmp_path / "SegmentationClass/a.png", MASK)
    (tmp_path / "class_names.txt").write_text("_background_\nthing\n")
    assert checked(tmp_path, "multiclass")[::2] == (1, [])


def test_declared_channels_and_rules_are_used(tmp_path):
    declare(rasters_in(tmp_path, 2), "channels: [5, 0]\nnormalise: [[1000, 3000], scan]")
    scans, ((_, picture, _), _) = opened(tmp_path, "binary")
    assert (scans.stored_channels, scans.inputs) == (6, 2)
    np.testing.assert_allclose(picture.scaled[..., 0], ((scene(0)[0][..., 5] - 1000) / 2000).clip(0, 1), atol=1e-3)


@pytest.mark.parametrize(
    ("declared", "named"),
    [
        ("channels: [6]", "numbered from 0 to 5"),
        ("normalise: [scan, scan]", "has 2 entries, and 6 channels"),
        ("normalise: [400, 40]", "not a centre and a width"),
        ("normalise: mri", "expected scan, dataset or"),
    ],
)
def test_a_wrong_declaration_is_named(declared, named, tmp_path):
    declare(rasters_in(tmp_path, 1), declared)
    with pytest.raises(InputError, match=named):
        checked(tmp_path)


def test_slices_of_mri_keep_their_contrast_whatever_each_ones_scale(tmp_path):
    for name, scale in ("a", 1), ("b", 250):
        save(tmp_path / f"images/{name}.tif", np.uint16(photograph(0)[..., 0]) * np.uint16(scale))
        save(tmp_path / f"targets/{name}.png", MASK)
    assert "normalise: scan" in checked(tmp_path)[3][0]
    declare(tmp_path, "normalise: scan")
    (_, first, _), (_, second, _) = opened(tmp_path, "binary")[1]
    np.testing.assert_allclose(first.scaled, second.scaled, atol=1e-3)


@pytest.mark.parametrize(
    ("dtype", "no_data", "tagged"), [("i2", -9999, True), ("i2", -9999, False), ("f4", np.nan, False)]
)
def test_no_data_has_no_label_and_moves_no_statistic(dtype, no_data, tagged, tmp_path):
    values, mask = scene(0)
    holed = values.astype(dtype)
    holed[:10, :, 2] = no_data
    save_raster(tmp_path / "images/a.tif", holed, nodata=no_data if tagged else None)
    save_raster(tmp_path / "targets/a.tif", np.where(np.arange(48) < 5, -1, np.int16(mask)), nodata=-1)
    declare(tmp_path, "normalise: scan" + ("\nno_data: -9999" if dtype == "i2" and not tagged else ""))
    ((_, picture, target),) = opened(tmp_path, "binary")[1]
    assert np.array_equal(target.labelled[0], np.logical_and.outer(np.arange(40) >= 10, np.arange(48) >= 5))
    kept = values[10:].astype(float)
    expected = GREY + CONTRAST * (kept - kept.mean((0, 1))) / kept.std((0, 1))
    np.testing.assert_allclose(picture.scaled[10:], expected, atol=2e-3)
    assert (picture.scaled[:10] == np.float16(GREY)).all()


def test_one_dark_band_is_data_and_so_is_a_background_that_is_tagged(tmp_path):
    values = photograph(0).clip(1)
    values[0] = values[1, :, 0] = 0
    save_raster(tmp_path / "images/a.tif", values, nodata=0)
    save_raster(tmp_path / "targets/a.tif", MASK, nodata=0)
    ((_, _, target),) = opened(tmp_path, "binary")[1]
    assert not target.labelled[0, 0].any() and target.labelled[0, 1:].all()


def test_an_internal_mask_marks_no_data(tmp_path):
    with (
        rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True),
        rasterio.open(save_raster(tmp_path / "a.tif", photograph(0)), "r+") as file,
    ):
        file.write_mask(MASK * 255)
    scan = read_scan([tmp_path / "a.tif"])
    assert np.array_equal(scan.valid, MASK) and np.array_equal(scan.values, photograph(0))


def test_the_statistics_of_parts_are_those_of_the_whole():
    values = np.random.default_rng(0).normal(1e6, 3, (30, 20, 2))
    found = mean_and_deviation([Scan(values[:7]), Scan(values[7:])])
    np.testing.assert_allclose(found, [values.mean((0, 1)), values.std((0, 1))], rtol=1e-9)
    assert (scaled(Scan(np.full((4, 4, 1), 7)), ["scan"]) == np.float32(GREY)).all()


@pytest.mark.parametrize("compression", ["jpeg2000", "lerc", "zstd"])
def test_a_tiff_in_any_compression_is_read(compression, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", photograph(0), compression=compression)
    assert np.array_equal(read_image(tmp_path / "a.tif"), photograph(0))


def test_white_is_zero_at_any_depth(tmp_path):
    grey = photograph(0)[..., 0]
    for values in grey, np.uint16(grey) * np.uint16(257):
        tifffile.imwrite(tmp_path / "a.tif", values, photometric="miniswhite")
        assert np.array_equal(read_image(tmp_path / "a.tif")[..., 0], 255 - grey)


def test_pages_are_channels_unless_they_are_called_slices(tmp_path):
    pages = np.moveaxis(scene(0)[0], 2, 0)
    tifffile.imwrite(tmp_path / "a.tif", pages, metadata=None, photometric="minisblack")
    assert np.array_equal(read_scan([tmp_path / "a.tif"]).values, scene(0)[0])
    tifffile.imwrite(tmp_path / "a.tif", pages, imagej=True, metadata={"axes": "ZYX"})
    with pytest.raises(InputError, match="a stack of slices"):
        read_scan([tmp_path / "a.tif"])


@pytest.mark.skipif(not SHARED.exists(), reason="needs the samples")
def test_a_phones_photograph_is_read_under_any_name(tmp_path):
    original = SHARED.parent / "cases/heic_photo/photos/a.heic"
    assert np.array_equal(read_image(shutil.copyfile(original, tmp_path / "a.jpg")), read_image(original))
    assert list(find_images([original.parent], Findings())) == [original]


def test_a_phones_photograph_gives_way_to_its_converted_copy(tmp_path):
    copy = save(tmp_path / "a.jpg", photograph(0))
    for name in "a.HEIC", "b.HEIC":
        shutil.copyfile(copy, tmp_path / name)
    assert list(find_images([tmp_path], Findings())) == [copy, tmp_path / "b.HEIC"]


def test_too_large_a_volume_is_refused_from_its_header(tmp_path):
    header = "NDims = 3\nDimSize = 1000 1000 1000\nElementType = MET_SHORT\nElementDataFile = LOCAL\n"
    (tmp_path / "a.mha").write_text(header)
    with pytest.raises(InputError, match=f"exceed {decoding.MOST_VALUES:,}"):
        read_scan([tmp_path / "a.mha"])


@pytest.mark.parametrize("content", [b"", b"not a scan"])
def test_a_damaged_volume_is_named(content, tmp_path):
    (tmp_path / "a.nii.gz").write_bytes(content)
    with pytest.raises(InputError, match=r"a\.nii\.gz.*not a readable image"):
        read_scan([tmp_path / "a.nii.gz"])


def test_a_volume_that_was_cut_short_is_named(tmp_path):
    for suffix in ".nii", ".nii.gz", ".nrrd", ".mha":
        file = save_volume(tmp_path / f"a{suffix}", phantom(0)[0])
        file.write_bytes(file.read_bytes()[:-5000])
        with pytest.raises(InputError, match="not a readable image"):
            read_scan([file])


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    files = {"medical": save_volume(tmp_path / "a.nii", VALUES), "geo": save_raster(tmp_path / "a.tif", MASK)}
    for module in "SimpleITK", "rasterio":
        monkeypatch.setitem(sys.modules, module, None)
    for extra, file in files.items():
        with pytest.raises(InputError, match=rf"denseuq\[{extra}\]"):
            read_scan([file])


def with_header(file, place, layout, *numbers):
    content = bytearray(file.read_bytes())
    struct.pack_into(layout, content, place, *numbers)
    file.write_bytes(content)
    return file


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd"])
def test_nan_in_a_volume_is_no_data_and_0_is_data(suffix, tmp_path):
    values = np.stack([np.float32(VALUES)] * 2, 3)
    values[0] = 0
    values[1, 2, :, 1] = np.nan
    scan = read_scan([save_volume(tmp_path / f"a{suffix}", values)])
    assert np.array_equal(scan.valid, ~np.isnan(values[..., 1]))


def test_a_niftis_two_placements_are_written_back(tmp_path):
    file = with_header(save_volume(tmp_path / "a.nii", VALUES), 254, "h", 4)  # the sform is now in a template's space
    with_header(file, 292, "f", 30)
    geometry = geometry_from(json.loads(json.dumps(geometry_of(file).plain())))
    write_scan(tmp_path / "out.nii.gz", VALUES, geometry)
    assert gzip.decompress((tmp_path / "out.nii.gz").read_bytes())[252:328] == file.read_bytes()[252:328]
    assert geometry_of(tmp_path / "out.nii.gz") == geometry


def test_what_simpleitk_cannot_read_is_named_by_its_cause(tmp_path):
    with pytest.raises(InputError, match="NIfTI-2"):
        read_scan([with_header(save_volume(tmp_path / "a.nii", VALUES), 0, "i", 540)])
    with pytest.raises(InputError, match="sheared"):
        read_scan([with_header(with_header(save_volume(tmp_path / "b.nii", VALUES), 252, "h", 0), 284, "f", 0.5)])


def test_a_converted_volume_and_an_ending_in_capitals_are_read(tmp_path):
    sitk.WriteImage(sitk.ReadImage(save_volume(tmp_path / "a.nii", phantom(0)[1])), tmp_path / "a.nrrd", True)
    for file in tmp_path / "a.nrrd", save_volume(tmp_path / "a.mha", phantom(0)[1]).rename(tmp_path / "b.MHA"):
        assert np.array_equal(read_scan([file]).values[..., 0], phantom(0)[1])


def test_a_dicom_file_by_itself_is_a_flat_image_that_keeps_its_place(tmp_path):
    (file,) = save_series(tmp_path / "images", np.int16(photograph(0)[None, ..., 0]), [40]).iterdir()
    file = file.rename(file.with_name("a.dcm"))
    save(tmp_path / "targets/a.png", MASK)
    scans, ((_, picture, _),) = opened(tmp_path, "binary")
    assert (scans.axes, scans.normalise, picture.size) == (2, ("scan",), MASK.shape)
    write_scan(tmp_path / "a.nii.gz", MASK, geometry_from(json.loads(json.dumps(picture.geometry.plain()))))
    assert geometry_of(tmp_path / "a.nii.gz").origin == (-5, 7, 40)


@pytest.mark.parametrize("bands", [3, 6])
def test_a_rasters_transparency_is_no_data_and_no_channel(bands, tmp_path):
    values, mask = scene(0, bands=bands)
    alpha = np.uint16(65535) * (np.indices(mask.shape)[0] >= 20)
    with rasterio.open(save_raster(tmp_path / "images/a.tif", np.uint16(np.dstack([values, alpha]))), "r+") as file:
        file.colorinterp = [*file.colorinterp[:-1], rasterio.enums.ColorInterp.alpha]
    save_raster(tmp_path / "images/b.tif", np.uint16(values))
    for name in "ab":
        save_raster(tmp_path / f"targets/{name}.tif", mask)
    scans, ((_, picture, _), (_, opaque, _)) = opened(tmp_path, "binary")
    assert scans.stored_channels == bands and np.array_equal(picture.valid, alpha > 0) and opaque.valid is None


def test_a_targets_mask_and_a_depths_value_of_no_data_leave_no_label(tmp_path):
    with rasterio.open(save_raster(tmp_path / "classes.tif", MASK), "r+") as file:
        file.write_mask(np.uint8(255) * (np.indices(MASK.shape)[0] < 12))
    depth = save_raster(
        tmp_path / "depth.tif", np.float32(np.where(np.indices(MASK.shape)[0] < 12, 2, 9999)), nodata=9999
    )
    for task, source in (
        ("binary", tmp_path / "classes.tif"),
        ("multiclass", tmp_path / "classes.tif"),
        ("depth", depth),
    ):
        assert task_of(task).targets.read(source).labelled[0].sum(1).tolist() == [32] * 12 + [0] * 12


def test_a_place_that_lies_in_a_file_beside_the_tiff_is_found(tmp_path):
    scan = read_scan([save_raster(tmp_path / "a.tif", MASK + 1, profile="BASELINE", nodata=2)])
    assert scan.geometry.transform == tuple(UTM["transform"])[:6] and np.array_equal(scan.valid, MASK == 0)
    (tmp_path / "b.TFW").write_text("2\n0\n0\n-2\n11\n19\n")
    assert geometry_of(save(tmp_path / "b.tif", MASK)).transform == (2, 0, 10, 0, -2, 20)


def test_control_points_are_compared():
    here, there = (RasterGeometry((4, 4), None, None, ((0, 0, x, 5, 0),)) for x in (1, 101))
    assert (grid_difference(here, here), grid_difference(here, there)) == (None, "different control points")


def test_tiffs_as_python_programs_write_them_are_read(tmp_path):
    values = scene(0)[0]
    tifffile.imwrite(tmp_path / "array.tif", values)
    with tifffile.TiffWriter(tmp_path / "pages.tif") as writer:
        for plane in np.moveaxis(values, 2, 0):
            writer.write(plane)
    for name in "array.tif", "pages.tif":
        assert np.array_equal(read_scan([tmp_path / name]).values, values)


def test_a_named_modality_is_not_guessed_and_another_tools_json_is_passed_over(tmp_path):
    assert opened(nnunet_folder(tmp_path, {"0": "T1", "1": "phase"}))[0].normalise == ("scan", "scan")
    (tmp_path / "dataset.json").write_text('{"a": 1}\n{"a": 2}\n')
    assert checked(tmp_path, "multiclass")[::2] == (3, [])


def test_numbered_objects_can_be_declared(tmp_path):
    numbers = np.kron(np.arange(48, dtype=np.uint16).reshape(6, 8) * 7, np.ones((4, 4), np.uint16))
    save(tmp_path / "images/a.png", photograph(0))
    save(tmp_path / "targets/a.tif", numbers)
    assert "`instances: true`" in checked(tmp_path)[2][0]
    declare(tmp_path, "instances: true")
    assert np.array_equal(opened(tmp_path, "binary")[1][0][2].values[0], 255 * (numbers > 0))


def test_a_dark_volume_in_8_bits_is_shown_with_full_contrast():
    shown = Scan(np.arange(60, dtype=np.uint8).reshape(3, 4, 5, 1)).shown()
    assert (shown.min(), shown.max()) == (0, 255)
