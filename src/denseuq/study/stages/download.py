"""This stage downloads a benchmark, and writes a receipt with its hash."""

from pathlib import Path

from denseuq.data.fetch import obtain
from denseuq.files import write_json
from denseuq.study.job import Work
from denseuq.study.layout import HASHER


def run(work: Work) -> None:
    name = work.labels["dataset"]
    data = Path(work.params["data"])
    archives = obtain(name, data, Path(work.params["archives"]))
    content = HASHER.content(data / name)
    assert content is not None
    work.facts["downloaded"] = {"sha256": content.sha256, "archives": archives}
    write_json(work.outputs["receipt"], work.facts["downloaded"])
