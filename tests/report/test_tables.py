import csv
import io
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from support import ROOT, SHARED, needs_shared, task_for

from denseuq.config.loading import load_params
from denseuq.data.target import Target
from denseuq.metrics.agreement import UNDEFINED
from denseuq.metrics.bootstrap import Estimate
from denseuq.metrics.statistics import collect, save_statistics
from denseuq.report.canvas import scale_top
from denseuq.report.export import metrics_csv
from denseuq.report.formats import Column, Table, as_csv, as_latex, as_markdown, best_cells
from denseuq.report.glossary import describe_method
from denseuq.report.results import Result, read_results
from denseuq.report.tables import paper_scores, study_tables
from denseuq.tasks.scoring import ScoringOptions


def result(method="md", seed=0, mean_f=0.8, dataset="DUTS-TE", **kinds):
    replicates = {"mean_f": np.full(21, mean_f), "mae": np.full(21, 0.05)}
    kinds = {"weights": "dropout"} | kinds
    return Result("sod", "net", method, seed, dataset, "id", "DUTS-TR", 900, False, kinds, {}, 300, False, replicates)


def first_table(*results, study="laptop"):
    return next(study_tables(list(results), study))


def test_our_mean_over_seeds_stands_beside_the_papers_score():
    text = as_markdown(first_table(result(), result(seed=1, mean_f=0.9), result("se")))
    assert "| md | 0.850 | 0.854 | -0.004 | 0.050 | 0.036 | 0.014 |" in text
    assert "| se | 0.800 | - | - | 0.050 | - | - |" in text
    assert "300 of the 5,019 images of DUTS-TE" in text and "0, 1 (md)" in text


def test_only_the_papers_recipe_on_complete_sets_goes_without_a_disclaimer():
    complete = replace(result(), n=5019, training_images=10_342)
    for run, study, disclaimed in (result(), "paper", True), (complete, "laptop", True), (complete, "paper", False):
        assert ("not a reproduction" in as_markdown(first_table(run, study=study))) == disclaimed


def test_each_family_has_its_table_headed_by_the_plain_network():
    runs = [result("base", weights="point"), result("cvae", weights="point", latent="cvae")]
    runs += [result("bcvae", latent="cvae"), result("distilled", latent="cvae", taught="distilled"), result("md")]
    tables = {table.name: table for table in study_tables(runs, "laptop")}
    methods = [[row[0] for row in tables[f"{name}_sod"].rows] for name in ("table2", "table4", "bayesian", "heads")]
    assert methods == [["base", "md"], ["base", "cvae"], ["base", "bcvae"], ["base", "distilled"]]
    assert "| cvae | 0.800 | 0.836 |" in as_markdown(tables["table4_sod"])


def measured(**levels):
    planes = {name: np.full((4, 4), value, np.float32) for name, value in {"mean": 0.5, "total": 0.1, **levels}.items()}
    return task_for("sod").scoring.measure_image(
        "x", planes, Target.of(np.eye(4, dtype=np.uint8) * 255), np.zeros((4, 4), int), ScoringOptions()
    )


def stored_and_read(run, rows, path):
    about = {key: value for key, value in vars(run).items() if key in list(vars(run))[:11]}
    statistics = collect((str(number), row) for number, row in enumerate(rows))
    save_statistics(path, {"clean": replace(statistics, about=about)})
    params = {"outdated": [], "methods": [run.method], "datasets": ["DUTS-TE"]}
    return read_results({"job": path}, params | {"resolved": {"scoring": {"bootstrap": 20}}})


def test_a_score_on_some_of_the_images_says_on_how_many(tmp_path):
    rows = [measured() | {"correlation.teacher_total": found} for found in ((0.5, 1), UNDEFINED, (0.7, 1))]
    results = stored_and_read(result("distilled", taught="distilled"), rows, tmp_path / "x.npz")
    lines = {row["metric"]: row for row in csv.DictReader(io.StringIO(metrics_csv(results)))}
    correlation = lines["correlation_teacher_total"]
    assert (correlation["value"], correlation["n"], lines["mae"]["n"]) == ("0.6", "2", "3")
    tables = {table.name: table for table in study_tables(results, "demo")}
    assert "on some of the images (2 of DUTS-TE)" in as_markdown(tables["distilled_sod"])


@pytest.mark.parametrize(("latent", "flag"), [(0, "COLLAPSED"), (0.0009, "COLLAPSED"), (0.0011, "no")])
def test_a_latent_with_under_a_hundredth_of_the_uncertainty_is_flagged(latent, flag, tmp_path):
    run = replace(result("cvae", weights="point", latent="cvae"), last_epoch={"kl": 1.5})
    results = stored_and_read(run, [measured(latent=latent)], tmp_path / "x.npz")
    tables = {table.name: table for table in study_tables(results, "demo")}
    (shown,) = csv.DictReader(io.StringIO(as_csv(tables["diagnostics_sod"])))
    assert (shown["latent collapsed"], shown["KL"]) == (flag, "1.5")


def test_another_data_set_gets_no_column_from_the_paper():
    assert "paper's F" not in as_markdown(first_table(result(dataset="mine")))


