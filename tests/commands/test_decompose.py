"""`decompose` makes maps of other tools' probabilities, and the other commands take its volumes as cases."""

import csv
import io
import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from folds import SIZE, UPRIGHT, bits, guess, read_volume, sitk, truth, write_as_nnunet, write_folds, write_volume
from scipy.spatial.transform import Rotation
from support import SHARED, STORED, needs_shared

import denseuq
from denseuq import planes
from denseuq.config.study import Scoring
from denseuq.decomposing import decompose_folders
from denseuq.errors import InputError
from denseuq.evaluation.conformalizing import conformalize_files
from denseuq.evaluation.files import score
from denseuq.guarantees.promise import Promise
from denseuq.io.arrays import read_arrays
from denseuq.tasks.registry import task_of

CLASSES, MASKS = task_of("multiclass"), task_of("binary")
SHIFTED = (UPRIGHT[0], (0.0, 0.0, 2.0), UPRIGHT[2])


def decompose(folders, out, task=CLASSES, **options):
    done, problems = decompose_folders(folders, task, out, **{"panels": False} | options)
    if problems:
        raise InputError("\n".join(problems))
    return done


def scores(predictions, targets, task=CLASSES):
    return score(predictions, targets, task, None, Scoring())


def store(form, folder, p):
    """Store probabilities, which have their classes first, as the case `a`."""
    folder.mkdir()
    last = np.moveaxis(p, 0, -1)
    if form == "nnunet":
        write_as_nnunet(folder, "a", p)
    elif form == "fortran":
        np.savez(folder / "a.npz", probabilities=np.asfortranarray(p))
    elif form == "mean":
        np.savez(folder / "a.npz", mean=last if len(p) > 2 else p[1])
    elif form == "volume":
        write_volume(folder / "a.nrrd", last)
    else:
        np.save(folder / "a.npy", {"first": p, "last": last, "object": p[1]}[form])
    return folder


@pytest.mark.parametrize("classes", [2, 3])
def test_members_in_every_form_give_the_entropies_of_their_mean(classes, tmp_path, monkeypatch):
    monkeypatch.setattr(planes, "PART", 100)
    forms = ["nnunet", "fortran", "mean", "volume", "first", "last"] + ["object"] * (classes == 2)
    p = np.stack([guess(truth(0, classes=classes), seed, classes) for seed in range(len(forms))])
    folders = [store(form, tmp_path / form, own) for form, own in zip(forms, p, strict=True)]
    decompose(folders, tmp_path / "out", CLASSES if classes == 3 else MASKS)
    maps = denseuq.Maps.load(tmp_path / "out/a.npz")
    mean = p.mean(0)
    assert maps.mean == pytest.approx(np.moveaxis(mean, 0, -1) if classes == 3 else mean[1], abs=STORED)
    assert maps.total == pytest.approx(bits(mean), abs=STORED)
    assert maps.epistemic == pytest.approx(bits(mean) - bits(p, 1).mean(0), abs=STORED)
    assert not maps.is_batch and not maps.latent.any()
    assert np.array_equal(read_volume(tmp_path / "out/a.nii.gz"), mean.argmax(0))
    assert {path.parent.name for path in tmp_path.glob("out/*/a.nii.gz")} == {"total", "aleatoric", "epistemic"}


def test_our_own_maps_keep_their_parts_and_one_member_has_no_epistemic_map(tmp_path):
    folds = write_folds(tmp_path, cases=1, folds=4)
    for out, folders in ("all", folds), ("first", folds[:2]), ("second", folds[2:]), ("one", folds[:1]):
        decompose(folders, tmp_path / out)
    decompose([tmp_path / "first", tmp_path / "second"], tmp_path / "both")
    at_once, in_pairs, one = (denseuq.Maps.load(tmp_path / out / "case0.npz") for out in ("all", "both", "one"))
    assert in_pairs.epistemic == pytest.approx(at_once.epistemic, abs=2 * STORED)
    decompose([tmp_path / "one"], tmp_path / "again")
    assert not denseuq.Maps.load(tmp_path / "again/case0.npz").epistemic.any()
    assert not one.epistemic.any() and not (tmp_path / "one/epistemic").exists()


