"""A deep ensemble as Lakshminarayanan et al. define it: whole networks, trained apart from different seeds."""

from denseuq.methods.weights.sampler import WeightSampler


class Sampler(WeightSampler):
    """One network per member: a draw from each."""
