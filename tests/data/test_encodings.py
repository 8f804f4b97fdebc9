"""Labels come back as they were meant, or are refused. They are never wrong in silence."""

import re

import numpy as np
import pytest
from PIL import Image
from saving import checked, declare, folder_of, predictions_in, save, targets_in, with_palette
from scipy.ndimage import gaussian_filter

import denseuq
from denseuq import InputError
from denseuq.config.study import Scoring
from denseuq.evaluation.files import score
from denseuq.tasks.registry import task_of

BLACK, WHITE, CREAM = (0, 0, 0), (255, 255, 255), (224, 224, 192)


def class_maps(rng, classes, count=3):
    """Blocks of every class, in a frame of class 0."""
    blocks = [rng.permutation(np.arange(24) % classes).reshape(4, 6) for _ in range(count)]
    return [np.pad(np.kron(each, np.ones((5, 5), int)), 2) for each in blocks]


def painted(labels, *colours):
    return np.uint8(colours)[labels]


def colour(rng):
    return tuple(rng.permutation([rng.integers(1, 80), rng.integers(90, 170), rng.integers(180, 256)]).tolist())


# From a random colour and grey, each gives a suffix, how to store a mask of 0 and 1, and what must be declared.
MASKS = {
    "0/255": lambda rng, c, v: (".png", lambda m: np.uint8(m * 255), None),
    "0/1": lambda rng, c, v: (".png", np.uint8, None),
    "any grey": lambda rng, c, v: (".png", lambda m: np.uint8(m * v), None),
    "1-bit": lambda rng, c, v: (".png", np.bool_, None),
    "16-bit": lambda rng, c, v: (".png", lambda m: np.uint16(m * [1, 255, 4095, 65535][v % 4]), None),
    "16-bit RGB": lambda rng, c, v: (".png", lambda m: np.uint16(np.dstack([m * 65535] * 3)), None),
    "RGB": lambda rng, c, v: (".bmp", lambda m: painted(m, BLACK, WHITE), None),
    "a colour": lambda rng, c, v: (".png", lambda m: painted(m, BLACK, c), None),
    "a dull colour": lambda rng, c, v: (".png", lambda m: painted(m, BLACK, (96, 112, 128)), None),
    "one channel": lambda rng, c, v: (".png", lambda m: painted(m, BLACK, (1, 0, 0)), None),
    "translucent": lambda rng, c, v: (".png", lambda m: painted(m, (*BLACK, 0), (*c, 102)), None),
    "black on transparent": lambda rng, c, v: (".png", lambda m: painted(m, (*BLACK, 0), (*BLACK, 255)), None),
    "white on transparent": lambda rng, c, v: (".png", lambda m: painted(m, (*WHITE, 0), (*WHITE, 255)), None),
    "palette": lambda rng, c, v: (".png", lambda m: with_palette(m, {0: BLACK, 1: c}), None),
    "palette on a colour": lambda rng, c, v: (
        ".png",
        lambda m: with_palette(m, {0: (68, 1, 84), 1: (253, 231, 36)}),
        None,
    ),
    "palette on white": lambda rng, c, v: (".png", lambda m: with_palette(m, {0: WHITE, 1: (200, 0, 0)}), None),
    "palette without colours": lambda rng, c, v: (".png", lambda m: with_palette(m, {0: BLACK, 1: BLACK}), None),
    "quantised": lambda rng, c, v: (".png", lambda m: Image.fromarray(painted(m, BLACK, WHITE)).quantize(2), None),
    "GIF": lambda rng, c, v: (".gif", lambda m: np.uint8(m * 255), None),
    "boolean TIFF": lambda rng, c, v: (".tif", np.bool_, None),
    "float TIFF": lambda rng, c, v: (".tif", rng.choice([np.float16, np.float32, np.float64]), None),
    "npy": lambda rng, c, v: (".npy", rng.choice([np.bool_, np.uint8, np.int64, np.float64]), None),
    "npy with a channel": lambda rng, c, v: (".npy", lambda m: np.float32(m[..., None]), None),
    "1/2": lambda rng, c, v: (".png", lambda m: np.uint8(m + 1), {"foreground": 2}),
    "black on white": lambda rng, c, v: (".png", lambda m: np.uint8(255 - m * 255), {"foreground": [0]}),
    "two colours": lambda rng, c, v: (
        ".png",
        lambda m: painted(m, CREAM, (255, 0, 0)),
        {"foreground_colours": ["red"]},
    ),
}


