"""YAML, as people type and save it, is read as they mean it or is refused with the cause."""

from pathlib import Path

import numpy as np
import pytest
import yaml
from saving import checked, declare, folder_of

from denseuq import InputError
from denseuq.config.loading import parse_assignments
from denseuq.config.study import Folder, Limit, Study
from denseuq.config.yaml_reading import parse_yaml
from denseuq.data.declarations import read_declarations
from denseuq.data.findings import Findings
from denseuq.study.overrides import read_again, require_none_dropped

CLASSES = "class_names:\n  - café\n  - road sign # and lights\nignore_index: [0, 255]\n"


def read(folder, text, name="dataset.yaml"):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_declarations(folder, Findings())


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (CLASSES.replace("\n", "\r\n").encode("utf-8-sig"), "dataset.yaml.txt"),
        (CLASSES.replace(": ", ":\xa0").encode("utf-16"), "Dataset.yaml"),
        (CLASSES.replace(" ", "\xa0").replace("road\xa0", "road ").replace("\n", "\xa0\n"), "dataset.yml"),
        (CLASSES.replace("\n", "\u200b\n").replace("ignore", "\ufeffignore"), "dataset.yaml"),
    ],
    ids=range(4),
)
def test_a_file_reads_the_same_however_it_was_saved(text, name, tmp_path):
    labels = read(tmp_path, text, name)
    assert (labels.class_names, labels.ignored) == (("café", "road sign"), (0, 255))


def test_groups_stay_apart_whatever_their_names_look_like(tmp_path):
    names = ["007", "7", "no", "off", "null", "1.1", "1.10", "1e3", "1000"]
    labels = read(tmp_path, "groups:\n" + "".join(f"  {name}: [2024-01-02]\n" for name in names))
    assert labels.groups == dict.fromkeys(names, ("2024-01-02",))


@pytest.mark.parametrize(
    "values",
    [
        {"class_names": [f"a long name {number}" for number in range(40)]},  # which PyYAML folds
        {"class_names": ["unused", "unused", "a", "unused", "unused", "10\u202fam"]},
        {"class_mapping": {"7": 0, "8": 1}, "groups": r"^(p\d+)\b"},
    ],
)
def test_what_a_program_wrote_is_no_slip(values, tmp_path):
    labels = read(tmp_path, yaml.safe_dump(values, default_flow_style=None, allow_unicode=True))
    assert values.items() <= labels.plain().items()


