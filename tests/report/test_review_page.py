"""The review page and the viewer that it shares with the reports, in a browser."""

import csv
import io
import re
import shutil

import numpy as np
import pytest
from reviewed import SIZE, bar, page_of, save_case, save_picture, smooth
from scanning import save_volume

import denseuq
from denseuq.evaluation.conformalizing import conformalize_files
from denseuq.guarantees.promise import Promise
from denseuq.label_issues import list_issues
from denseuq.report import frames, viewer
from denseuq.tasks.registry import task_of

pytestmark = pytest.mark.audit

ODD_NAME = """=1+1 <img src=x onerror=alert(1)> <!--<script> "a", 'b' 100% #é"""
ODD_NOTE = '=HYPERLINK("x") <b>, </script>;'


@pytest.fixture(autouse=True)
def _with_files_beside_the_page(monkeypatch):
    monkeypatch.setattr(viewer, "BYTES_IN_THE_PAGE", 3000)


@pytest.fixture
def bars(tmp_path):
    """Four cases, whose queue is d, c, b, a, and whose sizes are in another order."""
    for name, length, sure in ("a", 20, 0.9), ("b", 5, 0.8), ("c", 25, 0.7), ("d", 10, 0.6):
        save_case(tmp_path, name, bar(length, sure), bar(length + 1, 1))
    return tmp_path


def wait_for(page, name):
    page.wait_for_function("name => document.body.dataset.shown === name", arg=name)
    assert page.text_content("#name") == name


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def download(page):
    with page.expect_download() as started:
        page.click("#download")
    assert started.value.suggested_filename == "decisions.csv"
    return started.value.path()


def decisions(page, *columns):
    rows = csv.DictReader(io.StringIO(download(page).read_bytes().decode("utf-8-sig"), newline=""))
    return [tuple(row[column] for column in columns or ("image", "decision", "note")) for row in rows]


def listed(page):
    return page.locator("#cases li:not([hidden]) span").all_text_contents()


def point_at(page, across, down):
    """Point at these shares of the right picture. Return the indices that the page names, z first, and its value."""
    stage = page.locator(".right .stage")
    box = stage.bounding_box()
    stage.hover(position={"x": across * box["width"], "y": down * box["height"]})
    return reading(page)


def reading(page):
    place = tuple(int(number) for number in re.findall(r"\b[xyz] (\d+)", page.inner_text(".place")))[::-1]
    return place, float(page.inner_text(".right output").split()[0])


def colour_at(page, across, down):
    script = "(c, [x, y]) => [...c.getContext('2d').getImageData(x * c.width, y * c.height, 1, 1).data].slice(0, 3)"
    return page.locator(".right .stage canvas").evaluate(script, [across, down])


def test_decisions_by_keyboard_survive_a_reload_and_a_new_review(bars, browse):
    page = browse(page_of(bars))
    wait_for(page, "d")
    page.keyboard.type("arnrather jagged")  # without waiting for any case, and a note's letters are no commands
    press(page, "Enter", "a", "u", "a", "a", "u")
    expected = [("d", "accepted", ""), ("c", "rejected", ""), ("b", "accepted", "rather jagged"), ("a", "", "")]
    assert decisions(page) == expected
    page.reload()
    wait_for(page, "a")
    assert decisions(page) == expected and page.inner_text("#progress") == "2 accepted, 1 rejected, 1 to go"

    save_case(bars, "e", bar(9, 0.55))
    save_case(bars, "b", bar(6, 0.8))
    page = browse(page_of(bars))
    wait_for(page, "e")
    assert decisions(page, "image", "decision", "note", "earlier_decision") == [
        ("e", "", "", ""),
        ("d", "accepted", "", ""),
        ("c", "rejected", "", ""),
        ("b", "", "rather jagged", "accepted"),  # what was accepted is no longer there
        ("a", "", "", ""),
    ]


