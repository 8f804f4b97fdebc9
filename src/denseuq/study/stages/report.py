from denseuq.provenance.record import Record
from denseuq.report.page import Origin, write_page
from denseuq.report.results import Timing, read_results
from denseuq.study.job import Work
from denseuq.study.layout import GALLERY, Layout
from denseuq.study.tracking.entries import data_hashes


def run(work: Work) -> None:
    galleries = {job.removeprefix(GALLERY): path for job, path in work.inputs.items() if job.startswith(GALLERY)}
    statistics = {job: path for job, path in work.inputs.items() if not job.startswith(GALLERY)}
    records = {record.job: record for record in Layout(work.params["study"]).records()}
    timings = {
        job: Timing(sampled.seconds_per_image, _machine(sampled))
        for job in statistics
        if (sampled := records.get(job.replace("evaluate/", "infer/", 1))) and sampled.seconds_per_image
    }
    origins = [_origin(record, records) for record in records.values() if record.stage == "train"]
    results = read_results(statistics, work.params, timings)
    write_page(results, galleries, origins, work.params, work.outputs["report"], work.outputs["plots"])


def _machine(record: Record) -> str | None:
    """The device's name includes its precision. Version 1 of the records does not name the CPU."""
    return f"{record.cpu}, {record.device}, threads: {record.threads}" if record.cpu else None


def _origin(train: Record, records: dict[str, Record]) -> Origin:
    assert train.mlflow is not None
    run, of_run = train.outputs["run"], [record for record in records.values() if record.mlflow == train.mlflow]
    return Origin(
        run_id=train.mlflow["run_id"],
        name=train.mlflow["run_name"],
        checkpoint=run.path,
        sha256=(run.files or {})["weights.safetensors"],
        commit=train.git.commit[:10] + " with uncommitted changes" * train.git.dirty if train.git else None,
        device=train.device,
        data=dict(found for record in of_run for found in data_hashes(record, records)),
        network=train.params["network"],
    )
