"""The paper study's own rules, from download to tables, on miniature archives and with shrunken networks."""

import csv
import hashlib
import io
import json
import shutil

import numpy as np
import pytest
import torch
import yaml
from loopback import serving
from miniatures import archives, catalogue_for, midas_checkpoint, save_small_resnet
from project import Project

from denseuq.engine.description import calibration_of

PAPER = ("--config", "study=paper", "methods=md")
CAMO = ("--config", "study=paper", "methods=md", "tasks=cod")


@pytest.fixture
def server():
    with serving(archives()) as server:
        yield server


@pytest.fixture
def paper(server, tmp_path, monkeypatch):
    project = Project.create(tmp_path / "project")
    (project / "src/denseuq/data/catalogue.yaml").write_text(yaml.safe_dump(catalogue_for(server)))
    save_small_resnet(project / "resnet-50")
    torch.save(midas_checkpoint(8, (1, 1, 1, 1), 16), file := io.BytesIO())
    server.files["midas.pt"] = file.getvalue()
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    sha256 = hashlib.sha256(file.getvalue()).hexdigest()
    midas = f"{{name: '{server.url}/midas.pt', sha256: '{sha256}', width: 8, blocks: [1, 1, 1, 1]}}"
    changes = [
        "network={size: [48, 48], encoder: {name: resnet-50, width: 4, blocks: [1, 1, 1, 1]}, decoder: {width: 16}}",
        "training={epochs: 1, batch_size: 2}",
        "tasks.depth={network: {size: [48, 64]}, training: {patch: [40, 48]}}",
        "tasks.deblur={network: {encoder: {width: 4, blocks: 2}}, training: {epochs: 1, patch: [32, 32]}}",
        "variants.mprnet.network.encoder={width: 6, blocks: 2}",
        *(f"variants.midas-{name}.network.encoder={midas}" for name in ("nyu", "kitti")),
        *(
            f"variants.{name}-kitti={{network: {{size: [48, 96]}}, training: {{patch: [48, 64]}}}}"
            for name in ("imagenet", "midas")
        ),
    ]
    project.set(*(f"recipes.paper.{change}" for change in changes), "methods.md.weights.draws=2")
    return project


@pytest.mark.audit
def test_planning_downloads_nothing(paper, server):
    due = paper.due(*PAPER)
    assert sum(job.startswith("download/") for job in due) == 18 and sum(job.startswith("train/") for job in due) == 8
    assert server.requests == []


@pytest.mark.paper
def test_from_download_to_tables(paper, server):
    results, withheld = paper / "results/paper", server.files.pop("PASCAL-S.zip")
    output = paper.run("snakemake", *PAPER, fails=True)
    assert "Fetch PASCAL-S.zip by hand, put it at data/PASCAL-S.zip" in output and "Traceback" not in output
    assert "1 of the 3 images of COD10K are also in COD-TrainDataset" in output
    (paper / "data/PASCAL-S.zip").write_bytes(withheld)
    paper.run("snakemake", *PAPER)
    fetched = [name for name, _ in server.requests]
    assert len(fetched) == len(set(fetched))

    rows = list(csv.DictReader((results / "metrics.csv").read_text().splitlines()))
    scored = {(r["variant"], r["dataset"], r["condition"], r["n"]) for r in rows if r["metric"] == "pavpu"}
    assert len(scored) == 19 and ("resnet-50", "COD10K", "leak-free", "2") in scored
    assert {(variant, dataset) for variant, dataset, *_ in scored} >= {
        ("midas-kitti", "KITTI-test"),
        ("mprnet", "HIDE"),
    }
    assert {row["dataset"] for row in rows if row["metric"] == "unaligned_share"} == {"RealBlur-J"}
    for store in "prepared", "references":  # read as millimetres, KITTI's 20 m would be 5 m
        assert 20 < np.load(paper / f"cache/paper/{store}/depth/KITTI-test.npz")["0/target"].max() < 21
    table = (results / "tables/table2_sod.md").read_text()
    assert "F less the paper's" in table and "The CVAE has one decoder" in table
    assert "| COD10K | 1 | COD-TrainDataset | 2 | exact |" in (results / "tables/leaks_cod.md").read_text()
    assert (results / "figures/ensembles_deblur_total_HIDE_mprnet.png").exists()
    assert calibration_of(results / "runs/deblur/mprnet/md/seed0").variance_scale > 0
    record = json.loads((results / "provenance/download/DUTS-TE.json").read_text())
    assert record["downloaded"]["archives"]["DUTS-TE.zip"]["from"] == f"{server.url}/DUTS-TE.zip"
    assert "problems: 0" in paper.run("denseuq", "verify", "--study", "paper")

    assert {("download", "prepare"), ("weights", "train"), ("infer", "decompose")} <= paper.rule_edges(*PAPER)
    assert "changed" not in paper.run("snakemake", "--summary", *PAPER)

    # Finished results need no data, and data that comes back the same retrains nothing.
    for name in "data", "cache":
        shutil.rmtree(paper / name)
    assert paper.due(*PAPER) == set()
    due = paper.due(*CAMO, "methods=base,md")
    assert {job for job in due if job.startswith("train/")} == {"train/cod/resnet-50/base/seed0"}
    assert sum(job.startswith("download/") for job in due) == 5
    (results / "provenance/download/COD-TrainDataset.json").unlink()
    assert "train/cod/resnet-50/md/seed0" in paper.due(*CAMO, "methods=base,md")


@pytest.mark.paper
def test_photographs_are_downloaded_and_shaken_for_deblurring(paper, server):
    paper.set(
        "studies.demo.tasks.deblur={train: shaken-photographs, test: [GoPro-test], methods: [base]}",
        "scenes.shaken-photographs.count=6",
        "recipes.demo.tasks.deblur={network: {encoder: {width: 4}}, training: {patch: [32, 32], pixel_loss: psnr}}",
    )
    paper.run("snakemake", "--config", "tasks=deblur")
    assert paper.record("generate/shaken-photographs")["inputs"]["data"]["path"] == "data/DUTS-TR"
    assert paper.due("--config", "tasks=deblur") == set() and "problems: 0" in paper.run("denseuq", "verify")