def test_another_image_of_the_same_name_is_undecided(bars, browse):
    page = browse(page_of(bars))
    wait_for(page, "d")
    page.click("#rejected")
    wait_for(page, "c")
    shutil.copy(bars / "images/a.png", bars / "images/d.png")
    assert decisions(browse(page_of(bars)), "decision", "earlier_decision") == [("", "")] * 4


def test_names_and_notes_stay_text_and_a_download_brings_them_to_another_browser(bars, browse):
    save_case(bars, ODD_NAME, bar(9, 0.55))
    page = browse(page_of(bars))
    wait_for(page, ODD_NAME)
    page.fill("#note", f"{ODD_NOTE}\nmore")
    page.click("#rejected")
    expected = (f"'{ODD_NAME}", "rejected", f"'{ODD_NOTE}\nmore")
    assert decisions(page)[0] == expected and listed(page)[0] == ODD_NAME
    shutil.copy(download(page), bars / "out/decisions.csv")
    page.evaluate("localStorage.clear()")
    page = browse(page_of(bars))
    wait_for(page, ODD_NAME)
    assert page.input_value("#note") == f"{ODD_NOTE}\nmore" and decisions(page)[0] == expected
    assert page.locator("img, b:not(.label)").count() == 0


def test_a_new_download_holds_all_that_the_earlier_one_did(bars, browse):
    page = browse(page_of(bars))
    press(page, "a", "r")
    (bars / "predictions/d.npz").unlink()
    save_case(bars, "c", bar(24, 0.7))
    for _ in range(2):
        shutil.copy(download(page), bars / "out/decisions.csv")
        page.evaluate("localStorage.clear()")
        page = browse(page_of(bars))
        rows = decisions(page, "image", "decision", "earlier_decision", "rank")
        assert (rows[0], rows[-1]) == (("c", "", "rejected", "1"), ("d", "accepted", "", ""))


def test_neither_a_double_click_nor_a_letter_in_a_menu_decides_by_accident(bars, browse):
    page = browse(page_of(bars))
    page.dblclick("#accepted")
    page.focus("select[name=show]")
    press(page, "r")
    assert decisions(page, "decision") == [("accepted",), ("",), ("",), ("",)]


def test_a_suspect_label_opens_on_its_own_annotator(tmp_path, browse):
    for name, annotators in ("a", ["ann", "bo", "cy"]), ("b", ["bo", "cy"]):
        save_case(tmp_path, name, bar(10, 0.9))
        for annotator in annotators:
            length = 28 if (name, annotator) == ("b", "cy") else 10
            save_picture(tmp_path / f"targets/{annotator}/{name}.png", np.uint8(255 * bar(length, 1)))
    list_issues(tmp_path, task_of("binary"), tmp_path / "issues.csv", tmp_path / "predictions")
    page = browse(page_of(tmp_path, source="issues.csv", targets=tmp_path))
    wait_for(page, "b")
    assert page.input_value(".right .layer") == "truth of cy"
    page.focus(".right .stage")
    press(page, "Shift+ArrowUp", "ArrowDown", "ArrowDown")  # from the middle to the bar
    assert page.inner_text(".place").endswith("truth of bo: background · truth of cy: object")


def test_cases_are_sorted_and_filtered_and_back_finds_all_as_it_was(bars, browse):
    page = browse(page_of(bars, targets=bars / "targets"))
    wait_for(page, "d")
    page.select_option("select[name=sort]", "size, largest first")
    page.select_option("select[name=show]", "undecided")
    wait_for(page, "c")
    assert listed(page) == ["c", "a", "d", "b"]
    press(page, "a")
    wait_for(page, "a")
    assert listed(page) == ["a", "d", "b"]
    page.click("#cases a[href='#b']")
    wait_for(page, "b")
    page.go_back()
    wait_for(page, "a")

    page.select_option(".right .layer", "probability")
    page.fill("input[name=opacity]", "1")
    before = colour_at(page, 0.5, 0.8)
    page.goto("about:blank")
    page.go_back()
    wait_for(page, "a")
    assert listed(page) == ["a", "d", "b"] and page.input_value("select[name=show]") == "undecided"
    assert point_at(page, 3.5 / 32, 4.5 / 24) == ((4, 3), 0.9) and colour_at(page, 0.5, 0.8) == before == [0, 0, 4]
    page.fill("input[name=find]", "B")
    assert listed(page) == ["b"]


