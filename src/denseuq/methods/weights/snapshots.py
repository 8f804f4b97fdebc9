"""A snapshot ensemble (section 2.1) has the weights that another run passed through."""

from denseuq.methods.weights.sampler import WeightSampler


class Sampler(WeightSampler):
    """This sampler takes one draw from each snapshot's network."""
