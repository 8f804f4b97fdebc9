import io

import numpy as np
import pytest
from miniatures import encoded, picture
from PIL import Image
from scipy.ndimage import gaussian_filter
from support import SHARED, needs_shared, prepare_folder

from denseuq.data.duplicates import NEAR, alike_groups, find_leaks, find_originals, fingerprint, similarities
from denseuq.data.images import read_image, resize
from denseuq.data.prepared import open_prepared, split_of


def leaks_between(train, test, scratch, size=(64, 64)):
    for name, folder in ("train", train), ("test", test):
        prepare_folder(folder, scratch / f"{name}.npz", size=size)
    with open_prepared(scratch / "train.npz") as first, open_prepared(scratch / "test.npz") as second:
        return find_leaks(first, second)


def test_copies_are_found_however_they_were_saved(tmp_path):
    sets = {
        "train": {f"t{seed}": picture(seed) for seed in range(5)},
        "test": {
            "same": picture(1),
            "larger": resize(picture(2), (100, 140)),
            "mirrored": picture(3)[:, ::-1],
            "darker": picture(4) // 2,
            "new": picture(9),
            "blank": 0 * picture(9),
        },
    }
    for name, images in sets.items():
        for stem, image in images.items():
            for side, pixels in ("images", image), ("targets", np.full(image.shape[:2], 255, np.uint8)):
                (tmp_path / name / side).mkdir(parents=True, exist_ok=True)
                (tmp_path / name / side / f"{stem}.png").write_bytes(
                    encoded(pixels, "JPEG" if stem == "larger" else "PNG")
                )
    found = {
        leak.test: (leak.train, leak.kind) for leak in leaks_between(tmp_path / "train", tmp_path / "test", tmp_path)
    }
    assert found == {
        "same": ("t1", "exact"),
        "larger": ("t2", "near"),
        "mirrored": ("t3", "near"),
        "darker": ("t4", "near"),
    }


@needs_shared
def test_it_finds_the_chameleon_images_of_the_training_sample(tmp_path):
    train, test = SHARED / "cod/COD-TrainDataset", SHARED / "cod/COD-TestDataset/CHAMELEON"
    found = {(leak.test, leak.train) for leak in leaks_between(train, test, tmp_path)}
    small = [{p.stem: resize(read_image(p), (16, 16)) / 1 for p in (s / "Imgs").iterdir()} for s in (test, train)]
    plain_copies = {(a, b) for a, x in small[0].items() for b, y in small[1].items() if abs(x - y).mean() < 1}
    # Ten are on record. The other three differ slightly in their colours or their crop.
    assert len(plain_copies) >= 10 and plain_copies <= found and len(found) == 13


def eye(seed):
    """A bright disc on black, like any other but for its faint texture."""
    rows, columns = np.mgrid[-1:1:128j, -1:1:128j]
    texture = gaussian_filter(np.random.default_rng(seed).normal(0, 12, (128, 128)), 1)
    grey = (200 - 90 * (rows**2 + columns**2) + texture) * (rows**2 + columns**2 < 0.9)
    return np.uint8(np.dstack([grey] * 3))


def test_look_alikes_are_no_copies_and_a_cropped_copy_among_them_is():
    images = [*map(eye, range(8)), resize(eye(5)[2:, :-2][:, ::-1], (100, 100))]
    fingerprints = list(map(fingerprint, images))
    assert np.min(list(similarities(fingerprints, fingerprints))) > NEAR
    assert alike_groups(fingerprints) == [*range(8), 5]


@needs_shared
def test_no_eye_of_drive_is_a_copy_of_another(tmp_path):
    assert leaks_between(SHARED / "vessels/train", SHARED / "vessels/test", tmp_path, size=None) == []
    with open_prepared(tmp_path / "train.npz") as train:
        assert len(split_of(train, 0.1)[1]) == 2 and len(set(train.header["groups"])) == 20


def frames(side, count=9):
    """A fixed camera's frames with its sensor's noise. All but the last have a square, each at another place."""
    rng = np.random.default_rng(0)
    scene = 120 + gaussian_filter(rng.normal(0, 80, (160, 160)), 1.5)
    images = np.stack([scene] * count) + rng.normal(0, 2, (count, 160, 160))
    for number, image in enumerate(images[:-1]):
        top, left = 12 + (136 - side) // 2 * np.array(divmod(number, 3))
        image[top : top + side, left : left + side] = 200 if number % 2 else 50
    return list(np.uint8(np.stack([images] * 3, 3)))


@pytest.mark.parametrize("side", [10, 24, 44])
def test_frames_of_a_fixed_camera_are_no_copies_and_their_copies_are(side):
    images = frames(side)
    known = list(map(fingerprint, images))
    assert alike_groups(known) == list(range(9))
    assert [original for original, _ in find_originals(known[4:], known[:4])] == [None] * 5
    assert [original for original, _ in find_originals(known[:-1], known[-1:])] == [None] * 8
    copies = [
        resize(images[0], (90, 120)),
        np.asarray(Image.open(io.BytesIO(encoded(images[1], "JPEG")))),
        images[2][:, ::-1],
        np.uint8(255 * (images[3] / 255) ** 0.7),
        images[4][1:, :-1],
    ]
    assert [original for original, _ in find_originals(list(map(fingerprint, copies)), known)] == list(range(5))
