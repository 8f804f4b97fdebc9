"""From each benchmark's archives to its pairs."""

import csv
import hashlib
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from loopback import Clock, serving
from miniatures import PAIRS, archives, catalogue_for, depth_of, midas_checkpoint, zipped
from support import ROOT, SHARED, needs_shared, read_metres, small_runs

from denseuq import InputError
from denseuq.checking import check
from denseuq.config.labels import Labels
from denseuq.config.loading import load_params
from denseuq.data import fetch, retries
from denseuq.data.archives import unpack
from denseuq.data.catalogue import Catalogue, catalogue, locate
from denseuq.data.fetch import obtain
from denseuq.data.findings import Findings
from denseuq.data.folder import open_folder
from denseuq.data.layouts import find_pairs
from denseuq.data.pairs import Pair
from denseuq.data.pixels import read_pixels
from denseuq.data.splits import with_groups
from denseuq.networks.network import Network, fetch_encoder
from denseuq.tasks.registry import task_of
from denseuq.training.settings import resolve

TASK_OF = {
    name: task
    for study in ("paper", "laptop", "camvid", "lidc", "hippocampus")
    for task, arms in load_params(ROOT / "params.yaml").studies[study].tasks.items()
    for arm in arms
    for name in (arm.train, *arm.test)
} | {"CamVid-val": "multiclass", "RoadAnomaly": "binary"}
REPACKED = [name for name, known in catalogue().sets.items() if known.repack]


@pytest.fixture(scope="module")
def files():
    return archives()


@pytest.fixture
def server(files, monkeypatch):
    with serving(files) as server:
        miniature = Catalogue(**catalogue_for(server))
        monkeypatch.setattr(fetch, "catalogue", lambda: miniature)
        monkeypatch.setattr(retries, "time", Clock())
        yield server


@pytest.fixture
def get(server, tmp_path):
    return lambda name: obtain(name, tmp_path / "data", tmp_path / "archives")


def test_the_catalogue_has_the_sets_of_the_studies():
    assert TASK_OF.keys() == catalogue().sets.keys()


@pytest.mark.parametrize("name", TASK_OF)
def test_each_set_is_read_and_only_its_own_files_are_kept(get, tmp_path, name):
    sources, folder, known = get(name), tmp_path / "data" / name, catalogue().sets[name]
    pairs, findings = check(folder / (known.listing or ""), task_of(TASK_OF[name], Labels.among(known.plain())))
    assert (pairs, findings.problems, findings.warnings) == (PAIRS, [], [])
    assert locate(tmp_path / "data", name) == folder
    assert sum(path.is_file() for path in (tmp_path / "data").rglob("*")) == (
        5 if known.conversion == "lidc" else 2
    ) * PAIRS + (folder / (known.listing or "dataset.yaml")).is_file() + (name == "Hippocampus-test")
    assert all(source["from"].startswith("http://127.0.0.1") for source in sources.values())


@pytest.mark.parametrize(
    ("name", "metres"), [("NYUv2-test", [1, 2, 6]), ("NYUv2-train", [2] * 3), ("KITTI-test", [20] * 3)]
)
def test_depths_arrive_upright_in_metres_and_with_their_gaps(get, tmp_path, name, metres):
    get(name)
    found = [read_metres(p.target, catalogue().sets[name].depth_scale) for p in find_pairs(tmp_path / "data" / name)[0]]
    np.testing.assert_allclose(found, list(map(depth_of, metres)), atol=1 / 256)


@pytest.mark.parametrize(
    ("name", "archive"),
    [("GoPro-test", "GOPRO_Large.zip"), ("HIDE", "HIDE_dataset.zip"), ("RealBlur-J", "RealBlur.tar.gz")],
)
def test_a_whole_archive_that_a_user_unpacked_is_found_and_read(files, tmp_path, name, archive):
    (tmp_path / archive).write_bytes(files[archive])
    unpack(tmp_path / archive, tmp_path / "data" / archive.split(".")[0], bool)
    pairs, findings = find_pairs(locate(tmp_path / "data", name))
    assert len({pair.name for pair in pairs}) == PAIRS and not findings.problems
    assert all(pair.target.parent.name in ("sharp", "GT", "gt") and "Blur-R" not in str(pair.image) for pair in pairs)


