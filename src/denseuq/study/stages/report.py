"""This stage writes report.html and its plots."""

from denseuq.provenance.record import Record
from denseuq.report.page import Origin, write_page
from denseuq.report.results import Timing, read_results
from denseuq.study.job import Work
from denseuq.study.layout import GALLERY, History, Layout


def run(work: Work) -> None:
    galleries = {job.removeprefix(GALLERY): path for job, path in work.inputs.items() if job.startswith(GALLERY)}
    statistics = {job: path for job, path in work.inputs.items() if not job.startswith(GALLERY)}
    history = History(Layout(work.params["study"]))
    timings = {}
    for job in statistics:
        sampled = history.latest.get(job.replace("evaluate/", "infer/", 1))
        if sampled and sampled.seconds_per_image:
            timings[job] = Timing(sampled.seconds_per_image, _machine(sampled))
    origins = [_origin(record, history) for record in history.latest.values() if record.stage == "train"]
    results = read_results(statistics, work.params, timings)
    write_page(results, galleries, origins, work.params, work.outputs["report"], work.outputs["plots"])


def _machine(record: Record) -> str | None:
    """Return the machine and the precision that a job ran on, or None if its record is too old to name the CPU."""
    return f"{record.cpu}, {record.device}, threads: {record.threads}" if record.cpu else None


def _origin(train: Record, history: History) -> Origin:
    assert train.mlflow is not None
    run = train.outputs["run"]
    return Origin(
        run_id=train.mlflow["run_id"],
        name=train.mlflow["run_name"],
        checkpoint=run.path,
        sha256=(run.files or {})["weights.safetensors"],
        commit=str(train.git) if train.git else None,
        device=train.device,
        data=history.data_hashes(history.of_run(train)),
        network=train.params["network"],
    )
