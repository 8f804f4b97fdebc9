"""Nothing that a user wrote into one of our files is lost when a command runs again."""

import csv
import io
import shutil

import pytest
from support import denseuq as command

import denseuq
from denseuq.report import review as reviewing

NOTE = 'bad edge; ask Zoë, "again"\n=1+1'


@pytest.fixture
def reviewed(trained, scenes_for, tmp_path):
    """Return a function that reviews some of three images into one folder, in which the first two already are."""
    model, images = denseuq.load(trained("md")), sorted((scenes_for("sod", 3) / "images").iterdir())

    def review(*numbers):
        model.review([images[number] for number in numbers], out=tmp_path)
        return list(csv.DictReader(io.StringIO((tmp_path / "review.csv").read_text("utf-8-sig"))))

    review(0, 1)
    return review


def edit(table, change, encoding="utf-8", **dialect):
    rows = list(csv.reader(table.read_text().splitlines()))
    with table.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, **dialect).writerows(change(rows))
    return rows


def last(rows):
    return [[*row, note] for row, note in zip(rows, ["notes", NOTE, ""], strict=True)]


def first(rows):
    return [[row[-1], *row[:-1]] for row in last(rows)]


def untitled(rows):
    return [rows[0], [*rows[1], NOTE], rows[2]]


def with_decimal_commas(rows):
    return [[cell.replace("0.", "0,", 1) if cell.startswith("0.") else cell for cell in row] for row in last(rows)]


@pytest.mark.parametrize(
    ("change", "saved"),
    [(last, {}), (first, {}), (untitled, {}), (with_decimal_commas, {"delimiter": ";", "encoding": "utf-8-sig"})],
)
def test_notes_stay_with_their_image(change, saved, reviewed, tmp_path):
    noted = edit(tmp_path / "review.csv", change, **saved)[1][1]
    for again in [2], [0, 1]:
        rows = reviewed(*again)
        assert [row["rank"] for row in rows] == ["1", "2", "3"]
        assert [row["image"] for row in rows if NOTE in row.values()] == [noted]


def test_without_notes_the_list_is_that_of_the_call(reviewed):
    assert len(reviewed(2)) == 1


@pytest.mark.parametrize(
    ("change", "saved"),
    [
        (lambda rows: [*rows, ["checked on Monday"]], {}),
        (lambda rows: [rows[0], [*rows[1][:-1], "wrong!"]], {}),
        (lambda rows: [["My review"], *rows], {}),
        (last, {"encoding": "cp1252"}),
    ],
)
def test_what_cannot_be_carried_over_is_refused_and_left_alone(change, saved, reviewed, tmp_path):
    edit(tmp_path / "review.csv", change, **saved)
    before = (tmp_path / "review.csv").read_bytes()
    with pytest.raises(denseuq.InputError, match=r"review\.csv"):
        reviewed(2)
    assert (tmp_path / "review.csv").read_bytes() == before


def test_the_commands_keep_notes_too(trained, scenes_for, tmp_path):
    data, out = shutil.copytree(scenes_for("sod", 3), tmp_path / "data"), tmp_path / "out"
    images = sorted((data / "images").iterdir())
    command("predict", trained("md"), *images[:2], "--out", out)
    edit(out / "review.csv", last)
    command("predict", trained("md"), images[2], "--out", out)
    assert "ask Zoë" in (out / "review.csv").read_text("utf-8")

    (tmp_path / "scores.csv").write_text("image,dice,checked\na,0.5,1\n")
    for _ in range(2):
        command("score", out, data, "--task", "binary", "--per-image", tmp_path / "scores.csv")
    assert sorted(path.name for path in tmp_path.glob("*.csv")) == ["scores.1.csv", "scores.csv"]
    assert "checked" in (tmp_path / "scores.1.csv").read_text()

    (tmp_path / "theirs.onnx").write_text("a model")
    assert "is no earlier export" in command("export", trained("md"), "--out", tmp_path / "theirs.onnx").stderr


def test_the_sheet_calls_its_dice_expected(reviewed, monkeypatch):
    sheets = []
    monkeypatch.setattr(reviewing.Grid, "save", lambda grid, path: sheets.append(grid))
    reviewed(0)
    assert "(expected Dice " in sheets[0].rows[0][1].title
