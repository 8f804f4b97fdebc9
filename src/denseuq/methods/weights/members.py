"""The deep ensemble of Lakshminarayanan et al. has whole networks, trained apart from different seeds."""

from denseuq.methods.weights.sampler import WeightSampler


class Sampler(WeightSampler):
    """This sampler takes one draw from each member's network."""
