import yaml

from denseuq.files import write_json, write_text
from denseuq.report.formats import write_tables
from denseuq.report.results import headline, metrics_csv, read_results
from denseuq.report.tables import study_tables
from denseuq.study.job import Work


def run(work: Work) -> None:
    results = read_results(work.inputs, work.params)
    write_text(work.outputs["metrics"], metrics_csv(results))
    write_json(work.outputs["headline"], headline(results))
    write_text(
        work.outputs["settings"],
        yaml.safe_dump(work.params["resolved"], sort_keys=False, default_flow_style=None),
    )
    write_tables(study_tables(results, work.params["study"]), work.outputs["tables"])
