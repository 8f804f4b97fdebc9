"""A user's module as a study's network, set up as docs/study.md says."""

import pytest
import yaml
from guides import blocks_of
from project import RESULTS, Project

from denseuq.config.section import merged

CODE, SETTINGS = blocks_of("docs/study.md", "Your own network")


@pytest.mark.audit
def test_it_stands_beside_ours_with_its_lineage(tmp_path):
    project = Project.create(tmp_path)
    (project / "denseuq_unet.py").write_text(CODE)
    params = merged(yaml.safe_load((project / "params.yaml").read_text()), yaml.safe_load(SETTINGS))
    (project / "params.yaml").write_text(yaml.safe_dump(params, sort_keys=False))
    sizes = [
        f"scenes.{kind}-scenes-{split}.count=6" for kind in ("camouflaged", "depth") for split in ("train", "test")
    ]
    # One pass of a regression has no map at all.
    depth = "{depth: {variant: unet, train: depth-scenes-train, test: [depth-scenes-test], methods: [base]}}"
    project.set(*sizes, f"studies.demo.tasks={depth}")
    chosen = "--config", "tasks=cod,depth"
    project.run("snakemake", *chosen)

    scored = {(row["task"], row["variant"], row["method"], row["metric"]) for row in project.metrics()}
    assert {("cod", "unet", "md", "error_ap_epistemic"), ("depth", "unet", "base", "abs_rel")} <= scored
    assert ("depth", "unet", "base", "nll") not in scored
    assert "md on unet" in (project / RESULTS / "tables/accuracy_cod.md").read_text()
    assert "denseuq_unet" in project.sources("train/cod/unet/md/seed0")
    project.replace("denseuq_unet.py", "Dropout(0.2)", "Dropout(0.3)")
    stale = project.due(*chosen)
    assert "train/cod/unet/md/seed0" in stale and not any("/tiny/" in job for job in stale)
    project.set("studies.demo.tasks.depth.methods=[cvae]")
    assert "cvae: this method needs" in project.run("snakemake", "-n", *chosen, fails=True)
