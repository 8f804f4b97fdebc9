import numpy as np
import pytest
from PIL import Image

from denseuq import InputError
from denseuq.config.study import Scenes
from denseuq.data.catalogue import locate
from denseuq.data.findings import messages
from denseuq.data.images import read_image
from denseuq.data.layouts import find_pairs
from denseuq.data.prepared import split
from denseuq.data.scenes import draw_scene
from denseuq.data.store import Store, write_store

GREY = np.arange(48, dtype=np.uint8).reshape(6, 8) * 5


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGBA", "CMYK", "I;16"])
def test_images_read_alike_in_any_mode(mode, tmp_path):
    image = Image.fromarray(np.uint16(GREY) * 257) if mode == "I;16" else Image.fromarray(GREY).convert(mode)
    image.save(tmp_path / "misnamed.jpg", format="TIFF")
    assert np.array_equal(read_image(tmp_path / "misnamed.jpg"), np.dstack([GREY] * 3))


def test_exif_rotation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(GREY)).save(tmp_path / "photo.png", exif=exif)
    assert np.array_equal(read_image(tmp_path / "photo.png")[..., 0], GREY)


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def test_pairs_go_by_stem_and_every_stray_file_is_named(tmp_path):
    touch(tmp_path, "images/a b.JPG", "images/cafe\u0301.jpg", "images/._a b.JPG", "images/lone.jpg", "images/two.jpg")
    touch(tmp_path, "targets/a b.png", "targets/caf\u00e9.png", "targets/.DS_Store", "targets/orphan.png")
    touch(tmp_path, "targets/two.png", "targets/two.jpg")
    pairs, findings = find_pairs(tmp_path)
    problems = messages(findings.problems)
    assert [pair.name for pair in pairs] == ["a b", "caf\u00e9"]
    assert len(problems) == 3
    assert all(name in text for name, text in zip(("lone.jpg", "orphan.png", "two.jpg"), problems, strict=True))


def test_a_set_is_found_below_the_data_folder_unless_there_are_two(tmp_path):
    touch(tmp_path, "cod/COD-TestDataset/CAMO/Imgs/a.jpg", "cod/COD-TestDataset/CAMO/GT/a.png")
    assert locate(tmp_path, "CAMO") == tmp_path / "cod/COD-TestDataset/CAMO"
    assert locate(tmp_path, "NC4K") is None
    touch(tmp_path, "CAMO/images/a.jpg", "CAMO/targets/a.png")
    with pytest.raises(InputError, match="could both be CAMO"):
        locate(tmp_path, "CAMO")


def test_the_split_follows_names_and_not_their_order():
    names = [f"image{number}" for number in range(50)]
    fitted, held_out = split(names, range(50), 0.1)
    assert len(held_out) == 5 and sorted(fitted + held_out) == list(range(50))
    assert {49 - index for index in split(names[::-1], range(50), 0.1)[1]} == set(held_out)
    assert split(["only"], [0], 0.9) == ([0], [])


def test_ambiguous_objects_are_labelled_whole_at_the_stated_rate():
    settings = Scenes(count=1, seed=0, side=32, ambiguous=1, label_rate=0.25)
    labelled = []
    for scene in (draw_scene(settings, index) for index in range(400)):
        assert scene.mask[scene.probability == 1].all() and not scene.mask[scene.probability == 0].any()
        (reading,) = np.unique(scene.mask[scene.probability == 0.25])
        labelled.append(reading)
    assert np.mean(labelled) == pytest.approx(0.25, abs=0.06)


def test_a_store_is_whole_or_absent_and_notices_damage(tmp_path, monkeypatch):
    path = tmp_path / "store.npz"
    with pytest.raises(KeyboardInterrupt), write_store(path, "maps"):
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())

    with write_store(path, "maps") as store:
        store.add(0, {"grey": GREY})
    assert np.array_equal(np.load(path)["0/grey"], GREY)
    with Store(path, "maps") as store:
        assert all(np.array_equal(store[0]["grey"], GREY) for _ in range(2))
    path.write_bytes(path.read_bytes().replace(GREY.tobytes(), bytes(48)))
    with pytest.raises(InputError, match="damaged"), Store(path, "maps") as store:
        store[0]
    monkeypatch.setattr("denseuq.data.store.VERSION", 0)
    with pytest.raises(InputError, match="version 1"):
        Store(path, "maps")