def test_the_value_under_the_pointer_is_the_stored_one_in_a_photograph(tmp_path, browse):
    stored = {"mean": smooth(0), "total": smooth(1), "epistemic": smooth(2) / 500}
    save_case(tmp_path, "a", **stored)
    page = browse(page_of(tmp_path))
    wait_for(page, "a")
    for layer, plane in ("probability", "mean"), ("epistemic", "epistemic"), ("total", "total"):
        page.select_option(".right .layer", layer)
        for row, column in (0, 0), (5, 30), (23, 7):
            place, value = point_at(page, (column + 0.5) / SIZE[1], (row + 0.5) / SIZE[0])
            assert place == (row, column)
            assert value == pytest.approx(stored[plane][place], abs=float(stored[plane].max()) / 600)

    point_at(page, 8.5 / 32, 6.5 / 24)
    press(page, "+", "+")  # by 2.25, around the pointer
    assert point_at(page, 8.5 / 32, 6.5 / 24)[0] == (6, 8)
    assert point_at(page, (8.5 + 2.25 * 10) / 32, (6.5 + 2.25 * 4) / 24)[0] == (10, 18)

    page.focus(".right .stage")
    press(page, "ArrowLeft", "ArrowUp", "Shift+ArrowDown")
    assert reading(page) == ((19, 17), pytest.approx(stored["total"][19, 17], abs=6e-4))


@pytest.mark.parametrize(
    ("spacing", "direction", "plane", "corner"),
    [
        ((1, 1, 1), np.eye(3), "axial", (2, 0, 0)),
        ((1, 1, 1), np.diag([-1, -1, -1]), "axial", (7, 11, 15)),
        ((1, 3, 1), np.eye(3), "coronal", (9, 2, 0)),  # the head is at the top
    ],
)
def test_a_volume_stands_upright_and_gives_its_stored_values(
    tmp_path, browse, monkeypatch, spacing, direction, plane, corner
):
    monkeypatch.setattr(frames, "PIXELS_IN_A_CHUNK", 3 * 12 * 16)
    size = (10, 12, 16)
    shares = np.stack([smooth(seed, size) for seed in range(3)])
    shares /= shares.sum(0)
    image = np.zeros(size, np.int16)
    image[shares.argmax(0) == 1] = 900
    save_volume(tmp_path / "images/a_0000.nii.gz", image, spacing, direction=direction)
    save_volume(tmp_path / "predictions/a.nii.gz", np.uint8(shares.argmax(0)), spacing, direction=direction)
    np.savez(tmp_path / "predictions/a.npz", probabilities=shares)  # as nnU-Net writes it
    page = browse(page_of(tmp_path, task=None))
    wait_for(page, "a")
    page.fill("input[name=slice]", "2")
    page.fill("input[name=opacity]", "0")
    page.uncheck("input[name=prediction]")
    page.wait_for_selector(".viewer[aria-busy=false]")
    assert point_at(page, 0.02, 0.02)[0] == corner and page.inner_text(".slices span").startswith(plane)
    entropy = -(shares * np.log2(shares)).sum(0)
    seen = set()
    for _ in range(5):  # into the next two chunks
        press(page, ".")
        page.wait_for_selector(".viewer[aria-busy=false]")
        for across, down in (0.22, 0.13), (0.59, 0.54), (0.9, 0.86):
            place, value = point_at(page, across, down)
            assert value == pytest.approx(entropy[place], abs=6e-4)
            assert f"prediction: class {shares.argmax(0)[place]}" in page.inner_text(".place")
            assert colour_at(page, across, down) == [255 if image[place] else 0] * 3
            seen.add(place)
    assert len(seen) == 15