@pytest.mark.parametrize("kind", MASKS)
def test_masks_read_back_as_targets_and_as_predictions(kind, tmp_path):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        (suffix, stored, declared), masks = (
            MASKS[kind](rng, colour(rng), rng.integers(2, 255)),
            class_maps(rng, 2, count=2),
        )
        masks.append(0 * masks[0])
        root = folder_of(tmp_path / str(seed), list(map(stored, masks)), suffix, declared)
        targets, warnings = targets_in(root)
        assert [values.tolist() for values, _ in targets] == [(255 * mask).tolist() for mask in masks]
        assert len(warnings) == 1 and "is empty" in warnings[0]
        assert np.array_equal(predictions_in(root / "targets", root)[0], masks)
        if not declared:  # and against targets that were saved in another way
            plain = folder_of(tmp_path / f"plain{seed}", [np.uint8(255 * mask) for mask in masks])
            assert np.array_equal(np.array(predictions_in(root / "targets", plain)[0]) >= 0.5, masks)


@pytest.mark.parametrize(
    ("suffix", "stored"),
    [
        (".png", lambda p: np.uint8(np.rint(p * 255))),
        (".png", lambda p: np.uint16(np.rint(p * 65535))),
        (".png", lambda p: np.uint16(np.rint(p * 255))),
        (".png", lambda p: np.dstack([np.full((*p.shape, 3), 255), np.rint(p * 255)]).astype(np.uint8)),
        (".gif", lambda p: np.uint8(np.rint(p * 255))),
        (".tif", np.float32),
        (".npy", np.float64),
    ],
)
def test_soft_masks_keep_their_shares(suffix, stored, tmp_path):
    shares = [gaussian_filter(np.float64(mask), 0.6) for mask in class_maps(np.random.default_rng(0), 2)]
    root = folder_of(tmp_path, list(map(stored, shares)), suffix)
    targets, warnings = targets_in(root)
    assert not warnings and np.abs([values / 255 for values, _ in targets] - np.array(shares)).max() < 0.0021
    assert np.abs(predictions_in(root / "targets", root)[0] - np.array(shares)).max() < 0.0021


@pytest.mark.parametrize(("quality", "white"), [(60, 255), (95, 255), (100, 255), (None, 100)])
def test_compressed_masks_and_dim_ones_with_soft_edges_keep_their_object(quality, white, tmp_path):
    masks = [np.kron(mask, np.ones((3, 3), int)) for mask in class_maps(np.random.default_rng(0), 2)]
    folder_of(tmp_path, [np.uint8(np.rint(white * gaussian_filter(np.float64(mask), 0.5))) for mask in masks])
    for path in list((tmp_path / "targets").iterdir()) if quality else ():
        Image.open(path).copy().save(path, "JPEG", quality=quality)
    targets, warnings = targets_in(tmp_path)
    assert not warnings and np.array_equal([values > 128 for values, _ in targets], masks)


def colours_of(rng):
    return [BLACK, *(colour(rng) for _ in range(4))]


def with_void(labels, void):
    return np.where(labels == 5, void, labels)


# Of classes 0 to 4, with 5 for the void.
CLASSES = {
    "grey": lambda c: (".png", lambda m: np.uint8(with_void(m, 255)), None),
    "16-bit": lambda c: (".png", lambda m: np.uint16(with_void(m, 65535)), {"ignore_index": 65535}),
    "RGB grey": lambda c: (".png", lambda m: np.uint8(np.dstack([with_void(m, 255)] * 3)), None),
    "palette": lambda c: (".png", lambda m: with_palette(with_void(m, 255), dict(enumerate(c)) | {255: CREAM}), None),
    "colours": lambda c: (".png", lambda m: painted(m, *c, CREAM), {"class_colours": c, "ignore_colour": "#e0e0c0"}),
    "colours with white": lambda c: (
        ".png",
        lambda m: painted(m, *c[1:], WHITE, BLACK),
        {"class_colours": [*c[1:], WHITE], "ignore_colour": BLACK},
    ),
    "quantised colours": lambda c: (
        ".png",
        lambda m: Image.fromarray(painted(m, *c, CREAM)).quantize(6),
        {"class_colours": c, "ignore_colour": CREAM},
    ),
    "a palette in another order": lambda c: (
        ".png",
        lambda m: with_palette(np.where(m == 5, 255, 4 - m), dict(enumerate(c[::-1])) | {255: CREAM}),
        {"class_colours": c},
    ),
    "numbers, with colours to show": lambda c: (".png", lambda m: np.uint8(with_void(m, 255)), {"class_colours": c}),
    "greys": lambda c: (
        ".png",
        lambda m: np.uint8(m * 51),
        {"class_colours": [[51 * n] * 3 for n in range(5)], "ignore_colour": "white"},
    ),
    "npy": lambda c: (".npy", lambda m: np.int64(with_void(m, -100)), {"ignore_index": -100}),
    "signed TIFF": lambda c: (".tif", lambda m: np.int8(with_void(m, -1)), {"ignore_index": -1}),
    "float TIFF": lambda c: (".tif", lambda m: np.float32(with_void(m, 255)), None),
}