@pytest.mark.parametrize(
    ("name", "groups"),
    [
        ("CamVid-test", ["0001TP_008550 0001TP_008970", "0001TP_009000", "Seq05VD_f00000 Seq05VD_f00990", "a1", "a2"]),
        ("NYUv2-test", ["0001 0008", "0016", "1441 1446", "room1", "room2"]),
        ("KITTI-test", ["09_26_drive_0002_sync_69 09_26_drive_0002_sync_54", "09_26_drive_0009_sync_69", "1", "2"]),
        ("RealBlur-J", ["J_scene1_blur_blur_7 J_scene1_blur_blur_8", "J_scene10_blur_blur_7", "1", "2"]),
    ],
)
def test_frames_of_one_scene_are_one_unit_and_renamed_ones_are_still_read(name, groups):
    pairs, findings = [Pair(stem, ROOT, ROOT) for stem in " ".join(groups).split()], Findings()
    found = groupby(with_groups(pairs, catalogue().sets[name].groups, findings), lambda pair: pair.group)
    assert [" ".join(pair.name for pair in members) for _, members in found] == groups and not findings.problems


def test_lidc_arrives_as_the_middles_of_four_annotators_masks_and_split_by_patient(get, tmp_path):
    get("LIDC-train")
    labels = Labels.among(catalogue().sets["LIDC-train"].plain())
    data = open_folder(tmp_path / "data/LIDC-train", task_of("binary", labels).targets)
    assert [(pair.split, pair.group) for pair in data.pairs][::2] == [
        ("train", "LIDC-IDRI-0001"),
        ("val", "LIDC-IDRI-0002"),
    ]
    _, image, target = next(data.read(1))
    assert image.size == (64, 64) and np.count_nonzero(target.values, (1, 2)).tolist() == [0, 8**2, 16**2, 24**2]
    assert target.values[1, 28:36, 28:36].all()


@needs_shared
def test_the_hippocampi_are_split_by_person(get, tmp_path):
    found = {}
    for name, split in ("Hippocampus-train", "train"), ("Hippocampus-test", "test"):
        get(name)
        pairs = open_folder(tmp_path / "data" / name / split, task_of("multiclass").targets).pairs
        found[split] = [(pair.name[-3:], pair.group) for pair in pairs]
    assert found["train"] == [("001", "person-1"), ("002", "person-1"), ("003", "person-2")]
    assert found["test"] == [("007", "person-4"), ("008", "person-4"), ("015", "person-8")]


def test_lidcs_split_is_the_recorded_one():
    listed = yaml.safe_load((ROOT / "src/denseuq/data/lidc.yaml").read_text())
    with (SHARED / "lidc/split.csv").open() as file:
        recorded = {int(row["patient"][-4:]): row["split"] for row in csv.DictReader(file) if row["split"] != "train"}
    assert recorded == dict.fromkeys(listed["val"], "validation") | dict.fromkeys(listed["test"], "test")


def test_kitti_goes_drive_by_drive_and_carries_on_after_a_dead_link(server, get, tmp_path):
    second = "2011_09_28_drive_0002_sync.zip"
    content = server.files.pop(second)
    with pytest.raises(InputError, match=f"put it at {tmp_path}/data/{second}"):
        get("KITTI-train")
    assert locate(tmp_path / "data", "KITTI-train") is None
    server.requests.clear()
    (tmp_path / "data" / second).write_bytes(content)
    assert get("KITTI-train")[second] == {"sha256": hashlib.sha256(content).hexdigest(), "from": "a local file"}
    (line,) = find_pairs(tmp_path / "data/KITTI-train")[1].read_as
    assert server.requests == [] and "1 rows have no depth" in line
    assert list(tmp_path.rglob("*_sync.zip")) == [tmp_path / "data" / second]


def test_sets_share_an_archive_until_the_last_is_unpacked(server, get, tmp_path):
    for name in "GoPro-train", "GoPro-test":
        get(name)
        assert (tmp_path / "archives/GOPRO_Large.zip").exists() == (name == "GoPro-train")
    assert len(server.requests) == 1


