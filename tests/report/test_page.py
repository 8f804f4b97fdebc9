"""The report of parts of two published studies, in a browser."""

import csv
import io
import re

import pytest
from published import rescored

from denseuq.report.export import all_tables
from denseuq.report.formats import as_csv, as_latex
from denseuq.report.page import write_page

pytestmark = pytest.mark.audit

# cvae has five seeds and ecvae one, so a mean over shared seeds would differ from the table's.
JOBS = [f"evaluate/sod/*/{method}/*" for method in ("base", "md", "cvae", "ecvae")]
TABLE = "#calibrators_sod"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    results, params = rescored("laptop", *JOBS)
    results += rescored("regression", "evaluate/deblur/slim/[bm][ad]*")[0]
    params["datasets"].append("GoPro-test")
    file = tmp_path_factory.mktemp("report") / "report.html"
    write_page(results, {}, [], params, file, file.parent / "plots")
    return file, {table.name: table for table in all_tables(results, params)}


@pytest.fixture
def page(report, browse):
    return browse(report[0])


@pytest.fixture
def tables(report):
    return report[1]


def records(text):
    return list(csv.DictReader(io.StringIO(text)))


def column(page, heading):
    place = page.locator(f"{TABLE} thead tr:last-child th").all_inner_texts().index(heading)
    return page.locator(f"{TABLE} tbody tr:visible td:nth-child({place + 1})").all_inner_texts()


def downloaded(page, format):
    with page.expect_download() as download:
        page.click(f"{TABLE} button[data-format={format}]")
    assert download.value.suggested_filename == f"calibrators_sod.{format}"
    return download.value.path().read_text("utf-8")


def numbers_in(sentence):
    """Return the value and the interval that a sentence states, and half of a unit in their last place."""
    if " is the same as " in sentence:
        return [0, 0, 0], 1e-6
    stated = r" is (-?[\d.]+)( below)?.*\(95% interval: (-?[\d.]+)( below)? to (-?[\d.]+)( below)?"
    value, is_below, near, starts_below, far, ends_below = re.search(stated, sentence).groups()
    signed = ((value, is_below), (near, starts_below or ends_below), (far, ends_below))
    middle, *ends = (-float(number) if below else float(number) for number, below in signed)
    return [middle, *sorted(ends)], 0.51 * 10 ** -len(value.partition(".")[2])


def is_on_top(element):
    """Whether its first line is on the screen, under no header and no pinned column."""
    box = element.bounding_box()
    point = [box["x"] + box["width"] - 9, box["y"] + 9]
    return element.evaluate("(own, point) => own.contains(document.elementFromPoint(...point))", point)


def test_a_table_sorts_filters_marks_its_best_and_downloads_as_shown(page, tables):
    page.click(f"{TABLE} > summary")
    table = tables["calibrators_sod"]
    assert (downloaded(page, "csv"), downloaded(page, "tex")) == (as_csv(table), as_latex(table))
    values = sorted(float(text.split()[0]) for text in column(page, "NLL ↓"))
    for expected in values[::-1], values:
        page.click(f"{TABLE} th button:has-text('Brier')")  # so that the next click starts afresh
        page.click(f"{TABLE} th button:has-text('NLL')", click_count=1 if expected == values else 2)
        assert [float(text.split()[0]) for text in column(page, "NLL ↓")] == expected
    assert column(page, "NLL ↓")[0] in page.locator(f"{TABLE} tbody tr:first-child .best").all_inner_texts()

    page.fill(f"{TABLE} input", "ECVAE dense")
    shown = list(zip(column(page, "method"), column(page, "calibrator"), strict=True))
    assert sorted(shown) == [("ecvae", "dense")]
    rows = records(downloaded(page, "csv"))
    assert [(row["method"], row["calibrator"]) for row in rows] == shown and rows[0]["notes"]
    assert len(re.findall(r"^DUTS-TE & ", downloaded(page, "tex"), re.MULTILINE)) == 1


