"""One set of weights. Its entropy is the best-model aleatoric map of Eq. 14."""

from denseuq.methods.weights.sampler import WeightSampler


class Sampler(WeightSampler):
    """One network with one head: a single draw."""
