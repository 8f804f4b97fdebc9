"""This module reads Snakemake's --config and --configfile by the same rules as params.yaml.

Snakemake's own reading lets the second of two equal keys win, takes 010 for 8 and 24:00:00 for 86400, and makes text
of every value that --config gives in braces, null included.
"""

from argparse import ArgumentParser
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from denseuq.config.section import merged
from denseuq.config.yaml_reading import parse_yaml, read_mapping
from denseuq.errors import InputError

if TYPE_CHECKING:
    from snakemake.settings.types import ConfigSettings


def read_again(config: Mapping[str, Any], given: "ConfigSettings") -> dict[str, Any]:
    """Return the Snakefile's `config` with our reading of the command line. What a Snakefile has changed stays."""
    ours: dict[str, Any] = {}
    for file in given.configfiles:
        ours = merged(ours, read_mapping(file))
    for assignment in given.config_args:
        key, _, text = assignment.partition("=")
        value = given.config.get(key)
        if isinstance(value, dict | list):
            value = parse_yaml(text.strip("'\""), f"--config {key}")
        elif type(value) in (int, float):  # it may be the name of a study or of a folder, such as 1.10
            value = text.strip("'\"")
        ours = merged(ours, {key: value})
    unchanged = {key for key, value in config.items() if given.overwrite_config.get(key) == value}
    return dict(config) | {key: value for key, value in ours.items() if key in unchanged}


def require_none_dropped(arguments: Sequence[str]) -> None:
    """Raise if Snakemake would drop some of these arguments' settings, as it does all but an option's last."""
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config", "-C", nargs="*", action="append", default=[])
    parser.add_argument("--configfile", "--configfiles", nargs="+", action="append", default=[], type=Path)
    parser.add_argument("--profile", type=Path)
    options, _ = parser.parse_known_args(arguments)
    for name in "config", "configfile":
        if len(uses := getattr(options, name)) > 1:
            together = " ".join(str(word) for words in uses for word in words)
            raise InputError(f"Snakemake keeps only the last --{name}; give it once, as in --{name} {together}")
    if options.profile and options.configfile and (site := options.profile / "site.yaml").is_file():
        (files,) = options.configfile
        if not any("cluster" in read_mapping(file) for file in files):
            raise InputError(f"--configfile replaces the profile's own; give both, as --configfile {site} {files[0]}")