@pytest.mark.parametrize("width", [1366, 390])
def test_each_verdict_leads_to_its_evidence(page, tables, width):
    page.set_viewport_size({"width": width, "height": 800})
    rows = records(as_csv(tables["claims"]))
    page.click("#verdicts summary:has(.inconclusive)")
    links = page.locator("#verdicts a").all()
    assert len(links) == len({(row["claim"], row["test set"]) for row in rows if row["finding"] != "not run"}) > 8
    for link in links:
        line = link.locator("xpath=ancestor::li").inner_text()
        (claim,) = {row["claim"] for row in rows if f"“{row['claim']}”" in line or line.startswith(row["claim"] + ".")}
        own = [row for row in rows if (row["claim"], row["test set"]) == (claim, link.inner_text())]
        assert link.locator("xpath=ancestor::details").locator(".verdict").inner_text() == own[0]["finding"]
        link.click()
        page.wait_for_selector(f"article.found{link.get_attribute('href')}")
        assert page.inner_text(".found h4").startswith(f"“{claim}”, on {link.inner_text()}: {own[0]['finding']}")
        assert is_on_top(page.locator(".found h4"))
        assert own[0]["why"].lower() in line.lower()
        sentences = page.locator(".found .reading").all_inner_texts()
        for text, row in zip(sentences, (row for row in own if row["value"]), strict=True):
            quoted, precision = numbers_in(text)
            assert quoted == pytest.approx([float(row[f"value{end}"]) for end in ("", " low", " high")], abs=precision)


def test_every_number_in_the_advice_is_the_one_in_its_table(page, tables):
    page.evaluate("document.querySelectorAll('#advice > details').forEach((box) => (box.open = true))")
    page.click("#accuracy_sod > summary")
    page.click("#accuracy_sod th button:has-text('MAE')")  # links must outlive a sort and a filter
    page.fill("#accuracy_sod input", "nothing")
    sentences = page.locator("#advice li").all()
    assert len(sentences) >= 6
    for sentence in sentences:
        links = sentence.locator("a.quote").all()
        assert [link.inner_text() for link in links] == re.findall(r"-?\d+\.\d+", sentence.inner_text()) != []
        for link in links:
            page.evaluate("document.querySelector('.found')?.classList.remove('found')")
            link.click()
            cell = page.locator("td.found")
            assert cell.inner_text().split()[0] == link.inner_text() and is_on_top(cell)
            method = cell.locator("..").locator(".pinned").inner_text()
            assert method in sentence.locator(".method").all_inner_texts()
            heading = cell.evaluate("c => c.closest('table').tHead.lastElementChild.cells[c.cellIndex].innerText")
            assert heading.rstrip("↑↓ ") in sentence.inner_text()


def test_no_map_is_advised_for_deblurring_where_it_loses_to_its_control(page):
    page.click("#advice summary:has-text('GoPro-test')")
    assert "For a map that finds wrong pixels, no method can be recommended" in page.inner_text("#advice")


def test_names_are_explained_where_they_stand(page):
    assert "Monte Carlo dropout" in page.locator("#accuracy_sod td abbr:text-is('ecvae')").get_attribute("title")
    assert "sparsification" in page.locator("#uncertainty_sod th abbr:has-text('AUSE')").get_attribute("title")
    scores = page.locator("th[data-better]:has-text('↑'), th[data-better]:has-text('↓')")
    assert scores.count() > 30 and scores.filter(has_not=page.locator("abbr")).all_text_contents() == []


