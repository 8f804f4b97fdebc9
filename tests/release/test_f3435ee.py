"""What was written against release f3435ee, and what was stored with it, still work."""

import json

import numpy as np
import program_f3435ee as program
import pytest
from releases import assert_holds, assert_same_scores, unpacked

import denseuq

pytestmark = pytest.mark.release


@pytest.fixture
def released(tmp_path, monkeypatch):
    with unpacked("f3435ee", tmp_path, monkeypatch) as project:
        yield project


@pytest.mark.parametrize("part", program.PARTS)
def test_the_program_sees_what_it_saw(released, part):
    expected = json.loads((released / "expected.json").read_text())[part.__name__]
    assert_holds(part(), expected)


def test_an_interrupted_training_carries_on(released, caplog):
    program.command(program.training("binary", "md", "runs/resumed"))
    assert "resumed at step 4" in caplog.text
    image = program.first_image("binary")
    resumed = denseuq.load("runs/resumed").predict(image)
    unbroken = denseuq.load("runs/binary-md").predict(image)
    np.testing.assert_allclose(resumed.mean, unbroken.mean, atol=2e-3)


def test_the_published_tables_are_made_again_by_its_own_rules(released):
    before = released.metrics(None, "mini")
    released.run("snakemake", "summaries")
    assert_same_scores(released.metrics(None, "mini"), before)
    assert "problems: 0" in released.run("denseuq", "verify", "--study", "mini")


def test_the_published_study_takes_another_seed(released):
    before = released.metrics(None, "mini")
    released.run("snakemake", "--config", "tasks=sod", "variants=tiny", "methods=md", "seeds=0,1")
    after = released.metrics(None, "mini")
    assert any(row["seed"] == "1" for row in after)
    assert_same_scores(after, before)
    assert "problems: 0" in released.run("denseuq", "verify", "--study", "mini")


def test_its_settings_are_still_understood(released):
    (released / "released.yaml").replace(released / "params.yaml")
    assert "train/multiclass/tiny/kendall_gal/seed0" in released.due("claims")


@pytest.mark.parametrize(("name", "weakness"), [("binary", "without an object"), ("multiclass", "all pixels counted")])
def test_a_stored_guarantee_says_what_it_promised_also_once_saved_again(released, name, weakness):
    denseuq.Guarantee.load(f"guarantees/{name}.json").save("again.json")
    guarantee = denseuq.Guarantee.load("again.json")
    assert weakness in str(guarantee)
    with pytest.warns(UserWarning) as caught:
        denseuq.load(f"runs/{name}-md").predict(program.first_image(name), guarantee=guarantee)
    assert any(weakness in str(warning.message) for warning in caught)