def test_an_outdated_seed_is_not_averaged_with_current_ones():
    text = as_markdown(first_table(result(), replace(result(seed=1, mean_f=0.2), outdated=True)))
    assert "| md | 0.800 |" in text and "| md (outdated) | 0.200 |" in text


def test_the_three_formats_agree_and_names_stay_text():
    table = first_table(result("my_method"))
    (row,) = csv.DictReader(io.StringIO(as_csv(table)))
    assert (row["method"], row["DUTS-TE mean F ↑"], row["DUTS-TE MAE ↓ high"]) == ("my_method", "0.8", "0.05")
    assert r"my\_method & 0.800 & - & - & 0.050 & - & - \\" in as_latex(table)
    assert as_latex(table).isascii()
    assert r"| my\_method | 0.800 |" in as_markdown(table)


def test_the_best_of_each_data_set_is_bold_and_the_table_has_a_label():
    columns = [Column("data set"), Column("map"), Column("AP ↑"), Column("AUSE ↓"), Column("mean")]
    scores = [("a", "total", 0.5, 0.2), ("a", "noise", 0.5001, 0.1), ("a", "control: random", 0.4, 0.3)]
    scores += [("a", "control: true error", 1, 0), ("b", "total", 0.2, 0.7), ("b", "noise", 0.1, 0.7)]
    rows = [[on, name, *(Estimate(x, x, x) for x in (ap, ause, ap))] for on, name, ap, ause in scores]
    table = Table("maps", "Maps", columns, rows, [])
    assert best_cells(table) == {(0, 2), (1, 2), (1, 3), (4, 2)}
    assert r"a & noise & \textbf{0.500} & \textbf{0.100} & 0.500 \\" in as_latex(table)
    assert r"\label{tab:maps}" in as_latex(table)


def test_a_users_own_task_is_not_called_by_the_papers_names():
    tables = list(study_tables([replace(result(dataset="polyps"), task="binary")], "mine"))
    assert tables and not re.search(
        r"table\d|salient", " ".join(t.name + as_markdown(t) for t in tables), re.IGNORECASE
    )


def test_every_kind_of_method_is_explained():
    for name, method in load_params(ROOT / "params.yaml").methods.items():
        settings = method.model_dump(exclude_none=True)
        kinds = {
            axis: choice["kind"] for axis, choice in settings.items() if isinstance(choice, dict) and "kind" in choice
        }
        assert describe_method(kinds, settings).count(".") >= len(kinds) > 0, name


@pytest.mark.parametrize(("peak", "top"), [(1, 1), (0.97, 1), (0.041, 0.05), (0, 1)])
def test_the_colour_scale_ends_on_a_round_number(peak, top):
    assert scale_top([np.zeros(4), np.full(4, peak)]) == pytest.approx(top)


@needs_shared
def test_the_papers_scores_are_copied_whole():
    rows = list(csv.DictReader((SHARED.parent / "paper" / "scores.csv").read_text().splitlines()))
    assert paper_scores() == {
        (row["task"], row["method"], row["dataset"], key): float(row[key]) for row in rows for key in ("mean_f", "mae")
    }


def test_line_breaks_and_other_scripts_in_a_name_stay_within_its_cell():
    names = ["a\nb", "a\rb", "\N{GREEK SMALL LETTER SIGMA}-猫-é"]
    table = Table("leaks", "Leaks", [Column("image"), Column("n")], [[name, 1] for name in names], [])
    assert [row[0] for row in csv.reader(io.StringIO(as_csv(table), newline=""))] == ["image", *names]
    assert as_markdown(table).splitlines()[4:7] == [r"| a\\nb | 1 |", r"| a\\rb | 1 |", f"| {names[2]} | 1 |"]
    assert r"a\textbackslash{}nb & 1 \\" in as_latex(table) and r"$\sigma$-{[}U+732B]-é & 1 \\" in as_latex(table)


def long_table(rows):
    return Table(
        "long", "Long", [Column("image"), Column("n")], [[f"row{n}", n] for n in range(rows)], ["A note."] * 90
    )


def test_a_long_table_goes_on_in_further_floats_under_one_label():
    text = as_latex(long_table(43))
    assert [part.count("row") for part in text.split(r"\begin{table*}")] == [0, 21, 21, 1]
    assert (text.count(r"\label"), text.count("image & n"), text.count(r"\end{table*}")) == (1, 3, 3)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex on PATH")
def test_latex_fits_every_row_of_a_long_table_on_a_page(tmp_path):
    if subprocess.run(["kpsewhich", "adjustbox.sty"], capture_output=True, check=False).returncode:
        pytest.skip("needs the LaTeX package adjustbox")
    preamble = r"\documentclass[12pt]{article}\usepackage{booktabs,adjustbox}\begin{document}"
    (tmp_path / "long.tex").write_text(f"{preamble}\n{as_latex(long_table(1500))}\\end{{document}}")
    subprocess.run(["pdflatex", "-halt-on-error", "long.tex"], cwd=tmp_path, capture_output=True, check=True)
    assert "too large" not in (tmp_path / "long.log").read_text("latin-1")