def test_a_wrong_file_placed_by_hand_is_named_and_left_alone(get, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/HKU-IS.zip").write_bytes(zipped({"a": b"b"}))
    with pytest.raises(InputError, match=r"HKU-IS\.zip: not the published file, since its SHA-256"):
        get("HKU-IS")
    assert (tmp_path / "data/HKU-IS.zip").exists()


def test_every_archive_belongs_to_a_set_and_has_a_miniature(files):
    sources = [source for known in catalogue().sets.values() for source in (known, known.repack) if source]
    listed = [remote.file for remote in catalogue().archives]
    assert sorted(listed) == sorted({file for source in sources for file in source.archives})
    assert set(listed) - files.keys() == {"{drive}_sync.zip"}


@pytest.mark.parametrize("name", REPACKED)
def test_each_repack_gives_the_official_pairs_and_is_recorded(server, get, tmp_path, caplog, name):
    known = catalogue().sets[name]
    official = obtain(name, tmp_path / "official", tmp_path / "other archives")
    assert not any("repack" in source for source in official.values())
    # The last one goes, so that any others are unpacked by then.
    del server.files[list(official)[-1]]
    sources = get(name)
    assert list(sources) == known.repack.archives and "has no known hash" in caplog.text
    assert [file for file, source in sources.items() if source.get("repack")] == known.repack.archives[-1:]

    folder = locate(tmp_path / "data", name)
    pairs, findings = check(folder, task_of(TASK_OF[name], Labels.among(known.plain())))
    assert (pairs, findings.problems, findings.warnings) == (PAIRS, [], [])
    assert list((tmp_path / "data").iterdir()) == [folder]
    for found, expected in zip(find_pairs(folder)[0], find_pairs(tmp_path / "official" / name)[0], strict=True):
        assert found.name == expected.name or name == "RealBlur-J"  # whose official names hold its folders
        np.testing.assert_array_equal(read_pixels(found.image).values, read_pixels(expected.image).values)
        np.testing.assert_array_equal(read_pixels(found.target).values, read_pixels(expected.target).values)


@pytest.mark.parametrize("refusal", [(429, b"", {"Retry-After": "60"}), 503, 403, "page", "hang up"], ids=str)
def test_a_passing_refusal_leads_to_no_repack_and_costs_no_bytes(server, get, tmp_path, refusal):
    server.files["HIDE_dataset.zip"] = bytes(2**18) + server.files["HIDE_dataset.zip"]  # a zip is read from its end
    server.faults["HIDE_dataset.zip"] = ["cut", *[refusal] * 99]
    with pytest.raises(InputError, match=r"(?s)at \S+/data/HIDE_dataset\.zip.*fetch http\S+ and put it at \S+/HIDE-re"):
        get("HIDE")
    server.faults.clear()
    assert list(get("HIDE")) == ["HIDE_dataset.zip"]
    assert {name for name, _ in server.requests} == {"HIDE_dataset.zip"} and server.requests[-1][1] >= 2**17


def test_a_repack_leaves_the_official_part_alone(server, get, tmp_path):
    server.files["RealBlur.tar.gz"] = bytes(2**18)
    server.faults["RealBlur.tar.gz"] = ["cut", 404]
    assert list(get("RealBlur-J")) == ["RealBlur-J-repack.zip"]
    assert [path.stat().st_size for path in tmp_path.glob("archives/.*.part")] == [2**17]


def test_a_repack_placed_by_hand_is_used_unless_the_official_file_is_there_too(server, files, tmp_path):
    for placed in ["DUTS-TE-repack.zip"], ["DUTS-TE.zip", "DUTS-TE-repack.zip"]:
        data = tmp_path / str(len(placed))
        data.mkdir()
        for file in placed:
            (data / file).write_bytes(files[file])
        assert list(obtain("DUTS-TE", data, tmp_path / "archives")) == placed[:1]
    assert server.requests == []


def test_sets_share_a_repack_and_each_records_it(server, get, tmp_path):
    del server.files["nyu_depth_v2_labeled.mat"]
    for name in "NYUv2-test", "NYUv2-labelled":
        assert get(name)["nyu_labeled_extracted.tar"]["repack"]
        assert (tmp_path / "archives/nyu_labeled_extracted.tar").exists() == (name == "NYUv2-test")


def test_if_the_repack_is_gone_too_both_files_are_named(server, get):
    server.files.clear()
    with pytest.raises(InputError, match=r"(?s)at \S+/data/DUTS-TE\.zip.*at \S+/data/DUTS-TE-repack\.zip"):
        get("DUTS-TE")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (zipped({"test/test-long-shot/z.png": b"x", "GT/z.png": b"x"}), "hold 1 pairs, and 3 are expected"),
        (zipped({"readme.txt": b"x"}), "hold 0 pairs"),
        (b"PK and no more", "damaged"),
    ],
    ids=["incomplete", "empty", "damaged"],
)
def test_a_bad_archive_gives_no_set_and_is_not_kept(server, files, get, tmp_path, content, cause):
    server.files["HIDE_dataset.zip"] = content
    with pytest.raises(InputError, match=rf"(?s){cause}.*Fetch HIDE_dataset\.zip by hand, put it at \S+/data/HIDE_"):
        get("HIDE")
    assert locate(tmp_path / "data", "HIDE") is None
    server.files["HIDE_dataset.zip"] = files["HIDE_dataset.zip"]
    get("HIDE")
    assert [pair.name for pair in find_pairs(tmp_path / "data/HIDE")[0]] == ["0b", "1b", "2b"]


