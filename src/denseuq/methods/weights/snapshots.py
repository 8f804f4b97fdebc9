"""A snapshot ensemble (section 2.1): the weights that another run passed through."""

from denseuq.methods.weights.sampler import WeightSampler


class Sampler(WeightSampler):
    """One network per snapshot: a draw from each."""
