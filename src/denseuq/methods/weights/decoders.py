"""The paper's "deep ensemble" (section 4.2): one trunk, and several differently initialised decoders."""

from denseuq.methods.weights.sampler import WeightSampler


class Sampler(WeightSampler):
    """One network with several heads: a draw from each."""