def test_on_a_phone_the_page_fits_and_a_row_keeps_its_name(page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.evaluate("document.querySelectorAll('details').forEach((box) => (box.open = true))")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.locator(f"{TABLE} tbody tr:nth-child(2) td:last-child").evaluate(
        "cell => cell.scrollIntoView({block: 'center'})"
    )
    name = page.locator(f"{TABLE} tbody tr:nth-child(2) .pinned")
    assert is_on_top(name) and name.get_attribute("data-beside") == column(page, "calibrator")[1]
    assert min(page.locator("#plots img").evaluate_all("all => all.map((panel) => panel.width)")) > 300


def test_no_table_is_cut_in_print(page):
    page.set_viewport_size({"width": 960, "height": 700})  # US Letter, turned, less its margins
    page.emulate_media(media="print")
    page.evaluate("document.querySelectorAll('details').forEach((box) => (box.open = true))")
    assert max(page.locator("table").evaluate_all("all => all.map((t) => t.getBoundingClientRect().right)")) <= 960


@pytest.mark.parametrize("screen", [(1366, 768), (390, 844)])
def test_the_first_screen_has_three_findings_whose_numbers_lead_to_their_cells(page, screen):
    page.set_viewport_size(dict(zip(("width", "height"), screen, strict=True)))
    findings = page.locator("#main-findings li").all()
    assert len(findings) == 3 and is_on_top(findings[-1].locator(".note").locator(".."))
    last = findings[-1].bounding_box()
    assert last["y"] + last["height"] < min(screen[1], page.locator("#advice").bounding_box()["y"])
    for finding in findings:
        assert "95% interval" in finding.inner_text() and finding.locator("a").count()
        for link in finding.locator("a").all():
            page.evaluate("document.querySelector('.found')?.classList.remove('found')")
            link.click()
            assert page.inner_text("td.found").split()[0] == link.inner_text()


def test_a_link_takes_the_focus_along(page):
    for link, target in ("#advice a.quote", "td.found"), ("#verdicts a", "article.found"):
        page.locator(link).first.press("Enter")
        assert page.locator(target).evaluate("(own) => own === document.activeElement")


def test_a_sorted_table_shows_its_top_and_controls_that_know_the_truth_come_last(page):
    page.set_viewport_size({"width": 1366, "height": 500})
    page.click("#uncertainty_sod > summary")
    box = page.locator("#uncertainty_sod .scroll")
    for _ in "best first", "worst first":
        assert box.evaluate("(own) => { own.scrollTop = 300; return own.scrollTop }") == 300
        page.click("#uncertainty_sod th button:has-text('error AP')")
        assert box.evaluate("(own) => own.scrollTop") == 0
        maps = box.locator("td:nth-child(3)").all_inner_texts()
        assert maps[-4:] == ["control: true error"] * 4 and "control: true error" not in maps[:-4]


@pytest.mark.parametrize(
    ("typed", "methods"),
    [("se", set()), ("cvae", {"cvae"}), ("ba", {"base"}), ("duts md", {"md"}), ("te, ECV", {"ecvae"})],
)
def test_a_filter_matches_whole_words_or_their_starts(page, typed, methods):
    page.click(f"{TABLE} > summary")
    page.fill(f"{TABLE} input", typed)
    assert set(column(page, "method")) == methods


def test_back_finds_a_table_as_it_was_left(page, tmp_path):
    page.locator("#advice a.quote").first.click()  # its address must not clear the filter again
    page.fill("#accuracy_sod input", "md")
    page.click(f"{TABLE} > summary")
    page.click(f"{TABLE} th button:has-text('NLL')", click_count=2)
    page.fill(f"{TABLE} input", "dense")
    shown = column(page, "NLL ↓")
    (tmp_path / "other.html").write_text("elsewhere")
    page.goto((tmp_path / "other.html").as_uri())
    page.go_back()
    assert column(page, "NLL ↓") == shown and len(shown) == 4 and page.input_value(f"{TABLE} input") == "dense"
    assert page.get_attribute(f"{TABLE} th:has-text('NLL')", "aria-sort") == "descending"
    assert page.locator("#accuracy_sod td.pinned:visible").all_inner_texts() == ["md"]


def test_a_long_table_is_downloaded_in_as_many_floats_as_its_rows_need(page, tables):
    page.click("#uncertainty_sod > summary")
    texts = []
    for typed in "", "md":
        page.fill("#uncertainty_sod input", typed)
        with page.expect_download() as download:
            page.click("#uncertainty_sod button[data-format=tex]")
        texts.append(download.value.path().read_text("utf-8"))
    assert texts[0] == as_latex(tables["uncertainty_sod"])
    assert [text.count("\\begin{table*}") for text in texts] == [2, 1]


def test_on_a_phone_the_heading_of_a_group_stays_with_its_columns(page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.evaluate("document.querySelectorAll('details').forEach((box) => (box.open = true))")
    heading = page.locator("#review_sod th.group span").first
    for place in 4, 6:
        cell = page.locator(f"#review_sod tbody tr:first-child td:nth-child({place})")
        cell.evaluate("(own) => own.scrollIntoView({block: 'center', inline: 'end'})")
        box = heading.bounding_box()
        assert 0 < box["x"] < box["x"] + box["width"] < 390
    page.locator("#plots figure").nth(1).evaluate("(own) => own.scrollIntoView()")
    assert is_on_top(page.locator("#plots summary").first)