def test_midas_has_its_published_size_less_the_unit_that_it_never_uses():
    (settings,) = resolve("depth", "base", "paper", 0, None, [], "midas-nyu")
    with torch.device("meta"):
        network, stored = Network(settings.network, None, outputs=1), midas_checkpoint(64, (3, 4, 23, 3), 256)
    assert sum(weight.numel() for weight in network.parameters()) == 105_362_945 - 1_180_160
    assert sum(w.numel() for name, w in stored.items() if name.endswith(("weight", "bias"))) == 105_362_945


def test_midas_weights_reach_every_layer_but_the_last(tmp_path):
    stored = midas_checkpoint(8, (1, 2, 1, 1), 16)
    stored["scratch.output_conv.2.weight"] *= 1e5
    torch.save(stored, tmp_path / "midas.pt")
    sha256 = hashlib.sha256((tmp_path / "midas.pt").read_bytes()).hexdigest()
    encoder = f"{{kind: midas, name: {tmp_path}/midas.pt, sha256: '{sha256}', width: 8, blocks: [1, 2, 1, 1]}}"
    (settings,) = small_runs("base", f"network.encoder={encoder}", "network.decoder.width=16", task="depth")
    network = Network(settings.network, fetch_encoder(settings.network), outputs=1)
    network.trunk.encoder.load_pretrained(network.heads)
    taken = {tensor.flatten()[0].item() for tensor in stored.values()}
    fresh = [name for name, weight in network.named_parameters() if weight.flatten()[0].item() not in taken]
    assert fresh == [f"heads.0.{layer}.{part}" for layer in ("finish", "readout") for part in ("weight", "bias")]
    ratios = network.heads[0].finish.weight / stored["scratch.output_conv.2.weight"]
    assert ratios.std() < 1e-5 * ratios.mean()
    assert network.heads[0](network.eval().trunk(torch.rand(1, 3, 32, 32)))[0].abs().max() < 3
    assert torch.equal(
        network.heads[0].lateral_units[2].second.bias, stored["scratch.refinenet3.resConfUnit1.conv2.bias"]
    )
    (tmp_path / "midas.pt").write_bytes(b"other")
    with pytest.raises(InputError, match="not the MiDaS checkpoint"):
        fetch_encoder(settings.network)


@pytest.mark.parametrize(
    ("name", "together", "apart"),
    [
        ("NYUv2-train", ["kitchen_0028a_rgb_00045", "kitchen_0028b_rgb_00102"], "kitchen_0029a_rgb_00045"),
        ("NYUv2-train", ["nyu_office_0_rgb_00001", "nyu_office_0_rgb_00050"], "nyu_office_1_rgb_00001"),
        ("NYUv2-labelled", ["0011", "0018"], "0021"),
        ("KITTI-train", [f"2011_09_26_2011_09_26_drive_0057_sync_image_02_data_00{n}" for n in (1, 2)], "x_drive_0058"),
        ("GoPro-train", ["GOPR0372_07_00_000047", "GOPR0372_07_00_000090"], "GOPR0372_07_01_000601"),
        ("CamVid-train", ["0016E5_00390", "0016E5_00420"], "0016E5_05400"),
    ],
)
def test_the_frames_of_one_scene_stay_on_one_side_of_a_training_sets_split(name, together, apart):
    pairs = [Pair(stem, Path(stem), Path(stem)) for stem in (*together, apart)]
    first, second, other = (pair.group for pair in with_groups(pairs, catalogue().sets[name].groups, Findings()))
    assert first == second != other
