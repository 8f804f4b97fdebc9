import pytest
from support import ROOT

from denseuq import InputError
from denseuq.config.loading import load_params, load_study, parse_assignments

PARAMS = ROOT / "params.yaml"


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("recipes.demo.training.epoch=3", "recipes.demo.training: unknown key 'epoch': did you mean 'epochs'"),
        ("recipes.demo.training.epochs=0", "recipes.demo.training.epochs: .*greater than 0"),
        ("recipes.demo.training.epochs=yes", "recipes.demo.training: epochs: expected a number"),
        ("recipes.demo.training.learning_rate=.nan", "finite"),
        ("methods.md.weights.rate=1.5", r"methods\.md\.weights.*rate"),
        ("methods.md.training.epohcs=2", "methods.md: .*did you mean 'epochs'"),
        ("methods.se.of=md", "'md' keeps no snapshots"),
        ("methods.se.of=bsae", "did you mean 'base'"),
        ("methods.tta.of=cvae", "must be a plain network"),
        ("methods.distilled.of=base", "no samples to learn from"),
        ("methods.distilled.of=ecvae", "builds on another method itself"),
        ("methods.de.latent={kind: cvae}", "needs one decoder"),
        ("methods.md.taught={kind: consistency}", "give both"),
        ("methods.md.refinement={kind: energy, start: cold}", "name its method in `of`"),
        ("methods.ecvae.noise={kind: attenuation}", "adds just one of"),
        ("methods.se.training.epochs=2", "set this on 'base'"),
        ("methods.distilled.training.validation_fraction=0.3", "set the fraction there"),
        ("studies.demo.experiments.shifted_to.sod=[salient-scenes-train]", "is trained on"),
        ("studies.demo.experiments.size.sod=[mdd]", "did you mean 'md'"),
        ("recipes.laptop.tasks.sod.methods.cvea={}", "sod.methods: .*did you mean 'cvae'"),
        ("recipes.laptop.tasks.sod.methods.md=3", "give a block of changes"),
        ("recipes.laptop.tasks.sod.methods.md.weights.rate=2", r"sod\.methods\.md.*rate"),
        ("study=labtop", "did you mean 'laptop'"),
        ("studies.demo.methods=[bsae]", "did you mean 'base'"),
        ("studies.demo.tasks.sod.test=[salient-scenes-train]", "both trained and tested"),
        ("studies.demo.tasks.sod.test=['a; rm b']", "a name may hold only"),
    ],
)
def test_a_wrong_setting_is_named(assignment, message):
    with pytest.raises(InputError, match=message):
        load_params(PARAMS, parse_assignments([assignment]))


def test_a_file_saved_on_windows_with_plain_exponents_reads_the_same(tmp_path):
    text = PARAMS.read_text().replace("2.5e-5", "25e-6").replace("\n", "\r\n")
    (tmp_path / "params.yaml").write_bytes(text.encode("utf-8-sig"))
    saved, clean = load_params(tmp_path / "params.yaml"), load_params(PARAMS)
    assert saved.studies == clean.studies
    for task, variant in ("sod", None), ("depth", "midas-kitti"):
        assert saved.run("paper", task, "md", 0, variant) == clean.run("paper", task, "md", 0, variant)


def test_a_key_given_twice_is_refused(tmp_path):
    (tmp_path / "params.yaml").write_text(PARAMS.read_text() + "study: paper\n")
    with pytest.raises(InputError, match="'study' is given twice"):
        load_params(tmp_path / "params.yaml")


def test_method_beats_task_beats_recipe_and_a_reused_run_keeps_its_settings():
    changes = ["recipes.demo.tasks.cod.training={epochs: 7, batch_size: 3}", "methods.base.training.epochs=9"]
    params = load_params(PARAMS, parse_assignments(changes))
    trainings = [params.run("demo", "cod", method, 0).training for method in ("md", "base", "se")]
    assert [(training.epochs, training.batch_size) for training in trainings] == [(7, 3), (9, 3), (9, 3)]
    assert params.run("demo", "sod", "md", 0).training == params.recipes["demo"].training


def test_a_recipe_changes_a_method_for_one_task_and_those_built_on_it_follow():
    changes = ["methods.bcvae.latent.evidence=5", "recipes.demo.tasks.cod.methods.bcvae.latent.evidence=7"]
    params = load_params(PARAMS, parse_assignments(changes))
    runs = ("cod", "bcvae"), ("cod", "distilled"), ("sod", "bcvae"), ("sod", "distilled")
    latents = [params.run("demo", task, method, 0).method.latent for task, method in runs]
    assert [latent.evidence for latent in latents] == [7, 7, 5, 5]
    assert latents[0].model_copy(update={"evidence": 5}) == latents[2]


@pytest.mark.parametrize(("seeds", "expected"), [(0, [0]), ("0, 2", [0, 2]), ([1, 2], [1, 2])])
def test_selection(seeds, expected):
    _, selection = load_study(PARAMS, {"tasks": "cod", "methods": "md,se", "seeds": seeds})
    assert (selection.methods, selection.seeds) == ({("cod", "tiny"): ["md", "se"]}, expected)


@pytest.mark.parametrize(
    "config", [{"tasks": "sdo"}, {"methods": ""}, {"seeds": "one"}, {"seeds": -1}, {"task": "sod"}]
)
def test_a_wrong_selection_is_refused(config):
    with pytest.raises(InputError, match=next(iter(config)).rstrip("s")):
        load_study(PARAMS, config)


@pytest.mark.parametrize(
    ("text", "expected"), [("010", 10), ("-0_10", -10), ("0", 0), ("0x10", 16), ("01.5", 1.5), ("1:30", "1:30")]
)
def test_a_number_reads_as_it_looks(text, expected):
    assert parse_assignments([f"x={text}"]) == {"x": expected}


def aliased(levels, copies):
    return "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * copies}]\n" for n in range(levels))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (aliased(9, 9), "more than 100,000 values"),
        (aliased(2000, 1), "more than 32 levels"),
        ("x: " + "[" * 2000 + "]" * 2000, "more than 32 levels"),
        ("x: &x [*x]", "more than 32 levels"),
    ],
    ids=range(4),
)
def test_yaml_beyond_the_limits_is_refused(text, message, tmp_path):
    (tmp_path / "params.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_params(tmp_path / "params.yaml")
