"""`snakemake claims` on the small study, and its report in a browser."""

import csv
import json
import shutil

import numpy as np
import pytest
from PIL import Image
from project import RESULTS, SUMMARIES, run_folder
from scipy.special import rel_entr
from support import task_for

import denseuq
from denseuq.config.experiments import LABEL_CONDITIONS
from denseuq.config.study import Scoring
from denseuq.evaluation.files import score
from denseuq.predicting import predict

pytestmark = pytest.mark.audit

TEST_SET = "data/generated/demo/salient-scenes-test"
MAPS = ("total", "aleatoric", "epistemic", "novelty")
EXPERIMENTS = [
    "studies.demo.experiments={seeds: [0], compared: {sod: [base, md]}, size: {sod: [md]}, shift: {sod: [md]}}",
    "studies.demo.experiments={label_noise: {sod: [md]}, draws: {sod: [md]}}",
    "studies.demo.experiments={unknown: {sod: [md]}, unknown_in: {sod: [camouflaged-scenes-test]}}",
    "scenes.camouflaged-scenes-test={count: 3, side: 40}",
    "experiments={images: 4, percents: [50], same_epochs: [50]}",
    "experiments={draws: [1, 10], corruptions: {noise: [0.0001, 0.5], blur: [], jpeg: []}}",
]


@pytest.fixture(scope="module")
def claimed(finished, tmp_path_factory):
    project = finished.copy(tmp_path_factory.mktemp("claimed") / "project")
    project.set(*EXPERIMENTS)
    assert not [job for job in project.due() if job not in SUMMARIES]
    project.run("snakemake", "claims")
    return project


def scores(project, condition):
    return {row["metric"]: float(row["value"]) for row in project.metrics([condition]) if row["method"] == "md"}


def verdicts(project):
    rows = csv.DictReader((project / RESULTS / "tables/claims.csv").read_text().splitlines())
    return {row["claim"]: row["finding"] for row in rows}


def test_the_experiments_fill_in_their_claims_and_stay_in_later_runs(finished, claimed):
    gained = [
        claim for claim, verdict in verdicts(finished).items() if verdict == "not run" != verdicts(claimed)[claim]
    ]
    assert len(gained) == 5 and all("data" in claim or "corrupted" in claim for claim in gained)
    assert claimed.due() == set() == claimed.due("claims")
    assert "problems: 0" in claimed.run("denseuq", "verify")
    assert "md/50percent/seed0" in claimed.run("denseuq", "lineage", RESULTS / "tables/size_sod.md")


def test_the_experiments_agree_where_their_conditions_are_the_same(claimed):
    same = [scores(claimed, name) for name in ("uncorrupted", "train-100%", "draws-10", "known-noise", "noise-1")]
    for metric in "mean_f", "nll", "mean_uncertainty_epistemic":
        assert [found[metric] for found in same] == pytest.approx([same[0][metric]] * 5, rel=1e-4)
    for name in (
        "train-50%",
        "train-50%-same-epochs",
        "draws-1",
        "noise-2",
        "shifted-to-camouflaged-scenes-test",
        "uncorrupted+calibrated-dense",
    ):
        assert scores(claimed, name)["nll"] != same[0]["nll"]
    assert scores(claimed, "noise-1")["detection_auroc_epistemic_peak"] == 0.5
    assert "mean_uncertainty_epistemic" not in scores(claimed, "draws-1")


def test_every_map_is_scored_on_unknown_objects_and_on_shift(claimed):
    found = scores(claimed, "unknown-objects")
    assert found["unknown_auroc_control_constant"] == 0.5 < found["unknown_auroc_control_centre"]
    rows = list(csv.DictReader((claimed / RESULTS / "tables/unknown_sod.csv").read_text().splitlines()))
    assert [row["map"] for row in rows if row["method"] == "md"] == [*MAPS, "joined"]
    assert scores(claimed, "noise-2")["detection_auroc_novelty_image"] == 1
    assert scores(claimed, "noise-1")["detection_auroc_novelty_image"] == 0.5


def test_each_rule_for_sets_is_scored_at_equal_risk(claimed):
    clean = scores(claimed, "uncorrupted")
    assert scores(claimed, "noise-2")["shifted_risk_margin"] != pytest.approx(0.1)
    for rule in "threshold", "adaptive", "margin":
        assert clean[f"shifted_risk_{rule}"] == pytest.approx(0.1)
        assert clean[f"shifted_set_size_{rule}"] == clean[f"set_size_10_{rule}"] < clean[f"set_size_5_{rule}"]
    rows = csv.DictReader((claimed / RESULTS / "tables/sets_sod.csv").read_text().splitlines())
    assert [row["rule"] for row in rows] == ["threshold", "adaptive", "margin (control)"]


