"""denseuq doctor: what would stop a study, found before it starts."""

from collections.abc import Iterator
from pathlib import Path

from denseuq.config.loading import load_study, parse_assignments
from denseuq.config.section import merged
from denseuq.config.yaml_reading import parse_yaml
from denseuq.errors import InputError
from denseuq.study.doctor import Check
from denseuq.study.doctor.machine import check_data, check_disks, check_torch, check_weights
from denseuq.study.doctor.site import check_site
from denseuq.study.layout import PARAMS_FILE
from denseuq.study.plan import plan_runs


def doctor(study: str | None, profile: Path | None, assignments: list[str], wait_seconds: int) -> Iterator[Check]:
    if not PARAMS_FILE.exists():
        raise InputError(f"{PARAMS_FILE}: not found. Run this in a checkout, or in a folder that `denseuq init` made")
    config = merged(_site_settings(profile) if profile else {}, parse_assignments(assignments))
    graph = plan_runs(*load_study(PARAMS_FILE, config | ({"study": study} if study else {})))
    if not graph.params.cluster:  # a login node needs no GPU
        yield check_torch()
    yield from check_data(graph)
    yield from (weights := list(check_weights(graph)))
    if all(check.status == "ok" for check in weights):  # the estimate builds the networks
        yield from check_disks(graph)
    if graph.params.cluster:
        yield from check_site(graph, graph.params.cluster, wait_seconds)


def _site_settings(profile: Path) -> dict[str, object]:
    file = profile / "site.yaml"
    settings = parse_yaml(file.read_bytes(), file)
    if not isinstance(settings, dict):
        raise InputError(f"{file}: expected 'key: value' lines")
    return settings
