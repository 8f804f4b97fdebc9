"""This stage gathers the images of every shift in one set, so that a frozen encoder sees each only once."""

from collections.abc import Iterator

from denseuq.data.corruptions import corrupted
from denseuq.data.prepared import open_prepared, subset
from denseuq.data.store import write_store
from denseuq.errors import InputError
from denseuq.study.job import Work


def _conditions(work: Work) -> Iterator[tuple[str, str, tuple[str, float] | None]]:
    """Yield each condition's name, the input that it draws on, and its corruption."""
    yield "uncorrupted", "prepared", None
    for kind, strengths in work.params["corruptions"].items():
        for severity, strength in enumerate(strengths, 1):
            yield f"{kind}-{severity}", "prepared", (kind, strength)
    for dataset in work.params["shifted_to"]:
        yield f"shifted-to-{dataset}", f"to-{dataset}", None


def run(work: Work) -> None:
    names: list[str] = []
    groups: list[str | None] = []  # None for the images of a set that declares none
    spans = {}
    class_names = {}
    with write_store(work.outputs["prepared"], "prepared") as store:
        for condition, role, corruption in _conditions(work):
            start = len(names)
            with open_prepared(work.inputs[role]) as source:
                if "scans" in source.header:
                    raise InputError("the shift experiment corrupts photographs; leave scans and rasters out of it")
                if "class_names" in source.header:
                    class_names[condition] = source.header["class_names"]
                declared = source.header.get("declared_groups")
                for index in subset(source.names, range(len(source.names)), work.params["images"], "experiments"):
                    item = source[index]
                    if corruption:
                        item["image"] = corrupted(item["image"], *corruption, seed=index)
                    store.add(len(names), item)
                    names.append(source.names[index])
                    groups.append(declared[index] if declared else None)
            spans[condition] = [start, len(names)]
        store.header |= {"names": names, "conditions": spans}
        if any(groups):
            store.header["declared_groups"] = groups
        if class_names:
            store.header["class_names_by_condition"] = class_names