@pytest.mark.parametrize(
    ("text", "expected"),
    [("[0,255]", [0, 255]), ("[[1,2], [3,4]]", [[1, 2], [3, 4]]), ("{7: 0,8: 1, 9: }", {"7": 0, "8": 1, "9": None})],
)
def test_a_comma_needs_no_space_where_it_can_mean_one_thing(text, expected):
    assert parse_yaml(text, "text") == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ignore_index: [0, 65,535]", "line 1: 65,535 could be one number or two"),
        ("depth_scale: 1.000", "write 1 or 1000"),
        ("depth_scale: 25,5", "with a decimal point"),
        ("class_mapping: {7:0, 8:1}", "colon needs a space"),
        ("class_mapping: {7: 0, 07: 1}", "given twice"),
        ("class_mapping: {7: no, 8: yes}", "not yes or no"),
        ("class_names:\n- a\n  - b\n- c", "line 2: 'a - b' runs over several lines"),
        ("class_names: [a, b\n  c]", "no comma is missing"),
        ("class_names: [a, b, a, b]", "lists a and b twice"),
        ("class_names: [“a”, “b”]", "curly quotes"),
        ("class_names: [no, 007]", "put quotes around a name"),
        ("class_names: a, b", "list in brackets"),
        ("class_names: [é, b]".encode("cp1252"), "UTF-8"),
        ("class_colours: [#ff0000, #00ff00]", "quotes around text with #"),
        ("class_colours:\n- #ff0000\n- red", "# needs quotes"),
        ("groups:\n  anna: [a]\n  class_names: [a, b]", "class_names is indented"),
        (r'groups: "\b(p.)"', "single quotes"),
        (r'groups: "(p\d)"', "single quotes"),
        ("groups:\n\tanna: [a]", "in place of tabs"),
        ("window: [0, 1]\n no_data: 0", "Check the indentation"),
        ("no_data: 0\n---\nno_data: 1", "three dashes"),
        ("```yaml\nno_data: 0\n```", "backticks"),
        ("IGNORE_INDEX: 255", "did you mean 'ignore_index'"),
    ],
)
def test_a_slip_is_refused_with_its_cause(text, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


def test_a_second_file_is_not_passed_over(tmp_path):
    read(tmp_path, "ignore_index: 9")
    with pytest.raises(InputError, match=r"dataset\.yaml and dataset\.yaml\.txt differ"):
        read(tmp_path, "ignore_index: 8", "dataset.yaml.txt")


def test_a_file_among_the_targets_is_not_passed_over(tmp_path):
    folder_of(tmp_path, [np.pad(np.full((12, 16), 255, np.uint8), ((6, 6), (8, 8)))])
    declare(tmp_path / "targets", "inverted: true")
    with pytest.raises(InputError, match="inverted would be lost"):
        checked(tmp_path)
    declare(tmp_path, "inverted: true")
    assert checked(tmp_path)[0] == 1


@pytest.mark.parametrize(("section", "text"), [(Limit, "train: yes"), (Study, "seeds: [no, yes]")])
def test_yes_is_no_number(section, text):
    rest = {"methods": ["md"], "tasks": {"sod": {"train": "a", "test": ["b"]}}} if section is Study else {}
    with pytest.raises(InputError, match="not yes or no"):
        section.read(parse_yaml(text, "text") | rest, "text")


def test_an_empty_shell_variable_unsets_nothing():
    with pytest.raises(InputError, match="key=null"):
        parse_assignments(["training.gradient_clip="])


def test_a_path_leads_where_it_would_in_a_shell_or_is_refused():
    assert Folder(path="~/photos").path == Path.home() / "photos"
    for path, cause in ("$SCRATCH/a", "not expanded"), (r"D:\photos", "Windows path"), ("~photos", "no such home"):
        with pytest.raises(InputError, match=cause):
            Folder.read({"path": path}, "text")


def as_snakemake_gives(file, text, *assignments):
    from snakemake.cli import parse_config
    from snakemake.settings.types import ConfigSettings

    file.write_text(text)
    given = ConfigSettings(parse_config(assignments), [file], list(assignments) or None)
    return given.overwrite_config, given


def test_snakemakes_options_are_read_as_params_yaml_is(tmp_path):
    text = "cluster: {account: ours, time_limit_minutes: 060, qos: 24:00:00}\ncache: a"
    config, given = as_snakemake_gives(tmp_path / "site.yaml", text, "cluster={account: null}", "study=1.10")
    assert read_again(config | {"cache": "set by the Snakefile"}, given) == {
        "cluster": {"account": None, "time_limit_minutes": 60, "qos": "24:00:00"},
        "study": "1.10",
        "cache": "set by the Snakefile",
    }
    with pytest.raises(InputError, match="'cache' is given twice"):
        read_again(*as_snakemake_gives(tmp_path / "site.yaml", "cache: a\ncache: b"))


def test_options_that_snakemake_would_drop_are_refused(tmp_path):
    with pytest.raises(InputError, match="as in --config study=lidc seeds=0"):
        require_none_dropped(["-c2", "--config", "study=lidc", "-n", "-C", "seeds=0"])
    site, own = tmp_path / "site.yaml", tmp_path / "own.yaml"
    site.write_text("cluster: {time_limit_minutes: 60}")
    own.write_text("study: lidc")
    require_none_dropped(["--profile", str(tmp_path), "--configfile", str(site), str(own)])
    with pytest.raises(InputError, match="replaces the profile's own"):
        require_none_dropped(["--profile", str(tmp_path), "--configfile", str(own)])


def test_changing_what_was_read_leaves_the_next_reading_as_it_was():
    parse_yaml("seeds: [0]", "params.yaml")["seeds"].append(1)
    assert parse_yaml("seeds: [0]", "params.yaml") == {"seeds": [0]}
