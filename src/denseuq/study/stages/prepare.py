from denseuq.data.prepared import prepare
from denseuq.study.job import Work
from denseuq.study.stages.reading import source_for


def run(work: Work) -> None:
    (source, targets), params = source_for(work), work.params
    prepare(
        source,
        work.outputs["prepared"],
        targets,
        params["size"],
        params["limit"],
        work.site.threads,
        params.get("depth_scale"),
    )
