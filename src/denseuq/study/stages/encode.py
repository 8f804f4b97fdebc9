"""This stage runs a frozen encoder once, for all methods."""

from denseuq.config.recipe import PretrainedEncoder
from denseuq.networks.encoders.pretrained import Encoder
from denseuq.study.job import Work
from denseuq.study.stages.compute import device_for, encoder_for, sampling_device_for
from denseuq.training.encoding import encode


def run(work: Work) -> None:
    identity = encoder_for(work)
    assert identity is not None
    is_for_sampling = "sampling_precision" in work.params
    device = (sampling_device_for if is_for_sampling else device_for)(work, work.params["precision"])
    settings = PretrainedEncoder(**work.params["encoder"])
    int8 = bool(settings.int8_cache) and not is_for_sampling
    encoder = Encoder(settings, identity)
    features = work.outputs["features"]
    encode(work.inputs["prepared"], features, encoder, work.params["views"], device, work.progress, int8=int8)
