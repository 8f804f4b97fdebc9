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

    page.fill(f"{TABLE} input", "CVAE dense")
    shown = list(zip(column(page, "method"), column(page, "calibrator"), strict=True))
    assert sorted(shown) == [("cvae", "dense"), ("ecvae", "dense")]
    rows = records(downloaded(page, "csv"))
    assert [(row["method"], row["calibrator"]) for row in rows] == shown and rows[0]["notes"]
    assert len(re.findall(r"^DUTS-TE & ", downloaded(page, "tex"), re.MULTILINE)) == 2


@pytest.mark.parametrize("width", [1366, 390])
def test_each_finding_leads_to_its_evidence(page, tables, width):
    page.set_viewport_size({"width": width, "height": 800})
    rows = records(as_csv(tables["claims"]))
    page.click("#verdicts summary:has(.inconclusive)")
    links = page.locator("#verdicts a").all()
    assert len(links) == len({(row["claim"], row["test set"]) for row in rows if row["finding"] != "not run"}) > 8
    for link in links:
        claim = link.locator("..").inner_text().rpartition(": ")[0]
        own = [row for row in rows if (row["claim"], row["test set"]) == (claim, link.inner_text())]
        assert link.locator("xpath=ancestor::details").locator(".verdict").inner_text() == own[0]["finding"]
        link.click()
        page.wait_for_selector(f"article.found{link.get_attribute('href')}")
        assert page.inner_text(".found h4") == f"{claim}, on {link.inner_text()}: {own[0]['finding']}"
        assert is_on_top(page.locator(".found h4"))
        quoted = [float(x) for text in page.locator(".found b").all_inner_texts() for x in re.findall(r"[-\d.]+", text)]
        stored = [float(row[f"value{end}"]) for row in own if row["value"] for end in ("", " low", " high")]
        assert quoted == pytest.approx(stored, abs=6e-5)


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
