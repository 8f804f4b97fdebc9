"""Each claim of the paper, and of Kendall and Gal, is written as the comparisons that would bear it out."""

from denseuq.report.claims import accuracy, calibration, data, heads, labels, maps

CLAIMS = [claim for topic in (accuracy, maps, data, heads, calibration, labels) for claim in topic.CLAIMS]