def test_a_case_shows_its_bounds_its_objects_and_its_alternatives(tmp_path, browse):
    for number in range(1, 10):  # the truths are 1 to 9 pixels longer, so a fifth lie more than 8 away
        save_case(tmp_path, f"a{number}", bar(10, 1), bar(10 + number, 1))
    task = task_of("binary")
    guarantees = [tmp_path / "size.json", tmp_path / "dice.json"]
    for file in guarantees:
        promise = Promise.of(0.2, None, False, task, file.stem)
        conformalize_files(tmp_path / "predictions", tmp_path / "targets", task, promise, file)
    mean = bar(10, 1)
    mean[15, 5:8] = 0.7
    save_case(tmp_path, "new", mean)
    page = browse(page_of(tmp_path, guarantees=guarantees))
    wait_for(page, "new")
    assert page.locator("#objects td:nth-child(2)").all_inner_texts() == ["10", "3"]
    there = []
    for number in "1234":  # at the levels 7/8, 5/8, 3/8 and 1/8
        press(page, number)
        page.locator(".right .stage").hover(position={"x": 1, "y": 1})
        box = page.locator(".right .stage").bounding_box()
        page.mouse.move(box["x"] + 6.5 / 32 * box["width"], box["y"] + 15.5 / 24 * box["height"])
        there.append(page.inner_text(".right output"))
    assert there == ["background", "object", "object", "object"]
    page.click("#objects button:text-is('#2')")
    page.select_option(".right .layer", "probability")
    assert point_at(page, 0.5, 0.5) == ((15, 6), 0.7)
    press(page, "j")
    wait_for(page, "a1")
    assert page.locator("#facts dd").all_inner_texts() == ["10 pixels", "2 to 18 pixels", "at least 0.71"]


def test_a_case_whose_file_is_missing_says_so_and_takes_no_decision(bars, browse):
    file = page_of(bars)
    shutil.rmtree(bars / "out/review_files")
    page = browse(file)
    page.click("#cases a[href='#a']")
    wait_for(page, "a")
    press(page, "a")
    assert "review_files" in page.inner_text(".failure") and decisions(page)[-1] == ("a", "", "")


def test_on_a_phone_the_page_fits(bars, browse):
    save_case(bars, "x" * 200, bar(9, 0.55))
    page = browse(page_of(bars))
    page.set_viewport_size({"width": 390, "height": 800})
    wait_for(page, "x" * 200)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.locator(".right .stage").bounding_box()["width"] > 350


def test_a_comparison_shows_every_image_and_back_finds_the_chosen_models(tmp_path, browse):
    means = {}
    for model in range(3):
        for image in range(7):
            means[model, image] = smooth(10 * model + image)
            save_case(tmp_path, f"{image}", means[model, image], smooth(image) > 0.5)
        (tmp_path / "predictions").rename(tmp_path / f"m{model}")
    models = {f"m{model}": tmp_path / f"m{model}" for model in range(3)}
    denseuq.compare(models, tmp_path, task="binary", out=tmp_path / "out")
    page = browse(tmp_path / "out/report.html")
    assert page.locator("select[name=image] option").count() == 7
    page.select_option("select[name=image]", "6")
    page.select_option(".left .model", "m1")
    page.select_option(".right .model", "m2")
    page.select_option(".right .layer", "probability")
    page.goto("about:blank")
    page.go_back()
    page.wait_for_selector(".viewer[aria-busy=false]")
    assert [page.input_value(f".{side} .model") for side in ("left", "right")] == ["m1", "m2"]
    page.focus(".right .stage")
    press(page, "ArrowRight")
    values = [float(text) for text in page.locator(".choice output").all_inner_texts()]
    assert values == pytest.approx([means[model, 6][12, 17] for model in (1, 2)], abs=6e-4)
