"""The stages that read raw data open their set here."""

from pathlib import Path

from denseuq.config.labels import Labels
from denseuq.data.findings import Findings
from denseuq.data.folder import DataFolder, chosen, listed_pairs, open_folder
from denseuq.data.pairs import Pair
from denseuq.data.sources import file_of
from denseuq.data.splits import TRAINING
from denseuq.errors import InputError
from denseuq.study.job import Work
from denseuq.tasks.registry import task_of


def folder_for(work: Work) -> DataFolder:
    """Open the job's set, and raise if it has files outside the folder whose hash is recorded."""
    folder = work.inputs["data"]
    task = task_of(work.labels["task"], Labels.among(work.params))
    data = open_folder(_source(work), task.targets, _splits(work), work.params["limit"])
    for file in (file_of(source) for pair in data.pairs for source in (pair.image, *pair.targets)):
        if not file.is_relative_to(folder):
            raise InputError(f"{folder}: a study hashes one folder per set; name one that holds {file.parent} too")
    return data


def pairs_for(work: Work) -> list[Pair]:
    """Return the pairs of `folder_for`, without opening any file."""
    pairs = listed_pairs(_source(work), Labels.among(work.params), _splits(work), Findings())
    return chosen(pairs, _splits(work), work.params["limit"])


def _source(work: Work) -> Path:
    """Return the folder or, where two sets can share one, this set's list or subfolder in it."""
    listing = work.inputs["data"] / work.params.get("listing", "")
    return listing if listing.exists() else work.inputs["data"]


def _splits(work: Work) -> tuple[str, ...]:
    return (work.params["split"],) if "split" in work.params else TRAINING
