import numpy as np
from miniatures import encoded, picture
from support import SHARED, needs_shared, task_for

from denseuq.data.images import read_image, resize
from denseuq.data.leaks import find_leaks
from denseuq.data.prepared import open_prepared, prepare


def leaks_between(train, test, scratch):
    for name, folder in ("train", train), ("test", test):
        prepare(folder, scratch / f"{name}.npz", task_for("sod").targets, (64, 64))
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