def random_placing(rng):
    """Return an unequal spacing, an origin, and oblique axes of which some are swapped or flipped."""
    direction = Rotation.from_rotvec(rng.normal(size=3)).as_matrix() * rng.choice([-1, 1], 3)
    return tuple(rng.uniform(0.3, 4, 3)), tuple(rng.uniform(-200, 200, 3)), tuple(direction.flat)


def places_of(path):
    """Return where SimpleITK puts each voxel of a file."""
    image = sitk.ReadImage(str(path))
    return np.array([image.TransformIndexToPhysicalPoint(index[::-1]) for index in np.ndindex(image.GetSize()[::-1])])


@pytest.mark.parametrize("suffix", [".nii.gz", ".nii", ".nrrd", ".mha"])
@pytest.mark.parametrize("seed", range(4))
def test_every_voxel_of_every_output_is_at_the_same_place_in_space(suffix, seed, tmp_path):
    rng = np.random.default_rng([seed, *suffix.encode()])
    size = tuple(rng.permutation([3, 5, 7]))
    spacing, origin, direction = placing = random_placing(rng)
    p = np.stack([guess(rng.integers(3, size=size), [seed, fold]) for fold in range(2)])
    folders = [tmp_path / "nnunet", tmp_path / "channels"][:: -1 if seed % 2 else 1]
    write_as_nnunet(tmp_path / "nnunet", "a.1", p[0], placing, suffix)
    write_volume(tmp_path / f"channels/a.1{suffix}", np.moveaxis(p[1], 0, -1), placing)
    decompose(folders, tmp_path / "out", panels=not seed)
    steps = np.array(list(np.ndindex(size)))[:, ::-1] * spacing
    places = origin + steps @ np.reshape(direction, (3, 3)).T
    aleatoric = bits(p, 1).mean(0)
    total = bits(p.mean(0))
    expected = {"": p.mean(0).argmax(0), "total": total, "aleatoric": aleatoric, "epistemic": total - aleatoric}
    for folder, values in expected.items():
        file = tmp_path / "out" / folder / f"a.1{suffix}"
        assert places_of(file) == pytest.approx(places, abs=1e-3)
        assert read_volume(file) == pytest.approx(values, abs=STORED)
    assert denseuq.Maps.load(tmp_path / "out/a.1.npz").origin.geometry.origin == pytest.approx(origin, abs=1e-3)


def write_raster(path, bands, transform, crs="EPSG:32633", nodata=None):
    rasterio = pytest.importorskip("rasterio")
    path.parent.mkdir(exist_ok=True)
    shape = dict(zip(("count", "height", "width"), bands.shape, strict=True))
    placing = {"crs": crs, "transform": rasterio.Affine(*transform), "nodata": nodata}
    with rasterio.open(path, "w", "GTiff", dtype=bands.dtype, **shape, **placing) as raster:
        raster.write(bands)


@pytest.mark.parametrize("seed", range(6))
def test_every_pixel_of_every_raster_is_at_the_same_place_on_the_map(seed, tmp_path):
    rasterio = pytest.importorskip("rasterio")
    rng = np.random.default_rng(seed)
    crs, unit = [("EPSG:32633", 10), ("EPSG:4326", 1e-4)][seed % 2]
    steps = rng.normal(size=(2, 2)) * unit
    transform = np.column_stack([steps, rng.uniform(10, 50, 2)]).ravel()
    classes = 2 + seed % 3
    p = np.stack([guess(rng.integers(classes, size=(7, 11)), [seed, fold], classes) for fold in range(2)])
    missing = rng.random((2, 7, 11)) < 0.1
    for fold, nodata in enumerate([np.nan, -9999]):
        bands = np.where(missing[fold], np.float32(nodata), p[fold, 1:] if classes == 2 else p[fold])
        write_raster(tmp_path / f"fold{fold}/a.tif", bands, transform, crs, nodata)
    decompose(sorted(tmp_path.glob("fold*")), tmp_path / "out", MASKS if classes == 2 else CLASSES, panels=not seed)
    valid = ~missing.any(0)
    rows, columns = np.nonzero(valid)
    places = (steps @ [columns + 0.5, rows + 0.5]).T + transform[2::3]
    for folder, values in {"": p.mean(0).argmax(0), "total": bits(p.mean(0)), "aleatoric": bits(p, 1).mean(0)}.items():
        with rasterio.open(tmp_path / "out" / folder / "a.tif") as raster:
            assert raster.crs == crs and np.array_equal(raster.read_masks(1) > 0, valid)
            assert np.ravel(list(raster.sample(places))) == pytest.approx(values[valid], abs=STORED)


