from denseuq.config.recipe import PretrainedEncoder
from denseuq.engine.encoding import encode
from denseuq.networks.encoders.pretrained import Encoder
from denseuq.study.job import Work
from denseuq.study.stages.compute import device_for, encoder_for


def run(work: Work) -> None:
    identity, device = encoder_for(work), device_for(work, work.params["precision"])
    assert identity is not None
    encoder = Encoder(PretrainedEncoder(**work.params["encoder"]), identity)
    encode(work.inputs["prepared"], work.outputs["features"], encoder, work.params["views"], device)
