from denseuq.data.prepared import prepare
from denseuq.study.job import Work
from denseuq.study.stages.reading import source_for


def run(work: Work) -> None:
    (source, read_target), params = source_for(work), work.params
    prepare(
        source,
        work.outputs["prepared"],
        read_target,
        params["size"],
        params["limit"],
        work.site.threads,
        params.get("depth_scale"),
    )