@pytest.mark.parametrize(("task", "classes"), [(MASKS, 2), (CLASSES, 3)])
def test_no_data_counts_for_nothing(task, classes, tmp_path):
    """A margin without data, whatever its labels, gives what the raster gives without it."""
    north_up = (10, 0, 0, 0, -10, 0)
    found = []
    for margin in 0, 12:
        folder = tmp_path / str(margin)
        folder.mkdir()
        for case in range(4):
            true = truth(case, (20, 24), classes)
            wider = (0, 0), (0, 0), (0, margin)
            p = np.pad(guess(true, case, classes), wider, constant_values=np.nan)
            write_raster(folder / f"p/{case}.tif", p, north_up, nodata=np.nan)
            write_raster(folder / f"targets/{case}.tif", np.pad(true[None], wider, constant_values=1), north_up)
        decompose([folder / "p"], folder / "out", task)
        of_maps = scores(folder / "out", folder / "targets", task)
        assert scores(folder / "p", folder / "targets", task)["nll"] == pytest.approx(of_maps["nll"], abs=STORED)
        promise = Promise(0.3, None, False)
        guarantee = conformalize_files(folder / "out", folder / "targets", task, promise, folder / "guarantee.json")
        queue = [float(row["score"]) for row in csv.DictReader((folder / "out/review.csv").read_text().splitlines())]
        for file in [*folder.glob("out/*.npz"), *folder.glob("out/*.png")]:
            file.unlink()
        of_classes = scores(folder / "out", folder / "targets", task)["case_dice"]
        names = "case_dice", "ece", "nll", "error_ap", "mean_uncertainty"
        found.append([*map(of_maps.get, names), guarantee.threshold, guarantee.set_size, *queue, of_classes])
    assert found[1] == pytest.approx(found[0], rel=1e-5)


def test_a_prediction_on_another_grid_is_named(tmp_path):
    (fold,) = write_folds(tmp_path, folds=1)
    decompose([fold], tmp_path / "out")
    write_volume(tmp_path / "labels/case0.nii.gz", truth(0))
    write_volume(tmp_path / "labels/case1.nii.gz", truth(1))
    assert scores(tmp_path / "labels", tmp_path / "targets")["case_dice"] == 1
    write_volume(tmp_path / "targets/case1.nii.gz", truth(1), SHIFTED)
    for predictions in fold, tmp_path / "out", tmp_path / "labels":
        with pytest.raises(InputError, match=r"case1.*origins \(0, 0, 0\) and \(0, 0, 2\).*another grid"):
            scores(predictions, tmp_path / "targets")
    np.savez(tmp_path / "out/case1.npz", mean=guess(truth(1), 0).T)
    with pytest.raises(InputError, match=r"6x9x8, but its target is 8x9x6.*exactly as large"):
        scores(tmp_path / "out", tmp_path / "targets")


def spoil(how, folder):
    p = guess(truth(1), 0)
    if how == "missing":
        for file in folder.glob("case1.*"):
            file.unlink()
    elif how == "labels":
        (folder / "case1.npz").unlink()
    elif how == "cut short":
        with zipfile.ZipFile(folder / "case1.npz", "w") as archive:
            np.save(content := io.BytesIO(), p)
            archive.writestr("probabilities.npy", content.getvalue()[:-8])
    elif how == "transposed":
        np.savez(folder / "case1.npz", probabilities=p.transpose(0, 3, 2, 1))
    elif how == "pickled":
        np.savez(folder / "case1.npz", probabilities=p.astype(object))
    else:
        values = {"logits": np.log(p), "sigmoids": np.sqrt(p), "nan": p * np.nan, "classes": guess(truth(1), 0, 4)}
        write_as_nnunet(folder, "case1", values.get(how, p), SHIFTED if how == "shifted" else UPRIGHT)


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("missing", "has no file of the same stem"),
        ("labels", "--save_probabilities"),
        ("cut short", "not a readable .npz"),
        ("transposed", "store the axes as z, y, x"),
        ("pickled", "not probabilities"),
        ("logits", "between 0 and 1"),
        ("nan", "between 0 and 1"),
        ("sigmoids", "do not sum to 1"),
        ("classes", "has other classes"),
        ("shifted", "another grid"),
    ],
)
def test_a_bad_member_is_named(how, message, tmp_path):
    folds = write_folds(tmp_path)
    spoil(how, folds[1])
    with pytest.raises(InputError, match=f"case1.*{message}"):
        decompose(folds, tmp_path / "out")
    assert not list(tmp_path.glob("out/**/*case1*"))


