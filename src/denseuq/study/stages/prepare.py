from denseuq.data.prepared import prepare
from denseuq.study.job import Work
from denseuq.tasks import targets_of


def run(work: Work) -> None:
    read_target, size, limit = (
        targets_of(work.labels["task"]).read_target,
        work.params["size"],
        work.params["limit"],
    )
    prepare(work.inputs["data"], work.outputs["prepared"], read_target, size, limit, work.site.threads)
