from denseuq.config.recipe import PretrainedEncoder
from denseuq.files import write_json
from denseuq.networks.encoders.pretrained import fetch
from denseuq.study.job import Work


def run(work: Work) -> None:
    # A branch such as `main` moves. Fetching again must give the commit that earlier results rest on.
    revision = work.facts.get("pretrained", work.params)["revision"]
    identity = fetch(PretrainedEncoder(**work.params | {"revision": revision}))
    write_json(work.outputs["encoder"], identity.plain())
    work.facts["pretrained"] = identity.summary