def test_a_case_over_the_limit_is_refused_from_its_header(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive, archive.open("probabilities.npy", "w") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f4", "fortran_order": False, "shape": (3, 500, 512, 512)}
        )
    with pytest.raises(InputError, match="360,000,000"):
        decompose([tmp_path], tmp_path / "out")


def test_a_huge_volume_is_deflated_in_parts_and_read_from_a_scratch_file_with_the_same_scores(tmp_path, monkeypatch):
    for fold in range(2):
        write_as_nnunet(tmp_path / f"fold{fold}", "a", guess(truth(0, (40, 40, 40)), fold))
    write_volume(tmp_path / "targets/a.nii.gz", truth(0, (40, 40, 40)))
    folds = sorted(tmp_path.glob("fold*"))
    decompose(folds, tmp_path / "usual")
    expected = scores(tmp_path / "usual", tmp_path / "targets")
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    for name in "planes.LARGEST_KEPT", "planes.PART", "work.VALUES_AT_ONCE", "io.deflating.MOST_BYTES_AT_ONCE":
        monkeypatch.setattr(f"denseuq.{name}", 5000)
    decompose(folds, tmp_path / "huge")
    assert scores(tmp_path / "huge", tmp_path / "targets") == pytest.approx(expected, rel=1e-9)
    assert np.array_equal(*(read_volume(tmp_path / out / "total/a.nii.gz") for out in ("usual", "huge")))
    file = tmp_path / "huge/a.npz"
    with np.load(file) as huge, np.load(tmp_path / "usual/a.npz") as usual:
        np.testing.assert_equal(dict(huge), dict(usual))
    assert isinstance(read_arrays(file).planes["mean"].base, np.memmap) and denseuq.Maps.load(file).mean.flags.writeable
    content = bytearray(file.read_bytes())
    content[1000] ^= 1
    file.write_bytes(content)
    with pytest.raises(InputError, match="not a readable"):
        scores(tmp_path / "huge", tmp_path / "targets")


def test_only_our_own_untouched_files_are_written_over(tmp_path):
    folds = write_folds(tmp_path)
    out = tmp_path / "out"
    decompose(folds, out)
    decompose(folds[:1], out)
    assert not list(out.glob("epistemic/*"))
    write_volume(out / "case0.nii.gz", truth(0))  # as a reviewer corrects it
    for folder, message in (out, "not an earlier prediction"), (folds[0], "an input"), (tmp_path / "targets", "exists"):
        before = (folder / "case0.nii.gz").read_bytes()
        with pytest.raises(InputError, match=message):
            decompose(folds, folder)
        assert (folder / "case0.nii.gz").read_bytes() == before


def test_a_calibration_is_fitted_to_some_cases_and_applied_to_others(tmp_path):
    """The probabilities are three times too sharp, and the truth is drawn from what they should be."""
    rng = np.random.default_rng(0)
    for case in range(8):
        logits = rng.normal(size=(3, 12, 12, 12))
        true = (logits + rng.gumbel(size=logits.shape)).argmax(0).astype(np.uint8)
        write_volume(tmp_path / ("targets" if case < 4 else "new-targets") / f"{case}.nii.gz", true)
        sharp = np.exp(3 * logits, dtype=np.float32)
        write_as_nnunet(tmp_path / ("fold" if case < 4 else "new"), str(case), sharp / sharp.sum(0))
    write_as_nnunet(tmp_path / "fold", "unlabelled", sharp / sharp.sum(0))
    decompose([tmp_path / "fold"], tmp_path / "out", calibrate=tmp_path / "targets")
    file = tmp_path / "out/calibration.json"
    assert np.exp(json.loads(file.read_text())["temperatures"]["temperature"]["overall"]) == pytest.approx(3, rel=0.1)
    for folder in "new", "fold":
        decompose([tmp_path / folder], tmp_path / f"{folder}-out", calibration_file=file, calibrator="dense")
    assert scores(tmp_path / "new", tmp_path / "new-targets")["ece"] > 0.15
    assert scores(tmp_path / "new-out", tmp_path / "new-targets")["ece"] < 0.04
    for out in "out", "fold-out":
        assert [bool(denseuq.Maps.load(path).source.has_seen) for path in sorted(tmp_path.glob(f"{out}/*.npz"))] == [
            *[True] * 4,
            False,
        ]
    promise = Promise(0.25, None, False)
    assert "these 4" in str(
        conformalize_files(tmp_path / "new-out", tmp_path / "new-targets", CLASSES, promise, tmp_path / "g")
    )
    with pytest.raises(InputError, match="was fitted to one member with 3 classes, and these are 2 members"):
        decompose(write_folds(tmp_path / "other"), tmp_path / "other-out", calibration_file=file)