def test_half_of_the_images_get_as_many_steps_or_as_many_epochs_and_the_same_validation_split(claimed):
    folders = map(run_folder, ("md", "md/50percent", "md/50percent-same-epochs"))
    whole, half, brief = (json.loads((claimed / folder / "run.json").read_text()) for folder in folders)
    assert (whole["training_images"], half["training_images"]) == (11, 6)
    assert half["history"][-1]["step"] == whole["history"][-1]["step"]
    assert len(brief["history"]) == len(whole["history"]) and brief["history"][-1]["step"] < half["history"][-1]["step"]
    assert half["validation_names"] == whole["validation_names"] == brief["validation_names"]


def test_each_way_to_save_labels_is_trained_beside_its_control(finished, tmp_path):
    project = finished.copy(tmp_path / "project")
    project.set("studies.demo.experiments={seeds: [0], labels: {sod: [md]}}", "experiments.labelled_share=0.4")
    project.run("snakemake", RESULTS / "statistics/experiments/labels/sod/tiny/md/seed0/salient-scenes-test.npz")
    project.run("snakemake")
    rows = {row["condition"]: row for row in csv.DictReader((project / RESULTS / "tables/labels_sod.csv").open())}
    runs = {
        name: json.loads(
            (project / run_folder("md" if name == "all" else f"md/labels-{name}") / "run.json").read_text()
        )
        for name in LABEL_CONDITIONS
    }
    labelled = {name: {key for key, use in run["seen"].items() if use == "training"} for name, run in runs.items()}
    assert [int(rows[name]["labelled images"]) for name in ("fewest", "few", "suggested", "scribbles")] == [2, 4, 4, 11]
    assert labelled["fewest"] <= labelled["few"] & labelled["suggested"] & labelled["diverse"]
    assert labelled["few"] == labelled["few-weighted"] == labelled["few-equal"]
    assert len({(run["history"][-1]["step"], *run["validation_names"]) for run in runs.values()}) == 1
    assert len({scores(project, f"labels-{name}")["nll"] for name in runs if name != "diverse"}) >= len(runs) - 2
    assert runs["few-weighted"]["history"][-1]["pseudo_label_weight"] < 1
    assert runs["few-equal"]["history"][-1]["pseudo_label_weight"] == 1
    assert verdicts(project)["Suggested images teach more than random ones"] == "inconclusive"
    assert "problems: 0" in project.run("denseuq", "verify")


def test_maps_from_few_images_are_compared_with_what_all_images_change(finished, tmp_path):
    project = finished.copy(tmp_path / "project")
    project.set("studies.demo.experiments={seeds: [0], more_data: {sod: [md]}}", "experiments.few_images=5")
    project.run("snakemake", RESULTS / "statistics/experiments/more_data/sod/tiny/md/seed0/salient-scenes-test.npz")
    project.run("snakemake")
    folders = "md/5images/seed0", "base/seed0", "base/seed1"
    models = [denseuq.load(project / RESULTS / "runs/sod/tiny" / folder) for folder in folders]
    images = [Image.open(path).resize((32, 32), Image.BILINEAR) for path in (project / TEST_SET).glob("images/*")]
    own, first, second = (np.stack([model.predict(image).mean for image in images]) for model in models)

    def bits(p, q):
        return np.mean(rel_entr(p, q) + rel_entr(1 - p, 1 - q)) / np.log(2)

    change = (bits(first, own) + bits(second, own) - bits(first, second) - bits(second, first)) / 2
    found = scores(project, "few-images")
    assert found["change"] == pytest.approx(change, rel=0.01)
    assert found["change_share_epistemic"] == pytest.approx(found["mean_uncertainty_epistemic"] / change, rel=0.01)
    assert verdicts(project)["Epistemic uncertainty is as large as what more data changes"] == "inconclusive"
    assert "md/5images/seed0" in project.run("denseuq", "lineage", RESULTS / "tables/moredata_sod.md")
    assert "problems: 0" in project.run("denseuq", "verify")


def test_classes_that_were_left_out_are_looked_for(project):
    project.set(
        "studies.demo.tasks={multiclass: {train: class-scenes-train, test: [class-scenes-test]}}",
        "recipes.demo.network.size=[96, 96]",
        "scenes={class-scenes-train: {count: 12, side: 40}, class-scenes-test: {count: 5, side: 40}}",
        'studies.demo.experiments={left_out: {multiclass: [base]}, left_out_classes: {multiclass: ["1", "2"]}}',
    )
    probe = RESULTS / "statistics/experiments/left_out/multiclass/tiny/base/seed0/class-scenes-test.npz"
    project.run("snakemake", probe)
    project.run("snakemake", "--config", "tasks=multiclass", "methods=base", "--", "summaries")
    run = json.loads((project / RESULTS / "runs/multiclass/tiny/base/without-1+2/seed0/run.json").read_text())
    assert run["settings"]["training"]["left_out_classes"] == ["1", "2"]
    rows = {row["map"]: row for row in csv.DictReader((project / RESULTS / "tables/leftout_multiclass.csv").open())}
    targets = (project / "data/generated/demo/class-scenes-test").glob("targets/*")
    classes = np.stack([Image.open(path).resize((96, 96), Image.NEAREST) for path in targets])
    share = np.isin(classes, (1, 2)).sum() / (classes < run["settings"]["labels"]["num_classes"]).sum()
    assert float(rows["control: constant"]["AP ↑"]) == pytest.approx(share, rel=0.1) and "novelty" in rows


