"""A published study that is extended has results from other code, and statistics that lack newer scores."""

import csv
import html
import io
from dataclasses import replace

import numpy as np
import pytest
from published import statistics_files

from denseuq.metrics.statistics import read_statistics
from denseuq.report import page
from denseuq.report.advice import advise
from denseuq.report.comparison import comparison_page
from denseuq.report.export import all_tables, metrics_csv
from denseuq.report.formats import as_csv, as_markdown
from denseuq.report.plots import draw_plots
from denseuq.report.results import read_results, results_of

MIXED = "md has seeds 0, 1 from the code of abc1234 and seed 2 from the code of today"


def three_methods(is_new=None):
    """Return the results of three methods with three seeds, of which `is_new` picks the jobs of today's code."""
    files, params = statistics_files("hippocampus", *(f"evaluate/*/{name}/*" for name in ("base", "md", "tta")))
    params["resolved"]["scoring"]["bootstrap"] = 20
    if is_new:
        params["code"] = {job: "today" if is_new(job) else "abc1234" for job in files}
    return read_results(files, params), params


@pytest.fixture(scope="module")
def published():
    return three_methods()


@pytest.fixture(scope="module")
def extended():
    return three_methods(lambda job: "/md/seed2/" in job or "/tta/" in job)


def tables_of(study):
    return {table.name: table for table in all_tables(*study)}


def records(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_rows_from_other_code_are_marked_and_keep_their_values(published, extended):
    before, after = tables_of(published), tables_of(extended)
    rows = after["accuracy_multiclass"].rows
    assert {row[1] for row in rows} == {"base", "md (mixed code)", "tta (other code)"}
    assert [row[2:] for row in rows] == [row[2:] for row in before["accuracy_multiclass"].rows]
    assert MIXED in as_markdown(after["accuracy_multiclass"])
    for name, table in after.items():
        assert "from the code of today" in as_csv(table) and "code" not in as_csv(before[name]), name


@pytest.mark.parametrize("label", ["today", "abc1234"])
def test_nothing_is_marked_if_one_code_made_all_that_is_labelled(label):
    files, params = statistics_files("hippocampus", "evaluate/*/base/*")
    params["resolved"]["scoring"]["bootstrap"] = 2
    params["code"] = {next(iter(files)): label}
    assert not any(r.from_other_code for r in read_results(files, params))


def test_metrics_csv_gains_only_the_column_code(published, extended):
    rows = records(metrics_csv(extended[0]))
    assert {(row["seed"], row["code"]) for row in rows if row["method"] == "md"} == {
        *(("0", "abc1234"), ("1", "abc1234"), ("2", "today"))
    }
    assert [{key: row[key] for key in row if key != "code"} for row in rows] == records(metrics_csv(published[0]))


def test_only_a_verdict_that_reads_other_code_says_so(extended):
    why = {row["claim"]: row["why"] for row in records(as_csv(tables_of(extended)["claims"]))}
    assert MIXED in why["Dropout keeps accuracy"]
    assert "code" not in why["Deterministic networks are overconfident"]


def test_the_page_and_its_advice_name_the_other_code(extended, tmp_path, monkeypatch):
    monkeypatch.setattr(page, "draw_plots", lambda *_: [])
    results, params = extended
    page.write_page(results, {}, [], params, tmp_path / "report.html", tmp_path / "plots")
    text = html.unescape((tmp_path / "report.html").read_text("utf-8"))
    assert MIXED in text.partition('<section id="findings">')[0]
    assert MIXED in text.partition('<div id="advice">')[2].partition("</section>")[0]


def test_a_score_that_one_seed_lacks_is_absent_from_its_row_and_from_the_advice(published):
    results, params = published
    lacking = next(r for r in results if r.plain and r.method == "base")
    fewer = replace(lacking, replicates={name: x for name, x in lacking.replicates.items() if name != "miou"})
    results = [fewer if r is lacking else r for r in results]
    text = as_markdown(tables_of((results, params))["accuracy_multiclass"])
    assert "| base | - | 0.9" in text and "only some of a row's seeds" in text
    accuracy = next(advise([r for r in results if r.plain]))
    assert "base" not in (accuracy.best.method, accuracy.pick.method, *accuracy.level)


def one_condition(study, job, condition):
    """Return a job's uncalibrated statistics under one condition."""
    file, *_ = statistics_files(study, job)[0].values()
    return read_statistics(file)[condition].by_calibrator()[""]


def without(statistics, *names):
    columns = {name: column for name, column in statistics.columns.items() if name not in names}
    (result, *_) = results_of({"clean": replace(statistics, columns=columns)}, resamples=2)
    return result


@pytest.mark.parametrize(
    ("study", "job", "condition"),
    [
        ("camouflage", "evaluate/*/cvae/*/CHAMELEON", "clean"),
        ("lidc", "evaluate/*/mixture/*", "clean"),
        ("camvid", "evaluate/*/kendall_gal/*", "clean"),
        ("regression", "evaluate/depth/*/md/*", "clean"),
        ("regression", "evaluate/deblur/*/md/*", "clean"),
        ("camvid", "probe/unknown/*/base/*", "unknown-objects"),
        ("more-data", "probe/more_data/*/md/*", "few-images"),
        ("laptop", "probe/shift/*/md/*", "uncorrupted"),
    ],
)
def test_without_any_one_statistic_the_other_scores_stay_as_they_are(study, job, condition):
    statistics = one_condition(study, job, condition)
    whole = without(statistics).replicates
    for name in statistics.columns.keys() - {"scored"}:  # without that one, every image counts as scored
        left = without(statistics, name).replicates
        assert len(left) > len(whole) / 2, name
        for metric, values in left.items():
            np.testing.assert_allclose(values, whole[metric], rtol=1e-4, err_msg=f"{metric} without {name}")


def test_only_the_scores_that_need_a_missing_statistic_are_lost():
    statistics = one_condition("camvid", "evaluate/*/md/*", "clean")
    whole = without(statistics).replicates.keys()
    assert whole - without(statistics, "nll", "brier").replicates.keys() == {"nll", "brier"}
    lost = whole - without(statistics, "ranking.control_error").replicates.keys()
    assert "ause" in lost and all(name.startswith("ause") or name.endswith("_control_error") for name in lost)


@pytest.mark.parametrize(("study", "job"), [("camvid", "evaluate/*/md/*"), ("regression", "evaluate/depth/*/md/*")])
def test_the_plots_need_no_statistic_that_may_be_missing(study, job):
    missing = "reliability", "covered", "ranking.control_edge", "ranking.control_error", "ranking.epistemic"
    result = replace(without(one_condition(study, job, "clean"), *missing), curves={})
    assert draw_plots([result], "md")[0].name == "reliability"


def test_a_comparison_shows_each_warning_as_text(published, monkeypatch):
    monkeypatch.setattr("denseuq.report.comparison.draw_plots", lambda *_: [])
    results = [r for r in published[0] if r.plain and r.seed == 0]
    text = comparison_page(results, {"sets": []}, {}, warnings={"md": ["<i>a.png</i> is a training image"]})
    assert "<b>md</b>: &lt;i&gt;a.png&lt;/i&gt; is a training image" in text.partition("<section")[0]