@pytest.mark.parametrize("kind", CLASSES)
def test_classes_read_back_as_targets_and_as_predictions(kind, tmp_path):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        (suffix, stored, declared), maps = CLASSES[kind](colours_of(rng)), np.array(class_maps(rng, 6))
        root, known = folder_of(tmp_path / str(seed), list(map(stored, maps)), suffix, declared), maps < 5
        targets, warnings = targets_in(root, "multiclass")
        values, labelled = map(np.array, zip(*targets, strict=True))
        assert not warnings and np.array_equal(labelled, known) and np.array_equal(values[known], maps[known])
        assert np.array_equal(np.array(predictions_in(root / "targets", root, "multiclass")[0])[known], maps[known])
        assert score(root / "targets", root, task_of("multiclass"), None, Scoring())["miou"] == 1


DEPTHS = {
    "millimetres": (".png", lambda d: np.uint16(np.rint(d * 1000)), None),
    "millimetres as RGB": (".png", lambda d: np.uint16(np.dstack([np.rint(d * 1000)] * 3)), None),
    "holes at 65535": (".png", lambda d: np.uint16(np.where(d, np.rint(d * 1000), 65535)), {"missing_depth": 65535}),
    "holes at 9999": (".tif", lambda d: np.float32(np.where(d, d, 9999)), {"missing_depth": 9999}),
    "KITTI's": (".png", lambda d: np.uint16(d * 256), {"depth_scale": 256}),
    "8-bit": (".png", lambda d: np.uint8(d * 8), {"depth_scale": 8}),
    "32-bit": (".tif", lambda d: np.int32(np.rint(d * 1000)), None),
    "metres": (".tif", np.float32, None),
    "metres with NaN": (".npy", lambda d: np.where(d, d, np.nan), None),
    "half floats": (".npy", np.float16, None),
    "float millimetres": (".npy", lambda d: d * 1000, {"depth_scale": 1000}),
}


@pytest.mark.parametrize("kind", DEPTHS)
def test_depths_read_back_as_targets_and_as_predictions(kind, tmp_path):
    suffix, stored, declared = DEPTHS[kind]
    for seed in range(3):
        rng = np.random.default_rng(seed)
        metres = rng.integers(4, 200, (3, 24, 32)) / 8 * (rng.random((3, 24, 32)) < 0.8)
        root = folder_of(tmp_path / str(seed), list(map(stored, metres)), suffix, declared)
        targets, warnings = targets_in(root, "depth")
        assert not warnings and np.array_equal([values for values, _ in targets], metres)
        predicted = np.array(predictions_in(root / "targets", root, "depth")[0])
        assert np.array_equal(predicted[metres > 0], metres[metres > 0])


def test_in_any_other_encoding_a_mask_is_right_or_named(tmp_path):
    """The background, the object and perhaps a void get random values, colours or indices."""
    outcomes = {"right": 0, "named": 0}
    for seed in range(150):
        rng = np.random.default_rng(seed)
        roles = np.array(class_maps(rng, kinds := rng.integers(2, 4), count=2))
        values = rng.choice(np.unique([0, 1, 2, 127, 128, 254, 255, *rng.integers(256, size=3)]), kinds, replace=False)
        values = np.sort(values) if rng.random() < 0.5 else values
        colours = [[BLACK, WHITE, colour(rng), colour(rng)][n] for n in rng.permutation(4)[:kinds]]
        suffix, stored = [
            (".png", lambda m, values=values: np.uint8(values[m])),
            (".png", lambda m, values=values: np.uint16(values[m] * 257)),
            (".npy", lambda m, values=values: values[m] - 1.0),
            (".png", lambda m, colours=colours: painted(m, *colours)),
            (".png", lambda m, v=values, c=colours: with_palette(v[m], dict(zip(v, c, strict=True)))),
        ][seed % 5]
        root = folder_of(tmp_path / str(seed), list(map(stored, roles)), suffix)
        try:
            targets, warnings = targets_in(root)
        except InputError as error:
            assert "dataset.yaml" in str(error)
            warnings = [error]
        if not warnings:
            assert kinds == 2 and np.array_equal([mask > 128 for mask, _ in targets], roles), seed
        outcomes["named" if warnings else "right"] += 1
    assert min(outcomes.values()) > 10


