from denseuq.config.recipe import PretrainedEncoder
from denseuq.files import write_json
from denseuq.networks.encoders.pretrained import fetch
from denseuq.study.job import Work


def run(work: Work) -> None:
    identity = fetch(PretrainedEncoder(**work.params))
    write_json(work.outputs["encoder"], identity.plain())
    work.facts["pretrained"] = identity.summary
