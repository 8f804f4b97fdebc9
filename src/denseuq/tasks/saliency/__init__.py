"""Salient and camouflaged objects: binary masks, with the scores and captions of their benchmarks."""

from denseuq.tasks.binary import Binary


class Saliency(Binary):
    parts = Binary.parts._replace(
        scoring="denseuq.tasks.saliency.scoring:SaliencyScoring",
        reporting="denseuq.tasks.saliency.reporting:SaliencyReporting",
    )
    probability_readout = False  # the paper's loss, unless a recipe asks
