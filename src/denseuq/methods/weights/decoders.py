"""The paper's "deep ensemble" (section 4.2) has one trunk, and several differently initialised decoders."""

from denseuq.methods.weights.sampler import WeightSampler


class Sampler(WeightSampler):
    """This sampler takes one draw from each head of one network."""
