"""The paper's "deep ensemble" (section 4.2): one trunk, and several differently initialised decoders."""

from denseuq.config.method import DecoderWeights
from denseuq.methods.weights.sampler import WeightSampler


class Sampler(WeightSampler):
    def __init__(self, settings: DecoderWeights) -> None:
        super().__init__(settings)
        self.heads = settings.members