def test_the_commands_load_no_torch(tmp_path):
    write_folds(tmp_path, cases=4, classes=2)
    commands = [
        "decompose fold0 fold1 --task binary --out calibrated --calibrate targets",
        "decompose fold0 fold1 --task binary --out maps",
        "conformalize maps targets --task binary --alpha 0.25 --out guarantee.json",
        "score fold0 targets --task sod",
        "score maps targets --task binary --guarantee guarantee.json --json",
    ]
    script = (
        f"import sys\nfrom denseuq.cli import app\nfor line in {commands}: app(line.split(), standalone_mode=False)"
    )
    script += "\nassert 'torch' not in sys.modules"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout.splitlines()[-1])
    assert found["n"] == 4 and found["risk"] <= 0.25 and {"case_dice", "pavpu", "image_aurc"} <= found.keys()
    assert "s_measure" not in done.stdout and "mean_f" in done.stdout and "superpixels" not in done.stderr


def test_compare_takes_folders_of_volumes(tmp_path):
    folds = write_folds(tmp_path, cases=3)
    decompose(folds, tmp_path / "maps")
    expected = scores(folds[0], tmp_path / "targets")["case_dice"]
    (tmp_path / "data").mkdir()
    (tmp_path / "targets").rename(tmp_path / "data/labelsTr")
    write_volume(tmp_path / "data/labelsTr/case3.nii.gz", truth(3))
    for case in range(4):
        write_volume(tmp_path / f"data/imagesTr/case{case}_0000.nii.gz", np.random.default_rng(case).random(SIZE))
    rivals = {"fold": folds[0], "all": tmp_path / "maps"}
    found = denseuq.compare(rivals, tmp_path / "data", task="multiclass", out=tmp_path / "report")
    assert found["fold"]["case_dice"] == expected < found["all"]["case_dice"] and found["all"]["n"] == 3
    assert (tmp_path / "report/report.html").exists()


@needs_shared
def test_nnunets_own_outputs_have_monais_dice(tmp_path):
    outputs = SHARED / "volumes/nnunet"
    data = SHARED / "volumes/hippocampus"
    decompose([outputs], tmp_path, images=data / "imagesTr", panels=True)
    for predictions in outputs, tmp_path:
        found = scores(predictions, data / "labelsTr")
        # From DiceMetric(include_background=False) of MONAI 1.6.2.
        assert found["n"] == 6 and found["case_dice"] == pytest.approx(0.8467106, abs=1e-6)
    for file in outputs.glob("*.nii.gz"):
        assert np.array_equal(read_volume(tmp_path / file.name), read_volume(file))


def test_a_small_doubtful_object_is_reviewed_before_a_large_sure_one(tmp_path):
    for stem, side, sureness in ("large", 6, 0.9), ("small", 2, 0.6):
        p = np.zeros((3, 8, 8, 8), np.float32)
        p[1, :side, :side, :side] = sureness
        p[0] = 1 - p[1]
        write_as_nnunet(tmp_path / "fold", stem, p)
    decompose([tmp_path / "fold"], tmp_path / "out")
    rows = list(csv.DictReader((tmp_path / "out/review.csv").read_text().splitlines()))
    # The truth is the whole cube below a threshold of its probability, and empty above.
    assert [float(row["expected_dice"]) for row in rows] == pytest.approx([0.6, 0.9], abs=0.01)