def test_in_any_other_encoding_classes_are_right_or_refused(tmp_path):
    refused = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        maps, colours = np.array(class_maps(rng, classes := rng.integers(3, 6))), colours_of(rng)
        step = rng.integers(40, 255 // (classes - 1) + 1)
        suffix, stored = [
            (".png", lambda m, step=step: np.uint8(m * step)),
            (".png", lambda m, c=colours: painted(m, *c)),
            (".jpg", np.uint8),
            (".npy", lambda m, n=classes: np.eye(n, dtype=np.uint8)[m]),
            (".tif", lambda m: np.float32(m / 255)),
            (".png", lambda m: with_palette(m.max() - m, {n: (m.max() - n,) * 3 for n in range(m.max() + 1)})),
            (
                ".png",
                lambda m, c=colours, r=rng: with_palette((o := r.permutation(5))[m], dict(zip(o, c, strict=True))),
            ),
            (".npy", np.uint32),
        ][seed % 8]
        try:
            targets, _ = targets_in(folder_of(tmp_path / str(seed), list(map(stored, maps)), suffix), "multiclass")
            assert np.array_equal([values for values, _ in targets], maps), seed
        except InputError:
            refused += 1
    assert refused == 35


def test_in_any_other_unit_depth_is_right_or_named(tmp_path):
    metres = np.random.default_rng(0).uniform(1, 9, (2, 24, 32))
    others = [
        (".png", np.uint8(metres * 25)),
        (".png", np.uint16(metres * 25)),
        (".npy", metres * 1000),
        (".npy", metres * 100),
        (".tif", np.float32(metres / 10)),
        (".png", np.uint8(np.stack([metres * 25, metres, 255 - metres], -1))),
    ]
    for number, (suffix, stored) in enumerate(others):
        _, _, problems, warnings = checked(folder_of(tmp_path / str(number), stored, suffix), "depth")
        assert len(problems + warnings) == 1 and re.search("depth_scale|colour picture", (problems + warnings)[0])


ROLES = np.array(class_maps(np.random.default_rng(0), 3))  # background, object and void


@pytest.mark.parametrize(
    ("stored", "found", "line"),
    [
        (lambda m: np.uint8([0, 1, 255])[m], "0, 1, 255", "0 background, 1 object, 255 ignored"),
        (lambda m: np.uint8([0, 255, 128])[m], "0, 128, 255", "0 background, 255 object, 128 ignored"),
        (lambda m: np.int16([0, 1, -1])[m], "-1, 0, 1", "0 background, 1 object, -1 ignored"),
        (
            lambda m: with_palette(np.uint8([0, 15, 255])[m], {0: BLACK, 15: (192, 128, 128), 255: CREAM}),
            "0, 15, 255",
            "0 background, 15 object, 255 ignored",
        ),
        (
            lambda m: painted(m, BLACK, (128, 0, 0), CREAM),
            "[0, 0, 0], [128, 0, 0], [224, 224, 192]",
            "0 background, [128, 0, 0] object, [224, 224, 192] ignored",
        ),
        (
            lambda m: with_palette(m, {0: BLACK, 1: WHITE, 2: (128, 128, 128)}),
            "[0, 0, 0], [128, 128, 128], [255, 255, 255]",
            "0 background, 255 object, [128, 128, 128] ignored",
        ),
    ],
)
def test_a_void_gets_one_message_whose_first_line_settles_it(stored, found, line, tmp_path):
    root = folder_of(tmp_path, list(map(stored, ROLES)), ".tif")
    pairs, _, (problem,), _ = checked(root)
    assert pairs == 0 and "each of 3 files" in problem and f"({found})" in problem
    declare(root, re.search("`(.*?)`", problem)[1])
    assert checked(root) == (3, [f"masks: {line} ({(ROLES == 2).mean():.0%} of pixels)"], [], [])
    for (values, labelled), roles in zip(targets_in(root)[0], ROLES, strict=True):
        assert np.array_equal(values, 255 * (roles == 1)) and np.array_equal(labelled, roles != 2)


def test_a_file_with_a_void_and_no_object_is_read_as_its_folder_says(tmp_path):
    root = folder_of(tmp_path, [np.uint8([0, 1, 255])[ROLES[0]], np.uint8([0, 0, 255])[ROLES[1]]])
    maps, path = denseuq.decompose(np.zeros((1, 1, *ROLES[0].shape))), root / "targets/1.png"
    with pytest.raises(InputError, match="ignore_index: 255"):
        denseuq.score([(maps, root / "targets/0.png")], task="binary")
    with pytest.warns(UserWarning, match="ignore_index: 255"):
        denseuq.score([(maps, path)], task="binary")
    declare(root, "ignore_index: 255")
    assert denseuq.score([(maps, path)], task="binary")["dice"] == 1


def test_one_class_among_many_is_made_the_object_and_a_flag_overrides_the_file(tmp_path):
    maps = np.array(class_maps(np.random.default_rng(0), 12))
    root = folder_of(tmp_path, np.uint8(np.where(maps == 11, 255, maps)))
    assert "class numbers" in checked(root)[2][0]
    declare(root, "foreground: [8, 9]\nignore_index: 3\nclass_names: [other, car]")
    targets, (warning,) = targets_in(root, ignore_index=255)[0], targets_in(root)[1][:1]
    assert np.array_equal([values for values, _ in targets], 255 * np.isin(maps, (8, 9)))
    assert np.array_equal([labelled for _, labelled in targets], maps != 11) and "means nothing for binary" in warning


def test_votes_stay_graded_and_an_object_that_vanishes_is_named(tmp_path):
    votes = [np.uint8(np.rint(each * 255 / 12)) for each in class_maps(np.random.default_rng(0), 13)]
    root = folder_of(tmp_path, [*votes, np.uint8(85 * (ROLES[0] == 1))])
    targets, (flat, vanishing) = targets_in(root)
    assert np.array_equal([values for values, _ in targets[:3]], votes) and targets[3][0].max() == 85
    assert "`graded: true`" in flat and "3.png (at most 85): its object vanishes" in vanishing
    declare(root, "graded: true")
    assert targets_in(root)[1] == [vanishing]


def test_an_ignored_value_that_takes_every_object_is_named(tmp_path):
    root = folder_of(tmp_path, np.uint8(255 * (ROLES == 1)))
    assert any("none holds an object" in warning for warning in checked(root, ignore_index=255)[3])


@pytest.mark.parametrize(
    ("suffix", "stored", "cause"),
    [
        (".npy", lambda m: 8.0 * m - 4.5, "outside the range of a probability"),
        (".tif", lambda m: np.float32(np.where(m == 2, np.nan, m)), "not finite"),
        (".png", lambda m: np.uint8([0, 1, 255])[m], "class numbers"),
        (".png", lambda m: painted(m, (0, 0, 128), (255, 0, 0), (0, 255, 0)), "colours"),
        (".png", lambda m: np.uint8(m[:6] == 1), "another shape than its target"),
    ],
)
def test_predictions_that_cannot_be_probabilities_get_one_message(suffix, stored, cause, tmp_path):
    root = folder_of(tmp_path, np.uint8(255 * (ROLES == 1)))
    for number, roles in enumerate(ROLES):
        save(tmp_path / f"predicted/{number}{suffix}", stored(roles))
    with pytest.raises(InputError, match=rf"\Aeach of 3 files, .*{cause}.*\Z"):
        score(tmp_path / "predicted", root, task_of("binary"), None, Scoring())


def test_a_faint_prediction_among_others_is_no_mask_of_0_and_1(tmp_path):
    root = folder_of(tmp_path, np.uint8(255 * (ROLES[:2] == 1)))
    save(tmp_path / "predicted/0.png", np.uint8(np.arange(ROLES[0].size) % 256).reshape(ROLES[0].shape))
    save(tmp_path / "predicted/1.png", np.uint8(ROLES[1] == 1))
    assert predictions_in(tmp_path / "predicted", root)[0][1].max() == pytest.approx(1 / 255)


def test_arrays_are_read_as_files_are():
    mask = ROLES[0] == 1
    maps = denseuq.decompose(np.float32(mask)[None, None])
    with pytest.warns(UserWarning, match="one dim grey"):
        assert denseuq.score([(maps, np.uint8(mask * 128))], task="binary")["dice"] == 1
    for stored in np.uint8(mask), np.int64(mask * 255), mask:
        assert denseuq.score([(maps, stored)], task="binary")["dice"] == 1
    with pytest.raises(InputError, match=r"holds 0, 1, 255.*ignore_index"):
        denseuq.score([(maps, np.uint8([0, 1, 255])[ROLES[0]])], task="binary")
    with pytest.warns(UserWarning, match="areas of grey"):
        denseuq.score([(maps, np.uint8([0, 255, 128])[ROLES[0]])], task="binary")
    with pytest.raises(InputError, match="`mean` must be finite"):
        denseuq.score([(denseuq.Maps(maps.mean * np.nan, *[maps.total] * 4, None), mask)], task="binary")


@pytest.mark.parametrize(
    ("suffix", "stored"),
    [(".jpg", lambda m: np.uint8(255 - 255 * m)), (".png", lambda m: with_palette(m, {0: WHITE, 1: BLACK}))],
)
def test_an_inverted_mask_is_named_and_the_advised_line_reads_it(suffix, stored, tmp_path):
    root = folder_of(tmp_path, [stored(np.uint8(roles == 1)) for roles in ROLES], suffix)
    declare(root, re.search("`(.*?)`", checked(root)[3][0])[1])
    targets, warnings = targets_in(root)
    assert not warnings and np.array_equal([values > 128 for values, _ in targets], ROLES == 1)


@pytest.mark.parametrize(("background", "stray"), [(0, 254), (0, 2), (3, 255)])
def test_stray_greys_and_a_background_just_above_0_are_read_with_a_warning(background, stray, tmp_path):
    masks = np.uint8(np.where(ROLES == 1, 255, background))
    masks[0, 0, 0] = stray
    targets, (warning,) = targets_in(folder_of(tmp_path, masks))
    assert np.array_equal([values for values, _ in targets], masks) and "a few greys" in warning


def test_among_soft_masks_only_the_one_with_a_void_is_named(tmp_path):
    soft = [np.uint8(gaussian_filter(255.0 * (roles == 1), 0.6)) for roles in ROLES]
    (problem,) = checked(folder_of(tmp_path, [*soft, np.uint8([0, 1, 255])[ROLES[0]]]))[2]
    assert problem.startswith(str(tmp_path / "targets/3.png")) and "(0, 1, 255)" in problem


def test_a_file_among_votes_is_read_from_python_as_the_command_reads_it(tmp_path):
    for number, votes in enumerate([*class_maps(np.random.default_rng(0), 13), 4 * (ROLES[0] == 1)]):
        path = save(tmp_path / f"gt/{number}.png", np.uint8(np.rint(votes * 255 / 12)))
    with pytest.warns(UserWarning, match="vanishes"):
        assert denseuq.score([(denseuq.decompose(np.zeros((1, 1, *votes.shape))), path)], task="sod")["mae"] == 0


def test_palettes_with_one_object_each_and_predictions_in_other_numbers_are_named(tmp_path, caplog):
    discs = [with_palette(ROLES[0] != 1, {0: tuple(colour), 1: BLACK}) for colour in 255 * np.eye(3, dtype=int)]
    assert "palettes differ" in checked(folder_of(tmp_path / "discs", discs), "multiclass")[2][0]

    root = folder_of(tmp_path / "data", [with_palette(ROLES[0], dict(enumerate([BLACK, WHITE, CREAM])))])
    save(tmp_path / "greys/0.png", np.uint8(127 * ROLES[0]))
    with pytest.raises(InputError, match="predicts a number that is no class"):
        score(tmp_path / "greys", root, task_of("multiclass"), None, Scoring())
    save(tmp_path / "reordered/0.png", with_palette(2 - ROLES[0], dict(enumerate([CREAM, WHITE, BLACK]))))
    with pytest.raises(InputError, match="number the classes differently"):
        score(tmp_path / "reordered", root, task_of("multiclass"), None, Scoring())
    assert "not the targets' for one colour" in caplog.text
