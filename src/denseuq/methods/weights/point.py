"""A point estimate has one set of weights. Its entropy is the best-model aleatoric map of Eq. 14."""

from denseuq.methods.weights.sampler import WeightSampler


class Sampler(WeightSampler):
    """This sampler takes a single draw from one network with one head."""
