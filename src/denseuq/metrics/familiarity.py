"""This module tells whether more images are unfamiliar than chance explains."""

import scipy

FLAGGED_ANYWAY = 0.05  # the share of familiar images
BY_CHANCE = 0.01


def are_too_many(flagged: int, judged: int, usual: float = FLAGGED_ANYWAY) -> bool:
    """Return whether so many flagged images would be rare, if each were flagged with the usual chance."""
    return bool(flagged and scipy.special.bdtrc(flagged - 1, judged, usual) < BY_CHANCE)