def test_a_changed_experiment_is_outdated_and_retrains_nothing(claimed, tmp_path):
    project = claimed.copy(tmp_path / "project")
    project.set("experiments.draws=[2]")
    assert project.due("claims") == {"probe/draws/sod/tiny/md/seed0/salient-scenes-test", "tables/all", "report/all"}
    project.set("studies.demo.experiments.draws.sod=[base]")
    output = project.run("snakemake", "-n", "claims", fails=True)
    assert "base has no number of draws" in output and "Traceback" not in output


def test_experiments_can_be_kept(claimed, tmp_path):
    project = claimed.copy(tmp_path / "project")
    project.edit_source("study/experiments/trial.py")
    assert "kept probe/draws/" in project.run("denseuq", "keep", "--reason", "It changes nothing")


def test_predict_applies_the_calibrator_that_the_tables_score(finished, tmp_path):
    predict(finished / run_folder("md"), [finished / TEST_SET], tmp_path, seed=0, calibrator="dense")
    direct = score(tmp_path, finished / TEST_SET / "targets", task_for("sod"), None, Scoring())
    tabled = scores(finished, "calibrated-dense")
    assert tabled == pytest.approx({name: direct[name] for name in tabled}, abs=1e-3)
    assert abs(tabled["nll"] - scores(finished, "clean")["nll"]) > 0.01
    plain = denseuq.load(finished / run_folder("md")).predict(finished / TEST_SET / "images/scene-2-00000.png")
    assert np.array_equal(np.load(tmp_path / "scene-2-00000.npz")["mean"] > 0.5, plain.mean > 0.5)


def test_the_report_stands_alone_and_its_lineage_leads_to_a_hash(claimed, browse, tmp_path):
    page = browse(shutil.copyfile(claimed / RESULTS / "report.html", tmp_path / "alone.html"))
    assert page.locator("h2").all_inner_texts() == ["Findings", "Evidence", "Tables", "Plots", "Viewer", "Lineage"]
    assert "5 generated images (salient-scenes-test)" in page.inner_text("#data")
    assert page.locator("#plots figure").count() == 4
    assert page.evaluate("Promise.all([...document.images].map(image => image.decode()))")
    page.click("#table2_sod .lineage summary")
    page.click("#table2_sod .lineage a:has-text('sod md')")
    checkpoint = claimed.record("train/sod/tiny/md/seed0")["outputs"]["run"]["files"]["weights.safetensors"]
    assert checkpoint in page.inner_text("tr.found")
    header = page.locator("nav").bounding_box()
    assert page.locator("tr.found").bounding_box()["y"] >= header["y"] + header["height"]


def test_the_viewer_sets_two_methods_side_by_side_and_reads_their_values(finished, browse):
    page = browse(finished / RESULTS / "report.html")

    def choose(select, label):
        page.select_option(select, label=label)
        page.wait_for_selector(".viewer[aria-busy=false]")

    choose(".left .model", "base")
    choose(".right .model", "md")
    for name in page.locator("select[name=image] option").all_inner_texts():
        choose("select[name=image]", name)
        image = finished / TEST_SET / f"images/{name}.png"
        maps = [denseuq.load(finished / run_folder(method)).predict(image, seed=0).total for method in ("base", "md")]
        stage = page.locator(".left .stage")
        for row, column in (3, 30), (20, 12):
            pixel = stage.bounding_box()["width"] / 40
            stage.hover(position={"x": (column + 0.5) * pixel, "y": (row + 0.5) * pixel})
            read = [float(text.split()[0]) for text in page.locator(".choice output").all_inner_texts()]
            assert read == pytest.approx([plane[row, column] for plane in maps], abs=0.002)
    choose(".right .layer", "epistemic")
    assert page.inner_text(".left .meaning") == "base has no epistemic map here." and page.is_hidden(".left .bar")
    assert page.is_visible(".right .bar") and page.inner_text(".right .label") == "Bits."


def test_the_names_of_files_stay_text(project, browse):
    name = "=1+1 <img src=x onerror=alert(1)> <!--<script> & $a_b$ 100%"
    train = project / "data/generated/demo/salient-scenes-train"
    for side in "images", "targets":
        (project / "data/mine" / side).mkdir(parents=True)
        shutil.copy(train / side / "scene-1-00000.png", project / "data/mine" / side / f"{name}.png")
    project.set("studies.demo.tasks.sod.test=[mine]")
    project.run("snakemake", "--config", "methods=md")
    page = browse(project / RESULTS / "report.html")
    page.select_option("select[name=set]", label="mine (sod, tiny)")
    assert page.inner_text("select[name=image]") == name and name in page.text_content("#leaks_sod")
    tables = project / RESULTS / "tables"
    assert f"'{name}" in next(csv.DictReader((tables / "leaks_sod.csv").read_text().splitlines())).values()
    assert r"\textless{}script\textgreater{} \& \$a\_b\$ 100\%" in (tables / "leaks_sod.tex").read_text()
